/* virtual_sources locks|unflushed|extent: what using a virtual dataset does to its sources, and to itself.
 * Built with -rdynamic, so that it sees every lock that the process takes. The log has one too. */
#include "counters_and_threads.h"
#include <sys/stat.h>
#include <sys/syscall.h>

enum { SOURCES = 3, LENGTH = 40 };

static int tells_locks;

int flock(int fd, int operation)
{
    char path[4096] = "";
    if (tells_locks && readlink(numbered("/proc/self/fd/", fd), path, sizeof path - 1) > 0 && !strstr(path, ".jsonl"))
        printf("locks %s\n", strrchr(path, '/') + 1);
    return syscall(SYS_flock, fd, operation);
}

static hid_t range(hsize_t extent, hsize_t most, hsize_t start, hsize_t length)
{
    hid_t space = CHECK(H5Screate_simple(1, &extent, &most));
    CHECK(H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, NULL, (hsize_t[]){1}, &length));
    return space;
}

/* The sources one after another. With `block` unlimited there is one, whose extent the dataset follows. */
static void prepare(int sources, hsize_t block)
{
    hsize_t extent = sources * LENGTH, most = block == H5S_UNLIMITED ? block : extent;
    hid_t creation = CHECK(H5Pcreate(H5P_DATASET_CREATE));
    for (int n = 0; n < sources; n++) {
        write_file(numbered("source", n), LENGTH / 10);
        CHECK(H5Pset_virtual(creation, range(extent, most, n * LENGTH, block), numbered("source", n), "data",
                             range(LENGTH, H5S_UNLIMITED, 0, block)));
    }
    hid_t file = new_file("all"), space = range(extent, most, 0, extent);
    CHECK(H5Dclose(CHECK(H5Dcreate2(file, "all", H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT))));
    CHECK(H5Fclose(file));
}

static hid_t open_all(unsigned flags) { return CHECK(H5Dopen2(CHECK(H5Fopen("all", flags, DEFAULT)), "all", DEFAULT)); }

static long size_of(const char *name)
{
    struct stat status;
    CHECK(stat(name, &status));
    return status.st_size;
}

/* How many values a read of the whole dataset gives. */
static int read_whole(hid_t dataset)
{
    int values[2 * LENGTH + 1] = {0}, count = 0;
    CHECK(H5Dread(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, DEFAULT, values));
    while (values[count] == value_at(count))
        count++;
    return count;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    if (IS(argv[1], "locks")) {
        prepare(SOURCES, LENGTH);
        tells_locks = 1;
        EXPECT(read_one(open_all(H5F_ACC_RDONLY), LENGTH + 7) == value_at(7));
        tells_locks = 0;
    }
    if (IS(argv[1], "unflushed")) {
        prepare(SOURCES, LENGTH);
        hid_t source = CHECK(H5Fopen("source0", H5F_ACC_RDWR, DEFAULT));
        CHECK(H5Gcreate2(source, "new", DEFAULT, DEFAULT, DEFAULT));
        long before = size_of("source0");
        EXPECT(read_one(open_all(H5F_ACC_RDONLY), LENGTH + 7) == value_at(7));
        printf("grew by %ld\n", size_of("source0") - before);
    }
    if (IS(argv[1], "extent")) {
        prepare(1, H5S_UNLIMITED);
        hid_t source = CHECK(H5Dopen2(CHECK(H5Fopen("source0", H5F_ACC_RDWR, DEFAULT)), "data", DEFAULT));
        hid_t all = open_all(H5F_ACC_RDWR);
        printf("%d", read_whole(all));
        CHECK(append(source, LENGTH, LENGTH));
        for (int again = 0; again < 2; again++)
            printf(" %d", read_whole(all));
        CHECK(H5Sclose(CHECK(H5Dget_space(all))));
        printf(" %d\n", read_whole(all));
    }
}
