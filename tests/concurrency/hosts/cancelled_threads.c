/* cancelled_threads TRIALS: cancels three threads that append to /d0, /d1 and /d2 and flush, then closes the file.
 * In odd trials, the request is pending from before a thread's first call.
 */
#include "trials.h"

enum { THREADS = 3, WARM = 7000 };
static hid_t file, series[THREADS];

static void *work(void *number)
{
    if (fatal_moment % 2)
        pthread_cancel(pthread_self());
    for (long n = (long)number;; pthread_testcancel())
        for (int i = 0; i < WARM / 10; i++)
            EXPECT(try_append(series[n], n, 10) && (i || succeeds(H5Fflush(file, H5F_SCOPE_LOCAL))));
    return NULL;
}

static void scenario(void)
{
    pthread_t threads[THREADS];
    file = new_file("a.h5");
    for (long n = 0; n < THREADS; n++)
        series[n] = new_series(file, numbered("d", n), 0, 4000, n > 0);
    for (long n = 0; n < THREADS; n++)
        threads[n] = start(work, n);
    for (int n = 0; n < THREADS; n++)
        while (outcome->written[n] < WARM)
            usleep(100);
    for (int n = 0; n < THREADS; n++)
        pthread_cancel(threads[n]);
    outcome->struck = 1;
    for (int n = 0; n < THREADS; n++) {
        pthread_join(threads[n], NULL);
        CHECK(H5Dclose(series[n]));
    }
    CHECK(H5Fclose(file));
}

int main(int argc, char **argv)
{
    for (long n = 0; n < atol(argv[argc - 1]); n++)
        trial(scenario, n);
}
