/* named_datasets FILE DATASET...: writes once to each, and leaves them open. With WAIT set, it then says so and waits.
 */
#include "host.h"

int main(int argc, char **argv)
{
    hid_t file = new_file(argv[1]);
    EXPECT(chdir("/") == 0);
    for (int d = 2; d < argc; d++)
        CHECK(fill(new_series(file, argv[d], 1000 * (d % 50 + 1), 1000, 0), 0, 1000 * (d % 50 + 1)));
    if (getenv("WAIT")) {
        puts("waiting");
        fflush(stdout);
        pause();
    }
}
