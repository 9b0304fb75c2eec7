/* idle_outside_hdf5 HOW: writes a file, and goes on without HDF5.
 * hoard: takes 64 MiB, says so and waits. pthread_exit: the main thread ends, and then the only other one. */
#include "host.h"
#include <pthread.h>

static pthread_t main_thread;

static void *outlive_main(void *unused)
{
    EXPECT(pthread_join(main_thread, NULL) == 0);
    puts("outlived");
    return unused;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    CHECK(fill(new_series(new_file("a.h5"), "data", 100000, 1000, 0), 0, 100000));
    if (!strcmp(argv[1], "pthread_exit")) {
        pthread_t other;
        main_thread = pthread_self();
        EXPECT(pthread_create(&other, NULL, outlive_main, NULL) == 0);
        pthread_exit(NULL);
    }
    volatile char *hoard = malloc(64 << 20);
    for (int at = 0; at < 64 << 20; at += 4096)
        hoard[at] = 1;
    puts("waiting");
    fflush(stdout);
    pause();
}
