/* inherited_writes CHILD GZIP: forks after 20,050 appended values. The file ends up with 40,000. The child
 *   reads       them, while the parent waits;
 *   reads_late  the last of them, after the parent has finished the file;
 *   writes_late a file of its own, at that time;
 *   finishes    the file, which the parent leaves alone.
 */
#include "counters_and_threads.h"

static void finish(hid_t file, hid_t series)
{
    /* The unfinished chunk will not lie where the child would put it. */
    hid_t other = new_series(file, "other", 0, 1000, 0);
    append_range(other, 0, 40000);
    CHECK(H5Dclose(other));
    append_range(series, 20050, 40000);
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    const char *role = argv[1];
    hid_t file = new_file("a.h5"), series = new_series(file, "data", 0, 1000, atoi(argv[2]));
    append_range(series, 0, 20050);
    int finished[2], is_late = strstr(role, "late") != NULL;
    CHECK(pipe(finished));
    pid_t child = CHECK(fork());
    if (child == 0) {
        alarm(30);
        EXPECT(!is_late || read(finished[0], &(char){0}, 1) == 1);
        if (IS(role, "reads"))
            expect_values(series, 20050);
        else if (IS(role, "reads_late"))
            EXPECT(read_one(series, 20049) == value_at(20049));
        else if (IS(role, "writes_late"))
            write_file("child.h5", 3000);
        else
            finish(file, series);
        _exit(0);
    }
    if (is_late) {
        finish(file, series);
        EXPECT(write(finished[1], "", 1) == 1);
    }
    expect_success(child);
    if (IS(role, "reads"))
        finish(file, series);
    _exit(0);
}
