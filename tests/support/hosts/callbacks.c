/* Writes from inside an iteration (3 times), after a longjmp out of one (once), and from a thread that an iteration
 * waits for after giving up HDF5's lock, where that can be done (2 times).
 */
#include "host.h"
#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#if H5_VERS_MAJOR > 1 || H5_VERS_MINOR >= 14
#include <H5TSdevelop.h>
#define CAN_RELEASE_LOCK 1
#endif

static jmp_buf out;

static void *write_elsewhere(void *unused)
{
    write_file("thread.h5", 2);
    return unused;
}

static void run_thread(void)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, write_elsewhere, NULL) == 0);
    pthread_join(thread, NULL);
}

static herr_t write_to(hid_t group, const char *name, const H5L_info_t *info, void *unused)
{
    (void)info, (void)unused;
    hid_t series = CHECK(H5Dopen2(group, name, DEFAULT));
    CHECK(fill(series, 0, 10));
#ifdef CAN_RELEASE_LOCK
    if (!strcmp(name, "d1")) {
        unsigned count;
        bool acquired;
        CHECK(H5TSmutex_release(&count));
        run_thread();
        EXPECT(H5TSmutex_acquire(count, &acquired) >= 0 && acquired);
    }
#endif
    return H5Dclose(series);
}

static herr_t leave(void *element, hid_t type, unsigned rank, const hsize_t *point, void *unused)
{
    (void)element, (void)type, (void)rank, (void)point, (void)unused;
    longjmp(out, 1);
}

int main(void)
{
    static int value;
    static hid_t file;
    file = new_file("a.h5");
    for (int d = 0; d < 3; d++)
        CHECK(H5Dclose(new_series(file, numbered("d", d), 10, 16, 0)));
    CHECK(H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, NULL, write_to, NULL));
#ifndef CAN_RELEASE_LOCK
    run_thread();
#endif
    if (!setjmp(out))
        H5Diterate(&value, H5T_NATIVE_INT, H5Screate_simple(1, (hsize_t[]){1}, NULL), leave, NULL);
    CHECK(fill(new_series(file, "after", 10, 16, 0), 0, 10));
    _exit(0); /* HDF5 itself does not survive shutting down after a longjmp */
}
