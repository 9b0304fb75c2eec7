/* storing_routes ROUTE: appends 20,050 values to /data, takes a route that must store them, and dies. */
#include "counters_and_threads.h"

CALLBACK(exit_from_callback) { exit(0); }
static void *exit_from_thread(void *unused) { exit(unused != NULL); }

static hid_t series;
static void append_the_rest(void) { append_range(series, 20000, 20050); }

/* These leave the file itself to be flushed. */
static int hand_over(const char *route, hid_t file)
{
    if (IS(route, "H5Dflush"))
        CHECK(H5Dflush(series));
    else if (IS(route, "H5Oflush"))
        CHECK(H5Oflush(series));
    else if (IS(route, "H5Dclose"))
        CHECK(H5Dclose(series));
    else if (IS(route, "H5Oclose"))
        CHECK(H5Oclose(series));
    else if (IS(route, "H5Idec_ref"))
        CHECK(H5Idec_ref(series));
    else if (IS(route, "h5tame_flush"))
        mark("flushed");
    else if (IS(route, "unlisted_function"))
        CHECK(H5Fclear_elink_file_cache(file));
    else
        return 0;
    return 1;
}

int main(int argc, char **argv)
{
    const char *route = argv[argc - 1];
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_libver_bounds(access, IS(route, "swmr") ? H5F_LIBVER_LATEST : H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST));
    CHECK(H5Pset_fclose_degree(access, strstr(route, "strong") ? H5F_CLOSE_STRONG : H5F_CLOSE_WEAK));
    hid_t file = CHECK(H5Fcreate("a.h5", H5F_ACC_TRUNC, DEFAULT, access));
    series = new_series(file, "data", 0, 1000, 1);
    append_range(series, 0, 20000);
    if (IS(route, "exit_handler"))
        return atexit(append_the_rest);
    if (IS(route, "file_closed_first"))
        CHECK(H5Fclose(file));
    append_the_rest();
    printf("%s\n", counters().held_bytes ? "held" : "not held");
    fflush(stdout);

    if (hand_over(route, file)) {
        EXPECT(counters().held_bytes == 0);
        CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    } else if (IS(route, "H5Fflush"))
        CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    else if (IS(route, "H5Fflush_of_dataset"))
        CHECK(H5Fflush(series, H5F_SCOPE_GLOBAL));
    else if (IS(route, "H5Fflush_of_attribute")) {
        hid_t attribute = CHECK(H5Acreate2(file, "a", H5T_NATIVE_INT, H5Screate(H5S_SCALAR), DEFAULT, DEFAULT));
        CHECK(H5Fflush(attribute, H5F_SCOPE_LOCAL));
    } else if (IS(route, "H5Fflush_of_named_type")) {
        hid_t type = CHECK(H5Tcopy(H5T_NATIVE_INT));
        CHECK(H5Tcommit2(file, "type", type, DEFAULT, DEFAULT, DEFAULT));
        CHECK(H5Fflush(type, H5F_SCOPE_LOCAL));
    } else if (IS(route, "file_closed_first"))
        CHECK(H5Dclose(series));
    else if (IS(route, "strong_close"))
        CHECK(H5Fclose(file));
    else if (IS(route, "strong_H5Idec_ref"))
        CHECK(H5Idec_ref(file));
    else if (IS(route, "H5close"))
        CHECK(H5close());
    else if (IS(route, "swmr"))
        CHECK(H5Fstart_swmr_write(file));
    else if (IS(route, "exit"))
        exit(0);
    else if (IS(route, "exit_from_thread"))
        pthread_join(start(exit_from_thread, 0), NULL);
    else if (IS(route, "exit_from_callback"))
        call_back(exit_from_callback);
    else if (IS(route, "last_thread_ends"))
        pthread_exit(NULL);
    else
        EXPECT(IS(route, "none"));
    _exit(0);
}
