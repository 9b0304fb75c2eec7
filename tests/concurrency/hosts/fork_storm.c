/* fork_storm CHILD: forks 40 times while three threads append to /d0, /d1 and /d2. Each child either `leaves` at once,
 * or `looks` whether it has every append that had returned. Prints the three lengths.
 */
#include "counters_and_threads.h"
#include <stdatomic.h>

enum { THREADS = 3, FORKS = 40 };
static hid_t series[THREADS];
static atomic_long lengths[THREADS], must_stop;

static void *work(void *number)
{
    long n = (long)number;
    for (; !must_stop; lengths[n] += 10)
        CHECK(append(series[n], lengths[n], 10));
    return NULL;
}

int main(int argc, char **argv)
{
    hid_t file = new_file("a.h5");
    pthread_t threads[THREADS];
    for (long n = 0; n < THREADS; n++)
        series[n] = new_series(file, numbered("d", n), 0, 10000, n > 0);
    for (long n = 0; n < THREADS; n++)
        threads[n] = start(work, n);
    for (int forks = 0; forks < FORKS; forks++) {
        usleep(forks % 4 * 1000);
        pid_t child = CHECK(fork());
        if (child == 0) {
            alarm(5);
            for (int n = 0; n < THREADS && IS(argv[argc - 1], "looks"); n++)
                EXPECT(length_of(series[n]) - lengths[n] <= 10);
            _exit(0);
        }
        expect_success(child);
    }
    must_stop = 1;
    for (int n = 0; n < THREADS; n++) {
        pthread_join(threads[n], NULL);
        printf("%ld\n", (long)lengths[n]);
    }
}
