/* exit_among_threads WORK TRIALS: exits while three threads `append` to /d0, /d1 and /d2, or `flush` or `read` too.
 * What they had written by then is recorded.
 */
#include "trials.h"

enum { THREADS = 3, WARM = 7000 };
static const char *work;
static hid_t file, series[THREADS];
static atomic_long lengths[THREADS];

/* Once HDF5 shuts down, any call may fail. */
static void *work_on(void *number)
{
    long n = (long)number;
    for (int values[10];; lengths[n] += 10) {
        hsize_t start = lengths[n], count = 10;
        for (int i = 0; i < 10; i++)
            values[i] = value_at(start + i);
        H5Dset_extent(series[n], (hsize_t[]){start + count});
        hid_t space = H5Dget_space(series[n]), memory = H5Screate_simple(1, &count, NULL);
        H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, NULL, &count, NULL);
        if (H5Dwrite(series[n], H5T_NATIVE_INT, memory, space, DEFAULT, values) < 0)
            break;
        if (IS(work, "read"))
            H5Dread(series[n], H5T_NATIVE_INT, memory, space, DEFAULT, values);
        if (IS(work, "flush") && start % 1000 == 0)
            H5Fflush(file, H5F_SCOPE_LOCAL);
        H5Sclose(memory);
        H5Sclose(space);
    }
    return NULL;
}

static void scenario(void)
{
    file = new_file("a.h5");
    for (long n = 0; n < THREADS; n++)
        series[n] = new_series(file, numbered("d", n), 0, 4000, n > 0);
    for (long n = 0; n < THREADS; n++)
        start(work_on, n);
    for (int n = 0; n < THREADS; n++)
        while (lengths[n] < WARM)
            usleep(100);
    for (int n = 0; n < THREADS; n++)
        outcome->written[n] = lengths[n];
    outcome->struck = 1;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    work = argv[1];
    for (long n = 0; n < atol(argv[2]); n++)
        trial(scenario, n);
}
