/* What the host programs share. Each runs in an empty folder of its own. */
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hdf5.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call) checked((call), #call, __LINE__)
#define EXPECT(condition) checked((condition) ? 0 : -1, #condition, __LINE__)
#define DEFAULT H5P_DEFAULT

static inline int64_t checked(int64_t result, const char *what, int line)
{
    if (result < 0) {
        fprintf(stderr, "line %d failed: %s\n", line, what);
        exit(1);
    }
    return result;
}

/* Valid until the eighth call after this one. */
static inline const char *numbered(const char *prefix, long number)
{
    static _Thread_local char names[8][64];
    static _Thread_local int next;
    char *name = names[next++ % 8];
    snprintf(name, sizeof names[0], "%s%ld", prefix, number);
    return name;
}

/* In the oldest format, as h5py asks for. */
static inline hid_t new_file(const char *name)
{
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_libver_bounds(access, H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST));
    hid_t file = CHECK(H5Fcreate(name, H5F_ACC_TRUNC, DEFAULT, access));
    CHECK(H5Pclose(access));
    return file;
}

static inline hid_t chunked(hsize_t chunk, int gzip)
{
    hid_t creation = CHECK(H5Pcreate(H5P_DATASET_CREATE));
    CHECK(H5Pset_chunk(creation, 1, &chunk));
    if (gzip)
        CHECK(H5Pset_deflate(creation, 1));
    return creation;
}

/* An extensible series of ints. */
static inline hid_t new_series(hid_t location, const char *name, hsize_t length, hsize_t chunk, int gzip)
{
    hid_t space = CHECK(H5Screate_simple(1, &length, (hsize_t[]){H5S_UNLIMITED})), creation = chunked(chunk, gzip);
    hid_t series = CHECK(H5Dcreate2(location, name, H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
    CHECK(H5Pclose(creation));
    CHECK(H5Sclose(space));
    return series;
}

static inline herr_t transfer(hid_t series, int writes, hsize_t start, hsize_t count, int *values)
{
    hid_t file_space = CHECK(H5Dget_space(series)), memory = CHECK(H5Screate_simple(1, &count, NULL));
    CHECK(H5Sselect_hyperslab(file_space, H5S_SELECT_SET, &start, NULL, &count, NULL));
    herr_t result = writes ? H5Dwrite(series, H5T_NATIVE_INT, memory, file_space, DEFAULT, values)
                           : H5Dread(series, H5T_NATIVE_INT, memory, file_space, DEFAULT, values);
    if (result >= 0) {
        CHECK(H5Sclose(memory));
        CHECK(H5Sclose(file_space));
    }
    return result;
}

/* What a series holds at a position. It hardly compresses. */
static inline int value_at(hsize_t position) { return (int)((position + 1) * 2654435761u >> 7 & 0xffffff); }

/* Writes those values at start..start + count. */
static inline herr_t fill(hid_t series, hsize_t start, hsize_t count)
{
    int *values = malloc(count * sizeof *values);
    for (hsize_t i = 0; i < count; i++)
        values[i] = value_at(start + i);
    herr_t result = transfer(series, 1, start, count, values);
    free(values);
    return result;
}

static inline herr_t append(hid_t series, hsize_t start, hsize_t count)
{
    CHECK(H5Dset_extent(series, (hsize_t[]){start + count}));
    return fill(series, start, count);
}

static inline int read_one(hid_t series, hsize_t position)
{
    int value;
    CHECK(transfer(series, 0, position, 1, &value));
    return value;
}

/* Makes a file with a dataset /data, and writes ten ints to that so many times. */
static inline void write_file(const char *name, int writes)
{
    hid_t file = new_file(name), data = new_series(file, "data", 0, 16, 0);
    for (int i = 0; i < writes; i++)
        CHECK(append(data, 10 * i, 10));
    CHECK(H5Dclose(data));
    CHECK(H5Fclose(file));
}

/* Marks a point in the log, if h5tame is there: it catches up, and then comes a line of our own. */
static inline void mark(const char *name)
{
    int (*flush)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "h5tame_flush");
    if (!flush || !getenv("H5TAME_LOG") || !*getenv("H5TAME_LOG"))
        return;
    CHECK(flush());
    FILE *log = fopen(getenv("H5TAME_LOG"), "a");
    fprintf(log, "{\"type\":\"mark\",\"name\":\"%s\"}\n", name);
    fclose(log);
}

static inline long resident_kib(void)
{
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    EXPECT(statm && fscanf(statm, "%*d %ld", &pages) == 1);
    fclose(statm);
    return pages * 4;
}
