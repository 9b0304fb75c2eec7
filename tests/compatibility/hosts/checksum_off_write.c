/* A partial write to a chunk whose checksum is wrong fails. With checksums off, it repairs the chunk. */
#include "host.h"

static herr_t write_second(hid_t series, int value, hid_t list)
{
    hid_t in_file = CHECK(H5Dget_space(series)), memory = CHECK(H5Screate_simple(1, (hsize_t[]){1}, NULL));
    CHECK(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, (hsize_t[]){1}, NULL, (hsize_t[]){1}, NULL));
    return H5Dwrite(series, H5T_NATIVE_INT, memory, in_file, list, &value);
}

int main(void)
{
    CHECK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    hid_t creation = chunked(4, 0), space = CHECK(H5Screate_simple(1, (hsize_t[]){8}, NULL));
    CHECK(H5Pset_fletcher32(creation));
    hid_t file = new_file("a.h5"), series = CHECK(H5Dcreate2(file, "x", H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
    int damaged[] = {1, -777, 3, 4, 12345}, values[4] = {1, 5, 3, 4};
    /* The damage replaces a chunk that was sound, and unfinished, when it was last stored. */
    CHECK(transfer(series, 1, 0, 3, values));
    CHECK(H5Dwrite_chunk(series, DEFAULT, 0, (hsize_t[]){0}, sizeof damaged, damaged));
    printf("write %d\n", write_second(series, 9, DEFAULT));
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));

    file = CHECK(H5Fopen("a.h5", H5F_ACC_RDWR, DEFAULT)), series = CHECK(H5Dopen2(file, "x", DEFAULT));
    printf("write %d\n", write_second(series, 9, DEFAULT));
    hid_t unchecked = CHECK(H5Pcreate(H5P_DATASET_XFER));
    CHECK(H5Pset_edc_check(unchecked, H5Z_DISABLE_EDC));
    printf("write %d\n", write_second(series, 2, unchecked));
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));

    series = CHECK(H5Dopen2(CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT)), "x", DEFAULT));
    CHECK(transfer(series, 0, 0, 4, values));
    printf("%d %d %d %d\n", values[0], values[1], values[2], values[3]);
}
