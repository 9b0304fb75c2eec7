/* Programs that h5tame can do little or nothing for, and so must not harm. KINDS, at the end, lists them.
 * Each works on tables of 1 KiB rows.
 *
 * Options: kind=contiguous gzip=0 count=(the kind's own)
 */
#include "measure.h"

enum { COLUMNS = 256, CONTIGUOUS = 0, MAX_ROWS = 16384, BUSY_DATASETS = 300 };

static int values[MAX_ROWS * COLUMNS], gzip_level;
static long count;
static uint64_t checksum;
static hid_t file;

static uint32_t random_below(uint32_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) * limit >> 32;
}

static const char *numbered(long number)
{
    static char name[24];
    snprintf(name, sizeof name, "n%ld", number);
    return name;
}

static hid_t create_table(long number, hsize_t rows, hsize_t chunk_rows)
{
    hid_t dcpl = CHECK(H5Pcreate(H5P_DATASET_CREATE));
    if (chunk_rows != CONTIGUOUS)
        CHECK(H5Pset_chunk(dcpl, 2, (hsize_t[]){chunk_rows, COLUMNS}));
    if (gzip_level)
        CHECK(H5Pset_deflate(dcpl, gzip_level));
    hsize_t dims[2] = {rows, COLUMNS}, max[2] = {rows ? rows : H5S_UNLIMITED, COLUMNS};
    hid_t space = CHECK(H5Screate_simple(2, dims, max));
    hid_t table = CHECK(H5Dcreate2(file, numbered(number), H5T_NATIVE_INT, space, H5P_DEFAULT, dcpl, H5P_DEFAULT));
    CHECK(H5Sclose(space));
    CHECK(H5Pclose(dcpl));
    return table;
}

static hid_t open_table(long number) { return CHECK(H5Dopen2(file, numbered(number), H5P_DEFAULT)); }

typedef enum { READ, WRITE } Direction;

/* Moves the selection between the table and `values`, and closes it. No two writes carry the same data. */
static void transfer(Direction direction, hid_t table, hid_t selection, int rank, const hsize_t *shape)
{
    hid_t memory = CHECK(H5Screate_simple(rank, shape, NULL));
    if (direction == WRITE) {
        values[0]++;
        CHECK(H5Dwrite(table, H5T_NATIVE_INT, memory, selection, H5P_DEFAULT, values));
    } else {
        CHECK(H5Dread(table, H5T_NATIVE_INT, memory, selection, H5P_DEFAULT, values));
        for (int i = 0; i < COLUMNS; i += 15)
            checksum = checksum * 31 + values[i];
    }
    CHECK(H5Sclose(memory));
    CHECK(H5Sclose(selection));
}

static void transfer_rows(Direction direction, hid_t table, hsize_t first, hsize_t rows)
{
    hsize_t shape[2] = {rows, COLUMNS};
    hid_t space = CHECK(H5Dget_space(table));
    CHECK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){first, 0}, NULL, shape, NULL));
    transfer(direction, table, space, 2, shape);
}

static void write_all_rows(hid_t table, hsize_t rows, hsize_t rows_per_call)
{
    for (hsize_t row = 0; row < rows; row += rows_per_call)
        transfer_rows(WRITE, table, row, rows - row < rows_per_call ? rows - row : rows_per_call);
}

typedef struct {
    long tables;
    hsize_t rows, chunk_rows;
} Input;

static Input input;

static void write_tables(Input tables)
{
    for (long number = 0; number < tables.tables; number++) {
        hid_t table = create_table(number, tables.rows, tables.chunk_rows);
        write_all_rows(table, tables.rows, 1024);
        CHECK(H5Dclose(table));
    }
}

/* Takes the tables in turn. */
static void transfer_random_rows(Direction direction)
{
    hid_t tables[BUSY_DATASETS];
    for (long t = 0; t < input.tables; t++)
        tables[t] = open_table(t);
    for (long i = 0; i < count; i++)
        transfer_rows(direction, tables[i % input.tables], random_below(input.rows), 1);
    for (long t = 0; t < input.tables; t++)
        CHECK(H5Dclose(tables[t]));
}

static void read_random_rows(void) { transfer_random_rows(READ); }
static void write_random_rows(void) { transfer_random_rows(WRITE); }

static void write_attribute(hid_t object, const char *name, int value)
{
    hid_t scalar = CHECK(H5Screate(H5S_SCALAR));
    hid_t attribute = CHECK(CHECK(H5Aexists(object, name))
                                ? H5Aopen(object, name, H5P_DEFAULT)
                                : H5Acreate2(object, name, H5T_NATIVE_INT, scalar, H5P_DEFAULT, H5P_DEFAULT));
    CHECK(H5Awrite(attribute, H5T_NATIVE_INT, &value));
    CHECK(H5Aread(attribute, H5T_NATIVE_INT, &value));
    checksum += value;
    CHECK(H5Aclose(attribute));
    CHECK(H5Sclose(scalar));
}

static void use_attributes(void)
{
    for (long i = 0; i < count; i++)
        write_attribute(file, numbered(i % 20), i);
}

static void use_strings(void)
{
    enum { BATCH = 100 };
    hid_t type = CHECK(H5Tcopy(H5T_C_S1)), dcpl = CHECK(H5Pcreate(H5P_DATASET_CREATE));
    CHECK(H5Tset_size(type, H5T_VARIABLE));
    CHECK(H5Pset_chunk(dcpl, 1, (hsize_t[]){1024}));
    hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){count * BATCH}, NULL));
    hid_t memory = CHECK(H5Screate_simple(1, (hsize_t[]){BATCH}, NULL));
    hid_t dataset = CHECK(H5Dcreate2(file, "strings", type, space, H5P_DEFAULT, dcpl, H5P_DEFAULT));
    for (long i = 0; i < count; i++) {
        char *strings[BATCH];
        for (int s = 0; s < BATCH; s++)
            strings[s] = &"a line of text, of which each string is a different tail"[random_below(50)];
        CHECK(H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){i * BATCH}, NULL, (hsize_t[]){BATCH}, NULL));
        CHECK(H5Dwrite(dataset, type, memory, space, H5P_DEFAULT, strings));
        CHECK(H5Dread(dataset, type, memory, space, H5P_DEFAULT, strings));
        for (int s = 0; s < BATCH; s++) {
            checksum = checksum * 31 + strlen(strings[s]);
            free(strings[s]);
        }
    }
    CHECK(H5Dclose(dataset));
    CHECK(H5Sclose(memory));
    CHECK(H5Sclose(space));
    CHECK(H5Pclose(dcpl));
    CHECK(H5Tclose(type));
}

static void create_small_tables(void) { write_tables((Input){count, 2, 1}); }

/* Each table once, unless `count` is greater than their number. */
static void read_small_tables(void)
{
    for (long i = 0; i < count; i++) {
        hid_t table = open_table(i % input.tables);
        transfer_rows(READ, table, 0, input.rows);
        CHECK(H5Dclose(table));
    }
}

static void select_points(hid_t space)
{
    hsize_t points[COLUMNS][2];
    for (int p = 0; p < COLUMNS; p++)
        points[p][0] = random_below(input.rows), points[p][1] = p;
    CHECK(H5Sselect_elements(space, H5S_SELECT_SET, COLUMNS, points[0]));
}

static void select_blocks(hid_t space)
{
    for (int b = 0; b < 8; b++) {
        hsize_t start[2] = {random_below(input.rows - 4), random_below(COLUMNS - 100)}, shape[2] = {4, 64 + 4 * b};
        CHECK(H5Sselect_hyperslab(space, b ? H5S_SELECT_OR : H5S_SELECT_SET, start, NULL, shape, NULL));
    }
}

static void read_selections(void (*select_in)(hid_t))
{
    hid_t table = open_table(0);
    for (long i = 0; i < count; i++) {
        hid_t space = CHECK(H5Dget_space(table));
        select_in(space);
        transfer(READ, table, space, 1, (hsize_t[]){CHECK(H5Sget_select_npoints(space))});
    }
    CHECK(H5Dclose(table));
}

static void read_points(void) { read_selections(select_points); }
static void read_blocks(void) { read_selections(select_blocks); }

/* One chunk in a hundred exists. */
static void read_unwritten(void)
{
    enum { CHUNKS = 4000, CHUNK_ROWS = 16 };
    hid_t table = create_table(0, CHUNKS * CHUNK_ROWS, CHUNK_ROWS);
    for (int chunk = 0; chunk < CHUNKS; chunk += 100)
        transfer_rows(WRITE, table, chunk * CHUNK_ROWS, CHUNK_ROWS);
    CHECK(H5Dclose(table));
    table = open_table(0);
    for (long i = 0; i < count; i++)
        transfer_rows(READ, table, random_below(CHUNKS - 2) * CHUNK_ROWS + 1, 2 * CHUNK_ROWS);
    CHECK(H5Dclose(table));
}

static void append_rows(void (*after_each)(hid_t))
{
    hid_t table = create_table(0, 0, 16);
    for (long row = 0; row < count; row++) {
        CHECK(H5Dset_extent(table, (hsize_t[]){row + 1, COLUMNS}));
        transfer_rows(WRITE, table, row, 1);
        after_each(table);
    }
    CHECK(H5Dclose(table));
}

static void flush(hid_t table) { CHECK(H5Fflush(table, H5F_SCOPE_LOCAL)); }
static void stamp(hid_t table) { write_attribute(table, "rows", values[0]); }
/* Compressed sizes may differ from stock's, so they stay out of the checksum. */
static void ask_size(hid_t table) { CHECK(H5Dget_storage_size(table) ? 0 : -1); }
static void append_and_flush(void) { append_rows(flush); }
static void append_and_stamp(void) { append_rows(stamp); }
static void append_and_ask_size(void) { append_rows(ask_size); }

static void overwrite(void)
{
    hid_t table = open_table(0);
    for (long i = 0; i < count; i++)
        write_all_rows(table, input.rows, 256);
    CHECK(H5Dclose(table));
}

static void write_large(void)
{
    hid_t table = create_table(0, count * MAX_ROWS, 1024);
    write_all_rows(table, count * MAX_ROWS, MAX_ROWS);
    CHECK(H5Dclose(table));
}

/* Counts without and with gzip give stock about 0.3 s. A kind with an input may change a copy of it. */
static const struct Kind {
    const char *name;
    void (*work)(void);
    long count, gzip_count;
    Input input;
    int writes;
} KINDS[] = {
    {"contiguous", read_random_rows, 40000, 0, {1, 32768, CONTIGUOUS}, 0},
    {"contiguous_write", write_random_rows, 20000, 0, {1, 32768, CONTIGUOUS}, 1},
    {"random", read_random_rows, 20000, 1500, {1, 262144, 64}, 0},
    {"attributes", use_attributes, 65000, 0, {0}, 1},
    {"strings", use_strings, 2500, 0, {0}, 1},
    {"busy", read_random_rows, 25000, 15000, {BUSY_DATASETS, 256, 1}, 0},
    {"busy_write", write_random_rows, 20000, 8000, {BUSY_DATASETS, 256, 1}, 1},
    {"create_small", create_small_tables, 5000, 1600, {0}, 1},
    {"read_small", read_small_tables, 6000, 6000, {6000, 2, 1}, 0},
    {"points", read_points, 4000, 4000, {1, 768, 64}, 0},
    {"irregular", read_blocks, 2500, 2500, {1, 768, 64}, 0},
    {"unwritten", read_unwritten, 40000, 40000, {0}, 1},
    {"flush_each_row", append_and_flush, 20000, 1500, {0}, 1},
    {"attribute_each_row", append_and_stamp, 30000, 16000, {0}, 1},
    {"size_each_row", append_and_ask_size, 15000, 1500, {0}, 1},
    {"overwrite_small", overwrite, 80000, 80000, {1, 4, 4}, 1},
    {"overwrite", overwrite, 40, 1, {1, 16384, 64}, 1},
    {"large_write", write_large, 16, 1, {0}, 1},
};

static const struct Kind *chosen_kind(void)
{
    for (size_t k = 0; k < sizeof KINDS / sizeof *KINDS; k++)
        if (!strcmp(KINDS[k].name, word("kind", KINDS[0].name)))
            return &KINDS[k];
    checked(-1, "kind");
    return NULL;
}

static hid_t open_file(int writes)
{
    if (!writes)
        return H5Fopen(scratch_path("tables.h5"), H5F_ACC_RDONLY, H5P_DEFAULT);
    const char *path = scratch_path("out.h5");
    return input.tables ? H5Fopen(path, H5F_ACC_RDWR, H5P_DEFAULT)
                        : H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    const struct Kind *kind = chosen_kind();
    gzip_level = option("gzip", 0), input = kind->input;
    count = option("count", gzip_level ? kind->gzip_count : kind->count);
    for (int i = 0; i < MAX_ROWS * COLUMNS; i++)
        values[i] = random_below(16);
    if (flag("--prepare")) {
        file = CHECK(H5Fcreate(scratch_path("tables.h5"), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
        write_tables(input);
    } else {
        if (kind->writes && input.tables)
            copy_file(scratch_path("tables.h5"), "out.h5");
        values[0] = 1 << 20; /* unlike any in the input */
        start_measuring();
        file = CHECK(open_file(kind->writes));
        kind->work();
    }
    CHECK(H5Fclose(file));
    return finish(checksum, "");
}
