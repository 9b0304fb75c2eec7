/* Opens a file whose root group is damaged, which HDF5 notices only when the group is used. */
#include "host.h"

static herr_t count_error(hid_t stack, void *count)
{
    (void)stack;
    ++*(int *)count;
    return 0;
}

int main(void)
{
    /* Within the root's header, which follows the superblock. */
    enum { IN_ROOT = 100 };
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_libver_bounds(access, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST));
    CHECK(H5Fclose(CHECK(H5Fcreate("damaged.h5", H5F_ACC_TRUNC, DEFAULT, access))));
    FILE *bytes = fopen("damaged.h5", "r+");
    EXPECT(bytes && !fseek(bytes, IN_ROOT, SEEK_SET) && fputc('?', bytes) != EOF && !fclose(bytes));

    int errors = 0;
    H5G_info_t root;
    CHECK(H5Eset_auto2(H5E_DEFAULT, count_error, &errors));
    hid_t file = CHECK(H5Fopen("damaged.h5", H5F_ACC_RDONLY, DEFAULT));
    printf("%d errors at the open\n", errors);
    EXPECT(H5Gget_info(file, &root) < 0);
    printf("%d errors after a look\n", errors);
    /* HDF5 leaks what it failed to load, and would complain of that at exit. */
    fflush(stdout);
    _exit(0);
}
