/* big_group HOW FIRST COUNT: adds links with names of 1,000 bytes to a group in a.h5, which is made if FIRST is 0.
 * HOW holds words: root (not /group), path (by a path from the file), callback (inside an iteration), kill.
 */
#include "host.h"

static int first, count, by_path;
static hid_t file, group;

static void add_links(void)
{
    char name[1024];
    for (int n = first; n < first + count; n++) {
        snprintf(name, sizeof name, "%s%01000d", by_path ? "/group/" : "", n * 7919 % 100003);
        CHECK(H5Lcreate_hard(file, "data", by_path ? H5L_SAME_LOC : group, name, DEFAULT, DEFAULT));
    }
}

static herr_t in_callback(hid_t location, const char *name, const H5L_info_t *info, void *unused)
{
    (void)location, (void)name, (void)info, (void)unused;
    add_links();
    return 1;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 4);
    first = atoi(argv[2]), count = atoi(argv[3]), by_path = strstr(argv[1], "path") != NULL;
    if (first == 0)
        write_file("a.h5", 1);
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST));
    file = CHECK(H5Fopen("a.h5", H5F_ACC_RDWR, access));
    if (first == 0)
        CHECK(H5Gclose(H5Gcreate2(file, "group", DEFAULT, DEFAULT, DEFAULT)));
    group = CHECK(H5Gopen2(file, strstr(argv[1], "root") ? "/" : "group", DEFAULT));
    if (strstr(argv[1], "callback"))
        CHECK(H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, NULL, in_callback, NULL));
    else
        add_links();
    if (strstr(argv[1], "kill"))
        raise(SIGKILL);
    H5G_info_t info;
    CHECK(H5Gget_info(group, &info));
    printf("%s %d\n", info.storage_type == H5G_STORAGE_TYPE_SYMBOL_TABLE ? "old" : "new", (int)info.nlinks);
    CHECK(H5Gclose(group));
    CHECK(H5Fclose(file));
}
