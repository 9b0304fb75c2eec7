/* Appends, and prints the fewest closes after which a closed dataspace's id came back, or 0 if none did. */
#include "counters_and_threads.h"

enum { CLOSES = 8000 };

int main(void)
{
    static hid_t closed[CLOSES];
    hid_t series = new_series(new_file("a.h5"), "data", CLOSES, 1000, 0);
    CHECK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    int fewest = 0;
    for (int n = 0; n < CLOSES; n++) {
        hid_t space = closed[n] = CHECK(H5Dget_space(series));
        for (int since = 0; since < n && (!fewest || since < fewest); since++)
            if (closed[n - 1 - since] == space)
                fewest = since ? since : -1;
        CHECK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){n}, NULL, (hsize_t[]){1}, NULL));
        static int values[CLOSES];
        CHECK(H5Dwrite(series, H5T_NATIVE_INT, H5S_ALL, space, DEFAULT, values));
        CHECK(H5Sclose(space));
        if (n > 1000 && n % 100 == 0) {
            EXPECT(H5Iis_valid(closed[n - 1000]) == 0);
            EXPECT(H5Sclose(closed[n - 500]) < 0 && H5Eget_num(H5E_DEFAULT) > 0);
            EXPECT(H5Dwrite(series, H5T_NATIVE_INT, H5S_ALL, space, DEFAULT, values) < 0);
        }
    }
    printf("%d\n", fewest);
}
