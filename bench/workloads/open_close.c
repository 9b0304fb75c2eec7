/* Open a small file, read one dataset and close it, over and over. Nothing here needs a cure, and trimming the heap
 * after each close would do harm.
 * Tuned: only glibc's thresholds.
 *
 * Options: cycles=10000
 */
#include "measure.h"

enum { LENGTH = 1000 };

int main(int argc, char **argv)
{
    begin(argc, argv);
    int values[LENGTH] = {7};
    uint64_t checksum = 0;
    if (flag("--prepare")) {
        hid_t file = CHECK(H5Fcreate(scratch_path("small.h5"), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
        hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){LENGTH}, NULL));
        hid_t dataset = CHECK(H5Dcreate2(file, "d", H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
        CHECK(H5Dwrite(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
        return finish(0, "");
    }
    for (long cycle = option("cycles", 10000); cycle > 0; cycle--) {
        hid_t file = CHECK(H5Fopen(scratch_path("small.h5"), H5F_ACC_RDONLY, H5P_DEFAULT));
        hid_t dataset = CHECK(H5Dopen2(file, "d", H5P_DEFAULT));
        CHECK(H5Dread(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
        checksum += values[0];
        CHECK(H5Dclose(dataset));
        CHECK(H5Fclose(file));
    }
    return finish(checksum, "");
}
