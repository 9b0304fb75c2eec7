/* Kills the process at a chosen moment, and keeps a record of its progress that outlives it. */
#include "interpreter.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

static Progress before_start;
Progress *progress = &before_start;
/* Each counts down to the kill, if it is not 0. The writes count only once the operations have run out. */
static long operations_left, writes_left;

void record_progress(void)
{
    int file = open("progress", O_RDWR | O_CREAT | O_TRUNC, 0600);
    if (ftruncate(file, sizeof *progress) ||
        (progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED)
        malformed("cannot record the progress");
    close(file);
}

void begin_operation(int index)
{
    progress->iteration = iteration;
    progress->operation = index;
    progress->writes = 0;
    if (operations_left && !--operations_left && !writes_left)
        raise(SIGKILL);
    progress->is_inside = true;
}

static void begin_write(void)
{
    if (!operations_left && writes_left && !--writes_left)
        raise(SIGKILL);
    progress->writes++;
}

/* These three take the place of the C library's, and are all that the sec2 driver changes a file with. */
ssize_t write(int file, const void *bytes, size_t size)
{
    begin_write();
    return syscall(SYS_write, file, bytes, size);
}

ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset)
{
    begin_write();
    return syscall(SYS_pwrite64, file, bytes, size, offset);
}

int ftruncate(int file, off_t size)
{
    begin_write();
    return syscall(SYS_ftruncate, file, size);
}

__typeof__(pwrite) pwrite64 __attribute__((alias("pwrite")));
__typeof__(ftruncate) ftruncate64 __attribute__((alias("ftruncate"), nothrow, leaf));

/* live on: does nothing, in the place of a kill. */
void do_live(const Operation *op) { (void)op; }

/* kill [operation=N] [write=N] | kill microseconds=N: dies by SIGKILL, and without options at once. `operation` waits
 * for the start of the Nth from here, and `write` then for the start of the Nth system call that changes a file. */
void do_kill(const Operation *op)
{
    operations_left = number(op, "operation", 0);
    writes_left = number(op, "write", 0);
    long nanoseconds = 1000 * number(op, "microseconds", 0);
    if (nanoseconds) {
        timer_t timer;
        struct itimerspec delay = {.it_value = {nanoseconds / 1000000000, nanoseconds % 1000000000}};
        if (timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                         &timer) ||
            timer_settime(timer, 0, &delay, NULL))
            malformed("cannot set a timer");
    } else if (!operations_left && !writes_left) {
        say("\n");
        fflush(output);
        raise(SIGKILL);
    }
}

struct Trace {
    char *name;
    Shape start, box;
    uint64_t last;
};

/* trace NAME at= box=: from now on, an operation that changes this box of the dataset prints it, for inquest.py. */
void do_trace(const Operation *op)
{
    struct Trace *trace = dataset_named(word(op, 1))->trace = malloc(sizeof *trace);
    *trace = (struct Trace){strdup(word(op, 1)), shape_option(op, "at"), shape_option(op, "box"), 0};
}

void say_trace(const Operation *op)
{
    if (!is(op->word[0], "write") && !is(op->word[0], "append"))
        return;
    const Slot *target = slot(word(op, 1));
    struct Trace *trace = target->dataset->trace;
    if (!trace)
        return;
    Shape box = trace->box, extent = target->dataset->extent;
    for (int axis = 0; axis < box.rank; axis++) {
        if (extent.dims[axis] <= trace->start.dims[axis])
            return;
        if (box.dims[axis] > extent.dims[axis] - trace->start.dims[axis])
            box.dims[axis] = extent.dims[axis] - trace->start.dims[axis];
    }
    size_t size;
    unsigned char *values = read_plainly(target->id, target->dataset->type, &trace->start, &box, &size);
    if (values && hash(0, values, size) != trace->last) {
        trace->last = hash(0, values, size);
        say(" traced=%s", trace->name);
        say_list("at", box.rank, trace->start.dims);
        say_list("box", box.rank, box.dims);
        say_bytes(values, size);
    }
    free(values);
}
