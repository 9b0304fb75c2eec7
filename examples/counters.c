/* Appends to a dataset and asks h5tame what that cost. Linking the library works like preloading it:
 *
 *   h5cc -shlib examples/counters.c -Iinclude -Ltarget/release -lh5tame -Wl,-rpath,$PWD/target/release -o counters
 *   ./counters
 */
#include <h5tame.h>
#include <hdf5.h>
#include <inttypes.h>
#include <stdio.h>

int main(void)
{
    if (h5tame_set("counters", "on") != 0)
        return 1;

    static double row[1000];
    hsize_t length = 1000, extent = 0, unlimited = H5S_UNLIMITED;
    hid_t file = H5Fcreate("example.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    hid_t empty = H5Screate_simple(1, &extent, &unlimited), memory = H5Screate_simple(1, &length, NULL);
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(creation, 1, &length);
    hid_t dataset = H5Dcreate2(file, "readings", H5T_NATIVE_DOUBLE, empty, H5P_DEFAULT, creation, H5P_DEFAULT);
    for (hsize_t start = 0; start < 50 * length; start += length) {
        extent = start + length;
        H5Dset_extent(dataset, &extent);
        hid_t selection = H5Dget_space(dataset);
        H5Sselect_hyperslab(selection, H5S_SELECT_SET, &start, NULL, &length, NULL);
        H5Dwrite(dataset, H5T_NATIVE_DOUBLE, memory, selection, H5P_DEFAULT, row);
        H5Sclose(selection);
    }

    h5tame_counters counters;
    if (h5tame_dataset_counters(dataset, &counters, sizeof counters) != 0)
        return 1;
    printf("h5tame %s: %" PRIu64 " writes of %" PRIu64 " bytes; HDF5 holds %" PRIu64 " bytes for this dataset\n",
           h5tame_version(), counters.writes, counters.bytes_written, counters.live_bytes);

    H5Dclose(dataset);
    H5Pclose(creation);
    H5Sclose(memory);
    H5Sclose(empty);
    return H5Fclose(file) < 0 || h5tame_trim() != 0;
}
