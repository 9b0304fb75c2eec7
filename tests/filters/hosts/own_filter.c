/* usage: own_filter genuine|impostor|renamed|replaced|unregistered|same_size. Registers a function of its own as LZF,
 * over a codec that is linked into the program. It fails if that function runs on another thread. */
#include <pthread.h>

#include "filtered.h"

enum { LZF = 32000 };
static pthread_t main_thread;

/* These two keep LZF's contract, with pairs of a count and a byte for a format. */
unsigned lzf_compress(const void *from, unsigned size, void *to, unsigned room)
{
    const unsigned char *in = from;
    unsigned char *out = to;
    unsigned used = 0;
    for (unsigned at = 0, run; at < size; at += run) {
        for (run = 1; run < 255 && at + run < size && in[at + run] == in[at];)
            run++;
        if (used + 2 > room)
            return 0;
        out[used++] = run;
        out[used++] = in[at];
    }
    return used;
}

unsigned lzf_decompress(const void *from, unsigned size, void *to, unsigned room)
{
    const unsigned char *in = from;
    unsigned used = 0;
    for (unsigned at = 0; at + 1 < size; used += in[at], at += 2) {
        if (used + in[at] > room)
            return 0;
        memset((char *)to + used, in[at + 1], in[at]);
    }
    return used;
}

static size_t genuine(unsigned flags, size_t count, const unsigned *parameters, size_t size, size_t *room, void **buffer)
{
    (void)count, (void)parameters;
    EXPECT(pthread_equal(pthread_self(), main_thread));
    size_t new_room = flags & H5Z_FLAG_REVERSE ? CHUNK * sizeof(int) : size;
    void *output = malloc(new_room);
    size = (flags & H5Z_FLAG_REVERSE ? lzf_decompress : lzf_compress)(*buffer, size, output, new_room);
    free(size ? *buffer : output);
    if (size)
        *buffer = output, *room = new_room;
    return size;
}

/* It also inverts what it decodes. */
static size_t impostor(unsigned flags, size_t count, const unsigned *parameters, size_t size, size_t *room, void **buffer)
{
    size = genuine(flags, count, parameters, size, room, buffer);
    for (size_t i = 0; flags & H5Z_FLAG_REVERSE && i < size; i++)
        ((unsigned char *)*buffer)[i] ^= 0xff;
    return size;
}

static void register_as(const char *name, H5Z_func_t function)
{
    CHECK(H5Zregister(&(H5Z_class2_t){H5Z_CLASS_T_VERS, LZF, 1, 1, name, NULL, NULL, function}));
}

/* Rewrites a chunk so that it is declined and is not, in turn, and always has the same size. HDF5 makes each read, since
 * it is of a point. */
static void rewrite_at_one_size(hid_t file, hid_t series)
{
    enum { PIECE = 64, PAIRS = 0x01010202, NO_RUNS = 0x01020304 };
    for (int round = 0; round < 4; round++) {
        int values[PIECE], value;
        for (int i = 0; i < PIECE; i++)
            values[i] = round % 2 ? PAIRS : NO_RUNS;
        for (hsize_t start = 0; start < CHUNK; start += PIECE)
            CHECK(transfer(series, 1, start, PIECE, values));
        CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));

        hid_t point = CHECK(H5Dget_space(series)), one = CHECK(H5Screate(H5S_SCALAR));
        CHECK(H5Sselect_elements(point, H5S_SELECT_SET, 1, (hsize_t[]){5}));
        CHECK(H5Dread(series, H5T_NATIVE_INT, one, point, DEFAULT, &value));
        hsize_t size;
        CHECK(H5Dget_chunk_storage_size(series, (hsize_t[]){0}, &size));
        EXPECT(value == values[0] && size == CHUNK * sizeof(int));
    }
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    main_thread = pthread_self();
    CHECK(setenv("HDF5_PLUGIN_PATH", ".", 1));
    show_errors();
    register_as(strcmp(argv[1], "renamed") ? "lzf" : "mine", strcmp(argv[1], "impostor") ? genuine : impostor);
    hid_t file = new_file("data.h5"), series = filtered_series(file, "data", LZF, H5Z_FLAG_OPTIONAL, 0, NULL);
    write_chunks(series, 0, CHUNKS);
    if (strcmp(argv[1], "same_size") == 0) {
        rewrite_at_one_size(file, series);
        return 0;
    }
    CHECK(H5Dclose(series));

    /* With no cache of HDF5's, whose content would show which function had decoded a chunk. */
    hid_t access = CHECK(H5Pcreate(H5P_DATASET_ACCESS));
    CHECK(H5Pset_chunk_cache(access, 0, 0, 1));
    series = CHECK(H5Dopen2(file, "data", access));
    for (int i = 0; i < 3; i++)
        show(series);
    if (strcmp(argv[1], "replaced") == 0)
        register_as("lzf", impostor);
    if (strcmp(argv[1], "unregistered") == 0) {
        CHECK(H5Dclose(series));
        CHECK(H5Zunregister(LZF));
        series = CHECK(H5Dopen2(file, "data", access));
    }
    show(series);
    write_chunks(series, CHUNKS, CHUNKS);
    show(series);
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));
    return 0;
}
