/* The verbs on files, links and attributes. */
#include "interpreter.h"
#include <fcntl.h>
#include <sys/stat.h>

enum { MAX_ATTRIBUTE_VALUES = 2048 };

/* file SLOT PATH create|write|read [format=earliest|latest] [userblock=N] [close=strong|semi] [cache=BYTES]
 *      [driver=NAME] */
void do_file(const Operation *op)
{
    const char *path = word(op, 2), *mode = word(op, 3), *format = option(op, "format", NULL);
    const char *degree = option(op, "close", NULL), *driver = option(op, "driver", NULL);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_FILE_CREATE);
    if (format)
        H5Pset_libver_bounds(access, is(format, "latest") ? H5F_LIBVER_LATEST : H5F_LIBVER_EARLIEST, H5F_LIBVER_LATEST);
    if (degree)
        H5Pset_fclose_degree(access, is(degree, "strong") ? H5F_CLOSE_STRONG : H5F_CLOSE_SEMI);
    if (option(op, "cache", NULL) || without_chunk_cache)
        H5Pset_cache(access, 0, 101, without_chunk_cache ? 0 : number(op, "cache", 0), 0.75);
    if (driver)
        path = set_driver(access, driver, path, is(mode, "read"));
    H5Pset_userblock(creation, number(op, "userblock", 0));
    with_properties(access, FILE_ACCESS, op);
    with_properties(creation, FILE_CREATION, op);
    Slot *file = slot(word(op, 1));
    fill_slot(file, is(mode, "create") ? CALL(H5Fcreate, path, H5F_ACC_TRUNC, creation, access)
                                       : CALL(H5Fopen, path, is(mode, "read") ? H5F_ACC_RDONLY : H5F_ACC_RDWR, access));
    file->path = strdup(path);
    CALL(H5Pclose, creation);
    CALL(H5Pclose, access);
}

/* settings FILE: what the getters tell. */
void do_settings(const Operation *op)
{
    hid_t file = slot(word(op, 1))->id;
    H5AC_cache_config_t config = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    CALL(H5Fget_mdc_config, file, &config);
    say(" metadata=%zu,%zu,%d,%d", config.min_size, config.max_size, config.incr_mode, config.decr_mode);
    say_properties("access", CALL(H5Fget_access_plist, file));
    say_properties("creation", CALL(H5Fget_create_plist, file));
}

/* reopen SLOT FILE */
void do_reopen(const Operation *op)
{
    Slot file = *slot(word(op, 2));
    fill_slot(slot(word(op, 1)), CALL(H5Freopen, file.id));
    slot(word(op, 1))->path = file.path;
}

/* flush FILE | flush DATASET [by=object|file] */
void do_flush(const Operation *op)
{
    hid_t id = slot(word(op, 1))->id;
    const char *by = option(op, "by", NULL);
    if (*word(op, 1) == 'f' || is(by, "file"))
        CALL(H5Fflush, id, by ? H5F_SCOPE_LOCAL : H5F_SCOPE_GLOBAL);
    else if (by)
        CALL(H5Oflush, id);
    else
        CALL(H5Dflush, id);
}

uint32_t H5_checksum_metadata(const void *bytes, size_t size, uint32_t start);

/* Older releases clear the writer's flag in an image's superblock, but keep its checksum, so that nothing can open it.
   On h5tame's disk the flag is clear already. */
static void mend_checksum(char *image)
{
    enum { VERSION = 8, ADDRESS_SIZE = 9, FLAGS = 11, ADDRESSES = 12 };
    if (memcmp(image, "\211HDF", 4) || image[VERSION] < 2 || image[FLAGS])
        return;
    size_t size = ADDRESSES + 4 * image[ADDRESS_SIZE];
    image[FLAGS] = 1;
    uint32_t stale = H5_checksum_metadata(image, size, 0);
    image[FLAGS] = 0;
    if (!memcmp(image + size, &stale, sizeof stale))
        memcpy(image + size, &(uint32_t){H5_checksum_metadata(image, size, 0)}, sizeof stale);
}

static void save_image(hid_t file, FILE *to)
{
    ssize_t size = CALL(H5Fget_file_image, file, NULL, 0);
    char *image = size > 0 ? malloc(size) : NULL;
    if (image && CALL(H5Fget_file_image, file, image, size) >= 0) {
        mend_checksum(image);
        fwrite(image, 1, size, to);
    }
    free(image);
}

static void save_copy(const char *path, FILE *to)
{
    FILE *from = fopen(path, "r");
    char block[1 << 16];
    for (size_t size; from && (size = fread(block, 1, sizeof block, from));)
        fwrite(block, 1, size, to);
    if (from)
        fclose(from);
}

/* snapshot FILE PATH [by=image]: flushes, and saves the file as it is then, for the judge to compare at the end. */
void do_snapshot(const Operation *op)
{
    Slot *file = slot(word(op, 1));
    if (CALL(H5Fflush, file->id, H5F_SCOPE_LOCAL) < 0)
        return;
    FILE *to = fopen(word(op, 2), "w");
    if (option(op, "by", NULL))
        save_image(file->id, to);
    else
        save_copy(file->path, to);
    fclose(to);
}

/* overwrite PATH FROM [by=truncating|unlinking|renaming] [times=kept]: copies a file over another. That stays the same
 * file, unless it is unlinked first, or the copy is made beside it and renamed. */
void do_overwrite(const Operation *op)
{
    const char *path = word(op, 1), *by = option(op, "by", NULL), *copy = is(by, "renaming") ? "draft" : path;
    struct stat before;
    bool keeps_times = option(op, "times", NULL) && !stat(path, &before);
    if (is(by, "unlinking"))
        unlink(path);
    FILE *to = by ? NULL : fopen(copy, "r+");
    if (!to)
        to = fopen(copy, "w");
    save_copy(word(op, 2), to);
    fclose(to);
    if (keeps_times)
        utimensat(AT_FDCWD, copy, (struct timespec[]){before.st_atim, before.st_mtim}, 0);
    if (is(by, "renaming"))
        rename(copy, path);
}

/* swmr FILE */
void do_swmr(const Operation *op) { CALL(H5Fstart_swmr_write, slot(word(op, 1))->id); }

/* link FILE NAME TARGET hard|soft|PATH: the last makes an external link to that file. */
void do_link(const Operation *op)
{
    hid_t file = slot(word(op, 1))->id;
    const char *name = word(op, 2), *target = word(op, 3), *kind = word(op, 4);
    if (is(kind, "hard")) {
        if (CALL(H5Lcreate_hard, file, target, file, name, DEFAULT, DEFAULT) >= 0)
            name_dataset(name, dataset_named(target), NULL);
    } else if ((is(kind, "soft") ? CALL(H5Lcreate_soft, target, file, name, DEFAULT, DEFAULT)
                                 : CALL(H5Lcreate_external, kind, target, file, name, DEFAULT, DEFAULT)) >= 0) {
        name_dataset(name, NULL, target);
    }
}

/* delete FILE NAME [to=NAME]: the option renames it instead. */
void do_delete(const Operation *op)
{
    hid_t file = slot(word(op, 1))->id;
    const char *name = word(op, 2), *to = option(op, "to", NULL);
    if (!to)
        CALL(H5Ldelete, file, name, DEFAULT);
    else if (CALL(H5Lmove, file, name, file, to, DEFAULT, DEFAULT) >= 0)
        name_dataset(to, dataset_named(name), NULL);
}

/* copy FILE NAME TO_FILE TO_NAME */
void do_copy(const Operation *op)
{
    hid_t copying = with_properties(DEFAULT, OBJECT_COPY, op), linking = with_properties(DEFAULT, LINK_CREATION, op);
    hid_t from = slot(word(op, 1))->id, to = slot(word(op, 3))->id;
    herr_t result = CALL(H5Ocopy, from, word(op, 2), to, word(op, 4), copying, linking);
    close_list(linking);
    close_list(copying);
    if (result < 0)
        return;
    Dataset *copy = malloc(sizeof *copy);
    *copy = *dataset_named(word(op, 2));
    name_dataset(word(op, 4), copy, NULL);
}

/* attribute OWNER NAME [space=SLOT] [seed=]: creates it if need be, reads it, and writes it. */
void do_attribute(const Operation *op)
{
    hid_t owner = slot(word(op, 1))->id, attribute;
    const char *name = word(op, 2), *given = option(op, "space", NULL);
    if (given && volume(&slot(given)->extent) > MAX_ATTRIBUTE_VALUES)
        return;
    if (CALL(H5Aexists, owner, name) > 0) {
        attribute = CALL(H5Aopen, owner, name, DEFAULT);
    } else {
        hid_t space = given ? slot(given)->id : CALL(H5Screate, H5S_SCALAR);
        attribute = CALL(H5Acreate2, owner, name, H5T_NATIVE_INT, space, DEFAULT, DEFAULT);
        if (!given)
            close_space(space, false);
    }
    if (attribute < 0)
        return;
    int values[MAX_ATTRIBUTE_VALUES] = {0};
    CALL(H5Aread, attribute, H5T_NATIVE_INT, values);
    say_hash("held", hash(0, values, sizeof values));
    make_values(values, LENGTH(values), (Element){INTEGER, 4, false}, "noise", number(op, "seed", 0) + iteration);
    CALL(H5Awrite, attribute, H5T_NATIVE_INT, values);
    CALL(H5Aclose, attribute);
}
