/* Prints its process id, and then the number of each signal that it gets, the lowest first. Only SIGTSTP stops it. */
#include "host.h"

int main(void)
{
    sigset_t heard;
    sigfillset(&heard);
    sigdelset(&heard, SIGTSTP);
    CHECK(sigprocmask(SIG_SETMASK, &heard, NULL));
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    for (;;) {
        int number = sigwaitinfo(&heard, NULL);
        if (number > 0)
            dprintf(STDOUT_FILENO, "got %d\n", number);
    }
}
