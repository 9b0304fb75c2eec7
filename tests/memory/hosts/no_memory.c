/* no_memory WHAT HOW TRIALS: appends, reads and overwrites while memory runs out. Link with -rdynamic.
 * WHAT fails `once`, or `for_good`: `mmap`, `malloc`, `large_malloc` or `pthread_create`.
 * Or WHAT is `RLIMIT_AS` or `RLIMIT_DATA`, and each trial leaves HOW more KiB than the one before.
 */
#include "trials.h"
#include <sys/syscall.h>

enum { STEP = 100, ROUNDS = 700, LARGE = 16000 };
static const char *what, *how;
static const hsize_t CHUNKS[SERIES] = {4000, 100, 4000, 30000};

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static int fails(const char *function) { return is_armed && IS(what, function) && strikes() && (errno = ENOMEM); }
static int heap_fails(size_t size) { return fails("malloc") || (size >= LARGE && fails("large_malloc")); }

void *malloc(size_t size) { return heap_fails(size) ? NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return heap_fails(count * size) ? NULL : __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return heap_fails(size) ? NULL : __libc_realloc(block, size); }

/* glibc's own mappings do not come this way. */
void *mmap(void *address, size_t size, int access, int flags, int fd, off_t offset)
{
    return fails("mmap") ? MAP_FAILED : (void *)syscall(SYS_mmap, address, size, access, flags, fd, offset);
}
void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument)
{
    __typeof__(pthread_create) *real = dlsym(RTLD_NEXT, "pthread_create");
    return fails("pthread_create") ? EAGAIN : real(thread, attributes, work, argument);
}

static void cap_memory(void)
{
    long all, data;
    FILE *statm = fopen("/proc/self/statm", "r");
    EXPECT(statm && fscanf(statm, "%ld %*d %*d %*d %*d %ld", &all, &data) == 2);
    fclose(statm);
    rlim_t bytes = ((IS(what, "RLIMIT_AS") ? all : data) * 4 + fatal_moment * atol(how)) << 10;
    CHECK(setrlimit(IS(what, "RLIMIT_AS") ? RLIMIT_AS : RLIMIT_DATA, &(struct rlimit){bytes, bytes}));
    outcome->struck = 1;
}

/* Reads all of a series, and writes it again. */
static int revisit(hid_t series, long length)
{
    static int values[STEP * ROUNDS];
    memset(values, 0, sizeof values);
    if (!succeeds(H5Dread(series, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, DEFAULT, values)))
        return 0;
    for (long i = 0; i < length; i++)
        EXPECT(values[i] == value_at(i));
    return succeeds(H5Dwrite(series, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, DEFAULT, values));
}

static void work(hid_t file, hid_t *series)
{
    for (int round = 1; round <= ROUNDS; round++) {
        for (int n = 0; n < SERIES; n++)
            if (!try_append(series[n], n, STEP) || (round % 300 == 0 && !revisit(series[n], outcome->written[n])))
                return;
        if (round == 450 && !succeeds(H5Fflush(file, H5F_SCOPE_LOCAL)))
            return;
    }
}

static void scenario(void)
{
    is_armed = IS(what, "pthread_create");
    CHECK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    hid_t file = new_file("a.h5"), series[SERIES];
    for (int n = 0; n < SERIES; n++)
        series[n] = new_series(file, numbered("d", n), 0, CHUNKS[n], n > 1);
    if (strstr(what, "RLIMIT"))
        cap_memory();
    is_armed = 1;
    work(file, series);
    for (int n = 0; n < SERIES; n++)
        succeeds(H5Dclose(series[n]));
    succeeds(H5Fclose(file));
    /* HDF5 itself may not survive shutting down after a failed call. */
    if (outcome->failed_calls)
        _exit(0);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 4);
    what = argv[1], how = argv[2], lasts = IS(how, "for_good");
    if (!strstr(what, "RLIMIT"))
        sweep(scenario, atol(argv[3]));
    else
        for (long n = 1; n <= atol(argv[3]); n++)
            trial(scenario, n);
}
