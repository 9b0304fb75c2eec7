/* Runs a text program of HDF5 calls, and prints a line of results for each operation.
 *
 *   interpreter run|run-in-turn PROGRAM      in the current folder; the second never runs two threads at once
 *   interpreter dump|elements FOLDER...      prints what the files in each folder hold
 *
 * A line is a verb, its arguments, and options as name=value. Each verb is described at its do_ function. Ids live in
 * slots: f0 a file, d0 a dataset, s0 a dataspace, t0 a type, p0 a transfer list. A call on an empty or closed slot
 * fails in HDF5, so any line may be removed. Whatever is open at the end stays open.
 *
 *   # ...                  a comment
 *   repeat N A ; B ...     runs the operations N times; data and selections may move with the iteration
 *   fork A ; B ...         runs them in a child, which leaves by _exit
 *   @N LINE                runs the line on thread N: see threads.c */
#include "interpreter.h"
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { MAX_OPERATIONS = 16, MAX_DESCRIPTORS = 32, CHILD_SECONDS = 30 };

_Thread_local long iteration;

static void start_hdf5(void)
{
    watch_errors();
    register_scramble();
}

/* restart: H5close, with whatever is open. Ids repeat after it. */
static void do_restart(const Operation *op)
{
    (void)op;
    prepare_to_end();
    say(" %d", H5close());
    empty_slots();
    start_hdf5();
}

/* kill: dies by SIGKILL. */
static void do_kill(const Operation *op)
{
    (void)op;
    say("\n");
    fflush(output);
    raise(SIGKILL);
}

/* invert: later writes have every bit flipped, which shows the judge which elements they touch. */
static void do_invert(const Operation *op)
{
    (void)op;
    inverted = true;
}

#define VERB(name) {#name, do_##name}
static const struct {
    const char *name;
    Verb *run;
} verbs[] = {
    VERB(append),   VERB(read),      VERB(write),    VERB(list),      VERB(close),   VERB(incref),   VERB(identify),
    VERB(counts),   VERB(type),      VERB(retype),   VERB(space),     VERB(select),  VERB(getspace), VERB(resize),
    VERB(combine),  VERB(copyspace), VERB(describe), VERB(region),    VERB(file),    VERB(reopen),   VERB(flush),
    VERB(snapshot), VERB(swmr),      VERB(link),     VERB(delete),    VERB(copy),    VERB(create),   VERB(attribute),
    VERB(virtual),  VERB(open),      VERB(extent),   VERB(refresh),   VERB(ask),     VERB(putchunk), VERB(getchunk),
    VERB(retire),   VERB(restart),   VERB(kill),     VERB(chunkinfo), VERB(invert),
};

static void run_operation(const Operation *op)
{
    for (size_t i = 0; i < LENGTH(verbs); i++)
        if (is(word(op, 0), verbs[i].name)) {
            say("%s %s:", op->word[0], op->count > 1 ? op->word[1] : "");
            verbs[i].run(op);
            check_stack();
            say("\n");
            return;
        }
    malformed(op->word[0]);
}

static void run_sequence(char *text, long times)
{
    Operation ops[MAX_OPERATIONS];
    int count = 0;
    while (text && count < MAX_OPERATIONS)
        ops[count++] = split_words(strsep(&text, ";"));
    for (iteration = 0; iteration < times; iteration++)
        for (int i = 0; i < count; i++)
            run_operation(&ops[i]);
    iteration = 0;
}

static void run_in_child(char *text)
{
    /* Old versions seek and remember where they are, and the child would move the shared position. */
    off_t positions[MAX_DESCRIPTORS];
    for (int descriptor = 3; descriptor < MAX_DESCRIPTORS; descriptor++)
        positions[descriptor] = lseek(descriptor, 0, SEEK_CUR);
    fflush(output);
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_SECONDS);
        run_sequence(text, 1);
        fflush(output);
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    say("fork: status=%d\n", status);
    for (int descriptor = 3; descriptor < MAX_DESCRIPTORS; descriptor++)
        if (positions[descriptor] >= 0)
            lseek(descriptor, positions[descriptor], SEEK_SET);
}

void run_line(const char *line)
{
    char *text = strdup(line), *rest = text;
    if (after(text, "fork ")) {
        run_in_child(text + strlen("fork "));
    } else {
        long times = after(text, "repeat ") ? strtol(text + strlen("repeat "), &rest, 10) : 1;
        run_sequence(rest, times);
    }
    free(text);
}

static void run_program(const char *path)
{
    FILE *source = fopen(path, "r");
    if (!source)
        malformed(path);
    static char **lines;
    int count = 0;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, source) > 0;) {
        line[strcspn(line, "#\n")] = 0;
        if (line[strspn(line, " ")]) {
            lines = realloc(lines, (count + 1) * sizeof *lines);
            lines[count++] = strdup(line);
        }
    }
    free(line);
    fclose(source);
    empty_slots();
    start_hdf5();
    for (int next = 0; next < count; fflush(output))
        if (lines[next][0] == '@')
            next += run_threads(lines + next, count - next);
        else
            run_line(lines[next++]);
    prepare_to_end();
}

int main(int argc, char **argv)
{
    if (argc < 3)
        malformed("usage: interpreter run|run-in-turn PROGRAM, or dump|elements FOLDER...");
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    output = stdout;
    if (after(argv[1], "run")) {
        threads_in_turn = is(argv[1], "run-in-turn");
        run_program(argv[2]);
        return 0;
    }
    for (int i = 2; i < argc; i++) {
        if (chdir(argv[i]))
            malformed(argv[i]);
        H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
        register_scramble();
        dump_folder(is(argv[1], "elements"));
        H5close();
        say("end of folder\n");
        fflush(output);
    }
    return 0;
}
