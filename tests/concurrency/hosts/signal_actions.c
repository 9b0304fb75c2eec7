/* Installs handlers in each of the usual ways, before and after h5tame begins to serve a dataset, and prints what they
 * receive and what is read back. Some are raised from within a write to the disk. Link with -rdynamic.
 */
#include "counters_and_threads.h"
#include <errno.h>
#include <sys/syscall.h>

static volatile int due, runs, value, code, was_blocked, was_on_own_stack;
static char own_stack[1 << 16];

static void plain(int signal)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    was_blocked = sigismember(&blocked, signal) + 2 * sigismember(&blocked, SIGWINCH);
    was_on_own_stack = (uintptr_t)&blocked - (uintptr_t)own_stack < sizeof own_stack;
    runs++;
}

static void informed(int signal, siginfo_t *info, void *context)
{
    value = context ? info->si_value.sival_int : -1, code = info->si_code;
    plain(signal);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    int signal = due;
    due = 0;
    if (signal)
        pthread_sigqueue(pthread_self(), signal, (union sigval){.sival_int = 42});
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}
ssize_t pwrite64(int, const void *, size_t, off_t) __attribute__((alias("pwrite")));

static const char *name_of(sighandler_t handler)
{
    return handler == SIG_DFL             ? "default"
           : handler == SIG_IGN           ? "ignored"
           : handler == plain             ? "plain"
           : (void *)handler == informed ? "informed"
                                          : "unknown";
}

static void show(int signal)
{
    struct sigaction action;
    sigset_t blocked;
    CHECK(sigaction(signal, NULL, &action));
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    printf("%d: %s, flags %x, masks %d, blocked %d\n", signal, name_of(action.sa_handler), action.sa_flags,
           sigismember(&action.sa_mask, SIGWINCH), sigismember(&blocked, signal));
}

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGQUIT};

static void install(void)
{
    struct sigaction action = {.sa_sigaction = informed, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaddset(&action.sa_mask, SIGWINCH);
    CHECK(sigaction(SIGTERM, &action, NULL));
    CHECK(sigaction(SIGHUP, &(struct sigaction){.sa_handler = plain, .sa_flags = SA_RESETHAND}, NULL));
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = plain, .sa_flags = SA_NODEFER | SA_RESTART}, NULL));
    printf("%s ", name_of(signal(SIGINT, SIG_DFL)));
    printf("%s ", name_of(signal(SIGINT, plain)));
    printf("%s ", name_of(sysv_signal(SIGUSR2, plain)));
    printf("%s ", name_of(signal(SIGALRM, SIG_IGN)));
    /* As a library does that needs a signal for a while. */
    CHECK(sigaction(SIGQUIT, &action, NULL));
    CHECK(sigaction(SIGQUIT, &(struct sigaction){.sa_handler = SIG_IGN}, &action));
    CHECK(sigaction(SIGQUIT, &action, NULL));
    int result = sigaction(SIGKILL, &action, NULL);
    printf("%d %d\n", result, errno);
}

int main(void)
{
    CHECK(sigaltstack(&(stack_t){.ss_sp = own_stack, .ss_size = sizeof own_stack}, NULL));
    hid_t file = new_file("a.h5"), series = new_series(file, "data", 0, 1000, 0);
    hsize_t length = 0;
    for (int round = 0; round < 3; round++) {
        install();
        for (size_t n = 0; n < sizeof SIGNALS / sizeof *SIGNALS; n++, length += 1000) {
            append_range(series, length, length + 1000);
            show(SIGNALS[n]);
            runs = value = code = was_blocked = was_on_own_stack = 0;
            if (round == 2)
                raise(SIGNALS[n]);
            else {
                due = SIGNALS[n];
                CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
            }
            printf("ran %d: %d %d %d %d\n", runs, value, code, was_blocked, was_on_own_stack);
            show(SIGNALS[n]);
        }
    }
}
