/* Shuts HDF5 down with objects open and starts it again, so that ids and file numbers repeat. */
#include "host.h"

int main(void)
{
    CHECK(H5dont_atexit());
    for (int round = 1; round <= 3; round++) {
        hid_t data = new_series(new_file(numbered("file", round)), "data", 10, 16, 0);
        for (int i = 0; i < round; i++)
            CHECK(fill(data, 0, 10));
        CHECK(H5close());
    }
}
