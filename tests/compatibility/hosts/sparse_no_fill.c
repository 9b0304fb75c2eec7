/* Small writes to large unfiltered chunks that are never filled leave a sparse file. */
#include "host.h"
#include <sys/stat.h>

enum { CHUNK = 4 << 20, CHUNKS = 16 };

int main(void)
{
    hid_t creation = chunked(CHUNK, 0), space = CHECK(H5Screate_simple(1, (hsize_t[]){CHUNK * CHUNKS}, NULL));
    CHECK(H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER));
    hid_t file = new_file("a.h5"), series = CHECK(H5Dcreate2(file, "x", H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
    for (int i = 0; i < CHUNKS; i++)
        CHECK(fill(series, i * CHUNK, 256));
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));
    struct stat status;
    CHECK(stat("a.h5", &status));
    printf("%ld MiB\n", (long)status.st_blocks * 512 >> 20);
}
