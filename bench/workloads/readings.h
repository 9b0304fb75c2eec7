/* What the data logger records, however it stores it: files of series of sensor-like readings.
 *
 * Options: files=300 datasets=30 rows=256 appends=32 chunk=1024 gzip=0 threads
 */
#pragma once
#include "threads.h"

enum { MAX_COLUMNS = 4, MAX_ROW_BYTES = MAX_COLUMNS * sizeof(double) };

typedef struct {
    int is_int, columns; /* one column: a 1-D dataset */
    hsize_t rows;
    uint32_t random;
    int level[MAX_COLUMNS];
} Readings;

static int n_files, n_datasets, n_rows, n_appends, n_threads, chunk_rows, gzip_level;

static inline void read_options(int threads)
{
    n_files = option("files", 300), n_datasets = option("datasets", 30), n_threads = option("threads", threads);
    n_rows = option("rows", 256), n_appends = option("appends", 32);
    chunk_rows = option("chunk", 1024), gzip_level = option("gzip", 0);
}

/* Series d of file f, before its first row. */
static inline Readings new_readings(int f, int d)
{
    uint32_t seed = (uint32_t)(f * n_datasets + d) * 2654435761u;
    Readings readings = {d % 2, d % 5 == 4 ? MAX_COLUMNS : 1, 0, seed, {2000, 10000, 50000, 101325}};
    return readings;
}

static inline size_t value_bytes(const Readings *r) { return r->is_int ? sizeof(int) : sizeof(double); }
static inline size_t row_bytes(const Readings *r) { return r->columns * value_bytes(r); }

/* The rows of one append: a random walk. */
static inline void sample(Readings *r, void *out)
{
    for (int row = 0, i = 0; row < n_rows; row++)
        for (int column = 0; column < r->columns; column++, i++) {
            r->random = r->random * 1664525u + 1013904223u;
            r->level[column] += (int)((r->random >> 16) * 31 >> 16) - 15;
            if (r->is_int)
                ((int *)out)[i] = r->level[column];
            else
                ((double *)out)[i] = r->level[column] * 0.01;
        }
}

/* Valid until this thread's next call. */
static inline const char *file_path(int rotation, int f, const char *suffix)
{
    char name[64];
    snprintf(name, sizeof name, "out-%d-%03d.%s", rotation, f, suffix);
    return scratch_path(name);
}
