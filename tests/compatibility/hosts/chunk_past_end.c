/* H5Dwrite_chunk accepts an offset equal to the extent. This writes there, grows, and changes one element. */
#include "host.h"

int main(void)
{
    hid_t file = new_file("a.h5"), series = new_series(file, "x", 4, 4, 0);
    int values[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    CHECK(transfer(series, 1, 0, 4, values));
    CHECK(H5Dwrite_chunk(series, DEFAULT, 0, (hsize_t[]){4}, 4 * sizeof(int), values + 4));
    CHECK(H5Dset_extent(series, (hsize_t[]){8}));
    CHECK(transfer(series, 1, 5, 1, &(int){99}));
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));

    series = CHECK(H5Dopen2(CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT)), "x", DEFAULT));
    for (int i = 0; i < 8; i++)
        printf("%d%c", read_one(series, i), i < 7 ? ' ' : '\n');
}
