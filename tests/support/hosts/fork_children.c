/* fork_children CHILD TRIALS: three threads append to /d0, /d1 and /d2 of a.h5, and two others fork 15 times each.
 * Each child calls `_exit` or `exec`, or writes a file of its own and then calls `_exit`. Or CHILD is `system`.
 */
#include "trials.h"

enum { WRITERS = 3, FORKERS = 2, FORKS = 15, MOST = 400000 };
static const char *child_does;
static hid_t series[WRITERS];
static atomic_int must_stop;

static void *write_on(void *number)
{
    long n = (long)number;
    while (!must_stop && outcome->written[n] < MOST * (n + 1))
        EXPECT(try_append(series[n], n, 10));
    return NULL;
}

static void write_own_file(void)
{
    const char *name = numbered("child", getpid());
    hid_t file = new_file(name), data = new_series(file, "data", 0, 4000, 1);
    append_range(data, 0, 20050);
    CHECK(H5Dclose(data));
    CHECK(H5Fclose(file));
    expect_values(CHECK(H5Dopen2(H5Fopen(name, H5F_ACC_RDONLY, DEFAULT), "data", DEFAULT)), 20050);
}

static void *fork_on(void *unused)
{
    for (int forks = 0; forks < FORKS; forks++) {
        usleep(forks % 4 * 500);
        outcome->struck++;
        if (IS(child_does, "system")) {
            EXPECT(system("true") == 0);
            continue;
        }
        pid_t child = CHECK(fork());
        if (child == 0) {
            die_if_hung();
            if (IS(child_does, "exec"))
                CHECK(execlp("true", "true", NULL));
            if (IS(child_does, "own_file"))
                write_own_file();
            _exit(0);
        }
        expect_success(child);
    }
    return unused;
}

static void scenario(void)
{
    hid_t file = new_file("a.h5");
    pthread_t threads[WRITERS + FORKERS];
    for (long n = 0; n < WRITERS; n++)
        series[n] = new_series(file, numbered("d", n), 0, 10000, n > 0);
    for (long n = 0; n < WRITERS + FORKERS; n++)
        threads[n] = start(n < WRITERS ? write_on : fork_on, n);
    for (int n = WRITERS + FORKERS - 1; n >= 0; n--) {
        must_stop = n < WRITERS;
        pthread_join(threads[n], NULL);
    }
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    child_does = argv[1];
    for (long n = 0; n < atol(argv[2]); n++)
        trial(scenario, n);
}
