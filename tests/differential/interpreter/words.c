/* Takes a line of a program apart. */
#include "interpreter.h"

/* The judge knows this status: the fault is the program's, not HDF5's. */
_Noreturn void malformed(const char *what)
{
    fprintf(stderr, "malformed program: %s\n", what);
    _exit(64);
}

bool is(const char *text, const char *expected) { return text && !strcmp(text, expected); }

/* What follows the prefix, or NULL if the text starts otherwise. */
const char *after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) ? NULL : text + length;
}

Operation split_words(char *text)
{
    Operation op = {0};
    for (char *next; (next = strsep(&text, " "));) {
        if (op.count == MAX_WORDS)
            malformed("too many words");
        if (*next)
            op.word[op.count++] = next;
    }
    return op;
}

const char *word(const Operation *op, int index)
{
    if (index >= op->count)
        malformed("an argument is missing");
    return op->word[index];
}

const char *option(const Operation *op, const char *name, const char *otherwise)
{
    for (int i = 1; i < op->count; i++) {
        const char *rest = after(op->word[i], name);
        if (rest && *rest == '=')
            return rest + 1;
    }
    return otherwise;
}

long number(const Operation *op, const char *name, long otherwise)
{
    const char *text = option(op, name, NULL);
    return text ? atol(text) : otherwise;
}

/* Reads a list such as 3,inf,-1 and the slash after it, if any. The rank is 0 if there is no list. */
Shape next_shape(const char **text)
{
    Shape shape = {0};
    while (**text && !strchr("/+", **text)) {
        if (shape.rank == MAX_RANK)
            malformed(*text);
        shape.dims[shape.rank++] = after(*text, "inf") ? H5S_UNLIMITED : (hsize_t)atoll(*text);
        *text += strcspn(*text, ",/+");
        *text += **text == ',';
    }
    *text += **text == '/';
    return shape;
}

Shape shape_option(const Operation *op, const char *name)
{
    const char *text = option(op, name, "");
    return next_shape(&text);
}

hsize_t volume(const Shape *shape)
{
    hsize_t product = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        product *= shape->dims[axis];
    return product;
}
