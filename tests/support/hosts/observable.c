/* Prints all that a program could notice: settings read back, counts of ids, errno and the error stack. */
#include "host.h"
#include <errno.h>

static int errors_handled;

static herr_t count_error(hid_t stack, void *unused)
{
    (void)stack, (void)unused;
    return ++errors_handled;
}

static herr_t count_error_v1(void *unused) { return count_error(0, unused); }

static herr_t print_error(unsigned n, const H5E_error2_t *error, void *unused)
{
    (void)unused;
    return printf("  %u %s\n", n, error->func_name) < 0;
}

static void show(const char *what, int64_t result)
{
    printf("%s: %s, %d handled, %d on the stack\n", what, result < 0 ? "fails" : "works", errors_handled,
           (int)H5Eget_num(H5E_DEFAULT));
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_DOWNWARD, print_error, NULL);
    printf("  %d ids\n", (int)H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_ALL));
}
#define SHOW(call) show(#call, (call))

static void print_config(const H5AC_cache_config_t *c)
{
    printf("%d %d %zu %zu %zu %g %d %d %d %g %d\n", c->evictions_enabled, c->set_initial_size, c->initial_size,
           c->min_size, c->max_size, c->min_clean_fraction, c->incr_mode, c->flash_incr_mode, c->decr_mode,
           c->flash_threshold, c->epochs_before_eviction);
}

static H5AC_cache_config_t show_caches(hid_t file)
{
    H5AC_cache_config_t config = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    size_t limit, clean, slots, bytes;
    double w0;
    hid_t access = CHECK(H5Fget_access_plist(file));
    CHECK(H5Pget_mdc_config(access, &config));
    print_config(&config);
    CHECK(H5Pget_cache(access, NULL, &slots, &bytes, &w0));
    CHECK(H5Pclose(access));
    CHECK(H5Fget_mdc_size(file, &limit, &clean, NULL, NULL));
    printf("%zu %zu %g %zu %zu\n", slots, bytes, w0, limit, clean);
    CHECK(H5Fget_mdc_config(file, &config));
    print_config(&config);
    return config;
}

static void settings(void)
{
    hid_t file = new_file("a.h5");
    H5AC_cache_config_t config = show_caches(file);
    CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    hid_t data = new_series(file, "data", 10, 4, 0);
    show_caches(file);
    config.min_size = 1 << 10, config.max_size = 64 << 20;
    SHOW(H5Fset_mdc_config(file, &config));
    show_caches(file);
    config.set_initial_size = 1, config.initial_size = 5 << 20;
    SHOW(H5Fset_mdc_config(file, &config));
    CHECK(H5Fclose(file));
    show_caches(file = CHECK(H5Iget_file_id(data)));
    config.evictions_enabled = 0;
    SHOW(H5Fset_mdc_config(file, &config));
    config.incr_mode = 0, config.flash_incr_mode = 0, config.decr_mode = 0;
    SHOW(H5Fset_mdc_config(file, &config));
    show_caches(file);
    CHECK(H5Dclose(data));
    CHECK(H5Fclose(file));
}

static void failures(void)
{
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS)), creation = chunked(4, 0), type = H5T_NATIVE_INT;
    CHECK(H5Pset_fclose_degree(access, H5F_CLOSE_STRONG));
    hid_t file = CHECK(H5Fcreate("b.h5", H5F_ACC_TRUNC, DEFAULT, access));
    hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){8}, NULL)), data = new_series(file, "data", 8, 4, 0);
    SHOW(H5Dclose(H5Dcreate2(file, "empty", type, space, DEFAULT, DEFAULT, DEFAULT)));
    SHOW(H5Dcreate1(file, "data", type, space, creation));
    SHOW(H5Dcreate2(file, NULL, type, space, DEFAULT, creation, DEFAULT));
    SHOW(H5Dcreate2(file, "x", space, type, DEFAULT, creation, DEFAULT));
    SHOW(H5Dcreate_anon(-1, type, space, creation, DEFAULT));
    SHOW(H5Dopen2(file, "absent", DEFAULT));
    SHOW(H5Dwrite(data + 99, type, H5S_ALL, H5S_ALL, DEFAULT, &type));
    SHOW(H5Dset_extent(data, NULL));
    SHOW(H5Fflush(space, H5F_SCOPE_LOCAL));
    SHOW(H5Fclose(data));
    SHOW(H5Fclose(file));
    SHOW(H5Dclose(data));
    errno = 0;
    hid_t absent = H5Fopen("absent.h5", H5F_ACC_RDONLY, DEFAULT);
    printf("errno %d\n", errno);
    SHOW(absent);
    file = CHECK(H5Fopen("b.h5", H5F_ACC_RDONLY, DEFAULT));
    SHOW(data = H5Dopen2(file, "empty", DEFAULT));
    SHOW(H5Dclose(data));
    SHOW(H5Fclose(file));
}

static void mounts(void)
{
    hid_t parent = new_file("parent.h5"), child = new_file("child.h5");
    CHECK(H5Gclose(H5Gcreate2(parent, "at", DEFAULT, DEFAULT, DEFAULT)));
    SHOW(H5Fmount(parent, "at", child, DEFAULT));
    SHOW(append(new_series(parent, "at/data", 0, 4, 0), 0, 9));
    show_caches(child);
}

int main(void)
{
    CHECK(H5Eset_auto2(H5E_DEFAULT, count_error, NULL));
    settings();
    failures();
    CHECK(H5Eset_auto1(count_error_v1, NULL));
    failures();
    mounts();
}
