/* unloaded PLUGIN: has a plug-in append 20,050 values and close nothing, unloads it with its HDF5, and dies. */
#include "counters_and_threads.h"

#ifdef PLUGIN
void work(void) { append_range(new_series(new_file("a.h5"), "data", 0, 1000, 1), 0, 20050); }
#else
int main(int argc, char **argv)
{
    void *plugin = dlopen(argv[argc - 1], RTLD_NOW);
    EXPECT(plugin);
    ((void (*)(void))dlsym(plugin, "work"))();
    EXPECT(counters().held_bytes > 0);
    EXPECT(dlclose(plugin) == 0 && !dlopen(HDF5_LIBRARY, RTLD_NOW | RTLD_NOLOAD));
    EXPECT(counters().held_bytes == 0);
    _exit(0);
}
#endif
