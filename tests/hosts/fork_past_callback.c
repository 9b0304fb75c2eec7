/* Forks while another thread sits in a callback. The child reads what was appended before. */
#include "holding.h"
#include "occupant.h"

int main(void)
{
    hid_t series = new_series(new_file("a.h5"), "data", 0, 1000, 1);
    append_range(series, 0, 20050);
    occupy(30);
    pid_t child = CHECK(fork());
    if (child == 0) {
        alarm(20);
        expect_values(series, 20050);
        _exit(0);
    }
    EXPECT(vacate());
    expect_success(child);
}
