/* writer FORMAT VALUES: carries out scripts with the C API. steps.py describes them, and writers.py the dialogue. */
#include "../support/hosts/host.h"
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { MOST_DATASETS = 10000, LOGGERS = 2, LOGGED_AT_ONCE = 16, LONGEST_TEXT = 200 };
static const int *values;
static size_t value_count;
static hid_t file, access_list, text_type, datasets[MOST_DATASETS];
static pthread_t loggers[LOGGERS];
static atomic_long logged[LOGGERS];
static atomic_int is_logging;

/* A dataset's name ends in `d` and its number. */
static hid_t *slot(const char *name) { return &datasets[atoi(strrchr(name, 'd') + 1)]; }

static hid_t dataset(const char *name)
{
    if (!*slot(name))
        *slot(name) = CHECK(H5Dopen2(file, name, DEFAULT));
    return *slot(name);
}

static void release(hid_t *id)
{
    if (*id)
        CHECK(H5Dclose(*id));
    *id = 0;
}

static hid_t create(const char *name, hid_t type, hsize_t length, hid_t creation)
{
    hsize_t most = length ? length : H5S_UNLIMITED;
    hid_t space = CHECK(H5Screate_simple(1, &length, &most));
    hid_t id = CHECK(H5Dcreate2(file, name, type, space, DEFAULT, creation, DEFAULT));
    CHECK(H5Sclose(space) | H5Pclose(creation));
    return id;
}

static void store(hid_t id, hid_t type, hsize_t start, hsize_t count, const void *from)
{
    hid_t space = CHECK(H5Dget_space(id)), memory = CHECK(H5Screate_simple(1, &count, NULL));
    hsize_t length;
    CHECK(H5Sget_simple_extent_dims(space, &length, NULL));
    if (length < start + count) {
        CHECK(H5Sclose(space) | H5Dset_extent(id, (hsize_t[]){start + count}));
        space = CHECK(H5Dget_space(id));
    }
    CHECK(H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, NULL, &count, NULL));
    CHECK(H5Dwrite(id, type, memory, space, DEFAULT, from));
    CHECK(H5Sclose(space) | H5Sclose(memory));
}

static char *text_of(int value)
{
    char *text;
    CHECK(asprintf(&text, "%0*d", value % LONGEST_TEXT, value));
    return text;
}

static void store_texts(hid_t id, hsize_t start, hsize_t count, const int *from)
{
    char *texts[count];
    for (hsize_t i = 0; i < count; i++)
        texts[i] = text_of(from[i]);
    store(id, text_type, start, count, texts);
    for (hsize_t i = 0; i < count; i++)
        free(texts[i]);
}

static void set_attribute(hid_t id, long number, hid_t type, hid_t space, const void *from)
{
    if (CHECK(H5Aexists(id, numbered("a", number))))
        CHECK(H5Adelete(id, numbered("a", number)));
    hid_t attribute = CHECK(H5Acreate2(id, numbered("a", number), type, space, DEFAULT, DEFAULT));
    CHECK(H5Awrite(attribute, type, from));
    CHECK(H5Aclose(attribute) | H5Sclose(space));
}

static void *keep_logging(void *argument)
{
    long n = (long)argument;
    hid_t id = CHECK(H5Dopen2(file, numbered("log", n), DEFAULT));
    for (; is_logging && (size_t)logged[n] < value_count; usleep(50)) {
        store(id, H5T_NATIVE_INT, logged[n], LOGGED_AT_ONCE, values + logged[n]);
        logged[n] += LOGGED_AT_ONCE;
    }
    CHECK(H5Dclose(id));
    return NULL;
}

static void start_loggers(void)
{
    is_logging = 1;
    for (long n = 0; n < LOGGERS; n++) {
        CHECK(H5Dclose(create(numbered("log", n), H5T_NATIVE_INT, 0, chunked(256, n))));
        EXPECT(pthread_create(&loggers[n], NULL, keep_logging, (void *)n) == 0);
    }
}

static void flush_or_close(int closes)
{
    if (closes && atomic_exchange(&is_logging, 0))
        for (int n = 0; n < LOGGERS; n++)
            pthread_join(loggers[n], NULL);
    long first = logged[0], second = logged[1];
    for (int n = 0; closes && n < MOST_DATASETS; n++)
        release(&datasets[n]);
    CHECK(closes ? H5Fclose(file) : H5Fflush(file, H5F_SCOPE_LOCAL));
    dprintf(STDOUT_FILENO, "flushed %ld %ld\n", first, second);
}

static void fork_child(int closes, int lingers)
{
    pid_t child = CHECK(fork());
    if (child == 0) {
        usleep(lingers);
        (closes ? exit : _exit)(0);
    }
    int status;
    EXPECT(lingers || (waitpid(child, &status, 0) == child && status == 0));
}

static void carry_out(const char *verb, const char *name, long a, long b, long c)
{
#define ON(word) if (strcmp(verb, word) == 0)
    ON("create") file = CHECK(H5Fcreate("a.h5", H5F_ACC_TRUNC, DEFAULT, access_list));
    else ON("open") file = CHECK(H5Fopen("a.h5", H5F_ACC_RDWR, access_list));
    else ON("flush") flush_or_close(0);
    else ON("close") flush_or_close(1);
    else ON("group") CHECK(H5Gclose(H5Gcreate2(file, name, DEFAULT, DEFAULT, DEFAULT)));
    else ON("contiguous") *slot(name) = create(name, H5T_NATIVE_INT, a, H5Pcreate(H5P_DATASET_CREATE));
    else ON("chunked") *slot(name) = create(name, H5T_NATIVE_INT, 0, chunked(a, 0));
    else ON("gzip") *slot(name) = create(name, H5T_NATIVE_INT, 0, chunked(a, 1));
    else ON("strings") *slot(name) = create(name, text_type, 0, chunked(a, 0));
    else ON("write") store(dataset(name), H5T_NATIVE_INT, a, b, values + c);
    else ON("write_strings") store_texts(dataset(name), a, b, values + c);
    else ON("attribute") {
        hid_t space = CHECK(H5Screate_simple(1, (hsize_t[]){b}, NULL));
        set_attribute(dataset(name), a, H5T_NATIVE_INT, space, values + c);
    }
    else ON("string_attribute") {
        char *text = text_of(values[c]);
        set_attribute(dataset(name), a, text_type, H5Screate(H5S_SCALAR), &text);
        free(text);
    }
    else ON("delete_attribute") CHECK(H5Adelete(dataset(name), numbered("a", a)));
    else ON("release") release(slot(name));
    else ON("delete") release(slot(name)), CHECK(H5Ldelete(file, name, DEFAULT));
    else ON("threads") start_loggers();
    else ON("fork") fork_child(a, b);
    else ON("kill_at") ((void (*)(long))dlsym(RTLD_DEFAULT, "kill_at"))(a);
    else ON("die") kill(-getpid(), SIGKILL);
    else EXPECT(!"the verb is known");
}

static void follow_script(const char *format)
{
    access_list = CHECK(H5Pcreate(H5P_FILE_ACCESS));
    H5F_libver_t oldest = strcmp(format, "latest") == 0 ? H5F_LIBVER_LATEST : H5F_LIBVER_EARLIEST;
    CHECK(H5Pset_libver_bounds(access_list, oldest, H5F_LIBVER_LATEST));
    text_type = CHECK(H5Tcopy(H5T_C_S1));
    CHECK(H5Tset_size(text_type, H5T_VARIABLE));

    /* A child's `exit` would move the position in a stream of the file itself. */
    int fd = CHECK(open("script.txt", O_RDONLY));
    size_t size = lseek(fd, 0, SEEK_END);
    FILE *script = fmemopen(mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0), size, "r");
    char verb[32], name[64];
    for (long a, b, c; fscanf(script, "%31s %63s %ld %ld %ld", verb, name, &a, &b, &c) == 5;)
        carry_out(verb, name, a, b, c);
    while (wait(NULL) > 0)
        continue;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    int fd = CHECK(open(argv[2], O_RDONLY));
    value_count = lseek(fd, 0, SEEK_END) / sizeof *values;
    values = mmap(NULL, value_count * sizeof *values, PROT_READ, MAP_PRIVATE, fd, 0);
    for (char request; read(STDIN_FILENO, &request, 1) == 1;) {
        pid_t child = CHECK(fork());
        if (child == 0) {
            CHECK(setpgid(0, 0));
            dprintf(STDOUT_FILENO, "started %d\n", getpid());
            follow_script(argv[1]);
            return 0;
        }
        siginfo_t ending;
        CHECK(waitid(P_PID, child, &ending, WEXITED | WNOWAIT));
        dprintf(STDOUT_FILENO, "ended %d\n", ending.si_code == CLD_EXITED ? ending.si_status : -ending.si_status);
        EXPECT(read(STDIN_FILENO, &request, 1) == 1 && waitpid(child, NULL, 0) == child);
    }
}
