/* Leaves ids open, in the way that its argument names. Built with -DPLUGIN, it is a library that leaks too. */
#include "counters_and_threads.h"

#ifdef PLUGIN
static __attribute__((noinline)) void forget_type(hid_t series) { CHECK(H5Dget_type(series)); }

void use(hid_t series)
{
    static hid_t constant;
    constant = constant ? constant : CHECK(H5Tcopy(H5T_NATIVE_INT));
    forget_type(series);
}

void flood(void)
{
    for (int i = 0; i < 2000; i++)
        CHECK(H5Pcreate(H5P_DATASET_XFER));
}
#else
static __attribute__((noinline)) void forget_each_kind(void)
{
    hid_t file = CHECK(H5Fopen("a.h5", H5F_ACC_RDWR, DEFAULT)), space = CHECK(H5Screate(H5S_SCALAR));
    CHECK(H5Oopen(file, "data", DEFAULT));
    CHECK(H5Oopen(file, "/", DEFAULT));
    CHECK(H5Acreate2(file, numbered("note", H5Fget_obj_count(file, H5F_OBJ_ALL)), H5T_NATIVE_INT, space, DEFAULT, DEFAULT));
    CHECK(H5Tcopy(H5T_NATIVE_INT));
    CHECK(H5Pcreate(H5P_DATASET_XFER));
    CHECK(H5Eget_current_stack());
}

/* Most of its dataspaces come from h5tame's pool. Some of those that it keeps are then shown to HDF5. */
static __attribute__((noinline)) void forget_some_spaces(hid_t series, int every)
{
    for (int i = 0; i < 5000; i++) {
        CHECK(append(series, 10 * i, 10));
        if (every && i % every == 0)
            CHECK(i % 100 ? CHECK(H5Dget_space(series)) : H5Sselect_valid(CHECK(H5Dget_space(series))));
    }
}

/* Until a file "enough" appears. Then it closes them all. */
static __attribute__((noinline)) void pile_up(hid_t file)
{
    static hid_t ids[1 << 16];
    int count = 0;
    for (; access("enough", F_OK) && count < 1 << 16; usleep(2000))
        ids[count++] = CHECK(H5Dopen2(file, "data", DEFAULT));
    while (count)
        CHECK(H5Dclose(ids[--count]));
}

int main(int, char **argv)
{
    const char *way = argv[1];
    if (IS(way, "H5dont_atexit"))
        CHECK(H5dont_atexit());
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_fclose_degree(access, IS(way, "strong_close") ? H5F_CLOSE_STRONG : H5F_CLOSE_DEFAULT));
    hid_t file = CHECK(H5Fcreate("a.h5", H5F_ACC_TRUNC, DEFAULT, access)), series = new_series(file, "data", 0, 1000, 0);
    CHECK(H5Pclose(access));
    if (IS(way, "pooled") || IS(way, "pooled_and_closed"))
        forget_some_spaces(series, IS(way, "pooled") ? 50 : 0);
    if (IS(way, "growing"))
        pile_up(file);
    if (IS(way, "plugin")) {
        void *plugin = dlopen(argv[2], RTLD_NOW);
        for (int i = 0; i < 7; i++)
            ((void (*)(hid_t))dlsym(plugin, "use"))(series);
        dlclose(plugin);
    }
    if (IS(way, "flood"))
        ((void (*)(void))dlsym(dlopen(argv[2], RTLD_NOW), "flood"))();
    if (IS(way, "burst")) {
        for (int i = 0; i <= 20000; i++) {
            CHECK(H5Screate(H5S_SCALAR));
            if (i % 10000 == 0)
                usleep(300000);
        }
        _exit(0);
    }
    if (IS(way, "fork")) {
        CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
        pid_t child = fork();
        if (!child)
            exit(0);
        expect_success(child);
    }
    if (!IS(way, "strong_close"))
        CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));
    if (IS(way, "exit") || IS(way, "H5dont_atexit"))
        forget_each_kind();
    if (IS(way, "H5close")) {
        CHECK(H5Screate(H5S_SCALAR));
        CHECK(H5close());
        forget_each_kind();
        CHECK(H5close());
    }
}
#endif
