/* Starting and ending a sandbox. */
#include "mounts/run/sandbox.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "mounts/guest/channel.h"
#include "mounts/plan/repair.h"
#include "mounts/run/request.h"
#include "mounts/run/sandbox_state.h"

void sandbox_repair_roots(const struct sandbox *sandbox)
{
    for (size_t i = 0; i < sandbox->roots.count; i++)
        repair_root(sandbox->roots.items[i]);
}

static int launch(struct sandbox *sandbox, const struct sandbox_plan *plan, struct tt_error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot make a socket for the sandbox");
    sandbox->socket_fd = ends[0];
    AUTO_CLOSE int their_socket = ends[1];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(error, "cannot make a pipe for the sandbox");
    sandbox->complaints_fd = ends[0];
    AUTO_CLOSE int their_stderr = ends[1];
    struct backend_channel channel = {sandbox->socket_fd, their_socket, their_stderr, &sandbox->adjustments};
    return plan->backend->start(plan, channel, &sandbox->launcher, error);
}

int sandbox_start(const struct sandbox_plan *plan, struct sandbox **out, struct tt_error *error)
{
    TRY(plan_check(plan, error));
    CLEANUP(sandbox_free_p) struct sandbox *sandbox = malloc(sizeof *sandbox);
    TRY(allocated(sandbox, error));
    *sandbox = (struct sandbox){.launcher = PROCESS_INIT,
                                .socket_fd = -1,
                                .complaints_fd = -1,
                                .init_pidfd = -1,
                                .root_fd = -1,
                                .network_fd = -1,
                                .streams = STREAMS_INIT,
                                .backend = plan->backend,
                                .in_pod = plan_shares_processes(plan)};
    const char *const roots[] = {plan->workspace, plan->scratch, plan->tmp};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        if (roots[i])
            strlist_add(&sandbox->roots, roots[i]);
    }
    TRY(strlist_check(&sandbox->roots, error));
    if (sandbox->in_pod)
        tmpfs_state_plan(&sandbox->tmpfs, plan);
    if (!plan->attached.is_beside_command)
        sandbox_repair_roots(sandbox);
    TRY(launch(sandbox, plan, error));
    *out = TAKE(sandbox);
    return 0;
}

bool sandbox_is_waiting(const struct sandbox *sandbox)
{
    /* In a pod the launcher only detaches, and another command may have stopped the init. */
    if (sandbox->in_pod && sandbox->init_pidfd >= 0)
        (void)pidfd_signal(sandbox->init_pidfd, SIGCONT);
    struct pollfd gone[] = {{sandbox->in_pod ? -1 : sandbox->launcher.pidfd, POLLIN},
                            {sandbox->socket_fd, POLLRDHUP}};
    return sandbox->phase <= SANDBOX_READY && !sandbox->will_refuse && poll(gone, COUNT_OF(gone), 0) == 0;
}

/* A child that another thread is spawning may share the socket, so closing is not enough. */
void sandbox_hang_up(struct sandbox *sandbox)
{
    sandbox->phase = SANDBOX_SPENT;
    if (sandbox->socket_fd >= 0)
        (void)shutdown(sandbox->socket_fd, SHUT_RDWR);
    cleanup_close(&sandbox->socket_fd);
}

bool sandbox_init_is_pid_1(const struct sandbox *sandbox)
{
    return sandbox->backend->has_pid_namespace && !sandbox->in_pod;
}

/* The kernel ends every process of the namespace before it counts PID 1 as ended. */
void sandbox_kill_init(struct sandbox *sandbox)
{
    sandbox_hang_up(sandbox);
    if (sandbox->init_pidfd < 0)
        return;
    /* With no namespace only the init can end the rest, and the command may have stopped it. */
    if (!sandbox_init_is_pid_1(sandbox) && pidfd_signal(sandbox->init_pidfd, SIGCONT) == 0)
        (void)pidfd_wait_until(sandbox->init_pidfd, clock_monotonic_ns() + SANDBOX_EXIT_LIMIT_NS);
    (void)pidfd_signal(sandbox->init_pidfd, SIGKILL);
    struct pollfd ended = {.fd = sandbox->init_pidfd, .events = POLLIN};
    (void)TEMP_FAILURE_RETRY(poll(&ended, 1, -1));
}

int sandbox_receive_ready(struct sandbox *sandbox, struct tt_error *error)
{
    struct guest_report ready;
    int fds[GUEST_READY_FDS];
    int received = channel_receive(sandbox->socket_fd, &ready, sizeof ready, fds, GUEST_READY_FDS);
    AUTO_CLOSE int init_pidfd = fds[0];
    AUTO_CLOSE int network_fd = fds[1];
    AUTO_CLOSE int mounts_fd = fds[2];
    AUTO_CLOSE int root_fd = fds[3];
    sandbox->phase = SANDBOX_SPENT;
    if (received < 0)
        return errno == EPIPE || errno == ECONNRESET ? 0 : error_errno(error, "cannot hear from the sandbox");
    if (sandbox->init_pidfd < 0) {
        sandbox->init_pidfd = take_fd(&init_pidfd);
        sandbox->network_fd = take_fd(&network_fd);
        sandbox->root_fd = take_fd(&root_fd);
        TRY(adjustments_apply(&sandbox->adjustments, sandbox->network_fd, mounts_fd, error));
        if (sandbox->in_pod)
            tmpfs_state_take(&sandbox->tmpfs, sandbox->root_fd);
    }
    sandbox->will_refuse = ready.os_error != 0;
    sandbox->phase = SANDBOX_READY;
    return 1;
}

void sandbox_await_start(struct sandbox *sandbox, int timeout_ms)
{
    if (poll(&(struct pollfd){sandbox->socket_fd, POLLIN}, 1, timeout_ms) > 0)
        (void)sandbox_receive_ready(sandbox, NULL);
}

bool sandbox_renew(struct sandbox *sandbox)
{
    if (!sandbox->can_run_another || sandbox->phase != SANDBOX_EMPTY ||
        !tmpfs_state_is_untouched(&sandbox->tmpfs, sandbox->root_fd))
        return false;
    request_order(sandbox->socket_fd, GUEST_NEXT);
    sandbox->phase = SANDBOX_STARTING;
    return true;
}

void sandbox_free(struct sandbox *sandbox)
{
    if (!sandbox)
        return;
    /* Bubblewrap is left to end by itself: killed early in its start, it leaves a child that waits for it for
     * ever. If it is stuck, that child is still in its process group. */
    sandbox_hang_up(sandbox);
    if (sandbox->launcher.pidfd >= 0 &&
        !pidfd_wait_until(sandbox->launcher.pidfd, clock_monotonic_ns() + SANDBOX_EXIT_LIMIT_NS)) {
        (void)killpg(sandbox->launcher.pid, SIGKILL);
        sandbox_kill_init(sandbox);
    }
    process_end(&sandbox->launcher);
    streams_close(&sandbox->streams);
    cleanup_close(&sandbox->init_pidfd);
    cleanup_close(&sandbox->root_fd);
    cleanup_close(&sandbox->network_fd);
    cleanup_close(&sandbox->complaints_fd);
    setup_list_free(&sandbox->adjustments.sizes);
    strlist_free(&sandbox->roots);
    tmpfs_state_free(&sandbox->tmpfs);
    free(sandbox);
}
