/* Runs the lines that start with @N on thread N, which lives until it is retired.
 *
 * Consecutive such lines form a section, whose threads run at once. A section ends before a line that names a slot,
 * other than a file's, that another thread has named in it. So handing an id over is no race, whichever lines are
 * removed. Output is printed thread by thread at the end of the section. */
#include "interpreter.h"
#include <pthread.h>
#include <semaphore.h>

typedef struct {
    bool alive;
    pthread_t handle;
    sem_t start, done;
    char **lines; /* NULL tells the thread to end */
    int count;
    char *printed;
    size_t printed_size;
} Thread;

bool threads_in_turn;
static Thread threads[THREADS];
static hbool_t thread_safe;

static int thread_of(const char *line)
{
    int index = atoi(line + 1);
    if (index < 0 || index >= THREADS || !strchr(line, ' '))
        malformed(line);
    return index;
}

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        continue;
}

static void *serve(void *argument)
{
    Thread *self = argument;
    stack_is_shared = !thread_safe;
    for (wait_for(&self->start); self->lines; wait_for(&self->start)) {
        output = open_memstream(&self->printed, &self->printed_size);
        if (thread_safe)
            watch_errors();
        for (int i = 0; i < self->count; i++)
            if (&threads[thread_of(self->lines[i])] == self)
                run_line(strchr(self->lines[i], ' ') + 1);
        if (thread_safe)
            H5Eclear2(H5E_DEFAULT); /* or H5close would wait for this stack for ever */
        fclose(output);
        sem_post(&self->done);
    }
    return NULL;
}

/* Gives the line's slots to its thread, unless another has one of them. */
static bool claim_slots(const char *line, int owners[][SLOTS])
{
    static const char kinds[] = "dstp";
    char *copy = strdup(line), *rest = copy;
    bool free_to_use = true;
    for (char *name; (name = strsep(&rest, " ="));)
        if (is_slot(name) && *name != 'f' && atoi(name + 1) < SLOTS) {
            int *owner = &owners[strchr(kinds, *name) - kinds][atoi(name + 1)];
            free_to_use &= !*owner || *owner == 1 + thread_of(line);
            *owner = 1 + thread_of(line);
        }
    free(copy);
    return free_to_use;
}

/* Runs the section at the start of the lines, and gives its length. */
int run_threads(char **lines, int count)
{
    int owners[4][SLOTS] = {0}, length = 0;
    bool used[THREADS] = {0};
    while (length < count && lines[length][0] == '@' && claim_slots(lines[length], owners))
        used[thread_of(lines[length++])] = true;
    static bool asked;
    if (!asked)
        asked = H5is_library_threadsafe(&thread_safe) >= 0;
    for (int i = 0; i < THREADS; i++) {
        Thread *thread = &threads[i];
        if (!used[i])
            continue;
        if (!thread->alive) {
            sem_init(&thread->start, 0, 0);
            sem_init(&thread->done, 0, 0);
            thread->alive = true;
            if (pthread_create(&thread->handle, NULL, serve, thread))
                malformed("cannot start a thread");
        }
        thread->lines = lines;
        thread->count = length;
        sem_post(&thread->start);
        if (threads_in_turn)
            wait_for(&thread->done);
    }
    for (int i = 0; i < THREADS; i++)
        if (used[i]) {
            if (!threads_in_turn)
                wait_for(&threads[i].done);
            say("thread %d\n%s", i, threads[i].printed);
            free(threads[i].printed);
        }
    if (!thread_safe)
        H5Eclear2(H5E_DEFAULT);
    return length;
}

/* retire N: ends the thread. Its ids stay open. */
void do_retire(const Operation *op)
{
    Thread *thread = &threads[(unsigned)atoi(word(op, 1)) % THREADS];
    if (!thread->alive)
        return;
    thread->lines = NULL;
    sem_post(&thread->start);
    pthread_join(thread->handle, NULL);
    thread->alive = false;
}
