/* exit_after_fork WHO DATASETS GZIP FLUSHED: the `child` or the `parent` of a fork calls `exit`, and so closes its copy
 * of the file. The other then goes on appending to /d0, /d1 and so on, closes the file, and prints `intact` if it is.
 */
#include "counters_and_threads.h"

enum { CHUNK = 100, FORKS = 3, STEP = 250 };

static void fork_and_outlive(int child_exits)
{
    int ends[2];
    CHECK(pipe(ends));
    if ((CHECK(fork()) == 0) == child_exits)
        exit(0);
    close(ends[1]);
    EXPECT(read(ends[0], &(char){0}, 1) == 0);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 5);
    int count = atoi(argv[2]);
    hid_t file = new_file("a.h5"), series[count];
    for (int n = 0; n < count; n++)
        series[n] = new_series(file, numbered("d", n), 0, CHUNK, atoi(argv[3]));
    for (int round = 0; round <= FORKS; round++) {
        for (int n = 0; n < count; n++)
            append_range(series[n], round * STEP, (round + 1) * STEP);
        if (round == 0 && atoi(argv[4]))
            CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
        if (round < FORKS)
            fork_and_outlive(IS(argv[1], "child"));
    }
    for (int n = 0; n < count; n++)
        CHECK(H5Dclose(series[n]));
    CHECK(H5Fclose(file));
    file = CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT));
    for (int n = 0; n < count; n++)
        expect_values(CHECK(H5Dopen2(file, numbered("d", n), DEFAULT)), (FORKS + 1) * STEP);
    puts("intact");
}
