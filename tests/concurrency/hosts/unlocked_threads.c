/* unlocked_threads THREADS APPENDS [callback]: with no lock of their own, threads each append to a dataset of one file,
 * with other calls in between, and read it back. With `callback`, a callback starts them and waits for them.
 */
#include "counters_and_threads.h"

static hid_t file;
static long count, appends;

static herr_t reenter(hid_t group, const char *name, const H5L_info_t *info, void *length)
{
    (void)info;
    hid_t series = CHECK(H5Dopen2(group, name, DEFAULT));
    hsize_t *end = length;
    EXPECT(length_of(series) == *end && read_one(series, *end - 1) == value_at(*end - 1));
    CHECK(append(series, *end, 10));
    *end += 10;
    /* A tail call: its return address lies in HDF5. */
    return H5Dclose(series);
}

static void *work(void *number)
{
    long n = (long)number;
    hid_t group = CHECK(H5Gcreate2(file, numbered("g", n), DEFAULT, DEFAULT, DEFAULT));
    hid_t series = new_series(group, "data", 0, 700, n % 2);
    hsize_t length = 0;
    for (long i = 1; i <= appends; i++) {
        if (i % 401 == 0) {
            CHECK(H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, NULL, reenter, &length));
            continue;
        }
        CHECK(append(series, length, 10));
        length += 10;
        if (i % 97 == 0) {
            hid_t scalar = CHECK(H5Screate(H5S_SCALAR));
            CHECK(H5Aclose(CHECK(H5Acreate2(series, numbered("a", i), H5T_NATIVE_INT, scalar, DEFAULT, DEFAULT))));
            CHECK(H5Sclose(scalar));
            EXPECT(read_one(series, length / 2) == value_at(length / 2));
        }
        if (i % 1499 == 0)
            CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    }
    expect_values(series, length);
    CHECK(H5Dclose(series));
    CHECK(H5Gclose(group));
    return NULL;
}

CALLBACK(run_threads)
{
    pthread_t threads[count];
    for (long n = 0; n < count; n++)
        threads[n] = start(work, n);
    for (long n = 0; n < count; n++)
        pthread_join(threads[n], NULL);
    return 0;
}

int main(int argc, char **argv)
{
    alarm(60);
    count = atol(argv[1]), appends = atol(argv[2]);
    file = new_file("a.h5");
    hid_t series = new_series(file, "data", 0, 1000, 1);
    append_range(series, 0, 20050);
    if (argc > 3)
        call_back(run_threads);
    else
        run_threads(NULL, 0, 0, NULL, NULL);
    expect_values(series, 20050);
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));
}
