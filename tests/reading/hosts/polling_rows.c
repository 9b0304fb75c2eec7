/* polling_rows CACHE: a reader with a chunk cache of so many bytes reads one element over and over, and is quick at it.
 * Then the file changes. It prints what it reads there, elsewhere, and there again.
 */
#include "host.h"
#include <fcntl.h>

enum { CHUNK = 100 };

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    hid_t file = new_file("a.h5"), series = new_series(file, "x", 2 * CHUNK, CHUNK, 0);
    int values[2 * CHUNK] = {0};
    CHECK(transfer(series, 1, 0, 2 * CHUNK, values));
    haddr_t address;
    CHECK(H5Dget_chunk_info_by_coord(series, (hsize_t[]){0}, &(unsigned){0}, &address, &(hsize_t){0}));
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));
    usleep(50000);

    hid_t access = CHECK(H5Pcreate(H5P_DATASET_ACCESS));
    CHECK(H5Pset_chunk_cache(access, 1, atoi(argv[1]), 0.75));
    series = CHECK(H5Dopen2(CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT)), "x", access));
    for (int i = 0; i < 3000; i++)
        EXPECT(read_one(series, i < 2 * CHUNK ? i : 0) == 0);
    EXPECT(pwrite(CHECK(open("a.h5", O_WRONLY)), &(int){7}, sizeof(int), address) == sizeof(int));
    int first = read_one(series, 0), other = read_one(series, CHUNK);
    printf("%d %d %d\n", first, other, read_one(series, 0));
}
