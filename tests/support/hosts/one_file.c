/* Appends to a file, and reads it back in a callback. */
#include "host.h"

static herr_t on_link(hid_t group, const char *name, const H5L_info_t *info, void *unused)
{
    (void)info, (void)unused;
    hid_t series = CHECK(H5Dopen2(group, name, DEFAULT));
    EXPECT(read_one(series, 999) == value_at(999));
    printf("read %s\n", name);
    return H5Dclose(series);
}

int main(void)
{
    write_file("one.h5", 100);
    hid_t file = CHECK(H5Fopen("one.h5", H5F_ACC_RDONLY, DEFAULT));
    CHECK(H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, NULL, on_link, NULL));
    CHECK(H5Fclose(file));
}
