/* Three threads write every third run of ten values in one dataset, while a fourth reads, queries and flushes it. */
#include "counters_and_threads.h"
#include <stdatomic.h>

enum { WRITERS = 3, LENGTH = 300000 };
static hid_t series;
static atomic_long latest[WRITERS], finished;

static void *work(void *number)
{
    for (long n = (long)number, at = 10 * n; at < LENGTH; at += 10 * WRITERS) {
        CHECK(fill(series, at, 10));
        latest[n] = at;
    }
    finished++;
    return NULL;
}

int main(void)
{
    hid_t file = new_file("a.h5");
    series = new_series(file, "data", LENGTH, 512, 1);
    pthread_t threads[WRITERS];
    for (long n = 0; n < WRITERS; n++)
        threads[n] = start(work, n);
    for (int round = 1; finished < WRITERS; round++) {
        long at = latest[round % WRITERS];
        EXPECT(at == 0 || read_one(series, at) == value_at(at));
        if (round % 16 == 0)
            H5Dget_storage_size(series);
        if (round % 50 == 0)
            CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
        usleep(200);
    }
    for (int n = 0; n < WRITERS; n++)
        pthread_join(threads[n], NULL);
    expect_values(series, LENGTH);
}
