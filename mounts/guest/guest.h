/* The parts of the init. It is a program of its own, and links nothing of the library. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "mounts/guest/protocol.h"

struct landlock {
    int ruleset_fd;
    int shm_fd;     /* stands for /dev/shm */
    char *writable; /* paths, each with its NUL, and then an empty one */
};

struct job {
    const struct landlock *landlock; /* NULL for the other backends */
    const struct guest_setup *setup; /* NULL if the command is not confined */
    int listener_fd;                 /* where its calls arrive, or -1 */
    bool in_pod;                     /* what the command leaves running stays */
    struct guest_request request;
    struct guest_start start;
    int fds[GUEST_SLOT_COUNT]; /* -1 where there is none */
    char *strings;             /* starts with the directory */
    char **argv;
    char **env;
    bool hides_title;
    pid_t first;                 /* the command's first process, until it is the reaper's */
    int first_fd;                /* a socket to it, until its exec */
    struct guest_report refusal; /* why it could not be started; else GUEST_READY */
};

/* Writes "tasktrail: WHAT: REASON" on stderr. */
void guest_complain(const char *what, const char *reason);
/* Complains with errno's text and exits, which ends every process in the namespace. */
_Noreturn void guest_die(const char *what);

/* Makes the devices and the kernel's entries in /proc read-only, and masks each path of `masks`, which it
 * takes over. It needs CAP_SYS_ADMIN, and goes on in a thread until confine_root_finish, which must precede
 * the first command. These, and the next two, exit if they fail. */
void confine_root_begin(char *masks, size_t masks_size);
void confine_root_finish(void);
/* `kept` has a bit for each capability that stays. */
void capabilities_drop_all(uint64_t kept);
/* Leaves the bounding set, which an ordinary user cannot change. With no_new_privs, it gives nothing back. */
void capabilities_drop_held(uint64_t kept);

/* Sets one of the network namespace's settings to 0. Where /proc/sys is read-only, the default stays. */
void network_zero_setting(const char *path);

/* False if the supervisor has left. */
bool landlock_receive(struct guest_setup *setup, struct landlock *out);
/* Puts this process under the ruleset. Returns 0 or a negative errno. */
int landlock_enter(const struct landlock *landlock);
/* Whether the file is in a place that commands may change. */
bool landlock_is_writable(const struct landlock *landlock, int fd);

/* Exits unless each bind of GUEST_PLACES_VARIABLE shows the right file. */
void places_check(void);

/* Forks and confines the command's first process before the command is known, or sets `refusal`. */
void job_prepare(struct job *job);
/* Passes the command on to that process, and waits for its start. False if the supervisor left first, or if
 * the process was killed before there was a command. */
bool job_receive(struct job *job);
void job_start(const struct job *job);
/* Once the process has ended: true, with `refusal`, if it did not get as far as the exec. */
bool job_was_refused(struct job *job);
void job_free(struct job *job);

/* The init's priorities and limits, which a command in a pod can change for those after it. */
void inherited_remember(void);
bool inherited_is_unchanged(void);

/* Hiding a shell's arguments from `ps`. */
bool title_can_be_hidden(void);
/* In the shell's process, just before the exec. True if it will stop there. */
bool title_prepare(const struct job *job);
/* In the init, at each stop of that process, until it returns true. */
bool title_finish(pid_t shell, int stop_signal, const struct job *job);

/* Puts this process under the job's limits. Returns GUEST_READY, or the event that says what failed. */
enum guest_event limit_apply(const struct job *job);
/* How long the CPU time of the job's cgroup is sure to last; 0 once it is spent. */
int64_t limit_cpu_safe_ns(const struct job *job);

/* Returns when every process of the command has been reaped. `child_signals` is a signalfd for SIGCHLD. */
struct guest_report reaper_run(int child_signals, const struct job *job);

/* After a report that left processes running: returns when they have all ended. */
void reaper_outlast(int child_signals, struct job *job);

/* Without a PID namespace. /proc must be that of the init's own namespace, or its numbers mean other
 * processes. */
bool descendants_are_visible(void);
bool descendants_include(pid_t pid);
void descendants_signal(int number);

_Noreturn void join_and_run(int namespaces, const char *program, char **argv);
int pod_main(char **arguments, int child_signals);
