/* Loads plugin.c by a bare name, which only this program's RUNPATH leads to; with an argument, by dlmopen. */
#include "host.h"

int main(int argc, char **argv)
{
    (void)argv;
    void *plugin = argc > 1 ? dlmopen(LM_ID_NEWLM, "libplugin.so", RTLD_LAZY) : dlopen("libplugin.so", RTLD_LAZY);
    EXPECT(plugin);
    ((void (*)(void))dlsym(plugin, "work"))();
}
