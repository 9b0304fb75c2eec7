/* The data logger of appenders.c over a long life. Each rotation's files have new names, and are deleted once closed.
 * It reports the resident memory after rotations, and prints it after each with --verbose.
 *
 * Options: rotations=200, and those of logger.h but threads
 */
#include "logger.h"
#include <sys/stat.h>
#include <unistd.h>

static void rotate(int rotation, void *data)
{
    open_files(rotation, 0, 1);
    for (int a = 0; a < n_appends; a++)
        for (int f = 0; f < n_files; f++)
            append_to_file(f, data);
    for (int f = 0; f < n_files; f++) {
        close_file(f);
        CHECK(unlink(file_path(rotation, f, "h5")));
    }
    CHECK(H5garbage_collect());
}

/* Without what is written at exit. */
static double log_mib(void)
{
    struct stat log;
    const char *path = getenv("H5TAME_LOG");
    return path && stat(path, &log) == 0 ? log.st_size / 1048576.0 : 0;
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    read_options(1);
    read_variations();
    int rotations = option("rotations", 200);
    CHECK(rotations - 2);
    double *kept = zeroed(rotations * sizeof *kept), highest = 0;
    void *data = new_buffer();
    for (int rotation = 0; rotation < rotations; rotation++) {
        rotate(rotation, data);
        kept[rotation] = status_mib("VmRSS:");
        highest = kept[rotation] > highest ? kept[rotation] : highest;
        if (flag("--verbose"))
            fprintf(stderr, "%d: %.1f MiB, peak %.1f\n", rotation + 1, kept[rotation], status_mib("VmHWM:"));
    }
    char extra[256];
    snprintf(extra, sizeof extra,
             ",\"first_mib\":%.1f,\"second_mib\":%.1f,\"halfway_mib\":%.1f,\"last_mib\":%.1f,\"highest_mib\":%.1f,"
             "\"log_mib\":%.1f",
             kept[0], kept[1], kept[rotations / 2 - 1], kept[rotations - 1], highest, log_mib());
    free(data);
    free(kept);
    free(series);
    free(files);
    return finish(0, extra);
}
