/* H5Pset_modify_write_buf lets HDF5 convert within the program's buffer, so its write cannot be made twice. */
#include "host.h"

enum { CHUNK = 65536 };

int main(void)
{
    hid_t file = new_file("a.h5"), series = new_series(file, "z", 8 * CHUNK, CHUNK, 1);
    hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){4096}, NULL));
    hid_t floats = CHECK(H5Dcreate2(file, "c", H5T_IEEE_F32LE, space, DEFAULT, DEFAULT, DEFAULT));
    CHECK(fill(series, 0, 8 * CHUNK));
    CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    /* These chunks shrink, which frees space for the other dataset. */
    static int zeros[4 * CHUNK];
    CHECK(transfer(series, 1, 0, 4 * CHUNK, zeros));
    CHECK(H5Dclose(series));

    hid_t list = CHECK(H5Pcreate(H5P_DATASET_XFER)), memory = CHECK(H5Screate_simple(1, (hsize_t[]){4}, NULL));
    CHECK(H5Pset_modify_write_buf(list, 1));
    CHECK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){0}, NULL, (hsize_t[]){4}, NULL));
    double values[] = {1, 2, 3, 4};
    CHECK(H5Dwrite(floats, H5T_NATIVE_DOUBLE, memory, space, list, values));
    CHECK(H5Dclose(floats));
    CHECK(H5Fclose(file));

    floats = CHECK(H5Dopen2(CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT)), "c", DEFAULT));
    CHECK(H5Dread(floats, H5T_NATIVE_DOUBLE, memory, space, DEFAULT, values));
    printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
}
