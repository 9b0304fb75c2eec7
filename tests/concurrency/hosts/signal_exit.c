/* signal_exit WORK HANDLER MOMENTS TRIALS: a signal interrupts WORK on /d0, while /d1 has pending writes too.
 * HANDLER ends the program. SIGTERM comes between `instructions`, within `pwrites`, or from a `timer`. With `traps`,
 * the handler is that of SIGTRAP, which cannot wait. Link with -rdynamic.
 */
#include "trials.h"
#include <setjmp.h>
#include <sys/syscall.h>
#include <sys/time.h>

/* After so many values, ten at a time, appends take the shortcut. */
enum { CHUNK = 1000, WARM = 6500, TRAP_FLAG = 0x100 };
static const char *work, *handler, *moments;
static hid_t file, series[2];
static sigjmp_buf out;

static void close_all(void)
{
    succeeds(H5Dclose(series[0]));
    succeeds(H5Dclose(series[1]));
    succeeds(H5Fclose(file));
}

static void end_program(UNUSED int signal)
{
    is_armed = 0;
    outcome->struck = 1;
    if (IS(handler, "siglongjmp"))
        siglongjmp(out, 1);
    if (IS(handler, "H5Fflush")) {
        succeeds(H5Fflush(file, H5F_SCOPE_LOCAL));
        _exit(0);
    }
    if (IS(handler, "H5Dclose"))
        close_all();
    else if (IS(handler, "H5close"))
        succeeds(H5close());
    else
        EXPECT(IS(handler, "exit"));
    exit(0);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    if (is_armed && IS(moments, "pwrites") && strikes())
        raise(SIGTERM);
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}
ssize_t pwrite64(int, const void *, size_t, off_t) __attribute__((alias("pwrite")));

/* The processor traps after each instruction for as long as the flag is set. */
static void step(int signal, UNUSED siginfo_t *info, void *context)
{
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    if (strikes()) {
        is_armed = 0;
        IS(moments, "traps") ? end_program(signal) : (void)raise(SIGTERM);
    }
    *flags = is_armed ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

static void read_at(hsize_t position) { EXPECT(read_one(series[0], position) == value_at(position)); }

static void do_work(void)
{
    if (IS(work, "append") || IS(work, "finish_chunk"))
        EXPECT(try_append(series[0], 0, 10));
    else if (IS(work, "read"))
        read_at(10);
    else if (IS(work, "overwrite"))
        CHECK(fill(series[0], 500, 10));
    else if (IS(work, "flush")) {
        EXPECT(try_append(series[0], 0, 10));
        CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    } else {
        EXPECT(IS(work, "many_appends"));
        for (int i = 0; i < 400; i++)
            EXPECT(try_append(series[0], 0, CHUNK));
    }
}

static void scenario(void)
{
    file = new_file("a.h5");
    for (int n = 0; n < 2; n++) {
        series[n] = new_series(file, numbered("d", n), 0, CHUNK, n);
        while (outcome->written[n] < (IS(work, "finish_chunk") ? 7 * CHUNK - 10 : WARM))
            EXPECT(try_append(series[n], n, 10));
    }
    for (int i = 0; i < 3 && IS(work, "read"); i++)
        read_at(i);
    if (sigsetjmp(out, 1)) {
        close_all();
        return;
    }
    signal(SIGTERM, end_program);
    /* So SIGTERM arrives just as the program goes on. */
    struct sigaction stepping = {.sa_sigaction = step, .sa_flags = SA_SIGINFO};
    sigaddset(&stepping.sa_mask, SIGTERM);
    sigaction(SIGTRAP, &stepping, NULL);
    is_armed = 1;
    if (IS(moments, "timer")) {
        timer_t timer;
        CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGTERM}, &timer));
        CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = fatal_moment * 7919}, NULL));
        for (;;)
            do_work();
    }
    if (!IS(moments, "pwrites"))
        raise(SIGTRAP);
    do_work();
    is_armed = 0;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 5);
    work = argv[1], handler = argv[2], moments = argv[3];
    if (!IS(moments, "timer"))
        sweep(scenario, atol(argv[4]));
    else
        for (long n = 1; n <= atol(argv[4]); n++)
            trial(scenario, n);
}
