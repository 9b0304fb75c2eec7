/* Arguments and measurement for the C workloads.
 *
 *   PROGRAM SCRATCH_DIR [--prepare] [--tuned] [name=value ...]
 *
 * --prepare writes the input file. --tuned applies the best cure that we know by hand.
 * The last line printed is one JSON object.
 */
#pragma once
#include <hdf5.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(call) checked((call), #call)

static struct {
    char **argv;
    double cpu, wall, rss;
} run;

static inline int64_t checked(int64_t result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
    return result;
}

static inline double seconds(clockid_t clock)
{
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

static inline double status_mib(const char *field)
{
    char line[256];
    double kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status ? 0 : -1);
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, field, strlen(field)))
            kib = atof(line + strlen(field));
    fclose(status);
    return kib / 1024;
}

static inline int flag(const char *name)
{
    for (char **arg = run.argv + 2; *arg; arg++)
        if (!strcmp(*arg, name))
            return 1;
    return 0;
}

static inline long option(const char *name, long fallback)
{
    size_t length = strlen(name);
    for (char **arg = run.argv + 2; *arg; arg++)
        if (!strncmp(*arg, name, length) && (*arg)[length] == '=')
            return atol(*arg + length + 1);
    return fallback;
}

/* Valid until this thread's next call. */
static inline const char *scratch_path(const char *name)
{
    static _Thread_local char path[4096];
    snprintf(path, sizeof path, "%s/%s", run.argv[1], name);
    return path;
}

static inline void begin(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: %s SCRATCH_DIR [--prepare] [--tuned] [name=value ...]\n", argv[0]);
        exit(2);
    }
    run.argv = argv;
    if (flag("--tuned") || flag("--prepare")) {
        /* Otherwise glibc shrinks and regrows the heap around every compressed chunk. */
        mallopt(M_TRIM_THRESHOLD, 16 << 20);
        mallopt(M_MMAP_THRESHOLD, 8 << 20);
    }
    CHECK(H5open());
    run.rss = status_mib("VmRSS:");
    run.cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
    run.wall = seconds(CLOCK_MONOTONIC);
}

/* `extra` is empty or more JSON members, each with a leading comma. */
static inline int finish(uint64_t checksum, const char *extra)
{
    if (flag("--tuned"))
        malloc_trim(0);
    printf("{\"cpu_s\":%.4f,\"wall_s\":%.4f,\"start_mib\":%.1f,\"peak_mib\":%.1f,\"end_mib\":%.1f,"
           "\"checksum\":\"%llx\"%s}\n",
           seconds(CLOCK_PROCESS_CPUTIME_ID) - run.cpu, seconds(CLOCK_MONOTONIC) - run.wall, run.rss,
           status_mib("VmHWM:"), status_mib("VmRSS:"), (unsigned long long)checksum, extra);
    return 0;
}

/* A metadata cache of one fixed size. */
static inline void fix_metadata_cache(hid_t fapl, size_t bytes)
{
    H5AC_cache_config_t config = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    CHECK(H5Pget_mdc_config(fapl, &config));
    config.set_initial_size = 1;
    config.initial_size = config.min_size = config.max_size = bytes;
    config.incr_mode = H5C_incr__off;
    config.flash_incr_mode = H5C_flash_incr__off;
    config.decr_mode = H5C_decr__off;
    CHECK(H5Pset_mdc_config(fapl, &config));
}
