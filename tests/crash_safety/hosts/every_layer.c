/* Takes every way through h5tame, and goes on if a call fails. Prints "failed" if any did, and "wrong" if a read that
 * succeeded gave other values than were written. In the end a.h5 holds the series /gzip, /plain and /converted. */
#include "counters_and_threads.h"

enum { LENGTH = 6000, LARGE = 1 << 15 };

static int has_failed;

static hid_t noted(hid_t result)
{
    has_failed |= result < 0;
    return result;
}

static void move(hid_t series, hid_t type, int writes, hsize_t start, hsize_t count)
{
    static int values[4 * LARGE];
    for (hsize_t i = 0; i < count; i++)
        values[i] = writes ? value_at(start + i) : -1;
    hid_t in_file = noted(H5Dget_space(series)), memory = noted(H5Screate_simple(1, &count, NULL));
    noted(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &start, NULL, &count, NULL));
    /* HDF5 has to be told of a pooled dataspace for this. */
    if (start % 1000 == 990)
        noted(H5Sselect_valid(in_file));
    noted((writes ? H5Dwrite(series, type, memory, in_file, DEFAULT, values)
                  : H5Dread(series, type, memory, in_file, DEFAULT, values)));
    for (hsize_t i = 0; i < count && !has_failed; i++)
        if (values[i] != value_at(start + i))
            puts("wrong"), exit(0);
    noted(H5Sclose(memory));
    noted(H5Sclose(in_file));
}

static void extend(hid_t series, hid_t type, hsize_t start, hsize_t count)
{
    noted(H5Dset_extent(series, (hsize_t[]){start + count}));
    move(series, type, 1, start, count);
}

int main(void)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    hid_t file = new_file("a.h5"), ints = H5T_NATIVE_INT;
    hid_t gzip = new_series(file, "gzip", 0, 1000, 1), plain = new_series(file, "plain", 0, 700, 0);
    hid_t converted = new_series(file, "converted", 0, 700, 1), large = new_series(file, "large", 0, LARGE, 1);
    for (hsize_t start = 0; start < LENGTH - 500; start += 10) {
        extend(gzip, ints, start, 10);
        extend(plain, ints, start, 10);
        if (start % 500 == 0) {
            extend(converted, H5T_NATIVE_UINT, start, 500);
            move(gzip, ints, 0, start / 2, 5);
        }
        if (start == 2500)
            noted(H5Fflush(file, H5F_SCOPE_LOCAL));
    }
    move(gzip, ints, 1, 995, 10);
    noted(H5Dget_storage_size(plain) > 0 ? 0 : -1);
    extend(large, ints, 0, 4 * LARGE);
    noted(H5Dclose(large));
    large = noted(H5Dopen2(file, "large", DEFAULT));
    move(large, ints, 0, 0, 4 * LARGE);
    for (int i = 0; i < 5; i++)
        move(large, ints, 0, 10 * i, 10);
    noted(H5Dclose(large));

    extend(gzip, ints, LENGTH - 500, 250);
    pid_t child = fork();
    if (!child)
        _exit(0);
    expect_success(child);

    /* One is closed, one left to the file's close, and all of that may be left to the exit. */
    extend(gzip, ints, LENGTH - 250, 250);
    extend(plain, ints, LENGTH - 500, 490);
    extend(converted, H5T_NATIVE_UINT, LENGTH - 500, 500);
    move(converted, H5T_NATIVE_UINT, 0, 0, LENGTH);
    noted(H5Dclose(gzip));
    noted(H5Fclose(file));
    extend(plain, ints, LENGTH - 10, 10);
    if (has_failed)
        puts("failed");
}
