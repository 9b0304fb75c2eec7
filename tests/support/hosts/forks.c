/* Writes 2 times, forks children that end in different ways, and writes once more. */
#include "host.h"
#include <sys/wait.h>

static void expect_success(pid_t child)
{
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

int main(void)
{
    write_file("before.h5", 2);
    for (int way = 0; way < 4; way++) {
        pid_t child = fork();
        if (child == 0) {
            if (way < 3)
                write_file(numbered("child", way), 10 + way);
            way == 0 ? exit(0) : way == 1 ? _Exit(0) : _exit(0);
        }
        expect_success(child);
    }
    pid_t child = vfork();
    if (child == 0)
        _exit(0);
    expect_success(child);
    write_file("after.h5", 1);
}
