/* paged_file_kill GROUPS ENDING: a paged file gets four more groups and some rows after its flush, and the writer
 * ends by `_exit` or a `kill`.
 */
#include "host.h"
#include <sys/wait.h>

enum { ROW = 256 };

static void add_groups(hid_t file, const char *age, int count)
{
    char name[64];
    for (int i = 0; i < count; i++) {
        sprintf(name, "%s_channel_%06d", age, i);
        CHECK(H5Gclose(CHECK(H5Gcreate2(file, name, DEFAULT, DEFAULT, DEFAULT))));
    }
}

static void write_and_die(int groups, int is_killed)
{
    hid_t creation = CHECK(H5Pcreate(H5P_FILE_CREATE)), access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_file_space_strategy(creation, H5F_FSPACE_STRATEGY_PAGE, 0, 1));
    CHECK(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST));
    hid_t file = CHECK(H5Fcreate("a.h5", H5F_ACC_TRUNC, creation, access)), log = new_series(file, "log", 0, 1024, 0);
    for (int row = 0; row < 4; row++)
        CHECK(append(log, row * ROW, ROW));
    add_groups(file, "old", groups);
    CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    add_groups(file, "new", 4);
    /* They fit in stock's cache. */
    for (int row = 4; row < 404; row++)
        CHECK(append(log, row * ROW, ROW));
    CHECK(H5Lexists(file, "log", DEFAULT));
    if (is_killed)
        raise(SIGKILL);
    _exit(0);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    int status, is_killed = strcmp(argv[2], "kill") == 0;
    if (CHECK(fork()) == 0)
        write_and_die(atoi(argv[1]), is_killed);
    EXPECT(wait(&status) > 0 && status == (is_killed ? SIGKILL : 0));
}
