/* Runs a scenario many times, each in a child process and a folder of its own, with a fault at another moment.
 * tests/support/trials.py reads the line that is printed for each.
 */
#pragma once
#include "counters_and_threads.h"
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define UNUSED __attribute__((unused))
enum { SERIES = 4 };

/* It outlives the child. `written` is how much of each series has been written by calls that returned success. */
static struct {
    atomic_long moments, struck, failed_calls, written[SERIES];
} *outcome;
static long fatal_moment;
/* Below this, `try_append` overwrites. */
static hsize_t least_extent;
static atomic_int is_armed, lasts;

/* Counts a moment at which the fault could strike, and says whether it does. */
static inline int strikes(void)
{
    if (!is_armed)
        return 0;
    long moment = ++outcome->moments;
    int does = fatal_moment && (moment == fatal_moment || (lasts && moment > fatal_moment));
    outcome->struck += does;
    return does;
}

/* For a call that is allowed to fail. */
static inline int succeeds(int64_t result)
{
    outcome->failed_calls += result < 0;
    return result >= 0;
}

/* The default is longer than h5tame's longest bounded wait, with room for a busy machine. */
static inline void die_if_hung(void) { alarm(getenv("HANG_SECONDS") ? atoi(getenv("HANG_SECONDS")) : 40); }

/* No fault strikes at moment 0. Gives the number of moments that there were. */
static inline long trial(void (*scenario)(void), long moment)
{
    if (!outcome)
        outcome = mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    memset(outcome, 0, sizeof *outcome);
    fatal_moment = moment;
    pid_t child = CHECK(fork());
    if (child == 0) {
        CHECK(mkdir(numbered("", moment), 0700));
        CHECK(chdir(numbered("", moment)));
        CHECK(dup2(CHECK(creat("stderr", 0600)), STDERR_FILENO));
        CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
        die_if_hung();
        scenario();
        exit(0);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child);
    printf("%ld %d %ld %ld", moment, WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), outcome->struck,
           outcome->failed_calls);
    for (int n = 0; n < SERIES; n++)
        printf(" %ld", outcome->written[n]);
    puts("");
    fflush(stdout);
    return outcome->moments;
}

/* One trial without a fault, then one for each moment, or for `most` that are evenly spread. */
static inline void sweep(void (*scenario)(void), long most)
{
    long moments = trial(scenario, 0), count = moments < most ? moments : most;
    for (long n = 0; n < count; n++)
        trial(scenario, 1 + n * moments / count);
}

/* Appends to the nth series without allocating, or gives up at the first call that fails. */
static inline int try_append(hid_t series, int n, hsize_t count)
{
    int values[count];
    hsize_t start = outcome->written[n], extent = start + count > least_extent ? start + count : least_extent;
    for (hsize_t i = 0; i < count; i++)
        values[i] = value_at(start + i);
    hid_t space, memory;
    if (!succeeds(H5Dset_extent(series, &extent)) || !succeeds(space = H5Dget_space(series)) ||
        !succeeds(H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, NULL, &count, NULL)) ||
        !succeeds(memory = H5Screate_simple(1, &count, NULL)) ||
        !succeeds(H5Dwrite(series, H5T_NATIVE_INT, memory, space, DEFAULT, values)))
        return 0;
    outcome->written[n] += count;
    return succeeds(H5Sclose(memory)) && succeeds(H5Sclose(space));
}
