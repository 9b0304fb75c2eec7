/* Writers whose flushed data has to survive a kill, to show what that costs. Stock is the mark.
 *
 *   kind=flush       appends a row to each of `datasets` (30) and flushes the file, `rounds` (1000) times
 *   kind=flush_each  the same, with an H5Dflush after each row instead
 *   kind=overwrite   overwrites `mib` (1024) of an existing dataset, 4 MiB at a time; chunked=0|1
 *   kind=new         writes the same to a new file, which it never flushes
 *   kind=rewrite     overwrites `mib` of existing gzip chunks in one call
 *   kind=add         adds `datasets` to a file that has a thousand
 */
#include "measure.h"

enum { FLUSH, FLUSH_EACH, OVERWRITE, NEW, REWRITE, ADD };
enum { LOG_COLUMNS = 16, LOG_CHUNK_ROWS = 64, EXISTING_DATASETS = 1000 };
/* A row of the large dataset takes 4 KiB. */
enum { COLUMNS = 1024, ROWS_PER_MIB = 256, ROWS_PER_CALL = 4 * ROWS_PER_MIB };

#define PAIR(rows, columns) ((hsize_t[]){rows, columns})

static int kind;

/* It is contiguous if `chunk_rows` is 0, and can grow if it has no rows. */
static hid_t create(hid_t file, long number, const hsize_t *shape, hsize_t chunk_rows)
{
    char name[32];
    snprintf(name, sizeof name, "d%ld", number);
    hid_t dcpl = CHECK(H5Pcreate(H5P_DATASET_CREATE));
    hid_t space = CHECK(H5Screate_simple(2, shape, shape[0] ? shape : PAIR(H5S_UNLIMITED, shape[1])));
    if (chunk_rows)
        CHECK(H5Pset_chunk(dcpl, 2, PAIR(chunk_rows, shape[1])));
    if (kind == REWRITE)
        CHECK(H5Pset_deflate(dcpl, 1));
    hid_t dataset = CHECK(H5Dcreate2(file, name, H5T_NATIVE_INT, space, H5P_DEFAULT, dcpl, H5P_DEFAULT));
    CHECK(H5Sclose(space));
    CHECK(H5Pclose(dcpl));
    return dataset;
}

static void write_rows(hid_t dataset, hsize_t first, const hsize_t *shape, const int *values)
{
    hid_t in_file = CHECK(H5Dget_space(dataset)), in_memory = CHECK(H5Screate_simple(2, shape, NULL));
    CHECK(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, PAIR(first, 0), NULL, shape, NULL));
    CHECK(H5Dwrite(dataset, H5T_NATIVE_INT, in_memory, in_file, H5P_DEFAULT, values));
    CHECK(H5Sclose(in_file));
    CHECK(H5Sclose(in_memory));
}

static hid_t create_file(const char *name)
{
    return CHECK(H5Fcreate(scratch_path(name), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
}

/* Measuring starts here. */
static hid_t open_output(void)
{
    int has_input = kind == OVERWRITE || kind == REWRITE || kind == ADD;
    if (has_input)
        copy_file(scratch_path("input.h5"), "out.h5");
    start_measuring();
    return has_input ? CHECK(H5Fopen(scratch_path("out.h5"), H5F_ACC_RDWR, H5P_DEFAULT)) : create_file("out.h5");
}

/* Creating the datasets is left out of the time. */
static void append_and_flush(hid_t file)
{
    long count = option("datasets", 30), rounds = option("rounds", 1000);
    hid_t *datasets = zeroed(count * sizeof *datasets);
    for (long d = 0; d < count; d++)
        datasets[d] = create(file, d, PAIR(0, LOG_COLUMNS), LOG_CHUNK_ROWS);
    CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    start_measuring();
    for (long round = 0; round < rounds; round++) {
        for (long d = 0; d < count; d++) {
            int row[LOG_COLUMNS] = {round, d};
            CHECK(H5Dset_extent(datasets[d], PAIR(round + 1, LOG_COLUMNS)));
            write_rows(datasets[d], round, PAIR(1, LOG_COLUMNS), row);
            if (kind == FLUSH_EACH)
                CHECK(H5Dflush(datasets[d]));
        }
        if (kind == FLUSH)
            CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    }
    for (long d = 0; d < count; d++)
        CHECK(H5Dclose(datasets[d]));
    free(datasets);
}

static void add_datasets(hid_t file, long first, long count)
{
    for (long d = first; d < first + count; d++) {
        int row[LOG_COLUMNS] = {d};
        hid_t dataset = create(file, d, PAIR(1, LOG_COLUMNS), 0);
        write_rows(dataset, 0, PAIR(1, LOG_COLUMNS), row);
        CHECK(H5Dclose(dataset));
    }
}

/* Values that deflate to about a quarter, and differ with the seed in every page. */
static int *new_values(hsize_t rows, uint32_t seed)
{
    int *values = zeroed(rows * COLUMNS * sizeof *values);
    for (size_t i = 0; i < rows * COLUMNS; i++)
        values[i] = (seed = seed * 1664525u + 1013904223u) >> 28;
    return values;
}

static void write_large(hid_t file, int is_new, hsize_t rows_per_call, int *values)
{
    hsize_t rows = option("mib", 1024) * ROWS_PER_MIB;
    hsize_t chunk_rows = option("chunked", kind == REWRITE) ? ROWS_PER_MIB : 0;
    hid_t dataset = is_new ? create(file, 0, PAIR(rows, COLUMNS), chunk_rows) : CHECK(H5Dopen2(file, "d0", H5P_DEFAULT));
    for (hsize_t row = 0; row < rows; row += rows_per_call, values[0]++)
        write_rows(dataset, row, PAIR(rows_per_call, COLUMNS), values);
    CHECK(H5Dclose(dataset));
}

static void prepare(void)
{
    hid_t file = create_file("input.h5");
    if (kind == OVERWRITE || kind == REWRITE)
        write_large(file, 1, ROWS_PER_CALL, new_values(ROWS_PER_CALL, 1));
    else if (kind == ADD)
        add_datasets(file, 0, EXISTING_DATASETS);
    CHECK(H5Fclose(file));
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    kind = choice("kind", (const char *[]){"flush", "flush_each", "overwrite", "new", "rewrite", "add", NULL});
    if (flag("--prepare")) {
        prepare();
        return finish(0, "");
    }
    hsize_t rows_per_call = kind == REWRITE ? option("mib", 1024) * ROWS_PER_MIB : ROWS_PER_CALL;
    int *values = new_values(rows_per_call, 2);
    hid_t file = open_output();
    if (kind == FLUSH || kind == FLUSH_EACH)
        append_and_flush(file);
    else if (kind == ADD)
        add_datasets(file, EXISTING_DATASETS, option("datasets", 30));
    else
        write_large(file, kind == NEW, rows_per_call, values);
    CHECK(H5Fclose(file));
    return finish(0, "");
}
