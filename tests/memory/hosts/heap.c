/* heap churn: prints the page faults that 2,000 small gzip chunks cost.
 * heap lists: lifts the limits on free lists, fills them, and prints how many KiB stay allocated.
 */
#include "host.h"
#include <malloc.h>
#include <sys/resource.h>

static long faults(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_cache(access, 0, 0, 0, 1));
    hid_t series = new_series(H5Fcreate("a.h5", H5F_ACC_TRUNC, DEFAULT, access), "series", 2000 * 50000, 50000, 1);
    long before = faults();
    if (!strcmp(argv[1], "churn")) {
        static int zeros[50000];
        for (int i = 0; i < 2000; i++)
            CHECK(transfer(series, 1, i * 50000, 50000, zeros));
        return printf("%ld\n", faults() - before) < 0;
    }
    static hid_t spaces[100000];
    CHECK(H5set_free_list_limits(-1, -1, -1, -1, -1, -1));
    size_t in_use = mallinfo2().uordblks;
    for (int i = 0; i < 100000; i++)
        spaces[i] = CHECK(H5Screate(H5S_SCALAR));
    for (int i = 0; i < 100000; i++)
        CHECK(H5Sclose(spaces[i]));
    printf("%ld\n", (long)(mallinfo2().uordblks - in_use) / 1024);
}
