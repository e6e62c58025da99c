/* `relay PROGRAM ARGV0 ARGS...` runs a host program and sends its status, as a shell reports it, to a parent
 * that ignores SIGCHLD and so cannot wait for one. */
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mounts/guest/protocol.h"
#include "mounts/guest/shell_status.h"

static int run(const char *program, char **argv)
{
    pid_t child = fork();
    if (child == 0) {
        closefrom(GUEST_PROGRAM_FD);
        execv(program, argv);
        _exit(SHELL_NOT_FOUND);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return SHELL_NOT_FOUND;
    return shell_status_of(status);
}

int main(int argc, char **argv)
{
    unsigned char status = (unsigned char)(argc < 3 ? SHELL_NOT_FOUND : run(argv[1], argv + 2));
    (void)send(RELAY_STATUS_FD, &status, 1, MSG_NOSIGNAL);
    return status;
}
