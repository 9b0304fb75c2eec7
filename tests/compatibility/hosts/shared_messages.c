/* Two datasets grow in step in a file with shared messages. The order of their growth matters to HDF5. */
#include "host.h"

int main(void)
{
    const char *names[] = {"plain", "gzip"};
    hid_t creation = CHECK(H5Pcreate(H5P_FILE_CREATE));
    CHECK(H5Pset_shared_mesg_nindexes(creation, 1));
    CHECK(H5Pset_shared_mesg_index(creation, 0, H5O_SHMESG_ALL_FLAG, 0));
    hid_t file = CHECK(H5Fcreate("a.h5", H5F_ACC_TRUNC, creation, DEFAULT));
    hid_t series[] = {new_series(file, names[0], 0, 128, 0), new_series(file, names[1], 0, 128, 1)};
    for (int row = 0; row < 600; row++)
        for (int n = 0; n < 2; n++)
            CHECK(append(series[n], row, 1));
    CHECK(H5Dclose(series[1]));
    CHECK(H5Dclose(series[0]));
    CHECK(H5Fclose(file));

    file = CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT));
    for (int n = 0; n < 2; n++) {
        hid_t reopened = CHECK(H5Dopen2(file, names[n], DEFAULT));
        int right = 0;
        for (int row = 0; row < 600; row++)
            right += read_one(reopened, row) == value_at(row);
        printf("%d right\n", right);
    }
}
