/* The slots that hold ids, our record of each dataset by name, and the verbs that apply to any id. */
#include "interpreter.h"
#include <ctype.h>
#include <pthread.h>

/* h5tame may hand out a closed dataspace's id again, much later. Until the thread has closed this many more, the id
 * must be as invalid as in stock. Then the slot forgets it. */
enum { SOON_AFTER_CLOSE = 200, MAX_LINK_DEPTH = 4 };

static const char kinds[] = "fdstp";
static Slot slots[sizeof kinds - 1][SLOTS];
static _Thread_local long spaces_closed;
static _Thread_local hid_t newest_space;
static _Thread_local int newest_start;
static int starts;
static Dataset unknown = {.extent = {1, {0}}, .type = "i32", .element = {INTEGER, 4, false}};

typedef struct Name {
    char *name, *target;
    Dataset *dataset;
    struct Name *older;
} Name;

static Name *names;
static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;

bool is_slot(const char *name)
{
    return name && *name && strchr(kinds, *name) && isdigit(name[1]) && !name[1 + strspn(name + 1, "0123456789")];
}

Slot *slot(const char *name)
{
    if (!is_slot(name) || atoi(name + 1) >= SLOTS)
        malformed(name);
    Slot *found = &slots[strchr(kinds, *name) - kinds][atoi(name + 1)];
    if (found->closer && (found->closer != &spaces_closed || spaces_closed - found->closed_at > SOON_AFTER_CLOSE))
        fill_slot(found, -1);
    return found;
}

/* What the slot held is leaked. */
void fill_slot(Slot *slot, hid_t id)
{
    *slot = (Slot){.id = id, .references = id >= 0, .dataset = &unknown, .element = unknown.element, .path = ""};
}

void empty_slots(void)
{
    starts++;
    for (size_t kind = 0; kind < LENGTH(slots); kind++)
        for (int i = 0; i < SLOTS; i++)
            fill_slot(&slots[kind][i], -1);
}

void close_files(void)
{
    for (int i = 2 * SLOTS - 1; i >= 0; i--) { /* datasets, then files */
        hid_t id = slots[i / SLOTS][i % SLOTS].id;
        if (id >= 0 && H5Iis_valid(id) > 0)
            H5Idec_ref(id);
    }
}

/* HDF5 1.10.1 crashes when it ends with the id of a writable file open, and later ones with the multi driver's. */
void prepare_to_end(void)
{
    if (!H5_VERSION_GE(1, 10, 2) || has_used_many_files)
        close_files();
}

void close_space(hid_t space, bool by_reference)
{
    spaces_closed++;
    if (by_reference)
        say(" references=%d", (int)CALL(H5Idec_ref, space));
    else
        CALL(H5Sclose, space);
}

/* HDF5's ids only rise until it is closed. So any other comes from h5tame's pool, by a shortcut. */
hid_t get_space(hid_t dataset)
{
    hid_t space = CALL(H5Dget_space, dataset);
    if (space > newest_space || newest_start != starts)
        newest_space = space, newest_start = starts;
    else if (space >= 0)
        progress->pooled_spaces++;
    return space;
}

/* A name stands for a dataset or, like a soft link, for another name. Programs use each name in one file only. */
void name_dataset(const char *name, Dataset *dataset, const char *target)
{
    Name *entry = malloc(sizeof *entry);
    pthread_mutex_lock(&names_lock);
    *entry = (Name){strdup(name), target ? strdup(target) : NULL, dataset, names};
    names = entry;
    pthread_mutex_unlock(&names_lock);
}

Dataset *dataset_named(const char *name)
{
    pthread_mutex_lock(&names_lock);
    Name *newest = names;
    pthread_mutex_unlock(&names_lock);
    for (int depth = 0; depth < MAX_LINK_DEPTH; depth++) {
        Name *entry = newest;
        while (entry && !is(entry->name, name))
            entry = entry->older;
        if (!entry || !entry->target)
            return entry ? entry->dataset : &unknown;
        name = entry->target;
    }
    return &unknown;
}

/* close SLOT [by=decref|object]: the slot keeps the id, so that later lines use it after its close. */
void do_close(const Operation *op)
{
    Slot *closed = slot(word(op, 1));
    const char *by = option(op, "by", NULL);
    char kind = *word(op, 1);
    if (kind == 's')
        close_space(closed->id, is(by, "decref"));
    else if (is(by, "decref"))
        say(" references=%d", (int)CALL(H5Idec_ref, closed->id));
    else if (is(by, "object"))
        CALL(H5Oclose, closed->id);
    else if (kind == 'f')
        CALL(H5Fclose, closed->id);
    else if (kind == 'd')
        CALL(H5Dclose, closed->id);
    else if (kind == 't')
        CALL(H5Tclose, closed->id);
    else
        CALL(H5Pclose, closed->id);
    if (kind == 's' && closed->references > 0 && --closed->references == 0) {
        closed->closer = &spaces_closed;
        closed->closed_at = spaces_closed;
    }
}

/* incref SLOT */
void do_incref(const Operation *op)
{
    Slot *held = slot(word(op, 1));
    int references = CALL(H5Iinc_ref, held->id);
    held->references += references > 0;
    say(" references=%d", references);
}

/* identify SLOT: what the H5I calls know of the id. */
void do_identify(const Operation *op)
{
    hid_t id = slot(word(op, 1))->id;
    say(" valid=%d", (int)CALL(H5Iis_valid, id));
    say(" kind=%d", (int)CALL(H5Iget_type, id));
    say(" references=%d", (int)CALL(H5Iget_ref, id));
}

/* counts FILE|all: how many ids of each kind are open. */
void do_counts(const Operation *op)
{
    hid_t file = is(word(op, 1), "all") ? (hid_t)H5F_OBJ_ALL : slot(word(op, 1))->id;
    unsigned objects[] = {H5F_OBJ_FILE, H5F_OBJ_DATASET, H5F_OBJ_GROUP, H5F_OBJ_DATATYPE, H5F_OBJ_ATTR};
    for (size_t i = 0; i < LENGTH(objects); i++)
        say(" %d", (int)CALL(H5Fget_obj_count, file, objects[i]));
}
