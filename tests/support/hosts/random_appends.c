/* random_appends SEED: appends to tables of several shapes and filters, mixed with everything that could get in the
 * way of evicting their chunks. Prints a checksum of each read and each return code.
 */
#include "host.h"

enum { TABLES = 8, STEPS = 1500, WIDTH = 7, MOST_ROWS = 40 };

static uint64_t state, checksum;
static hid_t file, tables[TABLES];
static int values[MOST_ROWS * (WIDTH + 1)];

static hsize_t below(hsize_t bound)
{
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % bound;
}

static void note(int64_t value) { checksum = checksum * 1000003 + value; }

/* Odd tables grow along their second axis. */
static hsize_t *pair(int t, hsize_t rows, hsize_t columns)
{
    static hsize_t pairs[8][2];
    static int next;
    hsize_t *result = pairs[next++ % 8];
    result[t % 2] = rows, result[1 - t % 2] = columns;
    return result;
}

static void create(int t)
{
    hid_t creation = CHECK(H5Pcreate(H5P_DATASET_CREATE));
    hid_t space = CHECK(H5Screate_simple(2, pair(t, 0, WIDTH), pair(t, H5S_UNLIMITED, WIDTH + 1)));
    CHECK(H5Pset_chunk(creation, 2, pair(t, 1 + below(30), 1 + below(WIDTH))));
    CHECK(H5Pset_fill_value(creation, H5T_NATIVE_INT, &t));
    switch (below(6)) {
    case 0: CHECK(H5Pset_deflate(creation, 1)); break;
    case 1: CHECK(H5Pset_shuffle(creation) | H5Pset_fletcher32(creation)); break;
    case 2: CHECK(H5Pset_scaleoffset(creation, H5Z_SO_INT, 5)); break; /* loses bits */
    case 3: CHECK(H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY)); break;
    }
    tables[t] = CHECK(H5Dcreate2(file, numbered("t", t), H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
    CHECK(H5Pclose(creation) | H5Sclose(space));
}

static void move_rows(int t, int writes, hsize_t first, hsize_t rows, hsize_t columns)
{
    hid_t space = CHECK(H5Dget_space(tables[t])), memory = CHECK(H5Screate_simple(1, (hsize_t[]){rows * columns}, NULL));
    CHECK(H5Sselect_hyperslab(space, H5S_SELECT_SET, pair(t, first, 0), NULL, pair(t, rows, columns), NULL));
    for (hsize_t i = 0; i < rows * columns; i++)
        values[i] = below(1000);
    note(writes ? H5Dwrite(tables[t], H5T_NATIVE_INT, memory, space, DEFAULT, values)
                : H5Dread(tables[t], H5T_NATIVE_INT, memory, space, DEFAULT, values));
    for (hsize_t i = 0; i < rows * columns; i++)
        note(values[i]);
    CHECK(H5Sclose(space) | H5Sclose(memory));
}

static void step(int t)
{
    hsize_t dims[2], count = 1 + below(MOST_ROWS), action = below(100);
    hid_t space = CHECK(H5Dget_space(tables[t]));
    CHECK(H5Sget_simple_extent_dims(space, dims, NULL) | H5Sclose(space));
    hsize_t rows = dims[t % 2], columns = dims[1 - t % 2];
    if (action < 75) {
        note(H5Dset_extent(tables[t], pair(t, rows + count, columns)));
        if (action > 1)
            move_rows(t, 1, rows, count, action == 2 ? 1 + below(columns) : columns);
    } else if (action < 90)
        move_rows(t, action == 75, below(rows + 1), count, columns); /* may run over the end, and fail */
    else if (action < 92)
        note(H5Dset_extent(tables[t], pair(t, below(rows + 1), 1 + below(WIDTH + 1))));
    else if (action < 96)
        note(action < 95 ? H5Fflush(file, H5F_SCOPE_LOCAL) : H5Dflush(tables[t]));
    else if (action < 99) {
        hid_t old = tables[t];
        if (action > 96)
            note(H5Dclose(old));
        tables[t] = CHECK(H5Dopen2(file, numbered("t", t), DEFAULT));
        if (action == 96)
            note(H5Dclose(old));
    } else {
        note(H5Dclose(tables[t]) | H5Ldelete(file, numbered("t", t), DEFAULT));
        create(t);
    }
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    state = atoi(argv[1]);
    CHECK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_libver_bounds(access, state % 2 ? H5F_LIBVER_LATEST : H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST));
    file = CHECK(H5Fcreate("a.h5", H5F_ACC_TRUNC, DEFAULT, access));
    for (int t = 0; t < TABLES; t++)
        create(t);
    for (int i = 1; i <= STEPS; i++) {
        step(below(TABLES));
        if (i % 100 == 0)
            printf("%d %llx\n", i, (unsigned long long)checksum);
    }
}
