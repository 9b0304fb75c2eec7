/* The direct chunk calls, with an encoder of our own so that a chunk can skip filters or be damaged. */
#include "interpreter.h"

#if H5_VERSION_GE(1, 10, 3)

static size_t chunk_size(const Dataset *dataset) { return volume(&dataset->chunk) * dataset->element.size; }

/* Enough for a chunk after any of our filters, even one that is too long. */
static size_t room_for(const Dataset *dataset) { return 3 * chunk_size(dataset) + 1024; }

static size_t shuffle(unsigned char *to, const unsigned char *from, size_t size, size_t element)
{
    memcpy(to, from, size);
    for (size_t i = 0, count = size / element; i < count * element; i++)
        to[i % element * count + i / element] = from[i];
    return size;
}

/* A zlib stream of stored blocks. */
static size_t deflate(unsigned char *to, const unsigned char *from, size_t size)
{
    unsigned char *next = mempcpy(to, "\x78\x01", 2);
    for (size_t done = 0, length; done < size; done += length) {
        length = size - done < 0xffff ? size - done : 0xffff;
        next = mempcpy(next, (unsigned char[]){done + length == size, length, length >> 8, ~length, ~length >> 8}, 5);
        next = mempcpy(next, from + done, length);
    }
    uint32_t low = 1, high = 0;
    for (size_t i = 0; i < size; i++) {
        low = (low + from[i]) % 65521;
        high = (high + low) % 65521;
    }
    memcpy(next, (unsigned char[]){high >> 8, high, low >> 8, low}, 4);
    return next + 4 - to;
}

static size_t add_fletcher32(unsigned char *bytes, size_t size)
{
    uint32_t low = 0, high = 0;
    for (size_t i = 0; i < size; i += 2) {
        low += bytes[i] << 8 | (i + 1 < size ? bytes[i + 1] : 0);
        low = (low & 0xffff) + (low >> 16);
        high += low;
        high = (high & 0xffff) + (high >> 16);
    }
    memcpy(bytes + size, (unsigned char[]){low, low >> 8, high, high >> 8}, 4);
    return size + 4;
}

static size_t encode(const Dataset *dataset, unsigned mask, unsigned char *bytes, size_t size)
{
    unsigned char *before = malloc(room_for(dataset));
    for (int i = 0; i < dataset->filter_count; i++) {
        if (mask >> i & 1)
            continue;
        memcpy(before, bytes, size);
        Filter filter = dataset->filters[i];
        size = filter == SHUFFLE      ? shuffle(bytes, before, size, dataset->element.size)
               : filter == DEFLATE    ? deflate(bytes, before, size)
               : filter == FLETCHER32 ? add_fletcher32(bytes, size)
                                      : scramble(bytes, size);
    }
    free(before);
    return size;
}

/* putchunk DATASET at=OFFSET [mask=] [data=] [seed=] [damage=flip|cut|long|trailing|foreign]
 * The damage: a wrong byte, a missing end, more data than a chunk holds, bytes after the end, or bytes that no filter
 * has made. Only the last can be stored under a CODEC. */
void do_putchunk(const Operation *op)
{
    Slot *target = slot(word(op, 1));
    Dataset *dataset = target->dataset;
    const char *damage = option(op, "damage", NULL);
    if (holds_pointers(dataset->element) || has_filter(dataset, OTHER_FILTER))
        return;
    if (has_filter(dataset, CODEC) && !is(damage, "foreign"))
        return;
    dataset->damaged |= damage != NULL;
    unsigned mask = number(op, "mask", 0), seed = number(op, "seed", 0);
    unsigned char *bytes = calloc(1, room_for(dataset));
    size_t count = volume(&dataset->chunk) * (is(damage, "long") ? 2 : 1);
    make_values(bytes, count, dataset->element, option(op, "data", "ramp"), seed + iteration);
    size_t size = count * dataset->element.size;
    /* Foreign bytes are more than any codec makes, since HDF5 keeps the old mask of a chunk that keeps its size. */
    size = is(damage, "foreign") ? room_for(dataset) : encode(dataset, mask, bytes, size);
    if (is(damage, "foreign"))
        memset(bytes, 0xee, size);
    else if (is(damage, "flip"))
        bytes[seed % size] ^= 0x10;
    else if (is(damage, "cut") && size > 10)
        size -= 1 + seed % (size - 10);
    else if (is(damage, "trailing"))
        size += 5;
    Shape offset = shape_option(op, "at");
    CALL(H5Dwrite_chunk, target->id, DEFAULT, mask, offset.dims, size, bytes);
    /* Before 1.10.6 that chunk looks absent until another is stored, as any flush may do, also one of h5tame's. */
    if (!H5_VERSION_GE(1, 10, 6))
        CALL(H5Dflush, target->id);
    free(bytes);
}

/* getchunk DATASET at=OFFSET [to=OFFSET]: `to` stores it there too, which shows what compressed bytes hold. */
void do_getchunk(const Operation *op)
{
    Slot *source = slot(word(op, 1));
    const Dataset *dataset = source->dataset;
    Shape offset = shape_option(op, "at"), to = shape_option(op, "to");
    hsize_t size = 0;
    bool stored = H5Dget_chunk_storage_size(source->id, offset.dims, &size) >= 0 && size;
    size_t room = room_for(dataset) + size;
    unsigned char *bytes = calloc(1, room);
    uint32_t mask = 0;
#if H5_VERSION_GE(2, 0, 0)
    stored = stored && H5Dread_chunk2(source->id, DEFAULT, offset.dims, &mask, bytes, &(size_t){room}) >= 0;
#else
    stored = stored && H5Dread_chunk(source->id, DEFAULT, offset.dims, &mask, bytes) >= 0;
#endif
    if (!stored) {
        /* Which of the two fails for a missing chunk depends on whether HDF5 has cached its fill values. */
        forget_failure();
        say(" missing");
    } else if (!holds_pointers(dataset->element)) {
        say(" mask=%u", mask);
        if (!is_compressed(dataset) && !has_filter(dataset, OTHER_FILTER))
            say_hash("bytes", hash(0, bytes, room));
        if (to.rank)
            CALL(H5Dwrite_chunk, source->id, DEFAULT, mask, to.dims, size, bytes);
    }
    free(bytes);
}

#else
void do_putchunk(const Operation *op) { (void)op; }
void do_getchunk(const Operation *op) { (void)op; }
#endif

/* chunkinfo DATASET at=OFFSET: its mask and size, if it is stored. */
void do_chunkinfo(const Operation *op)
{
#if H5_VERSION_GE(1, 10, 5)
    Slot *source = slot(word(op, 1));
    Shape offset = shape_option(op, "at");
    unsigned mask = 0;
    haddr_t address = HADDR_UNDEF;
    hsize_t size = 0;
    CALL(H5Dget_chunk_info_by_coord, source->id, offset.dims, &mask, &address, &size);
    if (address != HADDR_UNDEF)
        say(" stored=%u,%llu", mask, (unsigned long long)(is_compressed(source->dataset) ? size > 0 : size));
#endif
    (void)op;
}
