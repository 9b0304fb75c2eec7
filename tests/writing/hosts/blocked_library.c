/* blocked_library VARIATION SECONDS: appends until that is routine, then 500 times more while another thread occupies
 * HDF5 for at most so long. Prints whether they `passed` it or `waited`. /data ends up with 35,000 values.
 */
#include "counters_and_threads.h"
#include "blocking_thread.h"

enum { ROUTINE = 3000, ALL = 3500, ROW = 10 };
static const char *variation;
static hid_t series, element, kept_memory;
static int values[ALL * ROW];

static void append_row(hsize_t row)
{
    /* A row is ten values, one line of a table, or one compound element. */
    int is_table = IS(variation, "table"), rank = 1 + is_table;
    hsize_t step = is_table || IS(variation, "compound") ? 1 : ROW, at = row * step;
    hsize_t count[] = {step, ROW};
    if (IS(variation, "size_query"))
        EXPECT(length_of(series) == at);
    if (!IS(variation, "large_steps"))
        CHECK(H5Dset_extent(series, (hsize_t[]){at + step, ROW}));
    else if (at % 4000 == 0)
        CHECK(H5Dset_extent(series, (hsize_t[]){at + 4000}));
    hid_t in_file = CHECK(H5Dget_space(series));
    CHECK(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, (hsize_t[]){at, 0}, NULL, count, NULL));
    hid_t type = IS(variation, "compound") ? element : H5T_NATIVE_INT;
    if (IS(variation, "H5S_ALL"))
        CHECK(H5Dwrite(series, type, H5S_ALL, in_file, DEFAULT, values));
    else if (IS(variation, "kept_memory_space"))
        CHECK(H5Dwrite(series, type, kept_memory, in_file, DEFAULT, values + row * ROW));
    else {
        hid_t in_memory = CHECK(H5Screate_simple(rank, count, NULL));
        CHECK(H5Dwrite(series, type, in_memory, in_file, DEFAULT, values + row * ROW));
        CHECK(H5Sclose(in_memory));
    }
    CHECK(IS(variation, "H5Idec_ref") ? H5Idec_ref(in_file) : H5Sclose(in_file));
}

static void make_unrelated_calls(hid_t other, hid_t scalar)
{
    hid_t attribute = CHECK(H5Acreate2(series, "unit", H5T_NATIVE_INT, scalar, DEFAULT, DEFAULT));
    CHECK(H5Awrite(attribute, H5T_NATIVE_INT, values));
    CHECK(H5Aclose(attribute));
    CHECK(H5Pclose(chunked(10, 1)));
    CHECK(H5Gclose(CHECK(H5Gcreate2(other, "group", DEFAULT, DEFAULT, DEFAULT))));
    CHECK(H5Fflush(other, H5F_SCOPE_LOCAL));
    /* HDF5 has had errors of its own meanwhile. Clearing the stack takes the library once. */
    CHECK(H5Sget_simple_extent_ndims(kept_memory));
}

static hid_t create(hid_t file)
{
    int is_compound = IS(variation, "compound"), rank = 1 + IS(variation, "table");
    element = CHECK(H5Tcreate(H5T_COMPOUND, sizeof(int[ROW])));
    for (int n = 0; n < ROW; n++)
        CHECK(H5Tinsert(element, numbered("field", n), n * sizeof(int), H5T_NATIVE_INT));
    hid_t creation = chunked(1, IS(variation, "gzip"));
    CHECK(H5Pset_chunk(creation, rank, (hsize_t[]){is_compound || rank == 2 ? 100 : 1000, ROW}));
    hid_t space = CHECK(H5Screate_simple(rank, (hsize_t[]){0, ROW}, (hsize_t[]){H5S_UNLIMITED, ROW}));
    return CHECK(H5Dcreate2(file, "data", is_compound ? element : H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    variation = argv[1];
    for (int i = 0; i < ALL * ROW; i++)
        values[i] = value_at(i);
    hid_t file = new_file("a.h5"), other = new_file("other.h5"), scalar = CHECK(H5Screate(H5S_SCALAR));
    series = create(file);
    kept_memory = CHECK(H5Screate_simple(1, (hsize_t[]){ROW}, NULL));
    int reads = IS(variation, "reads");
    for (int row = 0; row < (reads ? ALL : ROUTINE); row++)
        append_row(row);
    if (reads) {
        CHECK(H5Dclose(series));
        CHECK(H5Fclose(file));
        /* Nothing is cached of a file that has changed within the last tick of the clock. */
        usleep(50000);
        series = CHECK(H5Dopen2(CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT)), "data", DEFAULT));
        for (int i = 0; i < ROUTINE; i++)
            read_one(series, i);
    }
    if (IS(variation, "unrelated_calls"))
        make_unrelated_calls(other, scalar);

    block_hdf5(atoi(argv[2]));
    for (int row = ROUTINE; row < ALL; row++)
        if (reads)
            EXPECT(read_one(series, row * 7 % ROUTINE) == value_at(row * 7 % ROUTINE));
        else
            append_row(row);
    puts(unblock_hdf5() ? "passed" : "waited");
    if (IS(variation, "large_steps"))
        CHECK(H5Dset_extent(series, (hsize_t[]){ALL * ROW}));
}
