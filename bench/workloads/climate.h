/* A climate variable, float32 (time, lat, lon), in 2 MB shuffle+gzip chunks, for series.c and large_write.c.
 *
 * Options: steps=192 (a multiple of 32)
 */
#pragma once
#include "measure.h"
#include <math.h>

enum { LAT = 180, LON = 360, CHUNK_TIME = 32, CHUNK_LAT = 90, CHUNK_LON = 180, GZIP_LEVEL = 4 };

static inline hsize_t time_steps(void) { return option("steps", 192); }

static inline float *new_field(void)
{
    int steps = time_steps();
    float *field = zeroed(sizeof(float) * steps * LAT * LON), *next = field;
    uint32_t noise = 1;
    for (int t = 0; t < steps; t++)
        for (int y = 0; y < LAT; y++)
            for (int x = 0; x < LON; x++) {
                noise = noise * 1664525 + 1013904223;
                *next++ = 280 + 20 * sinf(y / 57.f) + 5 * sinf(x / 20.f + t / 9.f) + (noise >> 8) / 1e8f;
            }
    return field;
}

/* Closing the dataset closes its file. */
static inline hid_t create_variable(const char *file_name)
{
    hsize_t dims[3] = {time_steps(), LAT, LON}, chunk[3] = {CHUNK_TIME, CHUNK_LAT, CHUNK_LON};
    hid_t file = CHECK(H5Fcreate(scratch_path(file_name), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    hid_t space = CHECK(H5Screate_simple(3, dims, NULL)), dcpl = CHECK(H5Pcreate(H5P_DATASET_CREATE));
    CHECK(H5Pset_chunk(dcpl, 3, chunk));
    CHECK(H5Pset_shuffle(dcpl));
    CHECK(H5Pset_deflate(dcpl, GZIP_LEVEL));
    hid_t dataset = CHECK(H5Dcreate2(file, "data", H5T_IEEE_F32LE, space, H5P_DEFAULT, dcpl, H5P_DEFAULT));
    CHECK(H5Pclose(dcpl));
    CHECK(H5Sclose(space));
    CHECK(H5Fclose(file));
    return dataset;
}
