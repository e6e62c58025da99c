/* What the supervisor and the init say to each other, on a stream socket. Both come from one build, so the
 * structs travel as they are.
 *
 *   supervisor:  a setup, then its masks; or for Landlock a setup with the ruleset and the folder for
 *                /dev/shm, then its writable paths
 *   init:        a GUEST_READY report, with its own pidfd, its network and mount namespaces and its root
 *   supervisor:  a request with its descriptors, then the request's strings
 *   supervisor:  a start with more descriptors; until then, no instruction of the command runs
 *   supervisor:  perhaps GUEST_STOP
 *   init:        one more report, once no process of the command is left
 *   supervisor:  perhaps GUEST_NEXT, to go on from the GUEST_READY report
 *
 * If the socket closes, the init kills everything. In a pod, it reports without waiting for what the command
 * left running, and stays to read what that writes. */
#pragma once

#include "base/clock.h"

/* The descriptors that the init is started with, after the standard three. */
enum {
    GUEST_SOCKET_FD = 3,
    GUEST_PROGRAM_FD = 4,
    RELAY_STATUS_FD = 5, /* where relay.c sends its one byte */
    GUEST_POD_FD = 6,    /* the pidfd of a pod, only to join it */
};
#define GUEST_PROGRAM_PATH "/proc/self/fd/4"

/* Its first argument, when it is not PID 1 of a sandbox: to run the command with no namespaces, freely or
 * under Landlock; or in a pod's PID namespace; or, followed by CLONE_NEW* flags, a program and that one's
 * argv, to start bubblewrap in a pod. With no flags, it starts bubblewrap detached. */
#define GUEST_MODE_IN_POD "--in-pod"
#define GUEST_MODE_DIRECT "--direct"
#define GUEST_MODE_LANDLOCK "--landlock"
#define GUEST_MODE_JOIN "--join"

#define GUEST_LOW_PORTS_SETTING "/proc/sys/net/ipv4/ip_unprivileged_port_start"

/* The name of an init whose only child is waiting for a command. */
#define GUEST_IDLE_NAME "tasktrail-idle"

/* Each is sent as one byte. */
enum guest_order {
    GUEST_STOP,
    GUEST_NEXT,
};

/* Where bash finds a text that is too long for an argument, and what it is given instead. */
enum {
    GUEST_TEXT_FD = 99
};
#define GUEST_TEXT_LOADER "eval \"$(</dev/fd/99)\" 99<&-"
#define GUEST_TEXT_LOADER_OF_SH ". /dev/fd/99"

/* How long leftovers get to finish, and how long SIGKILL follows SIGTERM. */
#define GUEST_LINGER_NS (100 * NS_PER_MS)
#define GUEST_GRACE_NS (500 * NS_PER_MS)

/* What the init says if it cannot do what a setup asks. */
#define GUEST_CANNOT_CONFINE "cannot confine root"

/* In the init's environment: "DEVICE INODE SIZE PATH" for each bind to check, with nothing between them. */
#define GUEST_PLACES_VARIABLE "TASKTRAIL_PLACES"
#define GUEST_PLACE_CHANGED "it was replaced while it was being mounted"

/* These choose among the rows of calls.def. */
enum guest_feature {
    GUEST_EMULATE_ROOT = 1 << 0,
    GUEST_LANDLOCK = 1 << 1, /* there are no namespaces; the next two come only with it */
    GUEST_HOST_NETWORK = 1 << 2,
    GUEST_GUARD_SIGNALS = 1 << 3, /* this kernel's Landlock does not */
    GUEST_GATEWAY = 1 << 7,
    GUEST_TRACE_PROGRAMS = 1 << 8,
    GUEST_TRACE_FILES = 1 << 9,
    GUEST_OVERLAY = 1 << 16, /* the root or the workspace is one */
};

struct guest_setup {
    uint64_t features;
    uint64_t kept_capabilities; /* a bit for each */
    uint64_t has_image;
    uint64_t is_root;         /* on the host, whatever the sandbox calls it */
    uint64_t opens_low_ports; /* only root's init can */
    uint64_t masks_size;      /* paths in the sandbox to make unreadable, each with its NUL */
    uint64_t writable_size;   /* likewise, for Landlock, the paths that commands may change */
};

enum guest_slot {
    GUEST_SLOT_STDIN,
    GUEST_SLOT_STDOUT,
    GUEST_SLOT_STDERR,
    GUEST_SLOT_TEXT,
    GUEST_SLOT_CGROUP, /* the cgroup.procs that the command joins by */
    /* The command's process gets none of the rest. */
    GUEST_SLOT_HOLD,
    GUEST_SLOT_CPU_STAT,      /* that cgroup's cpu.stat */
    GUEST_SLOT_CGROUP_LOCK,   /* keeps it from being swept away */
    GUEST_SLOT_STDOUT_READER, /* in a pod: the other ends of those two */
    GUEST_SLOT_STDERR_READER,
    GUEST_SLOT_TRACE,   /* see trace_protocol.h */
    GUEST_SLOT_GATEWAY, /* see gateway_protocol.h */
    GUEST_SLOT_POD_TRACE,
    GUEST_SLOT_COUNT,
};

/* Each is 0 for none. */
struct guest_limits {
    int64_t data_bytes; /* these three are rlimits */
    int64_t processes;
    int64_t cpu_seconds;
    int64_t cgroup_cpu_ns; /* for all its processes together */
    int64_t cpu_count;     /* how fast that can be spent */
};

struct guest_request {
    struct guest_limits limits;
    uint64_t strings_size; /* the directory, the arguments and the environment, each with its NUL */
    uint32_t argument_count;
    uint32_t variable_count;
    uint32_t slots;   /* a bit for each slot that has a descriptor; they are sent in that order */
    uint32_t is_bash; /* run the system's bash, whatever PATH says */
};

struct guest_start {
    int64_t timeout_ns;
    uint64_t slots;
};

enum {
    GUEST_READY_FDS = 4
};

enum guest_event {
    GUEST_READY,
    GUEST_FINISHED,
    GUEST_TIMED_OUT,
    GUEST_STOPPED,
    GUEST_BAD_CWD,
    GUEST_NO_FORK,
    GUEST_NO_CGROUP,
    GUEST_NO_RLIMIT,
    GUEST_NO_FILTER,
};

struct guest_report {
    int32_t event;
    int32_t os_error;    /* with GUEST_READY: why it will refuse the command, if it will */
    int32_t wait_status; /* of the command's first process */
    int32_t leftovers_killed;
    int32_t left_running;
    int32_t can_run_another; /* in a pod: the init is as it was, and no process is left */
    int64_t wall_ns;
    int64_t cpu_ns;
    int64_t max_rss_bytes;
};
