/* The parent of a host program: `keeper PROGRAM ARGV0 ARGS...`. It adopts the program's orphans, and ends
 * them all when the program ends or descriptor 3 closes, as it does when tasktrail is killed. It exits with
 * the program's status, as a shell reports it. */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "mounts/guest/guest.h"
#include "mounts/guest/shell_status.h"

enum {
    TICK_MS = 20,
    /* Long enough for a `tasktrail exec` to end its command and record that. */
    GRACE_TICKS = 100,
    /* A process that took another user's id cannot be killed, and must not be waited for. */
    KILL_TICKS = 250,
};

struct keeper {
    pid_t first; /* 0 once it is reaped */
    int status;
    int signals_fd;
};

/* Until it is reaped, a child's number cannot pass to a stranger. */
static bool is_child(pid_t pid)
{
    siginfo_t info;
    return pid > 1 && waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

/* The program leads a session, and no process can join one, so a child's group holds only descendants. */
static void signal_children(int number)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        guest_die("cannot list processes (/proc)");
    pid_t last_group = 0;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (!is_child(pid))
            continue;
        pid_t group = getpgid(pid);
        if (group <= 1 || group == getpgrp())
            (void)kill(pid, number);
        else if (group != last_group)
            (void)killpg(group, number);
        last_group = group;
    }
    closedir(proc);
}

/* Returns whether any child is left. */
static bool reap(struct keeper *keeper)
{
    for (;;) {
        int status = 0;
        pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
        if (pid <= 0)
            return pid == 0;
        if (pid != keeper->first || WIFSTOPPED(status))
            continue;
        keeper->first = 0;
        keeper->status = shell_status_of(status);
    }
}

static void await_end(struct keeper *keeper)
{
    while (reap(keeper) && keeper->first) {
        struct pollfd watched[] = {{GUEST_SOCKET_FD, POLLIN, 0}, {keeper->signals_fd, POLLIN, 0}};
        struct signalfd_siginfo info;
        if (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1)) < 0 || watched[0].revents ||
            read(keeper->signals_fd, &info, sizeof info) < 0 || info.ssi_signo != SIGCHLD)
            return;
    }
}

static void end_all(struct keeper *keeper)
{
    for (int tick = 0; tick < GRACE_TICKS + KILL_TICKS && reap(keeper); tick++) {
        if (tick == 0) {
            signal_children(SIGTERM);
            signal_children(SIGCONT);
        } else if (tick >= GRACE_TICKS) {
            signal_children(SIGKILL);
        }
        (void)poll(NULL, 0, TICK_MS);
    }
}

static _Noreturn void become_program(const char *program, char **argv)
{
    sigset_t none;
    sigemptyset(&none);
    if (setsid() >= 0 && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execvp(program, argv);
    int failure = errno;
    guest_complain(program, strerrordesc_np(failure));
    _exit(failure == ENOENT ? SHELL_NOT_FOUND : SHELL_CANNOT_RUN);
}

int main(int argc, char **argv)
{
    sigset_t signals;
    sigemptyset(&signals);
    static const int watched[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        sigaddset(&signals, watched[i]);
    closefrom(GUEST_PROGRAM_FD);
    struct keeper keeper = {.status = SHELL_SIGNAL_BASE + SIGKILL,
                            .signals_fd = signalfd(-1, &signals, SFD_CLOEXEC)};
    if (argc < 3 || keeper.signals_fd < 0 || sigprocmask(SIG_SETMASK, &signals, NULL) < 0 ||
        fcntl(GUEST_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        guest_die("cannot watch over the program");

    keeper.first = fork();
    if (keeper.first < 0)
        guest_die("cannot start the program");
    if (keeper.first == 0)
        become_program(argv[1], argv + 2);
    await_end(&keeper);
    end_all(&keeper);
    /* For a parent that ignores SIGCHLD. */
    (void)send(GUEST_SOCKET_FD, &(unsigned char){(unsigned char)keeper.status}, 1, MSG_NOSIGNAL);
    return keeper.status;
}
