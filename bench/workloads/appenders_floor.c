/* The floor under appenders.c: the same readings, gathered with memcpy and stored with write, a chunk at a time.
 * It keeps no index and compresses nothing.
 *
 * Options: those of readings.h, with threads=1; `chunk` is a multiple of `rows`
 */
#include "readings.h"
#include <fcntl.h>
#include <unistd.h>

typedef struct {
    Readings readings;
    char *chunk;
    size_t filled;
} Series;

static void store(int file, Series *s)
{
    CHECK(write(file, s->chunk, s->filled) == (ssize_t)s->filled ? 0 : -1);
    s->filled = 0;
}

static void append(int file, Series *s, void *data)
{
    size_t bytes = row_bytes(&s->readings);
    sample(&s->readings, data);
    memcpy(s->chunk + s->filled, data, n_rows * bytes);
    s->filled += n_rows * bytes;
    if (s->filled == chunk_rows * bytes)
        store(file, s);
}

/* Writer t owns files t, t + n_threads, ... */
static void *writer(void *t)
{
    int first = (int)(intptr_t)t, files[n_files];
    Series(*series)[n_datasets] = zeroed(n_files * sizeof *series);
    void *data = zeroed(MAX_ROW_BYTES * n_rows);
    for (int f = first; f < n_files; f += n_threads) {
        files[f] = CHECK(open(file_path(0, f, "raw"), O_WRONLY | O_CREAT | O_TRUNC, 0666));
        for (int d = 0; d < n_datasets; d++) {
            series[f][d].readings = new_readings(f, d);
            series[f][d].chunk = zeroed(chunk_rows * row_bytes(&series[f][d].readings));
        }
    }
    for (int a = 0; a < n_appends; a++)
        for (int f = first; f < n_files; f += n_threads)
            for (int d = 0; d < n_datasets; d++)
                append(files[f], &series[f][d], data);
    for (int f = first; f < n_files; f += n_threads) {
        for (int d = 0; d < n_datasets; d++) {
            store(files[f], &series[f][d]);
            free(series[f][d].chunk);
        }
        CHECK(close(files[f]));
    }
    free(data);
    free(series);
    return NULL;
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    read_options(1);
    CHECK(chunk_rows % n_rows ? -1 : 0);
    run_on_threads(n_threads, writer);
    return finish(0, "");
}
