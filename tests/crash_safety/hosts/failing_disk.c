/* failing_disk KIND ROUTE FAULT HOW TRIALS: appends to /d0 and /d1 and takes a ROUTE to the disk, whose nth write or
 * read meets a FAULT: `once`, `for_good`, or `until_noticed`, when the program makes room and repeats the failed call.
 * KIND is `plain` or `gzip`, with any of `_latest`, `_crowded`, `_overwritten`, `_flushed` and `_reopened`.
 * Link with -rdynamic.
 */
#include "trials.h"
#include <stdarg.h>
#include <sys/syscall.h>

enum { CHUNK = 1000, STEP = 100, FIRST = 1500, LENGTH = 4500 };
static const char *kind, *route, *fault, *how;
static hid_t file, series[2];

/* h5tame's own reads come this way. */
long syscall(long number, ...)
{
    va_list list;
    va_start(list, number);
    long word[6];
    for (int i = 0; i < 6; i++)
        word[i] = va_arg(list, long);
    va_end(list);
    int is_subject = is_armed && number == (strstr(fault, "read") ? SYS_pread64 : SYS_pwrite64);
    if (is_subject && strstr(fault, "short") && word[2] > 1 && strikes())
        word[2] /= 2;
    else if (is_subject && !strstr(fault, "short") && strikes())
        return errno = strstr(fault, "EINTR") ? EINTR : strstr(fault, "EIO") ? EIO : ENOSPC, -1;
    static long (*real)(long, ...);
    if (!real)
        real = dlsym(RTLD_NEXT, "syscall");
    return real(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t at) { return syscall(SYS_pwrite64, fd, bytes, size, at); }
ssize_t pread(int fd, void *bytes, size_t size, off_t at) { return syscall(SYS_pread64, fd, bytes, size, at); }
ssize_t pwrite64(int, const void *, size_t, off_t) __attribute__((alias("pwrite")));
ssize_t pread64(int, void *, size_t, off_t) __attribute__((alias("pread")));

static int makes_room(void) { return IS(how, "until_noticed") && !(is_armed = 0); }

/* Makes a call, and again after making room for as long as it fails, within reason. */
#define INSIST(has_succeeded)                                                                                          \
    for (int tries = 0; !(has_succeeded) && makes_room() && tries < 3;)                                                \
    tries++

static void append_up_to(long length)
{
    for (long end = outcome->written[0] + STEP; end <= length; end += STEP)
        for (int n = 0; n < 2; n++)
            if (outcome->written[n] == end - STEP)
                INSIST(try_append(series[n], n, STEP));
}

static void read_back(int n)
{
    for (hsize_t start = 0; start + STEP <= (hsize_t)outcome->written[n]; start += 3 * STEP) {
        int values[STEP] = {0};
        hid_t space = H5Dget_space(series[n]), memory = H5Screate_simple(1, (hsize_t[]){STEP}, NULL);
        H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, NULL, (hsize_t[]){STEP}, NULL);
        succeeds(H5Dread(series[n], H5T_NATIVE_INT, memory, space, DEFAULT, values));
        for (int i = 0; i < STEP && !outcome->failed_calls; i++)
            EXPECT(values[i] == value_at(start + i));
    }
}

/* Has h5tame hand the pending chunks to HDF5's own cache, and then need them again. */
static void alternate(void)
{
    for (int round = 1; round <= 4; round++) {
        for (int n = 0, value; n < 2; n++) {
            hid_t space = H5Dget_space(series[n]), memory = H5Screate(H5S_SCALAR);
            H5Sselect_elements(space, H5S_SELECT_SET, 1, (hsize_t[]){0});
            succeeds(H5Dread(series[n], H5T_NATIVE_INT, memory, space, DEFAULT, &value));
        }
        read_back(round % 2);
        append_up_to(LENGTH + round * 7 * STEP);
    }
}

static void close_all(void)
{
    for (int n = 0; n < 2; n++)
        succeeds(H5Dclose(series[n]));
    succeeds(H5Fclose(file));
}

static void take_route(void)
{
    int (*hand_over)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "h5tame_flush");
    if (IS(route, "H5Dwrite"))
        append_up_to(300 * CHUNK);
    else if (IS(route, "H5Dread"))
        read_back(0), read_back(1);
    else if (IS(route, "points"))
        alternate();
    else if (IS(route, "H5Fflush"))
        INSIST(succeeds(H5Fflush(file, H5F_SCOPE_LOCAL)));
    else if (IS(route, "H5Dflush"))
        INSIST(succeeds(H5Dflush(series[0])));
    else if (IS(route, "H5Dget_storage_size"))
        INSIST(succeeds(H5Dget_storage_size(series[0]) ? 0 : -1));
    else if (IS(route, "H5Ocopy"))
        succeeds(H5Ocopy(file, "d0", file, "copy", DEFAULT, DEFAULT));
    else if (IS(route, "h5tame_flush"))
        INSIST(!hand_over || succeeds(hand_over()));
    else if (IS(route, "fork")) {
        pid_t child = CHECK(fork());
        if (child == 0)
            _exit(0);
        expect_success(child);
    } else
        EXPECT(IS(route, "H5Dclose"));
}

static void write_zeros(void)
{
    static int zeros[LENGTH];
    for (int n = 0; n < 2; n++) {
        CHECK(H5Dset_extent(series[n], (hsize_t[]){least_extent = LENGTH}));
        CHECK(transfer(series[n], 1, 0, LENGTH, zeros));
    }
}

static void scenario(void)
{
    CHECK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    int is_strong = IS(route, "strong_close") || strstr(kind, "crowded");
    CHECK(H5Pset_fclose_degree(access, is_strong ? H5F_CLOSE_STRONG : H5F_CLOSE_WEAK));
    CHECK(H5Pset_libver_bounds(access, strstr(kind, "latest") ? H5F_LIBVER_LATEST : H5F_LIBVER_EARLIEST,
                               H5F_LIBVER_LATEST));
    file = CHECK(H5Fcreate("a.h5", H5F_ACC_TRUNC, DEFAULT, access));
    for (int n = 0; n < 2; n++)
        series[n] = new_series(file, numbered("d", n), 0, CHUNK, strstr(kind, "gzip") != NULL);
    if (strstr(kind, "overwritten"))
        write_zeros();
    for (int n = 0; n < 4 && strstr(kind, "crowded"); n++)
        new_series(file, numbered("idle", n), 0, CHUNK, 0);
    append_up_to(FIRST);
    if (strstr(kind, "flushed"))
        CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    if (strstr(kind, "reopened")) {
        close_all();
        file = CHECK(H5Fopen("a.h5", H5F_ACC_RDWR, access));
        for (int n = 0; n < 2; n++)
            series[n] = CHECK(H5Dopen2(file, numbered("d", n), DEFAULT));
    }
    is_armed = 1;
    append_up_to(LENGTH);
    if (IS(route, "exit"))
        return;
    if (IS(route, "H5close"))
        succeeds(H5close());
    else if (IS(route, "strong_close"))
        succeeds(H5Fclose(file));
    else if (IS(route, "file_closed_first")) {
        succeeds(H5Fclose(file));
        append_up_to(LENGTH + CHUNK);
        succeeds(H5Dclose(series[0]));
        succeeds(H5Dclose(series[1]));
    } else {
        take_route();
        close_all();
    }
    /* HDF5 itself may not survive shutting down after a failed close. */
    _exit(0);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 6);
    kind = argv[1], route = argv[2], fault = argv[3], how = argv[4], lasts = !IS(how, "once");
    sweep(scenario, atol(argv[5]));
}
