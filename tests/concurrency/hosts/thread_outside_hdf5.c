/* thread_outside_hdf5 flush|fork|waits: a thread that never calls HDF5 has h5tame hand over what it holds, while the
 * main thread is inside a call that skips the turn. Prints whether the two overlapped. With `waits`, the main thread is
 * in a callback that waits for that thread.
 */
#include "counters_and_threads.h"

static const char *how;
static volatile int is_armed, is_inside, is_done, has_overlapped;

static void *settle(void *unused)
{
    while (!is_inside)
        usleep(1000);
    if (strcmp(how, "fork"))
        ((int (*)(void))dlsym(RTLD_DEFAULT, "h5tame_flush"))();
    else if (fork() == 0)
        _exit(0);
    is_done = 1;
    return unused;
}

static herr_t linger(hid_t list, const char *name, size_t size, void *value)
{
    (void)list, (void)name, (void)size, (void)value;
    if ((is_inside = is_armed))
        usleep(300000);
    has_overlapped = is_done;
    return 0;
}

CALLBACK(wait_for_it)
{
    is_inside = 1;
    return pthread_join(start(settle, 0), NULL);
}

int main(int argc, char **argv)
{
    alarm(60);
    how = argv[argc - 1];
    hid_t series = new_series(new_file("a.h5"), "data", 0, 1000, 1), list = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    append_range(series, 0, 20050);
    if (!strcmp(how, "waits")) {
        call_back(wait_for_it);
        return 0;
    }
    int value = 0;
    CHECK(H5Pinsert2(list, "slow", sizeof value, &value, NULL, linger, NULL, NULL, NULL, NULL));
    pthread_t thread = start(settle, 0);
    for (int n = 0; n < 3; n++) {
        is_armed = n == 2;
        CHECK(H5Pget(list, "slow", &value));
    }
    pthread_join(thread, NULL);
    puts(has_overlapped ? "overlapped" : "waited");
}
