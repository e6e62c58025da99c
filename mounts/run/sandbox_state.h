/* What a sandbox's start and end, in sandbox.c, share with the supervisor of its command. */
#pragma once

#include "base/clock.h"
#include "mounts/backend/backend.h"
#include "mounts/run/streams.h"
#include "mounts/run/tmpfs_state.h"

#define SANDBOX_EXIT_LIMIT_NS (2 * NS_PER_SECOND)

enum sandbox_phase {
    SANDBOX_STARTING, /* its GUEST_READY report is still to be read */
    SANDBOX_READY,
    SANDBOX_LOADED, /* it has its command, and waits for the start */
    SANDBOX_SPENT,
    SANDBOX_EMPTY, /* its command has ended by itself, and left no process */
};

struct sandbox {
    struct process launcher; /* the init, or its parent */
    int socket_fd;
    int complaints_fd; /* the stderr of both */
    int init_pidfd;    /* once it is ready */
    int root_fd;       /* likewise */
    int network_fd;
    const struct backend *backend;
    struct adjustments adjustments;
    bool in_pod;          /* it shares the pod's processes, so its init is not PID 1 */
    bool can_run_another; /* by its init's last report */
    bool will_refuse;     /* for a cause that may be over by the time there is a command */
    enum sandbox_phase phase;
    struct streams streams;   /* of its command */
    struct strlist roots;     /* the lasting folders whose own mode a command can change */
    struct tmpfs_state tmpfs; /* in a pod */
};

/* Reads the GUEST_READY report. Returns 0 if the init has gone instead. */
int sandbox_receive_ready(struct sandbox *sandbox, struct tt_error *error);
void sandbox_repair_roots(const struct sandbox *sandbox);
bool sandbox_init_is_pid_1(const struct sandbox *sandbox);
/* Returns when the init has ended. */
void sandbox_kill_init(struct sandbox *sandbox);
