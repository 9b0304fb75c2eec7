/* Calls that do more than their names say: they close ids, create datasets, allocate chunks or flush files.
 * The argument names a case; without one, it lists those that this version of HDF5 has. */
#include "host.h"
#include <sys/wait.h>

/* Enough appends for dataspaces to come from the pool. The last chunk is left unfinished. */
enum { ROWS = 705, CHUNK = 100 };

static void append_rows(hid_t series, hsize_t from, hsize_t to)
{
    for (hsize_t row = from; row < to; row++)
        CHECK(append(series, row, 1));
}

static void describe(hid_t series)
{
    hid_t space = CHECK(H5Dget_space(series));
    hsize_t length = CHECK(H5Sget_simple_extent_npoints(space)), right = 0;
    CHECK(H5Sclose(space));
    for (hsize_t row = 0; row < length; row++)
        right += read_one(series, row) == value_at(row);
    printf("%d of %d rows are right\n", (int)right, (int)length);
}

/* Closes both, and tells what a library that has started afresh finds on the disk. */
static void finish(hid_t file, hid_t series)
{
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));
    CHECK(H5close());
    describe(CHECK(H5Dopen2(CHECK(H5Fopen("f.h5", H5F_ACC_RDONLY, DEFAULT)), "data", DEFAULT)));
}

static unsigned long address_of(hid_t object)
{
    H5G_stat_t status;
    CHECK(H5Gget_objinfo(object, ".", 1, &status));
    return status.objno[0];
}

/* The copy's header lands where the deleted dataset's was. */
static void copy_over_deleted(void)
{
    hid_t file = new_file("f.h5");
    CHECK(H5Dclose(new_series(file, "source", 0, 64, 0)));
    hid_t deleted = new_series(file, "data", 0, CHUNK, 1);
    append_rows(deleted, 0, ROWS);
    unsigned long address = address_of(deleted);
    CHECK(H5Dclose(deleted));
    CHECK(H5Ldelete(file, "data", DEFAULT));
    CHECK(H5Ocopy(file, "source", file, "data", DEFAULT, DEFAULT));
    hid_t copy = CHECK(H5Dopen2(file, "data", DEFAULT));
    EXPECT(address_of(copy) == address);
    append_rows(copy, 0, ROWS);
    finish(file, copy);
}

/* Programs that do not know an id's kind try each function in turn. */
static void close_as_wrong_kind(void)
{
    hid_t file = new_file("f.h5"), series = new_series(file, "data", 0, CHUNK, 1);
    CHECK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    CHECK(H5Iinc_ref(series));
    append_rows(series, 0, ROWS);
    EXPECT(H5Gclose(series) < 0 && H5Fclose(series) < 0);
    CHECK(H5Dclose(series));
    finish(file, series);
}

static hid_t follow_link(const char *name, hid_t group, const void *target, size_t size, hid_t access, hid_t transfer)
{
    (void)name, (void)size, (void)transfer;
    return H5Oopen(group, target, access);
}

/* HDF5 closes the id that the link's callback returns. */
static void user_defined_link(void)
{
    hid_t file = new_file("f.h5");
    CHECK(H5Dclose(new_series(file, "data", 0, CHUNK, 1)));
    H5L_class_t class = {.version = H5L_LINK_CLASS_T_VERS, .id = H5L_TYPE_UD_MIN + 1};
    class.trav_func = (H5L_traverse_func_t)(void (*)(void))follow_link;
    CHECK(H5Lregister(&class));
    CHECK(H5Lcreate_ud(file, "link", class.id, "data", sizeof "data", DEFAULT, DEFAULT));
    hid_t series = CHECK(H5Dopen2(file, "link", DEFAULT));
    append_rows(series, 0, ROWS);
    finish(file, series);
}

static herr_t open_attribute(hid_t object, const char *name, const H5A_info_t *info, void *data)
{
    (void)info, (void)data;
    return H5Aclose(H5Aopen(object, name, DEFAULT));
}

/* HDF5 opens the dataset for the callback, and closes it afterwards. */
static void id_lent_to_callback(void)
{
    hid_t file = new_file("f.h5"), series = new_series(file, "data", 0, CHUNK, 1);
    CHECK(H5Aclose(H5Acreate2(series, "unit", H5T_NATIVE_INT, H5Screate(H5S_SCALAR), DEFAULT, DEFAULT)));
    CHECK(H5Aiterate_by_name(file, "data", H5_INDEX_NAME, H5_ITER_INC, NULL, open_attribute, NULL, DEFAULT));
    append_rows(series, 0, ROWS);
    finish(file, series);
}

#if H5_VERSION_GE(1, 12, 0)
/* A reference holds its file's id, so that destroying it can close the file, and with it the file's datasets. */
static void close_through_reference(int reclaims)
{
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_fclose_degree(access, H5F_CLOSE_STRONG));
    hid_t file = CHECK(H5Fcreate("f.h5", H5F_ACC_TRUNC, DEFAULT, access));
    hid_t again = CHECK(H5Freopen(file)), series = new_series(file, "data", 0, CHUNK, 1);
    H5R_ref_t reference;
    CHECK(H5Rcreate_object(file, "data", DEFAULT, &reference));
    append_rows(series, 0, ROWS);
    CHECK(H5Fclose(file));
    CHECK(reclaims ? H5Treclaim(H5T_STD_REF, H5Screate(H5S_SCALAR), DEFAULT, &reference) : H5Rdestroy(&reference));
    EXPECT(!H5Iis_valid(series));
    append_rows(series = CHECK(H5Dopen2(again, "data", DEFAULT)), ROWS, 2 * ROWS);
    finish(again, series);
}
static void destroy_reference(void) { close_through_reference(0); }
static void reclaim_reference(void) { close_through_reference(1); }
#endif

/* The first write allocates every chunk of the extent as it is then. */
static void late_allocation(void)
{
    hid_t file = new_file("f.h5"), creation = chunked(CHUNK, 0);
    hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){0}, (hsize_t[]){H5S_UNLIMITED}));
    CHECK(H5Pset_alloc_time(creation, H5D_ALLOC_TIME_LATE));
    hid_t series = CHECK(H5Dcreate2(file, "data", H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
    append_rows(series, 0, 10);
    CHECK(H5Dset_extent(series, (hsize_t[]){1000 * CHUNK}));
    printf("%d bytes are allocated\n", (int)H5Dget_storage_size(series));
}

static size_t invert(unsigned flags, size_t count, const unsigned *values, size_t bytes, size_t *room, void **data)
{
    (void)flags, (void)count, (void)values, (void)room;
    for (size_t i = 0; i < bytes; i++)
        ((unsigned char *)*data)[i] ^= 0xff;
    return bytes;
}

static size_t refuse(unsigned flags, size_t count, const unsigned *values, size_t bytes, size_t *room, void **data)
{
    (void)flags, (void)count, (void)values, (void)bytes, (void)room, (void)data;
    return 0;
}

static const H5Z_class2_t inverting = {H5Z_CLASS_T_VERS, H5Z_FILTER_RESERVED, 1, 1, "invert", NULL, NULL, invert};

/* Chunks that were decoded for a dataset that is closed must not outlive their filter. */
static void change_filter(int replaces)
{
    H5Z_class2_t filter = inverting;
    hid_t file = new_file("f.h5"), creation = chunked(CHUNK, 0), space = H5Screate_simple(1, (hsize_t[]){ROWS}, NULL);
    CHECK(H5Zregister(&filter));
    CHECK(H5Pset_filter(creation, filter.id, H5Z_FLAG_MANDATORY, 0, NULL));
    hid_t series = CHECK(H5Dcreate2(file, "data", H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
    CHECK(fill(series, 0, ROWS));
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));
    file = CHECK(H5Fopen("f.h5", H5F_ACC_RDONLY, DEFAULT));
    describe(series = CHECK(H5Dopen2(file, "data", DEFAULT)));
    CHECK(H5Dclose(series));
    filter.filter = refuse;
    CHECK(replaces ? H5Zregister(&filter) : H5Zunregister(filter.id));
    CHECK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    printf("read: %d\n", transfer(CHECK(H5Dopen2(file, "data", DEFAULT)), 0, ROWS - 1, 1, &(int){0}));
}
static void unregister_filter(void) { change_filter(0); }
static void replace_filter(void) { change_filter(1); }

/* A type that is committed after its first use closes with its file. */
static void commit_type_in_use(void)
{
    hid_t file = new_file("f.h5"), series = new_series(file, "data", ROWS, ROWS, 1);
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_fclose_degree(access, H5F_CLOSE_STRONG));
    hid_t other = CHECK(H5Fcreate("other.h5", H5F_ACC_TRUNC, DEFAULT, access)), type = CHECK(H5Tcopy(H5T_NATIVE_INT));
    int values[ROWS] = {0};
    CHECK(H5Dwrite(series, type, H5S_ALL, H5S_ALL, DEFAULT, values));
    CHECK(H5Tcommit2(other, "type", type, DEFAULT, DEFAULT, DEFAULT));
    CHECK(H5Fclose(other));
    CHECK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    printf("write: %d\n", H5Dwrite(series, type, H5S_ALL, H5S_ALL, DEFAULT, values));
}

#if H5_VERSION_GE(1, 14, 0)
enum { WALKED = 10 * CHUNK };

static int write_chunk(const hsize_t *corner, unsigned mask, haddr_t address, hsize_t bytes, void *series)
{
    (void)mask, (void)address, (void)bytes;
    if (corner[0] < WALKED)
        CHECK(fill(*(hid_t *)series, WALKED + corner[0], CHUNK));
    return read_one(*(hid_t *)series, corner[0]) != value_at(corner[0]);
}

/* No chunk can be stored while HDF5 walks the index. */
static void write_while_walking_chunks(void)
{
    hid_t file = new_file("f.h5"), series = new_series(file, "data", 2 * WALKED, CHUNK, 1);
    CHECK(fill(series, 0, WALKED));
    CHECK(H5Dclose(series));
    series = CHECK(H5Dopen2(file, "data", DEFAULT));
    EXPECT(H5Dchunk_iter(series, DEFAULT, write_chunk, &series) == 0);
    finish(file, series);
}
#endif

/* Old files have such dataspaces, which equal none that can be made now. */
static void dataspace_without_maximum(void)
{
    /* As H5Sencode gives it: a head, the file's message for one axis of ROWS, and "all" for the selection. */
    unsigned char encoded[39] = {1, 0, 8, 16, 0, 0, 0, 1, 1, [15] = ROWS % 256, ROWS / 256, [23] = 3, [27] = 1};
    hid_t space = CHECK(H5Sdecode(encoded)), file = new_file("f.h5");
    hid_t series = CHECK(H5Dcreate2(file, "data", H5T_NATIVE_INT, space, DEFAULT, chunked(CHUNK, 1), DEFAULT));
    CHECK(fill(series, 0, ROWS));
    describe(series);
    printf("equal: %d\n", H5Sextent_equal(space, H5Dget_space(series)));
}

/* Unregistering a filter flushes every file. The child then dies with enough changes to overflow a small cache. */
static void flush_by_unregistering(void)
{
    enum { FLUSHED = 200, UNFLUSHED = 150 };
    if (CHECK(fork()) == 0) {
        hid_t file = new_file("f.h5");
        CHECK(H5Zregister(&inverting));
        for (int n = 0; n < FLUSHED + UNFLUSHED; n++) {
            if (n == FLUSHED)
                CHECK(H5Zunregister(inverting.id));
            hid_t series = new_series(file, numbered("data", n * 7919 % 1000), 0, CHUNK, 0);
            CHECK(append(series, 0, 1));
            CHECK(H5Dclose(series));
        }
        _exit(0);
    }
    CHECK(wait(NULL));
    hid_t file = CHECK(H5Fopen("f.h5", H5F_ACC_RDONLY, DEFAULT));
    for (int n = 0; n < FLUSHED; n++)
        EXPECT(read_one(CHECK(H5Dopen2(file, numbered("data", n * 7919 % 1000), DEFAULT)), 0) == value_at(0));
    printf("%d datasets are whole\n", FLUSHED);
}

#define CASE(name) {#name, name}
static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(copy_over_deleted),
    CASE(close_as_wrong_kind),
    CASE(user_defined_link),
    CASE(id_lent_to_callback),
    CASE(late_allocation),
    CASE(unregister_filter),
    CASE(replace_filter),
    CASE(commit_type_in_use),
    CASE(dataspace_without_maximum),
    CASE(flush_by_unregistering),
#if H5_VERSION_GE(1, 12, 0)
    CASE(destroy_reference),
    CASE(reclaim_reference),
#endif
#if H5_VERSION_GE(1, 14, 0)
    CASE(write_while_walking_chunks),
#endif
};

int main(int count, char **arguments)
{
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (count == 1)
            puts(cases[i].name);
        else if (!strcmp(arguments[1], cases[i].name))
            cases[i].run();
    return 0;
}
