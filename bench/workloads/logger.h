/* The data logger that appenders.c and appenders_copies.c run. */
#pragma once
#include "measure.h"
#include <pthread.h>

enum { MAX_COLUMNS = 4 };

typedef struct {
    hid_t id;
    int is_int, columns; /* one column: a 1-D dataset */
    hsize_t rows;
    uint32_t random;
    int level[MAX_COLUMNS];
} Series;

static int n_files, n_datasets, n_rows, n_appends, n_threads;
static hid_t *files;
static Series *series;

static int rank_of(const Series *s) { return s->columns > 1 ? 2 : 1; }
static hid_t type_of(const Series *s) { return s->is_int ? H5T_NATIVE_INT : H5T_NATIVE_DOUBLE; }

/* Sensor-like readings: a random walk. */
static void sample(Series *s, void *out)
{
    for (int row = 0, i = 0; row < n_rows; row++)
        for (int column = 0; column < s->columns; column++, i++) {
            s->random = s->random * 1664525u + 1013904223u;
            s->level[column] += (int)((s->random >> 16) * 31 >> 16) - 15;
            if (s->is_int)
                ((int *)out)[i] = s->level[column];
            else
                ((double *)out)[i] = s->level[column] * 0.01;
        }
}

static void create_series(int f, int d)
{
    Series *s = &series[f * n_datasets + d];
    *s = (Series){.is_int = d % 2, .columns = d % 5 == 4 ? MAX_COLUMNS : 1,
                  .random = (uint32_t)(f * n_datasets + d) * 2654435761u, .level = {2000, 10000, 50000, 101325}};
    hsize_t dims[2] = {0, s->columns}, max[2] = {H5S_UNLIMITED, s->columns};
    hsize_t chunk[2] = {option("chunk", 1024), s->columns};
    char name[32];
    snprintf(name, sizeof name, "series%02d", d);

    hid_t space = CHECK(H5Screate_simple(rank_of(s), dims, max));
    hid_t dcpl = CHECK(H5Pcreate(H5P_DATASET_CREATE)), dapl = CHECK(H5Pcreate(H5P_DATASET_ACCESS));
    CHECK(H5Pset_chunk(dcpl, rank_of(s), chunk));
    if (option("gzip", 0))
        CHECK(H5Pset_deflate(dcpl, option("gzip", 0)));
    if (flag("--tuned"))
        CHECK(H5Pset_chunk_cache(dapl, 1, chunk[0] * s->columns * H5Tget_size(type_of(s)), 1.0));
    s->id = CHECK(H5Dcreate2(files[f], name, type_of(s), space, H5P_DEFAULT, dcpl, dapl));
    CHECK(H5Pclose(dapl));
    CHECK(H5Pclose(dcpl));
    CHECK(H5Sclose(space));
}

/* Opens files first, first + step, ... */
static void open_files(int rotation, int first, int step)
{
    hid_t fapl = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    if (flag("--tuned"))
        fix_metadata_cache(fapl, 256 << 10);
    for (int f = first; f < n_files; f += step) {
        char name[64];
        snprintf(name, sizeof name, "out-%d-%03d.h5", rotation, f);
        files[f] = CHECK(H5Fcreate(scratch_path(name), H5F_ACC_TRUNC, H5P_DEFAULT, fapl));
        for (int d = 0; d < n_datasets; d++)
            create_series(f, d);
    }
    CHECK(H5Pclose(fapl));
}

static void close_file(int f)
{
    for (int d = 0; d < n_datasets; d++)
        CHECK(H5Dclose(series[f * n_datasets + d].id));
    CHECK(H5Fclose(files[f]));
}

static void append(Series *s, const void *data)
{
    hsize_t start[2] = {s->rows, 0}, count[2] = {n_rows, s->columns}, dims[2] = {s->rows + n_rows, s->columns};
    CHECK(H5Dset_extent(s->id, dims));
    hid_t file_space = CHECK(H5Dget_space(s->id));
    CHECK(H5Sselect_hyperslab(file_space, H5S_SELECT_SET, start, NULL, count, NULL));
    hid_t mem_space = CHECK(H5Screate_simple(rank_of(s), count, NULL));
    CHECK(H5Dwrite(s->id, type_of(s), mem_space, file_space, H5P_DEFAULT, data));
    CHECK(H5Sclose(mem_space));
    CHECK(H5Sclose(file_space));
    s->rows += n_rows;
}

static void append_to_file(int f, void *data)
{
    for (int d = 0; d < n_datasets; d++) {
        sample(&series[f * n_datasets + d], data);
        append(&series[f * n_datasets + d], data);
    }
}

static void *new_buffer(void)
{
    void *data = malloc(sizeof(double) * MAX_COLUMNS * n_rows);
    CHECK(data ? 0 : -1);
    return data;
}

static void read_options(int threads)
{
    n_files = option("files", 300), n_datasets = option("datasets", 30), n_threads = option("threads", threads);
    n_rows = option("rows", 256), n_appends = option("appends", 32);
    files = calloc(n_files, sizeof *files);
    series = calloc((size_t)n_files * n_datasets, sizeof *series);
    CHECK(files && series ? 0 : -1);
}

/* Runs writer(0) on this thread, and writer(1), writer(2), ... on others. */
static void run_writers(void *(*writer)(void *))
{
    pthread_t threads[n_threads];
    for (intptr_t t = 1; t < n_threads; t++)
        CHECK(-pthread_create(&threads[t], NULL, writer, (void *)t));
    writer(0);
    for (int t = 1; t < n_threads; t++)
        pthread_join(threads[t], NULL);
}
