/* many_appends HOW: appends 60 chunks of 8 KiB to each of 40 datasets. Prints how many KiB it has grown by when they
 * are made, and when all is closed.
 * HOW holds words: gzip, flush (now and then), reopen (the file, after the first append), preallocate, full (no room).
 */
#include "host.h"
#include <sys/resource.h>

enum { DATASETS = 40, CHUNK = 2048, ROWS = 768, APPENDS = 160 };

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    const char *how = argv[1];
    int is_preallocated = strstr(how, "preallocate") != NULL;
    write_file("warm-up.h5", 1);
    long start = resident_kib();
    hid_t file = new_file("a.h5"), series[DATASETS];
    for (int d = 0; d < DATASETS; d++)
        series[d] = new_series(file, numbered("d", d), is_preallocated * ROWS * APPENDS, CHUNK, strstr(how, "gzip") != NULL);
    printf("%ld\n", resident_kib() - start);
    if (strstr(how, "full")) {
        signal(SIGXFSZ, SIG_IGN);
        EXPECT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}) == 0);
    }
    for (int a = 0; a < APPENDS; a++) {
        for (int d = 0; d < DATASETS; d++)
            if ((is_preallocated ? fill : append)(series[d], a * ROWS, ROWS) < 0)
                _exit(H5Eget_num(H5E_DEFAULT) > 0 ? 3 : 4);
        if (strstr(how, "flush") && a % 5 == 0)
            CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
        if (strstr(how, "reopen") && a == 0) {
            for (int d = 0; d < DATASETS; d++)
                CHECK(H5Dclose(series[d]));
            CHECK(H5Fclose(file));
            file = CHECK(H5Fopen("a.h5", H5F_ACC_RDWR, DEFAULT));
            for (int d = 0; d < DATASETS; d++)
                series[d] = CHECK(H5Oopen(file, numbered("d", d), DEFAULT));
        }
    }
    /* This pins the end of the heap, as a program's own blocks do. */
    void *volatile pin = malloc(100000);
    for (int d = 0; d < DATASETS; d++)
        CHECK(H5Dclose(series[d]));
    CHECK(H5Fclose(file));
    printf("%ld\n", resident_kib() - start);
    free(pin);
}
