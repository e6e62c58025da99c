/* A pod's init and its clients talk on a Unix socket in the pod's folder.
 *
 *   init:    a greeting, with its pidfd, its /proc, its trace and the merged root of each of its overlays
 *   client:  perhaps one byte, an enum pod_order
 *
 * A pod that does not last ends when its last client has hung up. It may not see the host's later mounts, so
 * after one, as after its deadline, it also ends if it has only idle clients. */
#pragma once

#include <stdint.h>

/* Its arguments: the pod's folder, the image's root or "", POD_* flags, nanoseconds to live or 0, and the
 * workspace's lower directory or "" and its mount point. */
#define GUEST_MODE_POD "--pod"

#define POD_SOCKET_NAME "socket"
#define POD_UPPER_NAME "upper"
#define POD_WORK_NAME "work"
#define POD_ROOT_NAME "root"
#define POD_WORKSPACE_UPPER_NAME "workspace-upper"
#define POD_WORKSPACE_WORK_NAME "workspace-work"

enum {
    POD_LISTENER_FD = 3,
    POD_LOCK_FD = 5,   /* held for as long as the pod lives */
    POD_MOUNTS_FD = 7, /* the host's /proc/self/mounts; the start closes GUEST_POD_FD */
};

enum pod_order {
    POD_END,
    POD_IDLE, /* this client only keeps the pod ready */
};

enum pod_flag {
    POD_OWN_NETWORK = 1 << 0,
    POD_LASTS = 1 << 1, /* its commands share its processes, and it outlives them */
};

enum pod_slot {
    POD_SLOT_PIDFD,
    POD_SLOT_PROC,
    POD_SLOT_TRACE,
    POD_SLOT_ROOT,
    POD_SLOT_WORKSPACE, /* it takes the place of an absent root */
    POD_SLOT_COUNT
};

struct pod_greeting {
    uint64_t namespaces; /* the CLONE_NEW* flags of those that a command joins */
    uint64_t has_image;
};
