/* copies HOW LIBRARY...: loads copies of libhdf5 and writes n + 1 times through the nth, by dlsym.
 * HOW is dlopen, lazy, deepbind, threads, dlmopen, or reload, which unloads each before it loads the next.
 */
#include "host.h"
#include <pthread.h>

#define FIND(name) ((__typeof__(name) *)dlsym(library, #name))

static char **arguments;
static int how(const char *word) { return !strcmp(arguments[1], word); }

static void *use(void *number)
{
    long n = (long)number;
    const char *path = arguments[2 + n];
    int flags = how("lazy") ? RTLD_LAZY : how("deepbind") ? RTLD_LAZY | RTLD_DEEPBIND : RTLD_NOW;
    void *library = how("dlmopen") ? dlmopen(LM_ID_NEWLM, path, flags) : dlopen(path, flags);
    EXPECT(library || !fputs(dlerror(), stderr));
    CHECK(FIND(H5open)());
    hid_t integer = *(hid_t *)dlsym(library, "H5T_NATIVE_INT_g"), space = CHECK(FIND(H5Screate)(H5S_SCALAR));
    hid_t file = CHECK(FIND(H5Fcreate)(numbered("file", n), 2 /* H5F_ACC_TRUNC */, DEFAULT, DEFAULT));
    hid_t data = CHECK(FIND(H5Dcreate2)(file, "data", integer, space, DEFAULT, DEFAULT, DEFAULT));
    for (int i = 0; i <= n; i++)
        CHECK(FIND(H5Dwrite)(data, integer, H5S_ALL, H5S_ALL, DEFAULT, &i));
    CHECK(FIND(H5Dclose)(data));
    CHECK(FIND(H5Fclose)(file));
    if (how("reload"))
        EXPECT(dlclose(library) == 0 && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
    return NULL;
}

int main(int argc, char **argv)
{
    arguments = argv;
    pthread_t threads[argc];
    for (long n = 0; n < argc - 2; n++)
        if (how("threads"))
            EXPECT(pthread_create(&threads[n], NULL, use, (void *)n) == 0);
        else
            use((void *)n);
    for (long n = 0; how("threads") && n < argc - 2; n++)
        pthread_join(threads[n], NULL);
}
