/* flushing_logger GZIP: reads back a chunk that it has just written, then logs 3,000 rows with a flush after each 100. */
#include "counters_and_threads.h"

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    int gzip = atoi(argv[1]);
    hid_t file = new_file("a.h5"), series = new_series(file, "x", 8, 4, gzip);
    CHECK(fill(series, 0, 8));
    EXPECT(read_one(series, 7) == value_at(7));
    CHECK(H5Dclose(series));

    series = new_series(file, "log", 0, 256, gzip);
    for (int row = 0; row < 3000; row++) {
        CHECK(append(series, row, 1));
        if (row % 100 == 99)
            CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    }
    CHECK(H5Dclose(series));
    CHECK(H5Fclose(file));
    expect_values(CHECK(H5Dopen2(CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT)), "log", DEFAULT)), 3000);
}
