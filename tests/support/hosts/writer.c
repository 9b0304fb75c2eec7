/* Writes 7 times. Its pointer to H5Dwrite is bound in another way than its calls are. */
#include "host.h"

static __typeof__(H5Dwrite) *volatile write_through = H5Dwrite;

int main(void)
{
    write_file("a.h5", 5);
    int values[50] = {0};
    hid_t file = CHECK(H5Fopen("a.h5", H5F_ACC_RDWR, DEFAULT)), data = CHECK(H5Dopen2(file, "data", DEFAULT));
    CHECK(write_through(data, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, DEFAULT, values));
    write_through = H5Dwrite;
    CHECK(write_through(data, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, DEFAULT, values));
    CHECK(H5Dclose(data));
    CHECK(H5Fclose(file));
    puts("written");
}
