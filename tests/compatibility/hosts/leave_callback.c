/* leave_callback CALLBACK WAY THEN: leaves a callback by `throw` or `longjmp` while /d0 and /d1 have pending writes.
 * The program then appends, repeats the call and flushes: at the `same` depth of the stack, `deeper`, or on a `thread`.
 * Or it only calls `exit`. Link with throwing.cpp.
 */
#include "trials.h"
#include <hdf5_hl.h>
#include <setjmp.h>

void throw_exception(void), catch_exception(void (*work)(void));

/* A call over MANY chunks is cut up. */
enum { CHUNK = 1000, WARM = 6500, FEW = 8, MANY = 3000, FILTER = 300 };
static const char *callback, *way, *then;
static hid_t file, series[2], subject, transfer_list = DEFAULT, memory_type;
static int values[MANY * 4], length;
static jmp_buf out;

static herr_t escape(void)
{
    if (!strikes())
        return 0;
    if (IS(way, "throw"))
        throw_exception();
    longjmp(out, 1);
}

CALLBACK(on_element) { return escape(); }
static herr_t on_error(UNUSED hid_t stack, UNUSED void *data) { return escape(); }
static herr_t on_flush(UNUSED hid_t object, UNUSED void *data) { return escape(); }
static herr_t on_boundary(UNUSED hid_t dataset, UNUSED hsize_t *extent, UNUSED void *data) { return escape(); }

static herr_t on_link(UNUSED hid_t group, UNUSED const char *name, UNUSED const H5L_info_t *info, UNUSED void *data)
{
    EXPECT(try_append(series[1], 1, 10));
    return escape();
}

static H5T_conv_ret_t on_overflow(UNUSED H5T_conv_except_t kind, UNUSED hid_t from, UNUSED hid_t to,
                                  UNUSED void *source, UNUSED void *target, UNUSED void *data)
{
    escape();
    return H5T_CONV_UNHANDLED;
}

/* Between int and unsigned, whose bits are the same here. */
static herr_t convert(UNUSED hid_t from, UNUSED hid_t to, H5T_cdata_t *state, UNUSED size_t count, UNUSED size_t stride,
                      UNUSED size_t background_stride, UNUSED void *buffer, UNUSED void *background, UNUSED hid_t list)
{
    return state->command == H5T_CONV_CONV ? escape() : 0;
}

static size_t filter(UNUSED unsigned flags, UNUSED size_t count, UNUSED const unsigned *parameters, size_t bytes,
                     UNUSED size_t *room, UNUSED void **buffer)
{
    escape();
    return bytes;
}

static int is(const char *part) { return strstr(callback, part) != NULL; }

static void prepare_subject(void)
{
    length = 4 * (is("cut") ? MANY : FEW);
    memory_type = is("conversion") ? H5T_NATIVE_UINT : is("overflow") ? H5T_NATIVE_SHORT : H5T_NATIVE_INT;
    hid_t other = new_file("b.h5"), creation = chunked(4, !is("cut"));
    if (is("filter")) {
        CHECK(H5Zregister(&(H5Z_class2_t){H5Z_CLASS_T_VERS, FILTER, 1, 1, "escape", NULL, NULL, filter}));
        CHECK(H5Pset_filter(creation, FILTER, 0, 0, NULL));
    }
    hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){length}, NULL));
    subject = CHECK(H5Dcreate2(other, "data", H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
    CHECK(fill(subject, 0, length));
    CHECK(H5Dclose(subject));
    CHECK(H5Fclose(other));
    hid_t access = CHECK(H5Pcreate(H5P_DATASET_ACCESS));
    if (is("filter"))
        CHECK(H5Pset_chunk_cache(access, 0, 0, 1));
    subject = CHECK(H5Dopen2(H5Fopen("b.h5", is("write") ? H5F_ACC_RDWR : H5F_ACC_RDONLY, DEFAULT), "data", access));
    if (is("conversion")) {
        CHECK(H5Tregister(H5T_PERS_HARD, "there", H5T_NATIVE_INT, H5T_NATIVE_UINT, convert));
        CHECK(H5Tregister(H5T_PERS_HARD, "back", H5T_NATIVE_UINT, H5T_NATIVE_INT, convert));
    }
    if (is("overflow"))
        CHECK(H5Pset_type_conv_cb(transfer_list = H5Pcreate(H5P_DATASET_XFER), on_overflow, NULL));
}

static void call(void)
{
    if (is("link"))
        CHECK(H5Literate(file, H5_INDEX_NAME, H5_ITER_INC, NULL, on_link, NULL));
    else if (is("element"))
        call_back(on_element);
    else if (is("error")) {
        CHECK(H5Eset_auto2(H5E_DEFAULT, on_error, NULL));
        EXPECT(H5Dwrite(series[0], H5T_C_S1, H5S_ALL, H5S_ALL, DEFAULT, values) < 0);
    } else if (is("object_flush"))
        CHECK(H5Dflush(series[1]));
    else if (is("append_flush")) {
        int value = value_at(outcome->written[1]++);
        CHECK(H5DOappend(series[1], DEFAULT, 0, 1, H5T_NATIVE_INT, &value));
    } else if (is("write")) {
        for (int i = 0; i < length; i++)
            values[i] = value_at(i);
        succeeds(H5Dwrite(subject, memory_type, H5S_ALL, H5S_ALL, DEFAULT, values));
    } else {
        memset(values, 0, sizeof values);
        int has_read = succeeds(H5Dread(subject, memory_type, H5S_ALL, H5S_ALL, transfer_list, values));
        for (int i = 0; i < length && has_read && !is("overflow"); i++)
            EXPECT(values[i] == value_at(i));
    }
}

static void *go_on(UNUSED void *argument)
{
    for (int i = 0; i < 400; i++)
        EXPECT(try_append(series[i % 2], i % 2, 10));
    CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    call();
    CHECK(H5Fflush(file, H5F_SCOPE_LOCAL));
    return NULL;
}

__attribute__((noinline)) static void at_depth(size_t bytes, void (*work)(void))
{
    char *volatile room = __builtin_alloca(bytes);
    work();
    (void)room;
}

static void call_deep(void) { at_depth(4096, call); }
static void go_on_here(void) { go_on(NULL); }

static void scenario(void)
{
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS)), series_access = CHECK(H5Pcreate(H5P_DATASET_ACCESS));
    if (is("object_flush"))
        CHECK(H5Pset_object_flush_cb(access, on_flush, NULL));
    if (is("append_flush")) {
        CHECK(H5Pset_libver_bounds(access, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST));
        CHECK(H5Pset_append_flush(series_access, 1, (hsize_t[]){1}, on_boundary, NULL));
    }
    /* An iteration over an old-style group would leave its nodes locked. */
    hid_t creation = CHECK(H5Pcreate(H5P_FILE_CREATE));
    CHECK(H5Pset_link_creation_order(creation, H5P_CRT_ORDER_TRACKED));
    /* HDF5 honours append-flush only for a SWMR writer. */
    file = CHECK(H5Fcreate("a.h5", H5F_ACC_TRUNC | (is("append_flush") ? H5F_ACC_SWMR_WRITE : 0), creation, access));
    prepare_subject();
    for (int n = 0; n < 2; n++) {
        CHECK(H5Dclose(new_series(file, numbered("d", n), 0, CHUNK, n)));
        series[n] = CHECK(H5Dopen2(file, numbered("d", n), series_access));
        while (outcome->written[n] < WARM)
            EXPECT(try_append(series[n], n, 10));
    }
    is_armed = 1;
    if (!setjmp(out))
        catch_exception(call_deep);
    is_armed = 0;
    if (IS(then, "exit"))
        return;
    if (IS(then, "thread"))
        pthread_join(start(go_on, 0), NULL);
    else
        at_depth(IS(then, "deeper") ? 1 << 16 : 1, go_on_here);
    /* HDF5 itself may not survive shutting down now. */
    if (!is("append_flush"))
        _exit(0);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 4);
    callback = argv[1], way = argv[2], then = argv[3];
    sweep(scenario, 2);
}
