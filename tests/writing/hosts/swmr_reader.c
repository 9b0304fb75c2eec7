/* For each line of its input, refreshes /d0 and /d1 of a.h5, reads them thrice in pieces, and prints their lengths,
 * how many values are not those of host.h, and the sixth value.
 */
#include "counters_and_threads.h"

int main(void)
{
    hid_t file = CHECK(H5Fopen("a.h5", H5F_ACC_RDONLY | H5F_ACC_SWMR_READ, DEFAULT));
    hid_t series[] = {CHECK(H5Dopen2(file, "d0", DEFAULT)), CHECK(H5Dopen2(file, "d1", DEFAULT))};
    for (char line[32]; !fflush(stdout) && fgets(line, sizeof line, stdin); puts(""))
        for (int n = 0; n < 2; n++) {
            CHECK(H5Drefresh(series[n]));
            long length = length_of(series[n]), others = 0;
            for (long at = 0; at < 3 * length; at += 50) {
                int values[50];
                CHECK(transfer(series[n], 0, at % length, 50, values));
                for (int i = 0; i < 50; i++)
                    others += values[i] != value_at(at % length + i);
            }
            printf("%ld %ld %d ", length, others / 3, read_one(series[n], 5));
        }
}
