/* A callback uses HDF5 from within a call that is on a pass, while another thread is busy in HDF5. First it is the
 * first thread's callback, then that of a thread whose very first call fails.
 */
#include "host.h"
#include <pthread.h>

static hid_t file;
static pthread_t worker;
static int spawns;

static void *work(void *unused)
{
    for (int i = 0; i < 5000; i++)
        CHECK(H5Gclose(H5Gopen2(file, "/", DEFAULT)));
    return unused;
}

static herr_t on_error(hid_t stack, void *unused)
{
    if (spawns--)
        return 0;
    EXPECT(pthread_create(&worker, NULL, work, unused) == 0);
    usleep(20000);
    return H5Fflush(file, H5F_SCOPE_LOCAL) + (herr_t)stack;
}

static void *fail(void *unused)
{
    CHECK(H5Eset_auto2(H5E_DEFAULT, on_error, NULL));
    for (int i = 0; i < 3; i++)
        EXPECT(H5Sget_simple_extent_ndims(-1) < 0);
    CHECK(H5Eclear2(H5E_DEFAULT));
    return unused;
}

int main(int argc, char **argv)
{
    (void)argv;
    pthread_t other;
    file = new_file("a.h5");
    spawns = argc > 1 ? 3 : 1;
    fail(NULL);
    if (argc > 1)
        EXPECT(pthread_create(&other, NULL, fail, NULL) == 0 && pthread_join(other, NULL) == 0);
    pthread_join(worker, NULL);
    puts("done");
}
