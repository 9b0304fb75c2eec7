/* Writes once through the "lite" API and 3 times through a packet table. */
#include "host.h"
#include <hdf5_hl.h>

int main(void)
{
    int values[4] = {1, 2, 3, 4};
    hid_t file = new_file("a.h5");
    CHECK(H5LTmake_dataset_int(file, "lite", 1, (hsize_t[]){4}, values));
    hid_t table = CHECK(H5PTcreate_fl(file, "packets", H5T_NATIVE_INT, 16, -1));
    for (int i = 0; i < 3; i++)
        CHECK(H5PTappend(table, 4, values));
    CHECK(H5PTclose(table));
    CHECK(H5Fclose(file));
}
