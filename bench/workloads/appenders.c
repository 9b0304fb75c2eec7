/* A data logger: many files, each with many append-only datasets, rotated periodically.
 * Finished chunks stay cached, glibc keeps the memory after close, and threads queue on HDF5's lock.
 * Tuned: a one-chunk cache, a 256 KiB metadata cache, and malloc_trim after close.
 *
 * Options: files=300 datasets=30 rows=256 appends=32 chunk=1024 gzip=0 threads=1 rotations=1
 * flush=0; otherwise each file is flushed after this many appends to each of its datasets.
 * logger.h has more, which vary the calls of an append.
 */
#include "logger.h"

/* Writer t owns files t, t + n_threads, ... */
static void *writer(void *t)
{
    void *data = new_buffer();
    int flush_every = option("flush", 0);
    for (int a = 1; a <= n_appends; a++)
        for (int f = (int)(intptr_t)t; f < n_files; f += n_threads) {
            append_to_file(f, data);
            if (flush_every && a % flush_every == 0)
                CHECK(H5Fflush(files[f].id, H5F_SCOPE_LOCAL));
        }
    free(data);
    return NULL;
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    read_options(1);
    read_variations();
    for (int rotation = 0; rotation < option("rotations", 1); rotation++) {
        open_files(rotation, 0, 1);
        run_on_threads(n_threads, writer);
        for (int f = 0; f < n_files; f++)
            close_file(f);
        CHECK(H5garbage_collect());
    }
    free(series);
    free(files);
    return finish(0, "");
}
