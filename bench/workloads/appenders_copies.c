/* appenders.c as its author runs it: to escape HDF5's lock, each thread loads a copy of libhdf5 for its own files.
 * Tuned: as there.
 *
 * Options: as there, with threads=6 rotations=3
 * The program is not linked to HDF5: HDF5_LIBRARY, given when it is compiled, is the file to copy.
 * A pause is the time that one thread takes to append to, or to close, one file.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <hdf5.h>

#define SYMBOLS(X) \
    X(H5open) X(H5check_version) X(H5garbage_collect) X(H5Fcreate) X(H5Fclose) X(H5Dcreate2) X(H5Dset_extent) \
    X(H5Dget_space) X(H5Dwrite) X(H5Dclose) X(H5Screate_simple) X(H5Sselect_hyperslab) X(H5Sclose) \
    X(H5Pcreate) X(H5Pclose) X(H5Pset_chunk) X(H5Pset_deflate) X(H5Pset_chunk_cache) X(H5Pget_mdc_config) \
    X(H5Pset_mdc_config) X(H5T_NATIVE_INT_g) X(H5T_NATIVE_DOUBLE_g) X(H5P_CLS_FILE_ACCESS_ID_g) \
    X(H5P_CLS_DATASET_CREATE_ID_g) X(H5P_CLS_DATASET_ACCESS_ID_g) X(H5Tcreate) X(H5Tinsert) X(H5Tclose) \
    X(H5Screate) X(H5Sget_simple_extent_dims) X(H5Acreate2) X(H5Awrite) X(H5Aclose)

#define FIELD(name) __typeof__(name) *name##_at;
typedef struct {
    SYMBOLS(FIELD)
    double longest_pause;
} Copy;

enum { MAX_COPIES = 16 };
static Copy copies[MAX_COPIES];
static _Thread_local Copy *copy = copies;

/* From here on, HDF5's names mean this thread's copy. In 2.x, H5OPEN would first look at the linked library. */
#undef H5OPEN
#define H5OPEN H5open(),
#define H5open (*copy->H5open_at)
#define H5check_version (*copy->H5check_version_at)
#define H5garbage_collect (*copy->H5garbage_collect_at)
#define H5Fcreate (*copy->H5Fcreate_at)
#define H5Fclose (*copy->H5Fclose_at)
#define H5Dcreate2 (*copy->H5Dcreate2_at)
#define H5Dset_extent (*copy->H5Dset_extent_at)
#define H5Dget_space (*copy->H5Dget_space_at)
#define H5Dwrite (*copy->H5Dwrite_at)
#define H5Dclose (*copy->H5Dclose_at)
#define H5Screate_simple (*copy->H5Screate_simple_at)
#define H5Sselect_hyperslab (*copy->H5Sselect_hyperslab_at)
#define H5Sclose (*copy->H5Sclose_at)
#define H5Pcreate (*copy->H5Pcreate_at)
#define H5Pclose (*copy->H5Pclose_at)
#define H5Pset_chunk (*copy->H5Pset_chunk_at)
#define H5Pset_deflate (*copy->H5Pset_deflate_at)
#define H5Pset_chunk_cache (*copy->H5Pset_chunk_cache_at)
#define H5Pget_mdc_config (*copy->H5Pget_mdc_config_at)
#define H5Pset_mdc_config (*copy->H5Pset_mdc_config_at)
#define H5Tcreate (*copy->H5Tcreate_at)
#define H5Tinsert (*copy->H5Tinsert_at)
#define H5Tclose (*copy->H5Tclose_at)
#define H5Screate (*copy->H5Screate_at)
#define H5Sget_simple_extent_dims (*copy->H5Sget_simple_extent_dims_at)
#define H5Acreate2 (*copy->H5Acreate2_at)
#define H5Awrite (*copy->H5Awrite_at)
#define H5Aclose (*copy->H5Aclose_at)
#define H5T_NATIVE_INT_g (*copy->H5T_NATIVE_INT_g_at)
#define H5T_NATIVE_DOUBLE_g (*copy->H5T_NATIVE_DOUBLE_g_at)
#define H5P_CLS_FILE_ACCESS_ID_g (*copy->H5P_CLS_FILE_ACCESS_ID_g_at)
#define H5P_CLS_DATASET_CREATE_ID_g (*copy->H5P_CLS_DATASET_CREATE_ID_g_at)
#define H5P_CLS_DATASET_ACCESS_ID_g (*copy->H5P_CLS_DATASET_ACCESS_ID_g_at)

#include "logger.h"

static int rotation;

/* The first is the original, which brings in the libraries that the copies need. */
static void load(int t)
{
    char name[32];
    snprintf(name, sizeof name, "out-libhdf5-%d.so", t);
    void *library = dlopen(t == 0 ? HDF5_LIBRARY : copy_file(HDF5_LIBRARY, name), RTLD_NOW | RTLD_LOCAL);
    CHECK(library ? 0 : -1);
    copy = &copies[t];
#define FIND(name) CHECK((copy->name##_at = dlsym(library, #name)) ? 0 : -1);
    SYMBOLS(FIND)
    CHECK(H5open());
}

static void note_pause(double *last)
{
    double now = seconds(CLOCK_MONOTONIC);
    if (now - *last > copy->longest_pause)
        copy->longest_pause = now - *last;
    *last = now;
}

static void *writer(void *number)
{
    int t = (int)(intptr_t)number;
    copy = &copies[t];
    void *data = new_buffer();
    open_files(rotation, t, n_threads);
    double last = seconds(CLOCK_MONOTONIC);
    for (int a = 0; a < n_appends; a++)
        for (int f = t; f < n_files; f += n_threads, note_pause(&last))
            append_to_file(f, data);
    for (int f = t; f < n_files; f += n_threads, note_pause(&last))
        close_file(f);
    CHECK(H5garbage_collect());
    free(data);
    return NULL;
}

int main(int argc, char **argv)
{
    CHECK(argc < 2 ? -1 : 0);
    run.argv = argv;
    read_options(6);
    read_variations();
    CHECK(n_threads <= MAX_COPIES ? 0 : -1);
    for (int t = 0; t < n_threads; t++)
        load(t);
    begin(argc, argv);

    double most_kept = 0, longest_pause = 0;
    for (rotation = 0; rotation < option("rotations", 3); rotation++) {
        run_on_threads(n_threads, writer);
        if (flag("--tuned"))
            malloc_trim(0);
        double kept = status_mib("VmRSS:") - run.rss;
        most_kept = kept > most_kept ? kept : most_kept;
    }
    for (int t = 0; t < n_threads; t++)
        longest_pause = copies[t].longest_pause > longest_pause ? copies[t].longest_pause : longest_pause;
    char extra[128];
    snprintf(extra, sizeof extra, ",\"kept_mib\":%.1f,\"pause_ms\":%.1f", most_kept, longest_pause * 1e3);
    return finish(0, extra);
}
