/* swmr_writer HOW: appends to /d0 (plain) and /d1 (gzip) of a.h5, in SWMR mode from its `create`, from an `open`, or
 * from a `start` with writes pending. Takes one step for each line of its input, and answers with a line.
 */
#include "counters_and_threads.h"

int main(int argc, char **argv)
{
    const char *how = argv[argc - 1];
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS)), series[2];
    CHECK(H5Pset_libver_bounds(access, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST));
    unsigned flags = H5F_ACC_TRUNC | (IS(how, "create") ? H5F_ACC_SWMR_WRITE : 0);
    hid_t file = CHECK(H5Fcreate("a.h5", flags, DEFAULT, access));
    hsize_t length = 6550;
    for (int n = 0; n < 2; n++)
        append_range(series[n] = new_series(file, numbered("d", n), 0, 1000, n), 0, length);
    printf("%s\n", counters().held_bytes ? "held" : "not held");
    if (IS(how, "start"))
        CHECK(H5Fstart_swmr_write(file));
    else if (IS(how, "create"))
        CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    else {
        for (int n = 0; n < 2; n++)
            CHECK(H5Dclose(series[n]));
        CHECK(H5Fclose(file));
        file = CHECK(H5Fopen("a.h5", H5F_ACC_RDWR | H5F_ACC_SWMR_WRITE, access));
        for (int n = 0; n < 2; n++)
            series[n] = CHECK(H5Dopen2(file, numbered("d", n), DEFAULT));
    }
    for (char step[32]; !fflush(stdout) && scanf("%31s", step) == 1; puts("done")) {
        hsize_t more = atol(step);
        for (int n = 0; n < 2; n++)
            if (more)
                append_range(series[n], length, length + more);
            else if (IS(step, "overwrite"))
                CHECK(transfer(series[n], 1, 5, 1, (int[]){length}));
            else
                CHECK(IS(step, "H5Dflush") ? H5Dflush(series[n]) : H5Fflush(file, H5F_SCOPE_LOCAL));
        length += more;
    }
}
