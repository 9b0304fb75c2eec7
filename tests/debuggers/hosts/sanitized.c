/* sanitized [leak|race]: threads append compressed chunks and read them back, with a fault of its own if asked.
 * It exits with everything open, so that h5tame still holds chunks when a leak checker looks. */
#include "counters_and_threads.h"

enum { THREADS = 3, LENGTH = 60000, CHUNK = 10000 };

static hid_t series[THREADS];
static volatile int raced, races;
static void *volatile leaked;

#ifdef OWN_OPTIONS
const char *__asan_default_options(void) { return "halt_on_error=1"; }
#endif

static void *write_and_read(void *number)
{
    if (races)
        raced++;
    append_range(series[(long)number], 0, LENGTH);
    expect_values(series[(long)number], LENGTH);
    for (hsize_t at = 0; at < LENGTH; at += 37)
        EXPECT(read_one(series[(long)number], at) == value_at(at));
    return NULL;
}

static void *read_all(__attribute__((unused)) void *nothing)
{
    for (hsize_t at = 0; at < LENGTH; at += 37)
        EXPECT(read_one(series[at % THREADS], at) == value_at(at));
    return NULL;
}

static void in_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    for (long n = 0; n < THREADS; n++)
        threads[n] = start(work, n);
    for (long n = 0; n < THREADS; n++)
        EXPECT(pthread_join(threads[n], NULL) == 0);
}

int main(int argc, char **argv)
{
    races = argc > 1 && IS(argv[1], "race");
    for (int n = 0; n < 2 && argc > 1 && IS(argv[1], "leak"); n++)
        leaked = malloc(77);
    hid_t file = new_file("a.h5");
    for (long n = 0; n < THREADS; n++)
        series[n] = new_series(file, numbered("data", n), 0, CHUNK, 1);
    in_threads(write_and_read);
    in_threads(read_all);
    printf("queued: %d\n", counters().queued_chunks > 0);
    fflush(stdout);
}
