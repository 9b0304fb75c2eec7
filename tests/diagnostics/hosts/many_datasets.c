/* Makes 150,000 tiny datasets in 15 groups. Prints its size in KiB after a fifth of them, and after all. */
#include "host.h"

int main(void)
{
    hid_t file = new_file("a.h5"), space = CHECK(H5Screate(H5S_SCALAR));
    for (int g = 0; g < 15; g++) {
        hid_t group = CHECK(H5Gcreate2(file, numbered("g", g), DEFAULT, DEFAULT, DEFAULT));
        for (int d = 0; d < 10000; d++) {
            hid_t dataset = CHECK(H5Dcreate2(group, numbered("d", d), H5T_NATIVE_INT, space, DEFAULT, DEFAULT, DEFAULT));
            CHECK(H5Dwrite(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, DEFAULT, &d));
            CHECK(H5Dclose(dataset));
        }
        CHECK(H5Gclose(group));
        if (g == 2 || g == 14)
            printf("%ld\n", resident_kib());
    }
}
