/* What the hosts of the chunk cache and the write queue share. */
#pragma once
#include "host.h"
#include <h5tame.h>
#include <pthread.h>
#include <sys/wait.h>

#define IS(word, other) (!strcmp(word, other))

/* All zero without h5tame. */
static inline h5tame_counters counters(void)
{
    h5tame_counters all = {0};
    __typeof__(h5tame_process_counters) *get = dlsym(RTLD_DEFAULT, "h5tame_process_counters");
    if (get)
        CHECK(get(&all, sizeof all));
    return all;
}

/* Ten at a time. */
static inline void append_range(hid_t series, hsize_t start, hsize_t end)
{
    for (; start < end; start += 10)
        CHECK(append(series, start, 10));
}

static inline hsize_t length_of(hid_t series)
{
    hid_t space = CHECK(H5Dget_space(series));
    hsize_t extent[2];
    CHECK(H5Sget_simple_extent_dims(space, extent, NULL));
    CHECK(H5Sclose(space));
    return extent[0];
}

static inline void expect_values(hid_t series, hsize_t length)
{
    int *values = malloc(length * sizeof *values);
    EXPECT(length_of(series) == length);
    CHECK(transfer(series, 0, 0, length, values));
    for (hsize_t i = 0; i < length; i++)
        EXPECT(values[i] == value_at(i));
    free(values);
}

static inline pthread_t start(void *(*work)(void *), long argument)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, work, (void *)argument) == 0);
    return thread;
}

static inline void expect_success(pid_t child)
{
    int status;
    EXPECT(waitpid(child, &status, 0) == child);
    EXPECT(!WIFSIGNALED(status) || !fprintf(stderr, "child: %s\n", strsignal(WTERMSIG(status))));
    EXPECT(status == 0);
}

/* Has HDF5 call back once. */
static inline void call_back(H5D_operator_t callback)
{
    int element = 0;
    hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){1}, NULL));
    CHECK(H5Diterate(&element, H5T_NATIVE_INT, space, callback, NULL));
    CHECK(H5Sclose(space));
}

#define CALLBACK(name)                                                                                                 \
    static herr_t name(__attribute__((unused)) void *element, __attribute__((unused)) hid_t type,                      \
                       __attribute__((unused)) unsigned rank, __attribute__((unused)) const hsize_t *point,            \
                       __attribute__((unused)) void *data)
