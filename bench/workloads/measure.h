/* Arguments and measurement for the C and C++ workloads.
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
#include <sys/resource.h>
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

/* That of this process, and of the children that it has waited for. */
static inline double cpu_seconds(void)
{
    struct rusage children;
    CHECK(getrusage(RUSAGE_CHILDREN, &children));
    return seconds(CLOCK_PROCESS_CPUTIME_ID) + children.ru_utime.tv_sec + children.ru_stime.tv_sec +
           (children.ru_utime.tv_usec + children.ru_stime.tv_usec) / 1e6;
}

static inline double proc_field(const char *path, const char *field)
{
    char line[256];
    double value = 0;
    FILE *lines = fopen(path, "r");
    CHECK(lines ? 0 : -1);
    while (fgets(line, sizeof line, lines))
        if (!strncmp(line, field, strlen(field)))
            value = atof(line + strlen(field));
    fclose(lines);
    return value;
}

static inline double status_mib(const char *field) { return proc_field("/proc/self/status", field) / 1024; }

static inline int flag(const char *name)
{
    for (char **arg = run.argv + 2; *arg; arg++)
        if (!strcmp(*arg, name))
            return 1;
    return 0;
}

static inline const char *word(const char *name, const char *fallback)
{
    size_t length = strlen(name);
    for (char **arg = run.argv + 2; *arg; arg++)
        if (!strncmp(*arg, name, length) && (*arg)[length] == '=')
            return *arg + length + 1;
    return fallback;
}

static inline long option(const char *name, long fallback)
{
    const char *value = word(name, NULL);
    return value ? atol(value) : fallback;
}

/* The position of an option's word among `words`, which end in NULL. The first is the default. */
static inline int choice(const char *name, const char *const *words)
{
    for (int i = 0; words[i]; i++)
        if (!strcmp(word(name, words[0]), words[i]))
            return i;
    return checked(-1, name);
}

static inline void *zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    CHECK(memory ? 0 : -1);
    return memory;
}

/* Valid until this thread's next call. */
static inline const char *scratch_path(const char *name)
{
    static __thread char path[4096];
    snprintf(path, sizeof path, "%s/%s", run.argv[1], name);
    return path;
}

/* Copies a file into the scratch folder, and gives the copy's path as scratch_path does. */
static inline const char *copy_file(const char *source, const char *name)
{
    char command[8300];
    snprintf(command, sizeof command, "cp '%s' '%s/%s'", source, run.argv[1], name);
    CHECK(system(command) == 0 ? 0 : -1);
    return scratch_path(name);
}

/* Leaves what has happened so far out of the figures. */
static inline void start_measuring(void)
{
    run.rss = status_mib("VmRSS:");
    run.cpu = cpu_seconds();
    run.wall = seconds(CLOCK_MONOTONIC);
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
    start_measuring();
}

/* `extra` is empty or more JSON members, each with a leading comma. */
static inline int finish(uint64_t checksum, const char *extra)
{
    if (flag("--tuned"))
        malloc_trim(0);
    printf("{\"cpu_s\":%.4f,\"wall_s\":%.4f,\"start_mib\":%.1f,\"peak_mib\":%.1f,\"end_mib\":%.1f,"
           "\"checksum\":\"%llx\"%s}\n",
           cpu_seconds() - run.cpu, seconds(CLOCK_MONOTONIC) - run.wall, run.rss,
           status_mib("VmHWM:"), status_mib("VmRSS:"), (unsigned long long)checksum, extra);
    return 0;
}

/* A metadata cache of one fixed size. */
static inline void fix_metadata_cache(hid_t fapl, size_t bytes)
{
    H5AC_cache_config_t config;
    config.version = H5AC__CURR_CACHE_CONFIG_VERSION;
    CHECK(H5Pget_mdc_config(fapl, &config));
    config.set_initial_size = 1;
    config.initial_size = config.min_size = config.max_size = bytes;
    config.incr_mode = H5C_incr__off;
    config.flash_incr_mode = H5C_flash_incr__off;
    config.decr_mode = H5C_decr__off;
    CHECK(H5Pset_mdc_config(fapl, &config));
}
