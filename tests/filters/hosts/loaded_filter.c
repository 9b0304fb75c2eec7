/* usage: loaded_filter write|read|append FILE FILTER optional|mandatory PARAMETER...
 * A series under a filter that HDF5 has, loads from the folder $PLUGINS, or lacks. Prints all that it sees. */
#include "filtered.h"

int main(int argc, char **argv)
{
    EXPECT(argc >= 5);
    CHECK(setenv("HDF5_PLUGIN_PATH", getenv("PLUGINS"), 1));
    show_errors();
    if (strcmp(argv[1], "write") == 0) {
        unsigned parameters[8];
        for (int i = 5; i < argc; i++)
            parameters[i - 5] = atoi(argv[i]);
        hid_t file = new_file(argv[2]);
        unsigned flags = strcmp(argv[4], "optional") == 0 ? H5Z_FLAG_OPTIONAL : H5Z_FLAG_MANDATORY;
        hid_t series = filtered_series(file, "data", atoi(argv[3]), flags, argc - 5, parameters);
        write_chunks(series, 0, CHUNKS);
        show(series);
        printf("closed: %d %d\n", H5Dclose(series), H5Fclose(file));
        return 0;
    }
    /* Twice, since H5close unloads the plug-ins. */
    for (int round = 0; round < 2; round++) {
        int appends = strcmp(argv[1], "append") == 0;
        hid_t file = CHECK(H5Fopen(argv[2], appends ? H5F_ACC_RDWR : H5F_ACC_RDONLY, DEFAULT));
        hid_t series = CHECK(H5Dopen2(file, "data", DEFAULT));
        if (appends) {
            write_chunks(series, CHUNKS * (round + 1), CHUNKS);
            CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
        }
        show(series);
        CHECK(H5close());
        show_errors();
    }
    return 0;
}
