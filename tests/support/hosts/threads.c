/* Four threads append 500 times each to 3 datasets of their own, while the main thread forks children that exit. */
#include "host.h"
#include <pthread.h>
#include <sys/wait.h>

static void *writer(void *number)
{
    hid_t file = new_file(numbered("file", (long)number)), series[3];
    for (int d = 0; d < 3; d++)
        series[d] = new_series(file, numbered("d", d), 0, 64, d == 0);
    for (int i = 0; i < 500; i++)
        for (int d = 0; d < 3; d++)
            CHECK(append(series[d], 10 * i, 10));
    for (int d = 0; d < 3; d++) {
        for (int i = 0; i < 5000; i += 99)
            EXPECT(read_one(series[d], i) == value_at(i));
        CHECK(H5Dclose(series[d]));
    }
    CHECK(H5Fclose(file));
    return NULL;
}

int main(void)
{
    pthread_t threads[4];
    CHECK(H5open());
    for (long t = 0; t < 4; t++)
        EXPECT(pthread_create(&threads[t], NULL, writer, (void *)t) == 0);
    for (int i = 0, status; i < 30; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    for (long t = 0; t < 4; t++)
        pthread_join(threads[t], NULL);
}
