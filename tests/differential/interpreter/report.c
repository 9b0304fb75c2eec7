/* Prints results: values, hashes, and what each call did to the error stack. Ids are never printed. */
#include "interpreter.h"
#include <stdarg.h>

/* Looking at the stack is a call too, so most iterations of a repeat run without. */
enum { ITERATIONS_PER_CHECK = 16 };

_Thread_local FILE *output;
/* Without thread safety all threads have one stack, and what it holds is a matter of timing. */
_Thread_local bool stack_is_shared;
static _Thread_local int handler_calls;
static _Thread_local bool last_failed;

static herr_t count_call(hid_t stack, void *unused)
{
    (void)stack, (void)unused;
    handler_calls++;
    return 0;
}

void watch_errors(void) { H5Eset_auto2(H5E_DEFAULT, count_call, NULL); }

static herr_t hash_frame(unsigned depth, const H5E_error2_t *frame, void *state)
{
    if (depth == 0)
        say(" in=%s", frame->func_name);
    *(uint64_t *)state = hash(*(uint64_t *)state + frame->line, frame->func_name, strlen(frame->func_name));
    return 0;
}

static void say_stack(bool failed)
{
    ssize_t depth = stack_is_shared ? 0 : H5Eget_num(H5E_DEFAULT);
    if (depth && !failed)
        say(" leftover=%zd", depth);
    if (!depth || !failed)
        return;
    uint64_t frames = 0;
    say(" depth=%zd", depth);
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, hash_frame, &frames);
    say_hash("frames", frames);
}

/* Silent about a success, unless it called the handler or left the last failure's stack. */
int64_t reported(const char *function, int64_t result)
{
    if (result < 0)
        say(" %s=%lld", function, (long long)result);
    if (handler_calls)
        say(" handler=%d", handler_calls);
    if (result < 0 || last_failed)
        say_stack(result < 0);
    handler_calls = 0;
    last_failed = result < 0;
    return result;
}

/* For a failure whose details depend on what is in HDF5's cache. */
void forget_failure(void)
{
    handler_calls = 0;
    last_failed = true;
}

void check_stack(void)
{
    if (!last_failed && iteration % ITERATIONS_PER_CHECK == 0)
        say_stack(false);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(output, format, arguments);
    va_end(arguments);
}

void say_list(const char *name, int count, const hsize_t *values)
{
    say(" %s=", name);
    for (int i = 0; i < count; i++)
        say(i ? ",%lld" : "%lld", (long long)values[i]);
}

void say_bytes(const unsigned char *bytes, size_t size)
{
    say(" bytes=");
    for (size_t i = 0; i < size; i++) {
        putc_unlocked("0123456789abcdef"[bytes[i] >> 4], output);
        putc_unlocked("0123456789abcdef"[bytes[i] & 15], output);
    }
}

static uint64_t mix(uint64_t state, uint64_t value)
{
    state = (state ^ value) * 0x9e3779b97f4a7c15u;
    return state ^ state >> 29;
}

uint64_t hash(uint64_t state, const void *bytes, size_t size)
{
    const unsigned char *next = bytes;
    state = mix(state, size + 1);
    for (uint64_t value; size >= sizeof value; size -= sizeof value, next += sizeof value) {
        memcpy(&value, next, sizeof value);
        state = mix(state, value);
    }
    while (size--)
        state = mix(state, *next++);
    return state;
}

void say_hash(const char *name, uint64_t state) { say(" %s=%08x", name, (unsigned)(mix(state, 1) >> 32)); }
