/* Read or write a stack of detector frames in one call, through one filter. A chunk is a frame of 512 KiB.
 *
 * --alone is the limit: two threads give the same chunks to the same filter function, in memory, with no HDF5 and no
 * file. For gzip that is libdeflate, and for szip libsz. A plug-in's function takes a buffer over and gives back
 * another, so its chunks are also copied in, and those that it has decoded are copied out.
 *
 * Options: filter=gzip|lzf|lz4|zstd|bslz4|blosc|blosc2|bzip2|szip write=0 frames=64
 */
#define _GNU_SOURCE
#include "threads.h"
#include <dlfcn.h>
#include <libdeflate.h>
#include <stdatomic.h>
#include <szlib.h>

enum { SIDE = 512, PIXELS = SIDE * SIDE, BYTES = 2 * PIXELS, DISTINCT_FRAMES = 16, THREADS = 2 };
enum { GZIP_LEVEL = 4, SZIP_BLOCK = 8, MAX_VALUES = 16 };

/* The parameters are the defaults of h5py and hdf5plugin. */
static const struct Filter {
    const char *name;
    H5Z_filter_t id;
    const char *plugin;
    size_t count;
    unsigned values[MAX_VALUES];
} filters[] = {
    {"gzip", H5Z_FILTER_DEFLATE, NULL, 1, {GZIP_LEVEL}},
    {"szip", H5Z_FILTER_SZIP, NULL, 0, {0}},
    {"lzf", 32000, DEBIAN_PLUGINS "/libh5LZF.so", 0, {0}},
    {"lz4", 32004, WHEEL_PLUGINS "/libh5lz4.so", 1, {0}},
    {"zstd", 32015, WHEEL_PLUGINS "/libh5zstd.so", 1, {3}},
    {"bslz4", 32008, WHEEL_PLUGINS "/libh5bshuf.so", 2, {0, 2}},
    {"blosc", 32001, WHEEL_PLUGINS "/libh5blosc.so", 7, {0, 0, 0, 0, 5, 1, 1}},
    {"blosc2", 32026, WHEEL_PLUGINS "/libh5blosc2.so", 7, {0, 0, 0, 0, 5, 1, 0}},
    {"bzip2", 307, WHEEL_PLUGINS "/libh5bzip2.so", 1, {9}},
};

typedef struct {
    void *bytes;
    size_t size;
} Chunk;

static struct Filter filter;
static long frames;
static int writes;
static uint16_t *stack;
/* For --alone: the chunks as the file holds them, and each thread's function. */
static Chunk *stored;
static H5Z_func_t functions[THREADS];

static struct Filter filter_named(const char *name)
{
    for (size_t i = 0; i < sizeof filters / sizeof *filters; i++)
        if (!strcmp(filters[i].name, name))
            return filters[i];
    exit(checked(-1, name));
}

static const H5Z_class2_t *load_plugin(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    checked(plugin ? 0 : -1, path);
    const H5Z_class2_t *(*describe)(void) = dlsym(plugin, "H5PLget_plugin_info");
    return describe();
}

/* Counts of a few photons, in bands that are brighter and darker. */
static void draw_frames(void)
{
    uint64_t random = 1;
    for (long i = 0; i < PIXELS * (frames < DISTINCT_FRAMES ? frames : DISTINCT_FRAMES); i++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        stack[i] = __builtin_popcount(random >> 48 & random >> 32 & 0xffff >> i / SIDE / 8 % 16);
    }
    for (long frame = DISTINCT_FRAMES; frame < frames; frame++)
        memcpy(stack + frame * PIXELS, stack + frame % DISTINCT_FRAMES * PIXELS, BYTES);
}

/* Closing the dataset closes its file. */
static hid_t create(const char *name)
{
    hid_t file = CHECK(H5Fcreate(scratch_path(name), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    hid_t space = CHECK(H5Screate_simple(3, (hsize_t[]){frames, SIDE, SIDE}, NULL));
    hid_t creation = CHECK(H5Pcreate(H5P_DATASET_CREATE));
    CHECK(H5Pset_chunk(creation, 3, (hsize_t[]){1, SIDE, SIDE}));
    if (filter.id == H5Z_FILTER_SZIP)
        CHECK(H5Pset_szip(creation, H5_SZIP_NN_OPTION_MASK, SZIP_BLOCK));
    else
        CHECK(H5Pset_filter(creation, filter.id, H5Z_FLAG_OPTIONAL, filter.count, filter.values));
    hid_t dataset = CHECK(H5Dcreate2(file, "frames", H5T_NATIVE_UINT16, space, H5P_DEFAULT, creation, H5P_DEFAULT));
    CHECK(H5Fclose(file));
    return dataset;
}

static hid_t open_input(void)
{
    hid_t file = CHECK(H5Fopen(scratch_path("frames.h5"), H5F_ACC_RDONLY, H5P_DEFAULT));
    hid_t dataset = CHECK(H5Dopen2(file, "frames", H5P_DEFAULT));
    CHECK(H5Fclose(file));
    return dataset;
}

static void run_with_hdf5(const char *output)
{
    hid_t dataset = writes ? create(output) : open_input();
    CHECK(writes ? H5Dwrite(dataset, H5T_NATIVE_UINT16, H5S_ALL, H5S_ALL, H5P_DEFAULT, stack)
                 : H5Dread(dataset, H5T_NATIVE_UINT16, H5S_ALL, H5S_ALL, H5P_DEFAULT, stack));
    CHECK(H5Dclose(dataset));
}

static void prepare_to_run_alone(void)
{
    /* Otherwise glibc shrinks and regrows the heap around every chunk. */
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    /* A filter adds to its parameters when the dataset is created. */
    hid_t dataset = writes ? create("empty.h5") : open_input(), creation = CHECK(H5Dget_create_plist(dataset));
    filter.count = MAX_VALUES;
    CHECK(H5Pget_filter2(creation, 0, NULL, &filter.count, filter.values, 0, NULL, NULL));
    stored = zeroed(frames * sizeof *stored);
    for (long frame = 0; frame < frames && !writes; frame++) {
        hsize_t at[] = {frame, 0, 0}, size;
        uint32_t skipped;
        CHECK(H5Dget_chunk_storage_size(dataset, at, &size));
        stored[frame] = (Chunk){zeroed(size), size};
        CHECK(H5Dread_chunk(dataset, H5P_DEFAULT, at, &skipped, stored[frame].bytes));
        CHECK(skipped ? -1 : 0);
    }
    /* Some plug-ins have global state or a global lock, so each thread gets a copy of its own. */
    for (int thread = 0; thread < THREADS && filter.plugin; thread++) {
        char name[32];
        snprintf(name, sizeof name, "plugin%d.so", thread);
        functions[thread] = load_plugin(copy_file(filter.plugin, name))->filter;
    }
}

static void call_plugin(H5Z_func_t function, Chunk from, Chunk to)
{
    size_t room = from.size;
    void *buffer = memcpy(malloc(room), from.bytes, from.size);
    size_t size = function(writes ? 0 : H5Z_FLAG_REVERSE, filter.count, filter.values, from.size, &room, &buffer);
    CHECK(size ? 0 : -1);
    if (!writes)
        memcpy(to.bytes, buffer, to.size);
    free(buffer);
}

static void call_libdeflate(Chunk from, Chunk to)
{
    static __thread struct libdeflate_compressor *compressor;
    static __thread struct libdeflate_decompressor *decompressor;
    if (!compressor) {
        compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
        decompressor = libdeflate_alloc_decompressor();
    }
    if (writes)
        CHECK(libdeflate_zlib_compress(compressor, from.bytes, from.size, to.bytes, to.size) ? 0 : -1);
    else
        CHECK(libdeflate_zlib_decompress(decompressor, from.bytes, from.size, to.bytes, to.size, NULL) ? -1 : 0);
}

static void call_libsz(Chunk from, Chunk to)
{
    enum { HEADER = 4 }; /* HDF5 puts the decoded size first. */
    SZ_com_t options = {
        .options_mask = filter.values[H5Z_SZIP_PARM_MASK],
        .bits_per_pixel = filter.values[H5Z_SZIP_PARM_BPP],
        .pixels_per_block = filter.values[H5Z_SZIP_PARM_PPB],
        .pixels_per_scanline = filter.values[H5Z_SZIP_PARM_PPS],
    };
    if (writes)
        CHECK(SZ_BufftoBuffCompress(to.bytes, &to.size, from.bytes, from.size, &options) ? -1 : 0);
    else
        CHECK(SZ_BufftoBuffDecompress(to.bytes, &to.size, from.bytes + HEADER, from.size - HEADER, &options) ? -1 : 0);
}

static void *run_alone(void *thread)
{
    static atomic_long next;
    Chunk encoded = {zeroed(BYTES), BYTES};
    for (long number; (number = next++) < frames;) {
        Chunk frame = {stack + number * PIXELS, BYTES};
        Chunk from = writes ? frame : stored[number], to = writes ? encoded : frame;
        if (filter.plugin)
            call_plugin(functions[(intptr_t)thread], from, to);
        else if (filter.id == H5Z_FILTER_SZIP)
            call_libsz(from, to);
        else
            call_libdeflate(from, to);
    }
    free(encoded.bytes);
    return NULL;
}

/* Its time is left out of the figures. */
static uint64_t checksum(void)
{
    double cpu = cpu_seconds(), wall = seconds(CLOCK_MONOTONIC);
    uint64_t sum = libdeflate_crc32(0, stack, frames * BYTES);
    run.cpu += cpu_seconds() - cpu;
    run.wall += seconds(CLOCK_MONOTONIC) - wall;
    return sum;
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    filter = filter_named(word("filter", "gzip"));
    frames = option("frames", 64);
    writes = option("write", 0) || flag("--prepare");
    if (filter.plugin)
        CHECK(H5Zregister(load_plugin(filter.plugin)));
    stack = zeroed(frames * BYTES);
    if (writes)
        draw_frames();
    else
        memset(stack, 0xff, frames * BYTES); /* so that its page faults are not measured */
    if (flag("--alone"))
        prepare_to_run_alone();
    start_measuring();
    if (flag("--alone"))
        run_on_threads(THREADS, run_alone);
    else
        run_with_hdf5(flag("--prepare") ? "frames.h5" : "out.h5");
    return finish(checksum(), "");
}
