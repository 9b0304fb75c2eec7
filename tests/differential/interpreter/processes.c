/* Other processes. Each runs the lines that it is sent while its parent waits, so the two never race. */
#include "interpreter.h"
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { MAX_DESCRIPTORS = 64, MAX_LINE = 1 << 14, CHILD_SECONDS = 100 };

typedef struct {
    pid_t id; /* 0 while there is none */
    int socket;
} Process;

static Process second;
static unsigned internal_threads;

/* Old versions seek and remember where they are, and a forked process shares the position. So each puts it back. */
static ssize_t exchange(int socket, const char *message, char *answer, size_t room)
{
    off_t positions[MAX_DESCRIPTORS];
    fflush(output);
    for (int descriptor = 3; descriptor < MAX_DESCRIPTORS; descriptor++)
        positions[descriptor] = lseek(descriptor, 0, SEEK_CUR);
    send(socket, message, strlen(message) + 1, MSG_NOSIGNAL);
    ssize_t size = recv(socket, answer, room, 0);
    for (int descriptor = 3; descriptor < MAX_DESCRIPTORS; descriptor++)
        if (positions[descriptor] >= 0)
            lseek(descriptor, positions[descriptor], SEEK_SET);
    return size;
}

_Noreturn void follow(int socket)
{
    static char line[MAX_LINE];
    alarm(CHILD_SECONDS);
    while (exchange(socket, "ready", line, sizeof line) > 0 && !after(line, "leave by="))
        run_line(line);
    if (is(line, "leave by=close"))
        close_files();
    if (!is(line, "leave by=exit"))
        _exit(0);
    prepare_to_end();
    exit(0);
}

static void set_internal_threads(unsigned count)
{
#if H5_VERSION_GE(2, 3, 0)
    CALL(H5TSset_internal_threads, count);
#endif
    (void)count;
}

/* internal N: gives HDF5 so many threads of its own, from 2.3 on. */
void do_internal(const Operation *op) { set_internal_threads(internal_threads = atoi(word(op, 1))); }

static _Noreturn void start_afresh(int socket, bool as_stock)
{
    if (as_stock)
        unsetenv("LD_PRELOAD");
    /* An inherited descriptor would keep a file's lock. */
    dup2(socket, STDIN_FILENO);
    closefrom(3);
    execl("/proc/self/exe", "interpreter", "follow", without_chunk_cache ? "uncached" : NULL, NULL);
    malformed("cannot start a process");
}

static Process start(const char *by)
{
    int ends[2];
    char ready[8];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends))
        malformed("cannot make a socket");
    /* A child would wait for ever for the threads that it does not have. */
    if (internal_threads)
        set_internal_threads(0);
    fflush(output);
    pid_t id = fork();
    if (id == 0) {
        close(ends[0]);
        if (is(by, "fork"))
            follow(ends[1]);
        start_afresh(ends[1], is(by, "stock"));
    }
    close(ends[1]);
    recv(ends[0], ready, sizeof ready, 0);
    if (internal_threads)
        set_internal_threads(internal_threads);
    return (Process){id, ends[0]};
}

static void ask(const Process *process, const char *line)
{
    char ready[8];
    if (process->id)
        exchange(process->socket, line, ready, sizeof ready);
}

static void end(Process *process, const char *by)
{
    char line[32];
    int status = -1;
    if (!process->id)
        return;
    snprintf(line, sizeof line, "leave by=%s", by);
    ask(process, line);
    waitpid(process->id, &status, 0);
    close(process->socket);
    process->id = 0;
    say("fork: status=%d\n", status);
}

void run_in_child(const char *line)
{
    Process child = start("fork");
    ask(&child, line);
    end(&child, "_exit");
}

void run_in_second_process(const char *line) { ask(&second, line); }

void end_second_process(void) { end(&second, "_exit"); }

/* spawn fork|exec|stock: starts the second process. Only a fork has this one's slots. `stock` is not preloaded. */
void do_spawn(const Operation *op)
{
    end_second_process();
    second = start(word(op, 1));
}

/* leave [by=exit|close]: ends the second process. `close` closes its datasets and files before the default, _exit. */
void do_leave(const Operation *op) { end(&second, option(op, "by", "_exit")); }

/* pause MILLISECONDS: lets a file's time of change grow old, or workers finish. */
void do_pause(const Operation *op) { usleep(1000 * atoi(word(op, 1))); }

/* look DATASET NAME type= at= box=: reads a box of what another process changes, and prints it for sharing.py. */
void do_look(const Operation *op)
{
    Shape start = shape_option(op, "at"), box = shape_option(op, "box");
    size_t size;
    unsigned char *values = read_plainly(slot(word(op, 1))->id, option(op, "type", "i32"), &start, &box, &size);
    say(" %s", word(op, 2));
    say_list("at", start.rank, start.dims);
    say_list("box", box.rank, box.dims);
    if (values)
        say_bytes(values, size);
    else
        say(" fails");
    free(values);
}
