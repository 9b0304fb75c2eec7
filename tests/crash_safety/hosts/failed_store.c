/* failed_store CALL LIMIT: a finished chunk meets the limit on a file's size, which `stays` or is `lifted` before CALL.
 * Prints that call's result, how often the error handler ran, and the error stack.
 */
#include "counters_and_threads.h"
#include <sys/resource.h>

enum { CHUNK = 50000 };
static int handled;

static herr_t handle(hid_t stack, void *unused)
{
    (void)unused;
    handled += H5Eget_num(stack) > 0 ? 1 : 1000;
    return 0;
}

static void limit_files(rlim_t bytes) { CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, RLIM_INFINITY})); }

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    const char *call = argv[1];
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_fclose_degree(access, H5F_CLOSE_STRONG));
    hid_t file = CHECK(H5Fcreate("a.h5", H5F_ACC_TRUNC, DEFAULT, access));
    hid_t series = new_series(file, "data", 0, CHUNK, 1);
    CHECK(H5Eset_auto2(H5E_DEFAULT, handle, NULL));
    signal(SIGXFSZ, SIG_IGN);
    append_range(series, 0, CHUNK - 10);
    limit_files(32 << 10);
    append_range(series, CHUNK - 10, CHUNK);
    if (IS(argv[2], "lifted")) {
        EXPECT(((int (*)(void))dlsym(RTLD_DEFAULT, "h5tame_flush"))() == H5TAME_ERROR_NOT_STORED);
        limit_files(RLIM_INFINITY);
    }
    EXPECT(handled == 0);

    herr_t result = 0;
    for (hsize_t end = CHUNK; IS(call, "H5Dwrite") && result >= 0 && end < 100 * CHUNK; end += 10)
        result = append(series, end, 10);
    result = IS(call, "H5Fflush")     ? H5Fflush(file, H5F_SCOPE_LOCAL)
             : IS(call, "H5Dflush")   ? H5Dflush(series)
             : IS(call, "H5Dclose")   ? H5Dclose(series)
             : IS(call, "H5Idec_ref") ? H5Idec_ref(series)
             : IS(call, "H5Fclose")   ? H5Fclose(file)
                                      : result;
    printf("%d %d\n", result, handled);
    H5Eprint2(H5E_DEFAULT, stdout);
    fflush(stdout);
    if (IS(call, "exit"))
        exit(0);
    _exit(0); /* HDF5 itself may not survive shutting down after a failed close */
}
