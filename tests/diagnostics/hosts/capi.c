/* Checks the C API, linked with -lh5tame and without any setting. */
#include "host.h"
#include <h5tame.h>
#include <malloc.h>
#include <stddef.h>

static double heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

static void errors(void)
{
    h5tame_counters counters;
    EXPECT(h5tame_process_counters(&counters, sizeof counters) == H5TAME_ERROR_COUNTERS_OFF);
    EXPECT(h5tame_dataset_counters(1, &counters, sizeof counters) == H5TAME_ERROR_COUNTERS_OFF);
    EXPECT(h5tame_set(NULL, "on") == H5TAME_ERROR_NULL && h5tame_set("trim", NULL) == H5TAME_ERROR_NULL);
    EXPECT(h5tame_set("count", "on") == H5TAME_ERROR_UNKNOWN_SETTING);
    EXPECT(h5tame_set("counters", "maybe") == H5TAME_ERROR_BAD_VALUE);
    EXPECT(h5tame_set("counters", "on") == 0 && h5tame_set("trim", "off") == 0);
    EXPECT(h5tame_process_counters(NULL, sizeof counters) == H5TAME_ERROR_NULL);
    EXPECT(h5tame_process_counters(&counters, 0) == H5TAME_ERROR_BAD_VALUE);
    EXPECT(h5tame_dataset_counters(-1, &counters, sizeof counters) == H5TAME_ERROR_UNKNOWN_ID);
}

static void sizes(hid_t series)
{
    uint64_t words[32];
    memset(words, 0xff, sizeof words);
    CHECK(h5tame_dataset_counters(series, (h5tame_counters *)words, offsetof(h5tame_counters, bytes_read)));
    EXPECT(words[1] == 3 && words[2] == UINT64_MAX);
    CHECK(h5tame_dataset_counters(series, (h5tame_counters *)words, sizeof words));
    EXPECT(words[1] == 3 && words[31] == 0);
}

int main(void)
{
    enum { DATASETS = 300, LENGTH = 30000 };
    h5tame_counters counters, process;
    CHECK(h5tame_set("chunk_cache", "keep"));
    hid_t file = new_file("a.h5"), early = new_series(file, "early", 10, 4, 0), series[DATASETS];
    errors();
    CHECK(fill(early, 0, 10));
    EXPECT(h5tame_dataset_counters(early, &counters, sizeof counters) == 0 && counters.writes == 1);
    EXPECT(h5tame_dataset_counters(file, &counters, sizeof counters) == H5TAME_ERROR_UNKNOWN_ID);

    double before = heap_in_use();
    for (int d = 0; d < DATASETS; d++) {
        series[d] = new_series(file, numbered("d", d), LENGTH, 1000 + d, d % 2);
        for (int i = 0; i < 3; i++)
            CHECK(fill(series[d], 0, LENGTH));
    }
    EXPECT(read_one(series[7], 5) == value_at(5));
    CHECK(h5tame_process_counters(&process, sizeof process));
    double ratio = process.live_bytes / (heap_in_use() - before);
    EXPECT(ratio > 0.9 && ratio < 1.1 && process.writes == 3 * DATASETS + 1 && process.peak_bytes >= process.live_bytes);

    CHECK(h5tame_dataset_counters(series[7], &counters, sizeof counters));
    EXPECT(counters.reads == 1 && counters.bytes_read == 4 && counters.bytes_written == 3 * LENGTH * 4);
    EXPECT(counters.live_bytes > LENGTH * 4 && counters.allocs > counters.frees && counters.hdf5_ns > 0);
    sizes(series[7]);

    void *volatile end_of_heap = malloc(120000);
    for (int d = 0; d < DATASETS; d++)
        CHECK(H5Dclose(series[d]));
    EXPECT(h5tame_dataset_counters(series[7], &counters, sizeof counters) == H5TAME_ERROR_UNKNOWN_ID);
    long resident = resident_kib();
    EXPECT(h5tame_trim() == 0 && resident_kib() < resident - 20000);
    free(end_of_heap);

    EXPECT(h5tame_set("log", "late.jsonl") == 0 && h5tame_flush() == 0 && access("late.jsonl", R_OK) == 0);
    puts(h5tame_version());
}
