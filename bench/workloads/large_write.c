/* Write a climate variable in one call. HDF5 shuffles and deflates its chunks one after another, with zlib.
 * Tuned, as the limit: shuffle by hand, libdeflate on every core, and H5Dwrite_chunk.
 *
 * Options: steps=192
 */
#define _GNU_SOURCE
#include "climate.h"
#include "threads.h"
#include <libdeflate.h>
#include <sched.h>
#include <stdatomic.h>

enum { VALUES = CHUNK_TIME * CHUNK_LAT * CHUNK_LON, ACROSS = LON / CHUNK_LON, DOWN = LAT / CHUNK_LAT };

static float *field;
static hid_t dataset;

static void shuffle_chunk(const hsize_t *start, uint8_t *restrict planes)
{
    for (int t = 0; t < CHUNK_TIME; t++)
        for (int y = 0; y < CHUNK_LAT; y++, planes += CHUNK_LON) {
            const uint8_t *row = (uint8_t *)&field[((start[0] + t) * LAT + start[1] + y) * LON + start[2]];
            for (int x = 0; x < CHUNK_LON; x++)
                for (size_t byte = 0; byte < sizeof(float); byte++)
                    planes[byte * VALUES + x] = row[x * sizeof(float) + byte];
        }
}

static void *write_chunks(void *unused)
{
    static pthread_mutex_t hdf5 = PTHREAD_MUTEX_INITIALIZER;
    static atomic_int next;
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
    CHECK(compressor ? 0 : -1);
    size_t bytes = VALUES * sizeof(float), room = libdeflate_zlib_compress_bound(compressor, bytes);
    uint8_t *planes = zeroed(bytes), *packed = zeroed(room);
    for (int chunks = time_steps() / CHUNK_TIME * DOWN * ACROSS, c; (c = next++) < chunks;) {
        hsize_t start[3] = {c / ACROSS / DOWN * CHUNK_TIME, c / ACROSS % DOWN * CHUNK_LAT, c % ACROSS * CHUNK_LON};
        shuffle_chunk(start, planes);
        size_t size = libdeflate_zlib_compress(compressor, planes, bytes, packed, room);
        pthread_mutex_lock(&hdf5);
        CHECK(H5Dwrite_chunk(dataset, H5P_DEFAULT, 0, start, size, packed));
        pthread_mutex_unlock(&hdf5);
    }
    free(packed);
    free(planes);
    libdeflate_free_compressor(compressor);
    return unused;
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    cpu_set_t cores;
    CHECK(sched_getaffinity(0, sizeof cores, &cores));
    field = new_field();
    start_measuring();
    dataset = create_variable("out.h5");
    if (flag("--tuned"))
        run_on_threads(CPU_COUNT(&cores), write_chunks);
    else
        CHECK(H5Dwrite(dataset, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, field));
    CHECK(H5Dclose(dataset));
    return finish(0, "");
}
