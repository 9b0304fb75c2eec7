/* memory_errors MISTAKE WHEN: has an `overrun` or a `leak` for memcheck to find, `always` or only when `preloaded`. */
#include "host.h"

int main(int argc, char **argv)
{
    if (argc < 3 || (strcmp(argv[2], "always") && !dlsym(RTLD_DEFAULT, "h5tame_flush")))
        return 0;
    /* The address of the last block may linger in a register. */
    for (int n = 0; n < 3; n++) {
        char *volatile block = malloc(8);
        if (!strcmp(argv[1], "overrun")) {
            ((volatile char *)block)[8] = 0;
            free(block);
        }
    }
}
