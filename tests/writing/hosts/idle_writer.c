/* idle_writer CHUNK STEP WRITES: writes STEP values at a time, through two dataspaces that it keeps. Prints the most
 * that was held after a write that left no chunk unfinished.
 */
#include "counters_and_threads.h"

int main(int argc, char **argv)
{
    EXPECT(argc == 4);
    hsize_t chunk = atol(argv[1]), step = atol(argv[2]), length = step * atol(argv[3]), most = 0;
    hid_t series = new_series(new_file("a.h5"), "data", length, chunk, 1);
    hid_t in_file = CHECK(H5Dget_space(series)), in_memory = CHECK(H5Screate_simple(1, &step, NULL));
    int *values = calloc(step, sizeof *values);
    for (hsize_t at = 0; at < length; at += step) {
        CHECK(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &at, NULL, &step, NULL));
        CHECK(H5Dwrite(series, H5T_NATIVE_INT, in_memory, in_file, DEFAULT, values));
        if ((at + step) % chunk == 0 && counters().held_bytes > most)
            most = counters().held_bytes;
    }
    printf("%ld\n", (long)most);
}
