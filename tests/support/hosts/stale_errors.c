/* Fills the error stack in each way, makes one call of an append, and prints whether the stack is then empty. */
#include "counters_and_threads.h"

static void spoil(const char *way)
{
    if (IS(way, "H5Epush2"))
        CHECK(H5Epush2(H5E_DEFAULT, "file", "function", 1, H5E_ERR_CLS, H5E_ARGS, H5E_BADVALUE, "text"));
    else if (IS(way, "H5Epush1"))
        CHECK(H5Epush1("file", "function", 1, H5E_ARGS, H5E_BADVALUE, "text"));
    else
        EXPECT(H5Pclose(-1) < 0);
}

int main(int argc, char **argv)
{
    const char *way = argv[argc - 1];
    hid_t series = new_series(new_file("a.h5"), "data", 0, 1000, 0), integer = H5T_NATIVE_INT;
    CHECK(H5Eset_auto2(H5E_DEFAULT, NULL, NULL));
    append_range(series, 0, 20000);
    hid_t in_file = -1, in_memory = -1;
    hsize_t at = 20000, count = 10;
    int values[10] = {0};
    for (int call = 0; call < 16; call++) {
        hid_t saved = -1;
        if (IS(way, "H5Eset_current_stack")) {
            spoil("failure");
            saved = CHECK(H5Eget_current_stack());
            CHECK(H5Sclose(CHECK(H5Dget_space(series))));
        }
        saved < 0 ? spoil(way) : (void)CHECK(H5Eset_current_stack(saved));
        EXPECT(H5Eget_num(H5E_DEFAULT) > 0);
        switch (call % 8) {
        case 0: CHECK(H5open()); break;
        case 1: CHECK(H5Dset_extent(series, (hsize_t[]){at + count})); break;
        case 2: in_file = CHECK(H5Dget_space(series)); break;
        case 3: CHECK(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, &at, NULL, &count, NULL)); break;
        case 4: in_memory = CHECK(H5Screate_simple(1, &count, NULL)); break;
        case 5: CHECK(H5Dwrite(series, integer, in_memory, in_file, DEFAULT, values)); break;
        case 6: CHECK(H5Sclose(in_memory)); break;
        case 7: CHECK(H5Idec_ref(in_file)), at += count;
        }
        printf("%d", H5Eget_num(H5E_DEFAULT) > 0);
    }
}
