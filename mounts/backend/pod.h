/* A pod: the namespaces that the sandboxes of one branch share, held by a process of its own. Each command
 * still gets its own sandbox, with its own mounts and limits, and starts it from inside the pod. */
#pragma once

#include "base/json.h"
#include "mounts/plan/plan.h"

struct pod_options {
    const char *folder;     /* its own, in the store */
    const char *image_root; /* the lower directory of its overlay; NULL for none */
    bool own_network;
    bool lasts;            /* commands share its processes, and it outlives its clients */
    int64_t lifetime_ns;   /* 0 for no limit */
    const char *lower;     /* that of the workspace's overlay; NULL for none */
    const char *workspace; /* where that is mounted */
};

/* A connection, which keeps the pod alive. Declare it CLEANUP(pod_leave). */
struct pod {
    int socket_fd;
    int proc_fd;
    int trace_fd; /* see guest/trace_protocol.h */
    struct plan_pod handle;
};

#define POD_INIT ((struct pod){-1, -1, -1, {-1, -1, -1}})

/* Returns 1 if the pod in `folder` is running, and connects to it; else 0. */
int pod_find(const char *folder, struct pod *out, struct tt_error *error);
/* The same, but the connection keeps it only until its deadline, or until the host's mounts change. */
bool pod_keep_ready(const char *folder, struct pod *out);
/* Connects to it, starting it if need be. */
int pod_enter(const struct pod_options *options, struct pod *out, struct tt_error *error);
void pod_leave(struct pod *pod);
/* Whether it was stopped or killed while the connection was open. */
bool pod_has_ended(const struct pod *pod);

/* Ends it, if it is running, and returns once none of its processes is left. */
int pod_stop(const char *folder, struct tt_error *error);

/* True, once, after a pod that was killed has been replaced. */
bool pod_take_loss(const char *folder);

/* [{pid, command}]: what commands have left running, without tasktrail's own processes. */
int pod_list_processes(const struct pod *pod, json_t **out, struct tt_error *error);
/* Returns 1 if a lasting pod has no process of a command, or is not there. */
int pod_is_empty(const char *folder, struct tt_error *error);
