/* killed SCENARIO MORE: flushes 200 half-written datasets, goes on for MORE steps, and is killed.
 * killed check: prints how many of those datasets still hold what was flushed.
 */
#include "host.h"
#include <sys/wait.h>

enum { FLUSHED = 200, CHUNK = 512, HALF = CHUNK / 2 };

static void check(void)
{
    int kept = 0, values[HALF];
    CHECK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    hid_t file = H5Fopen("a.h5", H5F_ACC_RDONLY, DEFAULT);
    for (int d = 0; d < FLUSHED; d++) {
        hid_t series = H5Dopen2(file, numbered("d", d), DEFAULT);
        int good = series >= 0 && transfer(series, 0, 0, HALF, values) >= 0;
        for (int i = 0; good && i < HALF; i++)
            good = values[i] == value_at(i);
        kept += good;
    }
    printf("%d\n", kept);
    fflush(stdout);
    _exit(0);
}

/* So large that a few of them overflow a small cache. */
static void add_attribute(hid_t file, int d)
{
    hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){15000}, NULL));
    CHECK(H5Aclose(H5Acreate_by_name(file, numbered("d", d), "a", H5T_NATIVE_INT, space, DEFAULT, DEFAULT, DEFAULT)));
}

int main(int argc, char **argv)
{
    if (argc < 3)
        check();
    const char *scenario = argv[1];
    int more = atoi(argv[2]), appends = strstr(scenario, "append") != NULL;
    hid_t file = new_file("a.h5"), series[FLUSHED], location = file;
    for (int d = 0; d < FLUSHED; d++) {
        series[d] = new_series(file, numbered("d", d), 0, CHUNK, 1);
        for (int part = 0; part < 4; part++)
            CHECK(append(series[d], part * HALF / 4, HALF / 4));
        if (!appends)
            CHECK(H5Dclose(series[d]));
    }
    add_attribute(file, FLUSHED - 1);
    CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));

    if (strstr(scenario, "reopen")) {
        CHECK(H5Fclose(file));
        location = file = CHECK(H5Fopen("a.h5", H5F_ACC_RDWR, DEFAULT));
    }
    if (strstr(scenario, "read"))
        for (int d = 0; d < 10 * FLUSHED; d++) {
            hid_t one = CHECK(H5Dopen2(file, numbered("d", d % FLUSHED), DEFAULT));
            EXPECT(read_one(one, 3) == value_at(3));
            CHECK(H5Dclose(one));
        }
    if (strstr(scenario, "group-only")) {
        location = CHECK(H5Gopen2(file, "/", DEFAULT));
        CHECK(H5Fclose(file));
    }
    if (strstr(scenario, "link")) {
        CHECK(H5Fclose(file));
        file = new_file("linking.h5");
        CHECK(H5Lcreate_external("a.h5", "/", file, "link", DEFAULT, DEFAULT));
        location = CHECK(H5Gopen2(file, "link", DEFAULT));
    }
    if (strstr(scenario, "delete"))
        CHECK(H5Dclose(series[0]) | H5Ldelete(file, "d0", DEFAULT));

    for (int step = 0; step < more; step++)
        if (strstr(scenario, "attribute"))
            add_attribute(file, step);
        else if (appends)
            for (int d = 1; d < FLUSHED; d++)
                CHECK(append(series[d], HALF + step * HALF, HALF));
        else {
            hid_t one = new_series(location, numbered("d", step % FLUSHED * 1000 + 1000 + step / FLUSHED), 0, CHUNK, 1);
            CHECK(append(one, 0, HALF));
            CHECK(H5Dclose(one));
        }
    if (strstr(scenario, "daemon") && CHECK(fork()) == 0)
        new_series(location, "childs", 0, CHUNK, 1);
    wait(NULL);
    raise(SIGKILL);
}
