/* Forks while another thread sits in a callback. The child reads what was appended before. */
#include "counters_and_threads.h"
#include "blocking_thread.h"

int main(void)
{
    hid_t series = new_series(new_file("a.h5"), "data", 0, 1000, 1);
    append_range(series, 0, 20050);
    block_hdf5(30);
    pid_t child = CHECK(fork());
    if (child == 0) {
        alarm(20);
        expect_values(series, 20050);
        _exit(0);
    }
    EXPECT(unblock_hdf5());
    expect_success(child);
}
