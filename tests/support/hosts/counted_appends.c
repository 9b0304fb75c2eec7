/* counted_appends THREADS END: each thread appends 2,500 times to a dataset of its own. The program then ends by
 * `close`, `exit` or `_exit`.
 */
#include "counters_and_threads.h"

static hid_t series[100];
static long count;
static pthread_barrier_t all_alive;

static void *work(void *number)
{
    long n = (long)number;
    append_range(series[n], 0, 12500);
    pthread_barrier_wait(&all_alive);
    append_range(series[n], 12500, 25000);
    return NULL;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    count = atol(argv[1]);
    pthread_barrier_init(&all_alive, NULL, count);
    hid_t file = new_file("a.h5");
    pthread_t threads[count];
    for (long n = 0; n < count; n++)
        series[n] = new_series(file, numbered("d", n), 0, 1000, n % 2);
    for (long n = 0; n < count; n++)
        threads[n] = start(work, n);
    for (long n = 0; n < count; n++)
        pthread_join(threads[n], NULL);
    if (IS(argv[2], "_exit"))
        _exit(0);
    for (long n = 0; IS(argv[2], "close") && n < count; n++)
        CHECK(H5Dclose(series[n]));
    CHECK(H5Fclose(file));
}
