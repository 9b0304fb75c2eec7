/* A series under a filter, of which every fourth chunk does not shrink. */
#pragma once
#include "host.h"

enum { CHUNK = 8192, CHUNKS = 8, STEP = CHUNK / 4 };

static inline herr_t show_error(unsigned depth, const H5E_error2_t *error, void *unused)
{
    (void)unused;
    printf("  %u %s: %s\n", depth, error->func_name, error->desc);
    return 0;
}

static inline herr_t show_stack(hid_t stack, void *unused)
{
    return H5Ewalk2(stack, H5E_WALK_DOWNWARD, show_error, unused);
}

static inline void show_errors(void) { CHECK(H5Eset_auto2(H5E_DEFAULT, show_stack, NULL)); }

static inline hid_t filtered_series(hid_t file, const char *name, int filter, unsigned flags, size_t count,
                                    const unsigned *parameters)
{
    hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){0}, (hsize_t[]){H5S_UNLIMITED})), creation = chunked(CHUNK, 0);
    if (filter == H5Z_FILTER_SZIP)
        CHECK(H5Pset_szip(creation, H5_SZIP_NN_OPTION_MASK, 16));
    else
        CHECK(H5Pset_filter(creation, filter, flags, count, parameters));
    hid_t series = CHECK(H5Dcreate2(file, name, H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
    CHECK(H5Pclose(creation));
    CHECK(H5Sclose(space));
    return series;
}

static inline int filtered_value(uint64_t position)
{
    if (position / CHUNK % 4 != 2)
        return 0x01010101 * (int)(position / 100 % 100);
    uint64_t mixed = position * 0x9e3779b97f4a7c15u;
    return (int)((mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9u >> 32);
}

static inline void write_chunks(hid_t series, hsize_t first, hsize_t count)
{
    static int values[STEP];
    for (hsize_t start = first * CHUNK; start < (first + count) * CHUNK; start += STEP) {
        for (hsize_t i = 0; i < STEP; i++)
            values[i] = filtered_value(start + i);
        CHECK(H5Dset_extent(series, (hsize_t[]){start + STEP}));
        if (transfer(series, 1, start, STEP, values) < 0)
            printf("the write at %llu has failed\n", (unsigned long long)start);
    }
}

/* Prints how many values are wrong, and each chunk's mask. */
static inline void show(hid_t series)
{
    static int values[3 * CHUNKS * CHUNK];
    hid_t space = CHECK(H5Dget_space(series));
    hsize_t length = CHECK(H5Sget_simple_extent_npoints(space)), wrong = 0, address, size;
    herr_t result = transfer(series, 0, 0, length, values);
    for (hsize_t i = 0; result >= 0 && i < length; i++)
        wrong += values[i] != filtered_value(i);
    printf("read: %d, wrong: %llu, masks: ", result, (unsigned long long)wrong);
    for (hsize_t start = 0; start < length; start += CHUNK) {
        unsigned mask = 0;
        result = H5Dget_chunk_info_by_coord(series, &start, &mask, (haddr_t *)&address, &size);
        printf(result < 0 ? "?" : "%u", mask);
    }
    puts("");
    CHECK(H5Sclose(space));
}
