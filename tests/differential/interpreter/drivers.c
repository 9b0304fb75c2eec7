/* The file drivers. One that the build lacks leaves the default. */
#include "interpreter.h"

enum { CORE_INCREMENT = 1 << 16, MEMBER_BYTES = 1 << 20, PAGE_BYTES = 4096 };

bool has_used_many_files;

static void *allocate_image(size_t size, H5FD_file_image_op_t op, void *data)
{
    (void)op, (void)data;
    return malloc(size);
}

/* The core driver opens an image only under the name of a file that does not exist. */
static const char *set_image(hid_t access, const char *path)
{
    FILE *from = fopen(path, "r");
    if (!from)
        return path;
    fseek(from, 0, SEEK_END);
    size_t size = ftell(from);
    rewind(from);
    char *image = malloc(size);
    CALL(H5Pset_fapl_core, access, CORE_INCREMENT, false);
    CALL(H5Pset_file_image_callbacks, access, &(H5FD_file_image_callbacks_t){.image_malloc = allocate_image});
    CALL(H5Pset_file_image, access, image, fread(image, 1, size, from));
    free(image);
    fclose(from);
    static char name[64];
    snprintf(name, sizeof name, "image-of-%s", path);
    return name;
}

static void set_newer_driver(hid_t access, const char *driver, const char *path)
{
#ifdef H5_HAVE_DIRECT
#pragma weak H5Pset_fapl_direct /* h5py's wheel lacks it, and is used with another build's headers */
    if (is(driver, "direct") && H5Pset_fapl_direct)
        CALL(H5Pset_fapl_direct, access, PAGE_BYTES, PAGE_BYTES, 16 * PAGE_BYTES);
#endif
#if HAS_ALL_OF_1_10_7
    if (is(driver, "splitter")) {
        H5FD_splitter_vfd_config_t config = {
            .magic = H5FD_SPLITTER_MAGIC, .version = H5FD_CURR_SPLITTER_VFD_CONFIG_VERSION, .ignore_wo_errs = true};
        snprintf(config.wo_path, sizeof config.wo_path, "%s.twin", path);
        CALL(H5Pset_fapl_splitter, access, &config);
    }
#endif
#if H5_VERSION_GE(1, 14, 0)
    if (is(driver, "by_name"))
        CALL(H5Pset_driver_by_name, access, "sec2", NULL);
    if (is(driver, "by_value"))
        CALL(H5Pset_driver_by_value, access, H5_VFD_SEC2, NULL);
    if (is(driver, "onion"))
        CALL(H5Pset_fapl_onion, access,
             &(H5FD_onion_fapl_info_t){.version = H5FD_ONION_FAPL_INFO_VERSION_CURR,
                                       .page_size = PAGE_BYTES,
                                       .revision_num = H5FD_ONION_FAPL_INFO_REVISION_ID_LATEST});
#endif
    (void)access, (void)driver, (void)path;
}

/* Gives the path to open. */
const char *set_driver(hid_t access, const char *driver, const char *path, bool only_reads)
{
    if (is(driver, "image") && only_reads)
        return set_image(access, path);
    has_used_many_files |= is(driver, "multi") || is(driver, "split");
    if (is(driver, "core") || is(driver, "tracked"))
        CALL(H5Pset_fapl_core, access, CORE_INCREMENT, true);
    if (is(driver, "tracked"))
        CALL(H5Pset_core_write_tracking, access, true, PAGE_BYTES);
    if (is(driver, "stdio"))
        CALL(H5Pset_fapl_stdio, access);
    if (is(driver, "sec2"))
        CALL(H5Pset_fapl_sec2, access);
    if (is(driver, "by_id"))
        CALL(H5Pset_driver, access, H5FD_SEC2, NULL);
    if (is(driver, "log"))
        CALL(H5Pset_fapl_log, access, "driver.log", H5FD_LOG_LOC_IO, 0);
    if (is(driver, "split"))
        CALL(H5Pset_fapl_split, access, ".meta", DEFAULT, ".raw", DEFAULT);
    if (is(driver, "family")) {
        CALL(H5Pset_fapl_family, access, MEMBER_BYTES, DEFAULT);
        CALL(H5Pset_family_offset, access, 1);
    }
    if (is(driver, "multi")) {
        const char *names[H5FD_MEM_NTYPES] = {"%s.0", "%s.1", "%s.2", "%s.3", "%s.4", "%s.5", "%s.6"};
        CALL(H5Pset_fapl_multi, access, NULL, NULL, names, NULL, false);
        CALL(H5Pset_multi_type, access, H5FD_MEM_DRAW);
    }
    set_newer_driver(access, driver, path);
    return path;
}
