/* Read 4,096 small chunks in one call, and count the reads of the file, those of the index included. HDF5 makes one for
 * each chunk, though they lie side by side, and on a network file system each is a round trip.
 *
 * Options: gzip=1
 */
#include "measure.h"

enum { CHUNKS = 4096, CHUNK_VALUES = 1024, VALUES = CHUNKS * CHUNK_VALUES };

static void prepare(int *values)
{
    for (int i = 0; i < VALUES; i++)
        values[i] = rand() % 100;
    hid_t file = CHECK(H5Fcreate(scratch_path("adjacent.h5"), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    hid_t space = CHECK(H5Screate_simple(1, &(hsize_t){VALUES}, NULL)), creation = CHECK(H5Pcreate(H5P_DATASET_CREATE));
    CHECK(H5Pset_chunk(creation, 1, &(hsize_t){CHUNK_VALUES}));
    if (option("gzip", 1))
        CHECK(H5Pset_deflate(creation, option("gzip", 1)));
    hid_t dataset = CHECK(H5Dcreate2(file, "x", H5T_NATIVE_INT, space, H5P_DEFAULT, creation, H5P_DEFAULT));
    CHECK(H5Dwrite(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    CHECK(H5Dclose(dataset));
    CHECK(H5Fclose(file));
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    int *values = zeroed(VALUES * sizeof *values);
    if (flag("--prepare")) {
        prepare(values);
        return 0;
    }
    hid_t file = CHECK(H5Fopen(scratch_path("adjacent.h5"), H5F_ACC_RDONLY, H5P_DEFAULT));
    hid_t dataset = CHECK(H5Dopen2(file, "x", H5P_DEFAULT));
    double calls_before = proc_field("/proc/self/io", "syscr:");
    CHECK(H5Dread(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
    char extra[64];
    snprintf(extra, sizeof extra, ",\"disk_calls\":%.0f", proc_field("/proc/self/io", "syscr:") - calls_before);
    uint64_t sum = 0;
    for (int i = 0; i < VALUES; i++)
        sum = sum * 31 + values[i];
    return finish(sum, extra);
}
