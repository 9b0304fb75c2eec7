/* A lossless filter of the program's own, which h5tame cannot know. */
#include "interpreter.h"

static void flip(unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] ^= i * 5 + 1;
}

/* Needs room for the trailer. Gives the new size. */
size_t scramble(unsigned char *bytes, size_t size)
{
    flip(bytes, size);
    memset(bytes + size, '!', SCRAMBLE_TRAILER);
    return size + SCRAMBLE_TRAILER;
}

static size_t apply(unsigned flags, size_t count, const unsigned values[], size_t size, size_t *room, void **buffer)
{
    (void)count, (void)values;
    if (flags & H5Z_FLAG_REVERSE) {
        if (size <= SCRAMBLE_TRAILER || ((char *)*buffer)[size - 1] != '!')
            return 0;
        flip(*buffer, size - SCRAMBLE_TRAILER);
        return size - SCRAMBLE_TRAILER;
    }
    *buffer = realloc(*buffer, *room = size + SCRAMBLE_TRAILER);
    return scramble(*buffer, size);
}

void register_scramble(void)
{
    H5Zregister(&(H5Z_class2_t){H5Z_CLASS_T_VERS, SCRAMBLE_ID, 1, 1, "scramble", NULL, NULL, apply});
}
