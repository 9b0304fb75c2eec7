/* Writes 7 times, 2 of them through addresses of H5Dwrite that the dynamic linker has put in its data: a constant one,
 * and one in a packed structure, which lies across two pages. With PLUGIN it is a plug-in for plugin_loader.c.
 */
#include "host.h"

typedef __typeof__(H5Dwrite) *Write;

const Write constant = H5Dwrite;
static volatile struct __attribute__((packed)) {
    char before[4093];
    Write write;
} packed __attribute__((aligned(4096))) = {{0}, H5Dwrite};

#ifdef PLUGIN
void work(void)
#else
int main(void)
#endif
{
    write_file("a.h5", 5);
    int values[50] = {0};
    hid_t file = CHECK(H5Fopen("a.h5", H5F_ACC_RDWR, DEFAULT)), data = CHECK(H5Dopen2(file, "data", DEFAULT));
    const Write *volatile through = &constant;
    CHECK((*through)(data, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, DEFAULT, values));
    CHECK(packed.write(data, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, DEFAULT, values));
    CHECK(H5Dclose(data));
    CHECK(H5Fclose(file));
}
