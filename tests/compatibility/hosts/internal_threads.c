/* HDF5 2.3 reads chunks on threads of its own, and a chunk with a checksum looks like a page of an index. */
#include "host.h"

enum { CHUNK = 1024, CHUNKS = 4096 };

int main(void)
{
    alarm(120);
    hid_t creation = chunked(CHUNK, 0), space = CHECK(H5Screate_simple(1, (hsize_t[]){CHUNK * CHUNKS}, NULL));
    CHECK(H5Pset_fletcher32(creation));
    hid_t file = CHECK(H5Fcreate("a.h5", H5F_ACC_TRUNC, DEFAULT, DEFAULT));
    hid_t series = CHECK(H5Dcreate2(file, "x", H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
    CHECK(fill(series, 0, CHUNK * CHUNKS));
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));

    CHECK(H5TSset_internal_threads(2));
    series = CHECK(H5Dopen2(CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT)), "x", DEFAULT));
    static hsize_t points[CHUNKS];
    for (int i = 0; i < CHUNKS; i++)
        points[i] = i * CHUNK;
    CHECK(H5Sselect_elements(space, H5S_SELECT_SET, CHUNKS, points));
    hid_t memory = CHECK(H5Screate_simple(1, (hsize_t[]){CHUNKS}, NULL));
    for (int pass = 0; pass < 4; pass++) {
        int values[CHUNKS], right = 0;
        CHECK(H5Dread(series, H5T_NATIVE_INT, memory, space, DEFAULT, values));
        for (int i = 0; i < CHUNKS; i++)
            right += values[i] == value_at(points[i]);
        printf("%d right\n", right);
    }
}
