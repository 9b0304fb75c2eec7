/* Creates, opens, reads, writes and closes by every route. Each dataset is named after its route, and is one gzip chunk
 * that is read twice: with a chunk cache, that takes one read from disk. Prints the caches that the getter reports.
 */
#include "host.h"

#define AT_LEAST(minor, release) \
    (H5_VERS_MAJOR > 1 || H5_VERS_MINOR > minor || (H5_VERS_MINOR == minor && H5_VERS_RELEASE >= release))

enum { LENGTH = 20000 };
static int values[LENGTH];

static void show_cache(const char *route, hid_t dataset)
{
    size_t slots, bytes;
    double w0;
    hid_t access = CHECK(H5Dget_access_plist(dataset));
    CHECK(H5Pget_chunk_cache(access, &slots, &bytes, &w0));
    CHECK(H5Pclose(access));
    printf("%s %zu %zu %g\n", route, slots, bytes, w0);
}

/* Writes one int of an unfiltered chunk 100 times: without a chunk cache, each goes to disk. */
static hid_t write_often(const char *route, hid_t dataset)
{
    show_cache(route, CHECK(dataset));
    for (int i = 0; i < 100; i++)
        CHECK(fill(dataset, 0, LENGTH / 10));
    return dataset;
}

static void create(void)
{
    hid_t file = new_file("created.h5"), creation = chunked(LENGTH / 10, 0), access = CHECK(H5Pcreate(H5P_DATASET_ACCESS));
    hid_t type = H5T_NATIVE_INT, space = CHECK(H5Screate_simple(1, (hsize_t[]){LENGTH}, NULL));
    CHECK(H5Pset_chunk_cache(access, 97, 3 << 20, 0.5));
    CHECK(H5Dclose(write_often("create1", H5Dcreate1(file, "create1", type, space, creation))));
    CHECK(H5Oclose(write_often("create2", H5Dcreate2(file, "create2", type, space, DEFAULT, creation, access))));
    hid_t anonymous = write_often("create_anon", H5Dcreate_anon(file, type, space, creation, DEFAULT));
    CHECK(H5Olink(anonymous, file, "create_anon", DEFAULT, DEFAULT));
    CHECK(H5Idec_ref(anonymous));
#if AT_LEAST(14, 0)
    hid_t events = CHECK(H5EScreate());
    hid_t later = H5Dcreate_async(file, "create_async", type, space, DEFAULT, creation, DEFAULT, events);
    CHECK(H5Dclose_async(write_often("create_async", later), events));
    CHECK(H5Fclose_async(file, events));
#else
    CHECK(H5Idec_ref(file));
#endif
}

static void read_twice(const char *route, hid_t dataset)
{
    char name[64];
    show_cache(route, CHECK(dataset));
    EXPECT(read_one(dataset, 1) == value_at(1) && read_one(dataset, 2) == value_at(2));
    CHECK(H5Iget_name(dataset, name, sizeof name));
    puts(name);
    CHECK(H5Dclose(dataset));
}

static void open_each(void)
{
    const char *routes[] = {"by_idx", "open1",     "open2",      "oopen",    "by_addr", "dereference1", "dereference2",
                            "soft",   "external",  "reopened",   "by_token", "ropen",   "open_async",   "oopen_async"};
    hid_t file = new_file("opened.h5"), access = CHECK(H5Pcreate(H5P_DATASET_ACCESS));
    for (size_t r = 0; r < sizeof routes / sizeof *routes; r++) {
        const char *path = routes[r];
        hid_t series = new_series(file, r ? path : "a_by_idx", LENGTH, LENGTH, 1);
        CHECK(fill(series, 0, LENGTH));
        CHECK(H5Dclose(series));
    }
    CHECK(H5Lcreate_soft("/soft", file, "to_soft", DEFAULT, DEFAULT));
    CHECK(H5Fclose(file));
    file = new_file("linking.h5");
    CHECK(H5Lcreate_external("opened.h5", "/external", file, "link", DEFAULT, DEFAULT));
    CHECK(H5Fclose(file));

    file = CHECK(H5Fopen("linking.h5", H5F_ACC_RDONLY, DEFAULT));
    read_twice("external", H5Dopen2(file, "link", DEFAULT));
    CHECK(H5Fclose(file));
    file = CHECK(H5Fopen("opened.h5", H5F_ACC_RDONLY, DEFAULT));
    CHECK(H5Pset_chunk_cache(access, 89, H5D_CHUNK_CACHE_NBYTES_DEFAULT, 1));
    read_twice("by_idx", H5Oopen_by_idx(file, ".", H5_INDEX_NAME, H5_ITER_INC, 0, DEFAULT));
    read_twice("open1", H5Dopen1(file, "open1"));
    read_twice("open2", H5Dopen2(file, "open2", access));
    read_twice("oopen", H5Oopen(file, "oopen", H5Pcreate(H5P_LINK_ACCESS)));
    read_twice("soft", H5Oopen(file, "to_soft", DEFAULT));
    hobj_ref_t address;
    CHECK(H5Rcreate(&address, file, "by_addr", H5R_OBJECT, -1));
    read_twice("by_addr", H5Oopen_by_addr(file, address));
    CHECK(H5Rcreate(&address, file, "dereference1", H5R_OBJECT, -1));
    read_twice("dereference1", H5Rdereference1(file, H5R_OBJECT, &address));
    CHECK(H5Rcreate(&address, file, "dereference2", H5R_OBJECT, -1));
    read_twice("dereference2", H5Rdereference2(file, DEFAULT, H5R_OBJECT, &address));
    hid_t again = CHECK(H5Freopen(file));
    read_twice("reopened", H5Dopen2(again, "reopened", DEFAULT));
    CHECK(H5Fclose(again));
#if AT_LEAST(12, 0)
    H5O_info2_t info;
    H5R_ref_t reference;
    CHECK(H5Oget_info_by_name3(file, "by_token", &info, H5O_INFO_BASIC, DEFAULT));
    read_twice("by_token", H5Oopen_by_token(file, info.token));
    CHECK(H5Rcreate_object(file, "ropen", DEFAULT, &reference));
    read_twice("ropen", H5Ropen_object(&reference, DEFAULT, DEFAULT));
    CHECK(H5Rdestroy(&reference));
#endif
#if AT_LEAST(14, 0)
    read_twice("open_async", H5Dopen_async(file, "open_async", access, H5ES_NONE));
    read_twice("oopen_async", H5Oopen_async(file, "oopen_async", DEFAULT, H5ES_NONE));
#endif
    printf("%d ids\n", (int)H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL));
    CHECK(H5Fclose(file));
}

/* Each of these datasets is written once and read once, whole. */
static void transfer_each(void)
{
    hid_t file = new_file("transfers.h5"), type = H5T_NATIVE_INT;
    hid_t plain = new_series(file, "plain", LENGTH, LENGTH, 0);
    CHECK(H5Dwrite(plain, type, H5S_ALL, H5S_ALL, DEFAULT, values));
    CHECK(H5Dread(plain, type, H5S_ALL, H5S_ALL, DEFAULT, values));
#if AT_LEAST(10, 3)
    uint32_t filters;
    hid_t direct = new_series(file, "direct", LENGTH, LENGTH, 0);
    CHECK(H5Dwrite_chunk(direct, DEFAULT, 0, (hsize_t[]){0}, sizeof values, values));
#if H5_VERS_MAJOR > 1
    CHECK(H5Dread_chunk2(direct, DEFAULT, (hsize_t[]){0}, &filters, values, &(size_t){sizeof values}));
#else
    CHECK(H5Dread_chunk(direct, DEFAULT, (hsize_t[]){0}, &filters, values));
#endif
#endif
#if AT_LEAST(14, 0)
    hid_t later = new_series(file, "async", LENGTH, LENGTH, 0), types[] = {type, type}, all[] = {H5S_ALL, H5S_ALL};
    CHECK(H5Dwrite_async(later, type, H5S_ALL, H5S_ALL, DEFAULT, values, H5ES_NONE));
    CHECK(H5Dread_async(later, type, H5S_BLOCK, H5S_ALL, DEFAULT, values, H5ES_NONE));
    hid_t pair[] = {new_series(file, "multi1", LENGTH, LENGTH, 0), new_series(file, "multi2", LENGTH, LENGTH, 0)};
    CHECK(H5Dwrite_multi(2, pair, types, all, all, DEFAULT, (const void *[]){values, values}));
    CHECK(H5Dread_multi_async(2, pair, types, all, all, DEFAULT, ((void *[]){values, values}), H5ES_NONE));
#endif
}

int main(void)
{
    create();
    open_each();
    transfer_each();
}
