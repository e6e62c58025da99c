/* PID 1 of a pod: holds the namespaces that a branch's commands share, and its overlays. Commands
 * run in user namespaces below this one, so they cannot look into it, although it sees the host's files. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "mounts/guest/channel.h"
#include "mounts/guest/guest.h"
#include "mounts/guest/pod_protocol.h"
#include "mounts/guest/trace_protocol.h"

enum {
    CLIENTS_MAX = 512,
    FOLDER_CHECK_MS = 5000,
    OVERTIME_CHECK_MS = 20,
    ENDING_CHECK_MS = 2,
    WATCH_CHILDREN = 0,
    WATCH_LISTENER,
    WATCH_MOUNTS, /* after the listener, so that a mount is seen no later than a client that follows it */
    WATCH_FIRST_CLIENT,
};

struct pod {
    unsigned flags;
    int64_t end_ns; /* by CLOCK_BOOTTIME, as a session's deadline is */
    struct pod_greeting greeting;
    int fds[POD_SLOT_COUNT];
    size_t fd_count;
    struct pollfd watched[WATCH_FIRST_CLIENT + CLIENTS_MAX];
    bool is_idle[WATCH_FIRST_CLIENT + CLIENTS_MAX];
    size_t count;
    bool has_old_mounts;
};

static int64_t now_ns(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/* The layers are named without their paths, in which a comma or a colon would be syntax. "volatile" spares
 * each unmount a sync of the whole filesystem; the archive has what must outlast a crash. */
static int mount_overlay(const char *lower, const char *upper_and_work, const char *target)
{
    AUTO_CLOSE int lower_fd = open(lower, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (lower_fd < 0)
        guest_die("the session's image or base directory is gone from the store");
    char options[192];
    (void)snprintf(options, sizeof options, "lowerdir=/proc/self/fd/%d,%s,userxattr,volatile,index=off",
                   lower_fd, upper_and_work);
    if (mount("overlay", target, "overlay", MS_NOSUID | MS_NODEV, options) < 0)
        guest_die("cannot mount an overlay, which needs overlayfs of Linux 5.11 and a store that is not "
                  "itself on overlayfs (in a container, put it on a volume)");
    int fd = open(target, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        guest_die(target);
    return fd;
}

void network_zero_setting(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0 && write(fd, "0", 1) < 0)
        guest_complain(path, strerrordesc_np(errno));
}

static void set_up(struct pod *pod, const char *folder, const char *image, const char *lower,
                   const char *workspace)
{
    if (chdir(folder) < 0)
        guest_die(folder);
    bool lasts = pod->flags & POD_LASTS;
    pod->fd_count = POD_SLOT_ROOT;
    pod->greeting.has_image = image[0] != '\0';
    if (image[0])
        pod->fds[pod->fd_count++] =
            mount_overlay(image, "upperdir=" POD_UPPER_NAME ",workdir=" POD_WORK_NAME, POD_ROOT_NAME);
    if (lower[0])
        pod->fds[pod->fd_count++] = mount_overlay(
            lower, "upperdir=" POD_WORKSPACE_UPPER_NAME ",workdir=" POD_WORKSPACE_WORK_NAME, workspace);
    if (lasts && mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        guest_die("cannot mount /proc");
    if (pod->flags & POD_OWN_NETWORK)
        network_zero_setting(GUEST_LOW_PORTS_SETTING);
    /* A connection in TIME_WAIT would keep a port from the next command, which expects a new network. */
    if ((pod->flags & POD_OWN_NETWORK) && !lasts)
        network_zero_setting("/proc/sys/net/ipv4/tcp_max_tw_buckets");
    pod->fds[POD_SLOT_PROC] = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    pod->fds[POD_SLOT_PIDFD] = (int)syscall(SYS_pidfd_open, getpid(), 0);
    if (pod->fds[POD_SLOT_PROC] < 0 || pod->fds[POD_SLOT_PIDFD] < 0)
        guest_die("cannot hand over the pod");
    pod->fds[POD_SLOT_TRACE] = memfd_create("trace", MFD_CLOEXEC);
    if (ftruncate(pod->fds[POD_SLOT_TRACE], sizeof(struct trace_head)) < 0)
        guest_die("cannot make room for the pod's trace");
    pod->greeting.namespaces = CLONE_NEWUSER | (pod->flags & POD_OWN_NETWORK ? CLONE_NEWNET : 0) |
                               (image[0] || lower[0] || lasts ? CLONE_NEWNS : 0) |
                               (lasts ? CLONE_NEWPID | CLONE_NEWIPC : 0);
    capabilities_drop_all(0);
}

static void greet(struct pod *pod)
{
    AUTO_CLOSE int fd = accept4(POD_LISTENER_FD, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0 && channel_send(fd, &pod->greeting, sizeof pod->greeting, pod->fds, pod->fd_count) == 0)
        pod->watched[pod->count++] = (struct pollfd){take_fd(&fd), POLLIN};
}

/* False if one of them wants the pod ended. */
static bool hear_clients(struct pod *pod)
{
    for (size_t i = pod->count; i-- > WATCH_FIRST_CLIENT;) {
        char byte = 0;
        if (!pod->watched[i].revents)
            continue;
        pod->is_idle[i] = read(pod->watched[i].fd, &byte, 1) > 0;
        if (pod->is_idle[i] && byte == POD_END)
            return false;
        if (pod->is_idle[i])
            continue;
        close(pod->watched[i].fd);
        pod->watched[i] = pod->watched[--pod->count];
        pod->is_idle[i] = pod->is_idle[pod->count];
        pod->is_idle[pod->count] = false;
    }
    return true;
}

/* Whether only idle clients keep it, though no further command is to run in it. */
static bool is_outdated(struct pod *pod)
{
    pod->has_old_mounts |= pod->watched[WATCH_MOUNTS].revents != 0;
    bool is_unused = pod->count > WATCH_FIRST_CLIENT;
    for (size_t i = WATCH_FIRST_CLIENT; i < pod->count; i++)
        is_unused &= pod->is_idle[i];
    return (pod->has_old_mounts || now_ns() >= pod->end_ns) && is_unused && !(pod->flags & POD_LASTS);
}

/* Returns whether any child is left. */
static bool reap(int child_signals)
{
    char signals[512];
    while (read(child_signals, signals, sizeof signals) > 0) {
    }
    pid_t pid = 0;
    while ((pid = waitpid(-1, NULL, WNOHANG | __WALL)) > 0) {
    }
    return pid == 0;
}

/* A store that was deleted with its sessions open must leave no process behind. */
static bool folder_is_gone(void)
{
    struct stat status;
    return fstat(POD_LOCK_FD, &status) < 0 || status.st_nlink == 0;
}

static void serve(struct pod *pod)
{
    do {
        int64_t left_ms = GREATER((pod->end_ns - now_ns()) / NS_PER_MS + 1, OVERTIME_CHECK_MS);
        pod->watched[WATCH_LISTENER].events = pod->count < COUNT_OF(pod->watched) ? POLLIN : 0;
        if (poll(pod->watched, pod->count, (int)LESSER(left_ms, FOLDER_CHECK_MS)) < 0 && errno != EINTR)
            return;
        (void)reap(pod->watched[WATCH_CHILDREN].fd);
        if (!hear_clients(pod) || is_outdated(pod))
            return;
        if (pod->watched[WATCH_LISTENER].revents)
            greet(pod);
        /* A command that runs at the deadline is ended by its own init, which has to report that first. */
    } while (!folder_is_gone() &&
             (pod->count > WATCH_FIRST_CLIENT || ((pod->flags & POD_LASTS) && now_ns() < pod->end_ns)));
}

/* What outlives the grace is killed by the kernel, when PID 1 exits. */
static void end_processes(int child_signals)
{
    if (getpid() != 1 || kill(-1, SIGTERM) < 0)
        return;
    (void)kill(-1, SIGCONT);
    for (int64_t end_ns = now_ns() + GUEST_GRACE_NS; reap(child_signals) && now_ns() < end_ns;)
        (void)poll(&(struct pollfd){child_signals, POLLIN}, 1, ENDING_CHECK_MS);
}

int pod_main(char **arguments, int child_signals)
{
    static struct pod pod;
    if (getpid() != 1) {
        guest_complain("the pod's init is not PID 1", "bubblewrap must unshare PIDs");
        return EXIT_FAILURE;
    }
    int64_t lifetime_ns = strtoll(arguments[3], NULL, 10);
    pod.flags = (unsigned)strtoul(arguments[2], NULL, 10);
    pod.end_ns = lifetime_ns > 0 ? now_ns() + lifetime_ns : INT64_MAX;
    pod.watched[pod.count++] = (struct pollfd){child_signals, POLLIN};
    pod.watched[pod.count++] = (struct pollfd){POD_LISTENER_FD, POLLIN};
    pod.watched[pod.count++] = (struct pollfd){POD_MOUNTS_FD, POLLPRI};
    set_up(&pod, arguments[0], arguments[1], arguments[4], arguments[5]);
    serve(&pod);
    end_processes(child_signals);
    /* A socket that stays behind shows that the pod was killed. */
    (void)unlink(POD_SOCKET_NAME);
    return EXIT_SUCCESS;
}
