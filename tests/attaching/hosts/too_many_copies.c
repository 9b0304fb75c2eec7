/* too_many_copies STEP...: a path loads that copy of libhdf5 and appends 2,050 values to /data of file0, file1 and so
 * on, and closes nothing. A number unloads the copy of that file.
 */
#include "host.h"

#define FIND(name) ((__typeof__(name) *)dlsym(library, #name))
#define ID(name) (*(hid_t *)dlsym(library, name))

static void *load_and_append(const char *path, long n)
{
    void *library = dlopen(path, RTLD_NOW);
    EXPECT(library || !fputs(dlerror(), stderr));
    CHECK(FIND(H5open)());
    hsize_t length = 2050, count = 50;
    hid_t creation = CHECK(FIND(H5Pcreate)(ID("H5P_CLS_DATASET_CREATE_ID_g"))), type = ID("H5T_NATIVE_INT_g");
    CHECK(FIND(H5Pset_chunk)(creation, 1, (hsize_t[]){1000}));
    CHECK(FIND(H5Pset_deflate)(creation, 1));
    hid_t file = CHECK(FIND(H5Fcreate)(numbered("file", n), 2 /* H5F_ACC_TRUNC */, DEFAULT, DEFAULT));
    hid_t space = CHECK(FIND(H5Screate_simple)(1, &length, NULL)), memory = FIND(H5Screate_simple)(1, &count, NULL);
    hid_t data = CHECK(FIND(H5Dcreate2)(file, "data", type, space, DEFAULT, creation, DEFAULT));
    for (hsize_t start = 0; start < length; start += count) {
        int values[count];
        for (hsize_t i = 0; i < count; i++)
            values[i] = value_at(start + i);
        CHECK(FIND(H5Sselect_hyperslab)(space, H5S_SELECT_SET, &start, NULL, &count, NULL));
        CHECK(FIND(H5Dwrite)(data, type, memory, space, DEFAULT, values));
    }
    return library;
}

int main(int argc, char **argv)
{
    void *libraries[argc];
    for (int step = 1, n = 0; step < argc; step++)
        if (strchr(argv[step], '/'))
            libraries[n] = load_and_append(argv[step], n), n++;
        else
            EXPECT(dlclose(libraries[atoi(argv[step])]) == 0);
}
