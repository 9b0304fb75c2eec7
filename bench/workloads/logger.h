/* The data logger that appenders.c and appenders_copies.c run. These options vary the calls of an append:
 *
 *   memory=each    a memory space for each append; `once` keeps one; `all` passes H5S_ALL, with a whole series' buffer
 *   query=0        1 asks the dataset for its size first
 *   grow=0         otherwise the extent grows by this many rows at a time, and is cut at the end
 *   compound=0     1 makes a row one compound value, with a member for each column
 *   between=none   an `attribute` write or a `plist` made and closed, after each file's round of appends
 */
#pragma once
#include "readings.h"

typedef struct {
    Readings readings;
    hid_t id, compound_type, mem_space;
    hsize_t extent;
} Series;

typedef struct {
    hid_t id, attribute;
} File;

static enum { SPACE_EACH, SPACE_ONCE, SPACE_ALL } memory;
static enum { NOTHING, ATTRIBUTE, PROPERTY_LIST } between;
static int queries_size, grow_rows, is_compound;
static File *files;
static Series *series;

/* After read_options. */
static void read_variations(void)
{
    memory = choice("memory", (const char *[]){"each", "once", "all", NULL});
    between = choice("between", (const char *[]){"none", "attribute", "plist", NULL});
    queries_size = option("query", 0), grow_rows = option("grow", 0), is_compound = option("compound", 0);
    files = zeroed(n_files * sizeof *files);
    series = zeroed((size_t)n_files * n_datasets * sizeof *series);
}

static int rank_of(const Series *s) { return s->readings.columns > 1 && !is_compound ? 2 : 1; }
static hid_t value_type(const Readings *r) { return r->is_int ? H5T_NATIVE_INT : H5T_NATIVE_DOUBLE; }
static hid_t type_of(const Series *s) { return is_compound ? s->compound_type : value_type(&s->readings); }

static hid_t new_compound_type(const Readings *r)
{
    hid_t type = CHECK(H5Tcreate(H5T_COMPOUND, row_bytes(r)));
    for (int column = 0; column < r->columns; column++)
        CHECK(H5Tinsert(type, (char[]){'a' + column, 0}, column * value_bytes(r), value_type(r)));
    return type;
}

static hid_t new_mem_space(const Series *s)
{
    return CHECK(H5Screate_simple(rank_of(s), (hsize_t[]){n_rows, s->readings.columns}, NULL));
}

static void create_series(int f, int d)
{
    Series *s = &series[f * n_datasets + d];
    *s = (Series){.readings = new_readings(f, d)};
    hsize_t columns = s->readings.columns;
    hsize_t dims[2] = {0, columns}, max[2] = {H5S_UNLIMITED, columns}, chunk[2] = {chunk_rows, columns};
    char name[32];
    snprintf(name, sizeof name, "series%02d", d);
    if (is_compound)
        s->compound_type = new_compound_type(&s->readings);
    s->mem_space = memory == SPACE_ONCE ? new_mem_space(s) : H5S_ALL;

    hid_t space = CHECK(H5Screate_simple(rank_of(s), dims, max));
    hid_t dcpl = CHECK(H5Pcreate(H5P_DATASET_CREATE)), dapl = CHECK(H5Pcreate(H5P_DATASET_ACCESS));
    CHECK(H5Pset_chunk(dcpl, rank_of(s), chunk));
    if (gzip_level)
        CHECK(H5Pset_deflate(dcpl, gzip_level));
    if (flag("--tuned"))
        CHECK(H5Pset_chunk_cache(dapl, 1, chunk_rows * row_bytes(&s->readings), 1.0));
    s->id = CHECK(H5Dcreate2(files[f].id, name, type_of(s), space, H5P_DEFAULT, dcpl, dapl));
    CHECK(H5Pclose(dapl));
    CHECK(H5Pclose(dcpl));
    CHECK(H5Sclose(space));
}

static void create_attribute(File *file)
{
    hid_t scalar = CHECK(H5Screate(H5S_SCALAR));
    file->attribute = CHECK(H5Acreate2(file->id, "rows", H5T_NATIVE_INT, scalar, H5P_DEFAULT, H5P_DEFAULT));
    CHECK(H5Sclose(scalar));
}

/* Opens files first, first + step, ... */
static void open_files(int rotation, int first, int step)
{
    hid_t fapl = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    if (flag("--tuned"))
        fix_metadata_cache(fapl, 256 << 10);
    for (int f = first; f < n_files; f += step) {
        files[f].id = CHECK(H5Fcreate(file_path(rotation, f, "h5"), H5F_ACC_TRUNC, H5P_DEFAULT, fapl));
        if (between == ATTRIBUTE)
            create_attribute(&files[f]);
        for (int d = 0; d < n_datasets; d++)
            create_series(f, d);
    }
    CHECK(H5Pclose(fapl));
}

static void set_extent(Series *s, hsize_t rows)
{
    CHECK(H5Dset_extent(s->id, (hsize_t[]){rows, s->readings.columns}));
    s->extent = rows;
}

static void close_series(Series *s)
{
    if (s->extent > s->readings.rows)
        set_extent(s, s->readings.rows);
    if (memory == SPACE_ONCE)
        CHECK(H5Sclose(s->mem_space));
    if (is_compound)
        CHECK(H5Tclose(s->compound_type));
    CHECK(H5Dclose(s->id));
}

static void close_file(int f)
{
    for (int d = 0; d < n_datasets; d++)
        close_series(&series[f * n_datasets + d]);
    if (between == ATTRIBUTE)
        CHECK(H5Aclose(files[f].attribute));
    CHECK(H5Fclose(files[f].id));
}

static hsize_t queried_extent(const Series *s)
{
    hsize_t dims[2];
    hid_t space = CHECK(H5Dget_space(s->id));
    CHECK(H5Sget_simple_extent_dims(space, dims, NULL));
    CHECK(H5Sclose(space));
    return dims[0];
}

static void append(Series *s, const void *data)
{
    hsize_t start[2] = {s->readings.rows, 0}, count[2] = {n_rows, s->readings.columns}, end = start[0] + n_rows;
    if (end > (queries_size ? queried_extent(s) : s->extent))
        set_extent(s, grow_rows > n_rows ? start[0] + grow_rows : end);
    hid_t file_space = CHECK(H5Dget_space(s->id));
    CHECK(H5Sselect_hyperslab(file_space, H5S_SELECT_SET, start, NULL, count, NULL));
    hid_t mem_space = memory == SPACE_EACH ? new_mem_space(s) : s->mem_space;
    CHECK(H5Dwrite(s->id, type_of(s), mem_space, file_space, H5P_DEFAULT, data));
    if (memory == SPACE_EACH)
        CHECK(H5Sclose(mem_space));
    CHECK(H5Sclose(file_space));
    s->readings.rows = end;
}

static void append_to_file(int f, char *data)
{
    Series *first = &series[f * n_datasets];
    for (Series *s = first; s < first + n_datasets; s++) {
        sample(&s->readings, data + (memory == SPACE_ALL ? s->readings.rows * row_bytes(&s->readings) : 0));
        append(s, data);
    }
    if (between == ATTRIBUTE)
        CHECK(H5Awrite(files[f].attribute, H5T_NATIVE_INT, &(int){first->readings.rows}));
    else if (between == PROPERTY_LIST)
        CHECK(H5Pclose(CHECK(H5Pcreate(H5P_DATASET_ACCESS))));
}

/* With H5S_ALL, the buffer has the dataset's shape. */
static void *new_buffer(void)
{
    return zeroed(MAX_ROW_BYTES * (memory == SPACE_ALL ? (size_t)n_rows * n_appends + grow_rows : (size_t)n_rows));
}
