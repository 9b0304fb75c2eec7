/* A plug-in that writes 2 times in its constructor, and 3 times when asked. */
#include "host.h"

__attribute__((constructor)) static void start(void) { write_file("early.h5", 2); }

void work(void) { write_file("late.h5", 3); }
