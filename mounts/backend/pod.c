#include "mounts/backend/pod.h"

#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fs.h"
#include "base/lock.h"
#include "base/remove.h"
#include "base/text.h"
#include "mounts/backend/backend.h"
#include "mounts/backend/builder.h"
#include "mounts/backend/bwrap.h"
#include "mounts/backend/program_file.h"
#include "mounts/guest/channel.h"
#include "mounts/guest/pod_protocol.h"
#include "mounts/guest/protocol.h"

#define LOCK_NAME "lock"
#define LOST_NAME "lost"
#define ANSWER_LIMIT_NS (60 * NS_PER_SECOND)
#define STOP_LIMIT_NS (GUEST_GRACE_NS + 2 * NS_PER_SECOND)

enum {
    BACKLOG = 128,
    COMPLAINT_MAX_BYTES = 1024,
};

extern const struct embedded guest_programs[];

void pod_leave(struct pod *pod)
{
    cleanup_close(&pod->handle.root_fd);
    cleanup_close(&pod->handle.workspace_fd);
    cleanup_close(&pod->handle.pidfd);
    cleanup_close(&pod->proc_fd);
    cleanup_close(&pod->trace_fd);
    /* A child that another thread is spawning may share the socket. */
    if (pod->socket_fd >= 0)
        (void)shutdown(pod->socket_fd, SHUT_RDWR);
    cleanup_close(&pod->socket_fd);
}

bool pod_has_ended(const struct pod *pod)
{
    return pod->socket_fd < 0 || poll(&(struct pollfd){pod->socket_fd, POLLRDHUP}, 1, 0) > 0;
}

/* The folder's own path may be longer than an address can be. */
static struct sockaddr_un address_in(int dir_fd)
{
    struct sockaddr_un address = {AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" POD_SOCKET_NAME, dir_fd);
    return address;
}

/* Returns 1 if something listens there. */
static int connect_to(int dir_fd, struct pod *out, struct tt_error *error)
{
    struct sockaddr_un address = address_in(dir_fd);
    pod_leave(out);
    out->socket_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (out->socket_fd >= 0 &&
        TEMP_FAILURE_RETRY(connect(out->socket_fd, (const struct sockaddr *)&address, sizeof address)) == 0)
        return 1;
    return errno == ENOENT || errno == ECONNREFUSED ? 0
                                                    : error_errno(error, "cannot reach the branch's sandbox");
}

/* Returns 0 if the pod ended first. */
static int await_greeting(struct pod *pod, struct tt_error *error)
{
    struct pollfd answer = {pod->socket_fd, POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&answer, 1, (int)(ANSWER_LIMIT_NS / NS_PER_MS))) == 0)
        return error_set(error, TT_SANDBOX,
                         "the process that holds the branch's sandbox does not answer; continue or kill it");
    struct pod_greeting greeting = {0};
    int fds[POD_SLOT_COUNT];
    int received = channel_receive(pod->socket_fd, &greeting, sizeof greeting, fds, POD_SLOT_COUNT);
    pod->proc_fd = fds[POD_SLOT_PROC];
    pod->trace_fd = fds[POD_SLOT_TRACE];
    struct stat trace = {0};
    if (received == 0)
        received = fstat(pod->trace_fd, &trace);
    pod->handle =
        (struct plan_pod){fds[POD_SLOT_PIDFD], fds[greeting.has_image ? POD_SLOT_ROOT : POD_SLOT_WORKSPACE],
                          fds[greeting.has_image ? POD_SLOT_WORKSPACE : POD_SLOT_ROOT],
                          received < 0 ? 0 : (int)greeting.namespaces, trace.st_ino};
    if (received == 0 || errno == EPIPE || errno == ECONNRESET)
        return received == 0;
    return error_errno(error, "cannot hear from the branch's sandbox");
}

static int find_in(int dir_fd, struct pod *out, struct tt_error *error)
{
    int found = connect_to(dir_fd, out, error);
    if (found > 0)
        found = await_greeting(out, error);
    if (found <= 0)
        pod_leave(out);
    return found;
}

int pod_find(const char *folder, struct pod *out, struct tt_error *error)
{
    AUTO_CLOSE int dir_fd = fs_open_folder(AT_FDCWD, folder);
    if (dir_fd < 0)
        return errno == ENOENT ? 0 : error_errno(error, "cannot open %s", folder);
    return find_in(dir_fd, out, error);
}

bool pod_keep_ready(const char *folder, struct pod *out)
{
    return pod_find(folder, out, NULL) > 0 &&
           channel_send(out->socket_fd, &(char){POD_IDLE}, 1, NULL, 0) == 0;
}

static int make_argv(const struct pod_options *options, struct strlist *argv, struct tt_error *error)
{
    AUTO_FREE char *bwrap = NULL;
    TRY(bwrap_find(BUILDER_PROGRAM, &bwrap, error));
    STRLIST_ADD(argv, guest_programs[0].name, GUEST_MODE_JOIN, "0", bwrap, BUILDER_PROGRAM, "--unshare-user",
                "--unshare-pid", "--unshare-ipc");
    if (options->own_network)
        strlist_add(argv, "--unshare-net");
    STRLIST_ADD(argv, "--dev-bind", "/", "/", "--cap-add", "ALL", "--as-pid-1", "--", GUEST_PROGRAM_PATH,
                GUEST_MODE_POD, options->folder, options->image_root ? options->image_root : "");
    strlist_take(argv, text_format("%d", (options->own_network ? POD_OWN_NETWORK : 0) |
                                             (options->lasts ? POD_LASTS : 0)));
    strlist_take(argv, text_format("%" PRId64, options->lifetime_ns));
    STRLIST_ADD(argv, options->lower ? options->lower : "", options->lower ? options->workspace : "");
    return strlist_check(argv, error);
}

static int spawn(const struct pod_options *options, int listener_fd, int lock_fd, int complaints_fd,
                 struct tt_error *error)
{
    AUTO_STRLIST struct strlist argv = {0};
    TRY(make_argv(options, &argv, error));
    AUTO_CLOSE int program_fd = program_file_open(guest_programs, error);
    TRY(program_fd);
    AUTO_CLOSE int mounts_fd = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
    if (mounts_fd < 0)
        return error_errno(error, "cannot open /proc/self/mounts");
    const int fds[] = {-1,
                       -1,
                       complaints_fd,
                       [POD_LISTENER_FD] = listener_fd,
                       [GUEST_PROGRAM_FD] = program_fd,
                       [POD_LOCK_FD] = lock_fd,
                       [POD_MOUNTS_FD] = mounts_fd};
    const struct process_options process = {
        GUEST_PROGRAM_PATH, strlist_items(&argv), (const char *const[]){NULL}, "/", fds, COUNT_OF(fds)};
    CLEANUP(process_end) struct process launcher = PROCESS_INIT;
    TRY(process_start(&process, &launcher, error));
    (void)process_wait(&launcher);
    return 0;
}

/* A volatile overlay leaves a mark in its work directory, and refuses to be mounted over it. */
static int prepare_overlay(int dir_fd, const char *upper, const char *work, const char *target,
                           struct tt_error *error)
{
    TRY(remove_tree(dir_fd, work, error));
    for (const char *const *name = STRINGS(upper, work, target); *name; name++)
        if (mkdirat(dir_fd, *name, 0755) < 0 && errno != EEXIST)
            return error_errno(error, "cannot create the overlay's %s directory", *name);
    return 0;
}

/* With the lock, which passes to the pod. */
static int start(const struct pod_options *options, int dir_fd, int lock_fd, struct pod *out,
                 struct tt_error *error)
{
    if (renameat(dir_fd, POD_SOCKET_NAME, dir_fd, LOST_NAME) < 0 && errno != ENOENT)
        return error_errno(error, "cannot clear %s", options->folder);
    if (options->image_root)
        TRY(prepare_overlay(dir_fd, POD_UPPER_NAME, POD_WORK_NAME, POD_ROOT_NAME, error));
    if (options->lower)
        TRY(prepare_overlay(dir_fd, POD_WORKSPACE_UPPER_NAME, POD_WORKSPACE_WORK_NAME, options->workspace,
                            error));
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(error, "cannot make a pipe for the sandbox");
    AUTO_CLOSE int complaints_fd = ends[0];
    AUTO_CLOSE int their_stderr = ends[1];
    struct sockaddr_un address = address_in(dir_fd);
    AUTO_CLOSE int listener_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener_fd < 0 || bind(listener_fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener_fd, BACKLOG) < 0)
        return error_errno(error, "cannot listen in %s", options->folder);
    TRY(connect_to(dir_fd, out, error));
    TRY(spawn(options, listener_fd, lock_fd, their_stderr, error));
    cleanup_close(&listener_fd);
    int started = await_greeting(out, error);
    if (started != 0)
        return LESSER(started, 0);
    char complaint[COMPLAINT_MAX_BYTES] = "";
    if (read(complaints_fd, complaint, sizeof complaint - 1) > 0)
        complaint[strcspn(complaint, "\n")] = '\0';
    struct tt_error failure;
    bwrap_backend.explain(complaint, &failure);
    (void)unlinkat(dir_fd, POD_SOCKET_NAME, 0);
    return error_copy(error, TT_SANDBOX, &failure);
}

int pod_enter(const struct pod_options *options, struct pod *out, struct tt_error *error)
{
    TRY(fs_make_folders(AT_FDCWD, options->folder, 0700, error));
    AUTO_CLOSE int dir_fd = fs_open_folder(AT_FDCWD, options->folder);
    if (dir_fd < 0)
        return error_errno(error, "cannot open %s", options->folder);
    /* Whoever has the lock is starting a pod, or is one that is about to end. */
    for (int64_t give_up_ns = clock_monotonic_ns() + ANSWER_LIMIT_NS; clock_monotonic_ns() < give_up_ns;) {
        int found = find_in(dir_fd, out, error);
        if (found != 0)
            return LESSER(found, 0);
        AUTO_CLOSE int lock_fd = lock_open(dir_fd, LOCK_NAME, error);
        TRY(lock_fd);
        int is_free = lock_try(lock_fd, 0, LOCK_EXCLUSIVE, error);
        if (is_free != 0)
            return is_free < 0 ? is_free : start(options, dir_fd, lock_fd, out, error);
        (void)poll(NULL, 0, 1);
    }
    return error_set(error, TT_SANDBOX,
                     "the branch's last sandbox does not end; kill the process that holds %s/" LOCK_NAME,
                     options->folder);
}

int pod_stop(const char *folder, struct tt_error *error)
{
    CLEANUP(pod_leave) struct pod pod = POD_INIT;
    int found = pod_find(folder, &pod, error);
    if (found <= 0)
        return found;
    (void)channel_send(pod.socket_fd, &(char){POD_END}, 1, NULL, 0);
    if (!pidfd_wait_until(pod.handle.pidfd, clock_monotonic_ns() + STOP_LIMIT_NS))
        (void)pidfd_signal(pod.handle.pidfd, SIGKILL);
    if (pidfd_wait_until(pod.handle.pidfd, clock_monotonic_ns() + ANSWER_LIMIT_NS))
        return 0;
    return error_set(
        error, TT_SANDBOX,
        "a process of the branch does not end; look for a filesystem that has stopped answering");
}

bool pod_take_loss(const char *folder)
{
    AUTO_CLOSE int dir_fd = fs_open_folder(AT_FDCWD, folder);
    return dir_fd >= 0 && unlinkat(dir_fd, LOST_NAME, 0) == 0;
}
