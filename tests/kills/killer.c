/* A library to preload, which kills its process at the nth moment at which a kill could interrupt its writing: before a
 * `pwrite` or an `ftruncate`, and between two pages of a `pwrite`. KILL_AT in the environment, or `kill_at`, gives n.
 * Forked children share the count, and die with the process group that their parent leads.
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE = 4096 };
static atomic_long *moments_left;
static pid_t armed;

void kill_at(long moment)
{
    atomic_long *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        abort();
    *shared = moment;
    armed = getpid();
    moments_left = shared;
}

__attribute__((constructor)) static void read_environment(void)
{
    if (getenv("KILL_AT"))
        kill_at(atol(getenv("KILL_AT")));
}

static int is_time(void) { return moments_left && atomic_fetch_sub(moments_left, 1) == 1; }

static void die(void)
{
    /* There is such a group only if that process leads it. */
    kill(-armed, SIGKILL);
    raise(SIGKILL);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    if (is_time())
        die();
    off_t middle = (offset + size / 2 + PAGE - 1) / PAGE * PAGE;
    if (middle >= (off_t)(offset + size))
        middle -= PAGE;
    if (middle > offset && is_time()) {
        syscall(SYS_pwrite64, fd, bytes, middle - offset, offset);
        die();
    }
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}

int ftruncate(int fd, off_t length)
{
    if (is_time())
        die();
    return syscall(SYS_ftruncate, fd, length);
}

ssize_t pwrite64(int, const void *, size_t, off_t) __attribute__((alias("pwrite")));
int ftruncate64(int, off_t) __attribute__((alias("ftruncate")));
