/* One program for many: its options give the shape of its datasets, and how it reads or writes them.
 * bench/varied.py draws them at random. The first word of each list is the default.
 *
 *   shape=64x64  chunk=8x8 (0: contiguous)  files=1  datasets=1 (in each file)
 *   type=f4|f8|u1|i2|i4|swapped|string|compound  fields=8 (of a compound)
 *   filter=none|gzip|shuffle|fletcher|scaleoffset  level=4 (of gzip, which shuffle includes)
 *   values=smooth|noise|sparse  written=100 (percent of the input's first axis)  fill=0  early=0  latest=0
 *   action=read|write|append|overwrite|modify|check  (`modify` reads and writes back; `check` writes and reads back)
 *   memory=same|other|field  (the type in memory: the file's, another, or one field of a compound)
 *   box=1x64  select=box|strided|list|blocks|points  (what each call selects within its box)
 *   order=forward|backward|across|random|hot|same  burst=1 (calls before the next dataset's turn)
 *   handles=kept|dataset|file (what is opened anew for each burst)  cache=-1 (KiB of HDF5's chunk cache)
 *   flush=0 (calls between flushes)  threads=1 (for reads through kept handles)
 *   calls=100  limit_ms=0 (stops after so much CPU time; `done` tells how many calls that was)
 */
#include "threads.h"

enum { MAX_RANK = 4, MAX_POINTS = 1000, MAX_LISTED = 32, STRING_BYTES = 24, SHIFTS = 4093, SAMPLES = 64 };

static enum { F4, F8, U1, I2, I4, SWAPPED, STRING, COMPOUND } type;
static enum { UNFILTERED, GZIP, SHUFFLE, FLETCHER, SCALEOFFSET } filter;
static enum { SMOOTH, NOISE, SPARSE } values;
static enum { READ, WRITE, APPEND, OVERWRITE, MODIFY, CHECK_BACK } action;
static enum { SAME_TYPE, OTHER_TYPE, ONE_FIELD } memory;
static enum { BOX, STRIDED, LIST, BLOCKS, POINTS } selection;
static enum { FORWARD, BACKWARD, ACROSS, RANDOM, HOT, SAME_PLACE } order;
static enum { KEPT, EACH_DATASET, EACH_FILE } handles;
static int rank, n_files, n_datasets, n_threads, burst, flush_every;
static hsize_t shape[MAX_RANK], chunk[MAX_RANK], box[MAX_RANK];
static hid_t file_type, memory_type, fapl, dapl, *files, *datasets;
static _Atomic uint64_t checksum, done;

static int read_sides(const char *name, const char *fallback, hsize_t *sides)
{
    int count = 0;
    for (char *rest = (char *)word(name, fallback); *rest && count < MAX_RANK; rest += *rest == 'x')
        sides[count++] = strtoull(rest, &rest, 10);
    return count;
}

static hsize_t product(const hsize_t *sides)
{
    hsize_t all = 1;
    for (int axis = 0; axis < rank; axis++)
        all *= sides[axis];
    return all;
}

static uint32_t random_below(uint64_t *state, uint32_t limit)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 32) * limit >> 32;
}

static hid_t compound_of(int first, int count, hid_t member)
{
    size_t bytes = H5Tget_size(member);
    hid_t compound = CHECK(H5Tcreate(H5T_COMPOUND, count * bytes));
    for (int field = 0; field < count; field++) {
        char name[16];
        snprintf(name, sizeof name, "f%d", first + field);
        CHECK(H5Tinsert(compound, name, field * bytes, member));
    }
    return compound;
}

static hid_t string_of(size_t bytes)
{
    hid_t string = CHECK(H5Tcopy(H5T_C_S1));
    CHECK(H5Tset_size(string, bytes));
    return string;
}

/* Sets both types, and gives that of the numbers or letters which make up an element in memory. */
static hid_t choose_types(void)
{
    int fields = option("fields", 8);
    if (type == STRING) {
        file_type = string_of(STRING_BYTES);
        memory_type = memory == SAME_TYPE ? file_type : string_of(2 * STRING_BYTES);
        return H5T_NATIVE_UCHAR;
    }
    if (type == COMPOUND) {
        hid_t member = memory == OTHER_TYPE ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
        file_type = compound_of(0, fields, H5T_NATIVE_DOUBLE);
        memory_type = memory == ONE_FIELD ? compound_of(fields / 2, 1, member) : compound_of(0, fields, member);
        return member;
    }
    hid_t numbers[] = {H5T_NATIVE_FLOAT, H5T_NATIVE_DOUBLE, H5T_NATIVE_UCHAR,
                       H5T_NATIVE_SHORT, H5T_NATIVE_INT,    H5T_IEEE_F32BE};
    file_type = numbers[type];
    if (memory == SAME_TYPE)
        return memory_type = type == SWAPPED ? H5T_NATIVE_FLOAT : file_type;
    return memory_type = type == F8 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
}

static double next_value(uint64_t *state, size_t index)
{
    if (values == NOISE)
        return 1 + random_below(state, 1 << 30) / 1e7;
    if (values == SPARSE)
        return random_below(state, 50) ? 0 : 1 + random_below(state, 100);
    return 20 + index / 64 % 80 + random_below(state, 8) / 2.0;
}

static char *new_values(size_t elements, hid_t part)
{
    enum { AT_ONCE = 512 };
    size_t part_bytes = H5Tget_size(part), parts = elements * H5Tget_size(memory_type) / part_bytes;
    char *all = zeroed((parts + AT_ONCE) * part_bytes);
    uint64_t state = flag("--prepare");
    for (size_t first = 0; first < parts; first += AT_ONCE) {
        double some[AT_ONCE];
        for (int i = 0; i < AT_ONCE; i++)
            some[i] = next_value(&state, first + i);
        CHECK(H5Tconvert(H5T_NATIVE_DOUBLE, part, AT_ONCE, some, NULL, H5P_DEFAULT));
        memcpy(all + first * part_bytes, some, AT_ONCE * part_bytes);
    }
    return all;
}

static const char *numbered(const char *pattern, int number)
{
    static char name[32];
    snprintf(name, sizeof name, pattern, number);
    return name;
}

static hid_t new_creation_list(void)
{
    hid_t dcpl = CHECK(H5Pcreate(H5P_DATASET_CREATE));
    if (chunk[0])
        CHECK(H5Pset_chunk(dcpl, rank, chunk));
    if (filter == SHUFFLE)
        CHECK(H5Pset_shuffle(dcpl));
    if (filter == GZIP || filter == SHUFFLE)
        CHECK(H5Pset_deflate(dcpl, option("level", 4)));
    if (filter == FLETCHER)
        CHECK(H5Pset_fletcher32(dcpl));
    if (filter == SCALEOFFSET)
        CHECK(H5Pset_scaleoffset(dcpl, H5Z_SO_INT, H5Z_SO_INT_MINBITS_DEFAULT));
    if (option("fill", 0))
        CHECK(H5Pset_fill_value(dcpl, H5T_NATIVE_INT, &(int){99}));
    if (option("early", 0))
        CHECK(H5Pset_alloc_time(dcpl, H5D_ALLOC_TIME_EARLY));
    return dcpl;
}

static void create_all(const char *pattern)
{
    hsize_t extent[MAX_RANK], most[MAX_RANK];
    memcpy(extent, shape, sizeof shape), memcpy(most, shape, sizeof shape);
    if (action == APPEND)
        extent[0] = 0, most[0] = H5S_UNLIMITED;
    hid_t dcpl = new_creation_list(), space = CHECK(H5Screate_simple(rank, extent, most));
    for (int f = 0; f < n_files; f++) {
        files[f] = CHECK(H5Fcreate(scratch_path(numbered(pattern, f)), H5F_ACC_TRUNC, H5P_DEFAULT, fapl));
        for (int d = 0; d < n_datasets; d++)
            datasets[f * n_datasets + d] =
                CHECK(H5Dcreate2(files[f], numbered("d%d", d), file_type, space, H5P_DEFAULT, dcpl, dapl));
    }
    CHECK(H5Sclose(space));
    CHECK(H5Pclose(dcpl));
}

static hid_t opened(int number)
{
    hid_t *file = &files[number / n_datasets];
    if (!*file) {
        const char *path = scratch_path(numbered(action == READ ? "in%d.h5" : "out%d.h5", number / n_datasets));
        *file = CHECK(H5Fopen(path, action == READ ? H5F_ACC_RDONLY : H5F_ACC_RDWR, fapl));
    }
    if (!datasets[number])
        datasets[number] = CHECK(H5Dopen2(*file, numbered("d%d", number % n_datasets), dapl));
    return datasets[number];
}

static void close_if_open(herr_t (*close)(hid_t), hid_t *id)
{
    if (*id)
        CHECK(close(*id));
    *id = 0;
}

/* Closes what the program does not keep, of the datasets from `first` to before `end`. */
static void let_go(int what, int first, int end)
{
    for (int number = first; what != KEPT && number < end; number++)
        close_if_open(H5Dclose, &datasets[number]);
    for (int number = first; what == EACH_FILE && number < end; number++)
        close_if_open(H5Fclose, &files[number / n_datasets]);
}

/* Where a dataset's box lies at its nth call. */
static void place_box(uint64_t nth, uint64_t *state, hsize_t *start)
{
    for (int step = 0; step < rank; step++) {
        int axis = order == ACROSS ? step : rank - 1 - step;
        hsize_t tiles = shape[axis] / box[axis], room = shape[axis] - box[axis];
        hsize_t tile = action == APPEND && axis == 0 ? nth : nth % tiles;
        nth /= tiles;
        if (order == RANDOM || order == HOT)
            start[axis] = random_below(state, (order == HOT && axis == 0 ? room / 8 : room) + 1);
        else if (order == SAME_PLACE)
            start[axis] = room / 2;
        else
            start[axis] = (order == BACKWARD ? tiles - 1 - tile : tile) * box[axis];
    }
}

/* Selects within the box at `start`, and gives a dataspace for that in memory. */
static hid_t select_in(hid_t space, const hsize_t *start, uint64_t *state)
{
    hsize_t at[MAX_RANK], count[MAX_RANK], stride[MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        stride[axis] = selection == STRIDED && axis % 2 == 0 ? 3 : 1;
        at[axis] = start[axis];
        count[axis] = selection == BLOCKS ? (box[axis] + 1) / 2 : (box[axis] + stride[axis] - 1) / stride[axis];
    }
    if (selection == POINTS) {
        hsize_t points[MAX_POINTS * MAX_RANK], n_points = product(box) < MAX_POINTS ? product(box) : MAX_POINTS;
        for (hsize_t i = 0; i < n_points * rank; i++)
            points[i] = start[i % rank] + random_below(state, box[i % rank]);
        CHECK(H5Sselect_elements(space, H5S_SELECT_SET, n_points, points));
    } else if (selection == LIST) {
        hsize_t listed = box[0] < MAX_LISTED ? box[0] : MAX_LISTED, gap = box[0] / listed;
        count[0] = 1;
        for (hsize_t i = 0; i < listed; i++) {
            at[0] = start[0] + i * gap + random_below(state, gap);
            CHECK(H5Sselect_hyperslab(space, i ? H5S_SELECT_OR : H5S_SELECT_SET, at, NULL, count, NULL));
        }
        count[0] = listed;
    } else
        CHECK(H5Sselect_hyperslab(space, H5S_SELECT_SET, at, stride, count, NULL));
    if (selection == BLOCKS) {
        for (int axis = 0; axis < rank; axis++)
            at[axis] += box[axis] - count[axis];
        CHECK(H5Sselect_hyperslab(space, H5S_SELECT_OR, at, NULL, count, NULL));
    }
    if (selection == BLOCKS || selection == POINTS)
        return CHECK(H5Screate_simple(1, (hsize_t[]){CHECK(H5Sget_select_npoints(space))}, NULL));
    return CHECK(H5Screate_simple(rank, count, NULL));
}

static void read_into(char *buffer, hid_t dataset, hid_t in_memory, hid_t in_file)
{
    CHECK(H5Dread(dataset, memory_type, in_memory, in_file, H5P_DEFAULT, buffer));
    size_t bytes = CHECK(H5Sget_select_npoints(in_memory)) * H5Tget_size(memory_type);
    uint64_t sum = 0;
    for (size_t at = 0; at < bytes; at += bytes / SAMPLES | 1)
        sum = sum * 31 + buffer[at];
    checksum += sum;
}

static void make_call(hid_t dataset, uint64_t nth, uint64_t *state, char *buffer)
{
    hsize_t start[MAX_RANK], extent[MAX_RANK];
    place_box(nth, state, start);
    if (action == APPEND) {
        memcpy(extent, shape, sizeof shape);
        extent[0] = start[0] + box[0];
        CHECK(H5Dset_extent(dataset, extent));
    }
    hid_t in_file = CHECK(H5Dget_space(dataset)), in_memory = select_in(in_file, start, state);
    if (action == READ || action == MODIFY)
        read_into(buffer, dataset, in_memory, in_file);
    if (action == MODIFY)
        memset(buffer, 0, H5Tget_size(memory_type));
    else if (action != READ)
        buffer += random_below(state, SHIFTS) * H5Tget_size(memory_type);
    if (action != READ)
        CHECK(H5Dwrite(dataset, memory_type, in_memory, in_file, H5P_DEFAULT, buffer));
    if (action == CHECK_BACK)
        read_into(buffer, dataset, in_memory, in_file);
    CHECK(H5Sclose(in_memory));
    CHECK(H5Sclose(in_file));
}

static char **buffers;

static void *make_calls(void *thread)
{
    uint64_t state = (uintptr_t)thread, calls = option("calls", 100), all = n_files * n_datasets;
    double limit = option("limit_ms", 0) / 1e3;
    for (uint64_t call = 0, next_look = 0; call < calls; call++, done++) {
        int number = call / burst % all;
        make_call(opened(number), call / burst / all * burst + call % burst, &state, buffers[(uintptr_t)thread]);
        if (flush_every && (call + 1) % flush_every == 0)
            CHECK(H5Fflush(datasets[number], H5F_SCOPE_LOCAL));
        if ((call + 1) % burst == 0)
            let_go(handles, number, number + 1);
        if (limit && call == next_look) {
            next_look += call / 16 + 1;
            if (cpu_seconds() - run.cpu > limit)
                calls = call;
        }
    }
    return NULL;
}

static void prepare(hid_t part)
{
    hsize_t start[MAX_RANK] = {0}, count[MAX_RANK];
    memcpy(count, shape, sizeof shape);
    count[0] = (shape[0] * option("written", 100) + 99) / 100;
    char *all = new_values(product(count), part);
    create_all("in%d.h5");
    hid_t in_file = CHECK(H5Dget_space(datasets[0])), in_memory = CHECK(H5Screate_simple(rank, count, NULL));
    CHECK(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, NULL, count, NULL));
    for (int number = 0; number < n_files * n_datasets; number++)
        CHECK(H5Dwrite(datasets[number], memory_type, in_memory, in_file, H5P_DEFAULT, all));
}

static void read_options(void)
{
#define CHOICE(name, ...) choice(name, (const char *[]){__VA_ARGS__, NULL})
    type = CHOICE("type", "f4", "f8", "u1", "i2", "i4", "swapped", "string", "compound");
    filter = CHOICE("filter", "none", "gzip", "shuffle", "fletcher", "scaleoffset");
    values = CHOICE("values", "smooth", "noise", "sparse");
    action = CHOICE("action", "read", "write", "append", "overwrite", "modify", "check");
    memory = flag("--prepare") ? SAME_TYPE : CHOICE("memory", "same", "other", "field");
    selection = CHOICE("select", "box", "strided", "list", "blocks", "points");
    order = CHOICE("order", "forward", "backward", "across", "random", "hot", "same");
    handles = CHOICE("handles", "kept", "dataset", "file");
    rank = read_sides("shape", "64x64", shape);
    read_sides("chunk", "8x8", chunk);
    read_sides("box", "1x64", box);
    n_files = option("files", 1), n_datasets = option("datasets", 1), n_threads = option("threads", 1);
    burst = option("burst", 1), flush_every = option("flush", 0);
    fapl = CHECK(H5Pcreate(H5P_FILE_ACCESS)), dapl = CHECK(H5Pcreate(H5P_DATASET_ACCESS));
    if (option("latest", 0))
        CHECK(H5Pset_libver_bounds(fapl, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST));
    if (option("cache", -1) >= 0)
        CHECK(H5Pset_chunk_cache(dapl, 10007, option("cache", 0) << 10, 0.75));
}

static void copy_inputs(void)
{
    for (int f = 0; f < n_files; f++) {
        char source[4096];
        snprintf(source, sizeof source, "%s", scratch_path(numbered("in%d.h5", f)));
        copy_file(source, numbered("out%d.h5", f));
    }
}

int main(int argc, char **argv)
{
    begin(argc, argv);
    read_options();
    hid_t part = choose_types();
    int all = n_files * n_datasets, has_input = action == READ || action == OVERWRITE || action == MODIFY;
    files = zeroed(n_files * sizeof *files), datasets = zeroed(all * sizeof *datasets);
    if (!flag("--prepare")) {
        buffers = zeroed(n_threads * sizeof *buffers);
        for (int thread = 0; thread < n_threads; thread++)
            buffers[thread] = new_values(product(box) + (action == READ ? 0 : SHIFTS), part);
        if (has_input && action != READ)
            copy_inputs();
        start_measuring();
        if (!has_input)
            create_all("out%d.h5");
        let_go(handles, 0, all);
        for (int number = 0; n_threads > 1 && number < all; number++)
            opened(number);
        run_on_threads(n_threads, make_calls);
    } else if (has_input)
        prepare(part);
    let_go(EACH_FILE, 0, all);
    char extra[32];
    snprintf(extra, sizeof extra, ",\"done\":%llu", (unsigned long long)done / n_threads);
    return finish(checksum, extra);
}
