/* Opens a file for each read of 16 MiB of chunks, until they are cached. Then it ends in the way that is named:
 * idle, trim, H5close, fork or pthread_exit. */
#include "counters_and_threads.h"
#include <dirent.h>

enum { CHUNK = 1 << 16, CHUNKS = 64, MIB = 1 << 20, LONGEST_WAIT_MS = 60000 };

static void read_with_new_open(int at)
{
    hid_t file = CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT)), data = CHECK(H5Dopen2(file, "data", DEFAULT));
    for (hsize_t position = at; position < CHUNKS * CHUNK; position += CHUNK)
        EXPECT(read_one(data, position) == value_at(position % 1000));
    CHECK(H5Dclose(data));
    CHECK(H5Fclose(file));
}

static void read_until_cached(void)
{
    uint64_t misses;
    int opens = 0;
    do {
        EXPECT(++opens < 10);
        misses = counters().cache_misses;
        read_with_new_open(opens);
    } while (counters().cache_misses > misses);
    EXPECT(counters().held_bytes >= 16 * MIB);
}

static int has_idle_thread(void)
{
    int found = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        if (file) {
            found |= fgets(name, sizeof name, file) && IS(name, "h5tame-idle\n");
            fclose(file);
        }
    }
    closedir(tasks);
    return found;
}

/* Without any call to HDF5. */
static void wait_until_all_is_returned(void)
{
    long resident = resident_kib();
    for (int waited = 0; counters().held_bytes > 0 || has_idle_thread(); waited += 20) {
        EXPECT(waited < LONGEST_WAIT_MS);
        usleep(20000);
    }
    EXPECT(resident_kib() < resident - 12 * 1024);
}

static void create(void)
{
    static int values[CHUNK];
    hid_t file = new_file("a.h5"), data = new_series(file, "data", CHUNKS * CHUNK, CHUNK, 1);
    for (hsize_t start = 0; start < CHUNKS * CHUNK; start += CHUNK) {
        for (int i = 0; i < CHUNK; i++)
            values[i] = value_at((start + i) % 1000);
        CHECK(transfer(data, 1, start, CHUNK, values));
    }
    CHECK(H5Dclose(data));
    CHECK(H5Fclose(file));
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    create();
    /* A file that has only just changed may change again with no trace in its times. */
    usleep(30000);
    read_with_new_open(0);
    EXPECT(counters().held_bytes == 0 && !has_idle_thread());
    read_until_cached();

    if (IS(argv[1], "idle")) {
        wait_until_all_is_returned();
    } else if (IS(argv[1], "trim")) {
        __typeof__(h5tame_trim) *trim = dlsym(RTLD_DEFAULT, "h5tame_trim");
        CHECK(trim());
        EXPECT(counters().held_bytes == 0);
    } else if (IS(argv[1], "H5close")) {
        CHECK(H5close());
        EXPECT(counters().held_bytes == 0);
    } else if (IS(argv[1], "fork")) {
        pid_t child = CHECK(fork());
        if (child == 0) {
            read_until_cached();
            wait_until_all_is_returned();
            exit(0);
        }
        expect_success(child);
    } else {
        EXPECT(IS(argv[1], "pthread_exit"));
        pthread_exit(NULL);
    }
    read_until_cached();
}
