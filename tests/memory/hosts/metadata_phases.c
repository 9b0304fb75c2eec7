/* Goes through phases that want a small metadata cache, a large one, and a small one again, with a mark after each.
 * metadata_phases prepare: writes the file.  metadata_phases read|write|link: how to open it.
 * It prints what the cache holds after the first phase, and stops there if it has a second argument.
 */
#include "host.h"
#include <time.h>

enum { CHUNKS = 150000, NAMES = 3000, SMALL = 700 };

static const char *long_name(int n)
{
    static char name[1001];
    snprintf(name, sizeof name, "%01000d", n);
    return name;
}

static void prepare(void)
{
    hid_t file = new_file("a.h5"), series = new_series(file, "series", CHUNKS, 1, 0);
    for (int start = 0; start < CHUNKS; start += 1000)
        CHECK(fill(series, start, 1000));
    hid_t names = CHECK(H5Gcreate2(file, "names", DEFAULT, DEFAULT, DEFAULT));
    for (int n = 0; n < NAMES; n++)
        CHECK(H5Lcreate_soft("/", names, long_name(n), DEFAULT, DEFAULT));
    for (int n = 0; n < SMALL; n++)
        CHECK(H5Gclose(H5Gcreate2(file, numbered("g", n), DEFAULT, DEFAULT, DEFAULT)));
    CHECK(H5Lcreate_external("a.h5", "/", new_file("linking.h5"), "link", DEFAULT, DEFAULT));
}

static size_t held_by_cache(hid_t object)
{
    size_t held;
    hid_t file = CHECK(H5Iget_file_id(object));
    CHECK(H5Fget_mdc_size(file, NULL, NULL, &held, NULL) | H5Fclose(file));
    return held;
}

int main(int argc, char **argv)
{
    EXPECT(argc >= 2);
    if (!strcmp(argv[1], "prepare"))
        return prepare(), 0;
    int is_linked = !strcmp(argv[1], "link");
    hid_t file = CHECK(H5Fopen(is_linked ? "linking.h5" : "a.h5", argv[1][0] == 'w' ? H5F_ACC_RDWR : H5F_ACC_RDONLY, DEFAULT));
    hid_t root = CHECK(H5Gopen2(file, is_linked ? "link" : "/", DEFAULT)), series = CHECK(H5Dopen2(root, "series", DEFAULT));
    for (long i = 0; i < CHUNKS; i += 20)
        EXPECT(read_one(series, i) == value_at(i));
    mark("scanned");
    printf("%zu\n", held_by_cache(series));
    if (argc > 2)
        return 0;

    for (int n = 0; n < NAMES; n++) {
        hid_t names = CHECK(H5Gopen2(root, "names", DEFAULT));
        EXPECT(H5Lexists(names, long_name(n * 7 % NAMES), DEFAULT) > 0 && read_one(series, n) == value_at(n));
        CHECK(H5Gclose(names));
    }
    mark("looked up");

    /* Shrinking is a matter of time: this waits a minute at most, and then a little longer for a second step. */
    for (int i = 0, small = 0; i < 60000 && small < 700; i++) {
        small += held_by_cache(series) < 2 << 20;
        EXPECT(read_one(series, 0) == value_at(0));
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    mark("idled");

    for (int i = 0; i < 100 * SMALL; i++)
        EXPECT(H5Lexists(root, strcat(strcpy((char[32]){0}, numbered("g", i % SMALL)), "/x"), DEFAULT) == 0);
    mark("looped");
}
