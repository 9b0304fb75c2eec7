/* workers STEP...: takes these steps, and prints the number of codec workers after each. */
#include "counters_and_threads.h"
#include <dirent.h>
#include <sched.h>

/* Each must block the signals that programs handle. */
static int workers(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], status[4096] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
        FILE *file = atoi(task->d_name) > 0 && atoi(task->d_name) != getpid() ? fopen(path, "r") : NULL;
        if (file && fread(status, 1, sizeof status - 1, file) && strstr(status, "h5tame-codec")) {
            unsigned long blocked = strtoul(strstr(status, "SigBlk:") + 7, NULL, 16);
            for (int *number = (int[]){SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1, SIGRTMIN, 0}; *number; number++)
                EXPECT(blocked >> (*number - 1) & 1);
            count++;
        }
        if (file)
            fclose(file);
    }
    closedir(tasks);
    return count;
}

static void write_chunks(int gzip)
{
    static int files;
    hid_t file = new_file(numbered("file", files++)), series = new_series(file, "data", 1 << 20, 1 << 15, gzip);
    CHECK(fill(series, 0, 1 << 20));
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));
    /* A new thread names itself. */
    usleep(100000);
}

int main(int argc, char **argv)
{
    for (int n = 1; n < argc; n++) {
        if (IS(argv[n], "plain") || IS(argv[n], "gzip"))
            write_chunks(IS(argv[n], "gzip"));
        for (int naps = 0; IS(argv[n], "idle") && workers() && naps < 200; naps++)
            usleep(50000);
        if (IS(argv[n], "pin")) {
            cpu_set_t one = {0};
            CPU_SET(sched_getcpu(), &one);
            CHECK(sched_setaffinity(0, sizeof one, &one));
        }
        pid_t child = IS(argv[n], "fork") ? CHECK(fork()) : 0;
        if (child) {
            expect_success(child);
            _exit(0);
        }
        printf("%d\n", workers());
        fflush(stdout);
    }
}
