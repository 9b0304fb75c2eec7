/* separate_copies PLUGIN: while a thread sits in a callback of this program's HDF5, a second copy writes a file. */
#include "counters_and_threads.h"
#include "blocking_thread.h"

int main(int argc, char **argv)
{
    hid_t series = new_series(new_file("own.h5"), "data", 0, 1000, 1);
    append_range(series, 0, 20050);
    void *plugin = dlmopen(LM_ID_NEWLM, argv[argc - 1], RTLD_NOW);
    EXPECT(plugin);
    block_hdf5(20);
    ((void (*)(void))dlsym(plugin, "work"))();
    CHECK(((herr_t (*)(void))dlsym(plugin, "H5close"))());
    EXPECT(unblock_hdf5());
}
