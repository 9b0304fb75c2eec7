/* Loads a library that is not HDF5, and prints how many threads and descriptors it has. */
#include "host.h"
#include <dirent.h>

static int entries(const char *path)
{
    int count = 0;
    for (DIR *folder = opendir(path); readdir(folder);)
        count++;
    return count;
}

int main(void)
{
    EXPECT(dlerror() == NULL && dlopen("libz.so.1", RTLD_NOW));
    printf("%d %d\n", entries("/proc/self/task"), entries("/proc/self/fd"));
}
