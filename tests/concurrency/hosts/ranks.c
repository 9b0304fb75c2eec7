/* An MPI program: `shared` writes one file from all ranks, and `own ENDING FILES` has each append to its own files. */
#include "host.h"
#include <mpi.h>

enum { BLOCK = 100, ROUNDS = 6, SERIES = 20, APPENDS = 40, LARGE_CHUNK = 1 << 16 };
static int rank, ranks;

/* In each round, one rank selects nothing. */
static void transfer_block(hid_t series, hid_t list, int round, int writes)
{
    int owner = writes ? rank : (rank + 1) % ranks, values[BLOCK], is_idle = owner == round % ranks;
    hsize_t start = (round * ranks + owner) * BLOCK, count = BLOCK;
    hid_t space = CHECK(H5Dget_space(series)), memory = CHECK(H5Screate_simple(1, &count, NULL));
    CHECK(H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, NULL, &count, NULL));
    if (is_idle)
        CHECK(H5Sselect_none(space) | H5Sselect_none(memory));
    for (int i = 0; i < BLOCK; i++)
        values[i] = writes ? value_at(start + i) : -1;
    CHECK(writes ? H5Dwrite(series, H5T_NATIVE_INT, memory, space, list, values)
                 : H5Dread(series, H5T_NATIVE_INT, memory, space, list, values));
    for (int i = 0; i < BLOCK && !is_idle; i++)
        EXPECT(values[i] == value_at(start + i));
    CHECK(H5Sclose(space) | H5Sclose(memory));
}

/* Everything is left open for MPI_Finalize, unless `closes`. */
static void share_file(const char *name, int has_collective_metadata, int closes)
{
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS)), collective = CHECK(H5Pcreate(H5P_DATASET_XFER));
    CHECK(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    CHECK(H5Pset_all_coll_metadata_ops(access, has_collective_metadata));
    CHECK(H5Pset_coll_metadata_write(access, has_collective_metadata));
    CHECK(H5Pset_dxpl_mpio(collective, H5FD_MPIO_COLLECTIVE));
    hid_t file = CHECK(H5Fcreate(name, H5F_ACC_TRUNC, DEFAULT, access));
    const char *names[] = {"plain", "filtered", "independent", "anonymous"};
    for (int kind = 0; kind < 4; kind++) {
        hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){ranks * BLOCK}, (hsize_t[]){H5S_UNLIMITED}));
        hid_t creation = chunked(64, kind == 1), list = kind == 2 ? DEFAULT : collective;
        CHECK(H5Pset_obj_track_times(creation, 0));
        hid_t series = CHECK(kind == 3 ? H5Dcreate_anon(file, H5T_NATIVE_INT, space, creation, DEFAULT)
                                       : H5Dcreate2(file, names[kind], H5T_NATIVE_INT, space, DEFAULT, creation, DEFAULT));
        for (int round = 0; round < ROUNDS; round++) {
            CHECK(H5Dset_extent(series, (hsize_t[]){(round + 1) * ranks * BLOCK}));
            transfer_block(series, list, round, 1);
            if (rank == round % ranks)
                mark("alone");
        }
        if (kind == 3)
            CHECK(H5Olink(series, file, names[kind], DEFAULT, DEFAULT));
        CHECK(H5Fflush(file, H5F_SCOPE_GLOBAL));
        MPI_Barrier(MPI_COMM_WORLD);
        for (int round = 0; round < ROUNDS; round++)
            transfer_block(series, list, round, 0);
        if (closes)
            CHECK(H5Dclose(series) | H5Sclose(space) | H5Pclose(creation));
    }
    if (closes)
        CHECK(H5Fclose(file) | H5Pclose(access) | H5Pclose(collective));
}

/* All ranks open the file, and only one reads from it. */
static void read_alone(const char *name)
{
    hid_t access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    hid_t file = CHECK(H5Fopen(name, H5F_ACC_RDONLY, access)), series = CHECK(H5Dopen2(file, "filtered", DEFAULT));
    for (int round = 0; round < ROUNDS && rank == 0; round++)
        transfer_block(series, DEFAULT, round, 0);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(H5Dclose(series) | H5Fclose(file) | H5Pclose(access));
}

/* A driver that hides MPI-IO beneath it. */
static void share_family(void)
{
    hid_t member = CHECK(H5Pcreate(H5P_FILE_ACCESS)), access = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    CHECK(H5Pset_fapl_mpio(member, MPI_COMM_WORLD, MPI_INFO_NULL));
    CHECK(H5Pset_fapl_family(access, 1 << 20, member));
    CHECK(H5Fclose(CHECK(H5Fcreate("family%d.h5", H5F_ACC_TRUNC, DEFAULT, access))));
    CHECK(H5Pclose(access) | H5Pclose(member));
}

static void link_anonymous(void)
{
    hid_t file = new_file(numbered("anonymous", rank)), space = CHECK(H5Screate(H5S_SCALAR));
    hid_t data = CHECK(H5Dcreate_anon(file, H5T_NATIVE_INT, space, DEFAULT, DEFAULT));
    CHECK(H5Dwrite(data, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, DEFAULT, &rank));
    CHECK(H5Olink(data, file, "linked", DEFAULT, DEFAULT));
    CHECK(H5Dclose(data) | H5Sclose(space) | H5Fclose(file));
}

/* Prints the resident memory. The files are left open unless the ending is `closed`. */
static void append_to_own_files(const char *ending, int count)
{
    hid_t files[count], series[count][SERIES];
    for (int f = 0; f < count; f++) {
        files[f] = new_file(numbered("own", 100 * rank + f));
        for (int s = 0; s < SERIES; s++)
            series[f][s] = new_series(files[f], numbered("s", s), 0, LARGE_CHUNK, 1);
    }
    for (int i = 0; i < APPENDS; i++)
        for (int n = 0; n < count * SERIES; n++)
            CHECK(append(series[n / SERIES][n % SERIES], 10 * i, 10));
    printf("%ld\n", resident_kib());
    for (int f = 0; f < count && !strcmp(ending, "closed"); f++) {
        for (int s = 0; s < SERIES; s++)
            CHECK(H5Dclose(series[f][s]));
        CHECK(H5Fclose(files[f]));
    }
    if (!strcmp(ending, "H5close"))
        CHECK(H5close());
}

int main(int count, char **arguments)
{
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (!strcmp(arguments[1], "shared")) {
        share_file("closed.h5", 0, 1);
        read_alone("closed.h5");
        share_family();
        share_file("metadata.h5", 1, 1);
        share_file("open.h5", 1, 0);
    } else if (!strcmp(arguments[1], "anonymous")) {
        link_anonymous();
    } else {
        append_to_own_files(arguments[2], atoi(arguments[3]));
    }
    MPI_Finalize();
    /* Nothing that runs at exit can make up for what MPI_Finalize left undone. */
    if (count > 2 && !strcmp(arguments[2], "_exit")) {
        fflush(stdout);
        _exit(0);
    }
}
