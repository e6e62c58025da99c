/* PID 1 of a sandbox: locks itself down, runs a command, and reports when nothing of it is left. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "mounts/guest/channel.h"
#include "mounts/guest/guest.h"
#include "mounts/guest/pod_protocol.h"
#include "mounts/guest/trace.h"

/* Written at build time by make_filter.c. */
extern const struct sock_fprog guest_filter;

/* False if the supervisor has left. */
static bool finish_mounts(struct guest_setup *setup)
{
    places_check();
    if (channel_receive(GUEST_SOCKET_FD, setup, sizeof *setup, NULL, 0) < 0)
        return false;
    if (!setup->is_root)
        return true;
    AUTO_FREE char *masks = calloc(setup->masks_size + 1, 1);
    if (!masks)
        guest_die("cannot hold the paths to mask");
    if (channel_receive(GUEST_SOCKET_FD, masks, setup->masks_size, NULL, 0) < 0)
        return false;
    if (setup->opens_low_ports)
        network_zero_setting(GUEST_LOW_PORTS_SETTING);
    confine_root_begin(TAKE(masks), setup->masks_size);
    return true;
}

static void guard_self(void)
{
    /* Otherwise the command could read this process's memory, and take its descriptors. */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        guest_die("cannot protect the init (PR_SET_DUMPABLE)");
    closefrom(GUEST_PROGRAM_FD);
    if (fcntl(GUEST_SOCKET_FD, F_SETFD, FD_CLOEXEC) < 0)
        guest_die("the init has no socket");
}

static void install_filter(void)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &guest_filter, 0, 0) < 0)
        guest_die("cannot install the system-call filter (the kernel needs CONFIG_SECCOMP_FILTER)");
}

/* By the raw call, since posix_spawn leaves the C library's own signals ignored, and sigaction refuses them.
 * All zeros is SIG_DFL in every architecture's layout. */
static void reset_signals(void)
{
    static const uint64_t default_action[8];
    for (int number = 1; number < NSIG; number++)
        (void)syscall(SYS_rt_sigaction, number, default_action, NULL, NSIG / 8);
}

/* With no handlers, PID 1 is immune to every signal from inside its namespace. Without one, blocking them all
 * is the nearest thing. */
static int watch_children(void)
{
    sigset_t signals;
    sigset_t all;
    sigfillset(&all);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0 || sigprocmask(SIG_SETMASK, getpid() == 1 ? &signals : &all, NULL) < 0)
        guest_die("cannot watch for children (signalfd)");
    return fd;
}

static bool announce(const struct job *job)
{
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, getpid(), 0);
    if (pidfd < 0)
        guest_die("cannot hand over the init (pidfd_open)");
    AUTO_CLOSE int network_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int mounts_fd = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int root_fd = open("/", O_PATH | O_CLOEXEC);
    const int fds[GUEST_READY_FDS] = {pidfd, network_fd, mounts_fd, root_fd};
    struct guest_report ready = {.event = GUEST_READY, .os_error = job->refusal.os_error};
    return channel_send(GUEST_SOCKET_FD, &ready, sizeof ready, fds,
                        network_fd < 0 || mounts_fd < 0 || root_fd < 0 ? 1 : GUEST_READY_FDS) == 0;
}

static struct guest_report run(int child_signals, struct job *job)
{
    if (job->refusal.event != GUEST_READY)
        return job->refusal;
    (void)prctl(PR_SET_NAME, "tasktrail-init");
    job_start(job);
    trace_begin(job);
    struct guest_report report = reaper_run(child_signals, job);
    job->first = 0;
    return job_was_refused(job) ? job->refusal : report;
}

/* Ending now would take the processor from the supervisor, which has the command still to record. */
static bool await_next(void)
{
    char order = GUEST_STOP;
    while (order == GUEST_STOP && TEMP_FAILURE_RETRY(read(GUEST_SOCKET_FD, &order, 1)) == 1) {
    }
    return order == GUEST_NEXT;
}

/* Returns whether another command follows. */
static bool serve(int child_signals, struct job job)
{
    (void)prctl(PR_SET_NAME, GUEST_IDLE_NAME);
    job_prepare(&job);
    confine_root_finish();
    if (!announce(&job) || !job_receive(&job)) {
        job_free(&job);
        return false;
    }
    struct guest_report report = run(child_signals, &job);
    /* Before the report, so that the held descriptor is closed by the time the caller hears of the end. */
    cleanup_close(&job.fds[GUEST_SLOT_HOLD]);
    /* The kernel frees the filter with its listener, which is work that can wait too. */
    AUTO_CLOSE int listener_fd = report.left_running == 0 ? take_fd(&job.listener_fd) : -1;
    if (report.left_running == 0)
        job_free(&job);
    else
        trace_outlast(&job);
    report.can_run_another = job.in_pod && report.left_running == 0 && inherited_is_unchanged();
    bool sent = channel_send(GUEST_SOCKET_FD, &report, sizeof report, NULL, 0) == 0;
    if (report.left_running > 0)
        reaper_outlast(child_signals, &job);
    if (!sent || report.left_running > 0 || !await_next())
        return false;
    trace_reset();
    return true;
}

static void adopt_orphans(void)
{
    guard_self();
    errno = ESRCH;
    if (!descendants_are_visible())
        guest_die("/proc belongs to another PID namespace, so the command's processes could not be ended");
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        guest_die("cannot adopt the command's processes (PR_SET_CHILD_SUBREAPER)");
}

int main(int argc, char **argv)
{
    if (argc > 4 && strcmp(argv[1], GUEST_MODE_JOIN) == 0)
        join_and_run((int)strtol(argv[2], NULL, 10), argv[3], argv + 4);
    if (argc == 8 && strcmp(argv[1], GUEST_MODE_POD) == 0)
        return pod_main(argv + 2, watch_children());
    bool in_pod = argc == 2 && strcmp(argv[1], GUEST_MODE_IN_POD) == 0;
    bool direct = argc == 2 && strcmp(argv[1], GUEST_MODE_DIRECT) == 0;
    bool under_landlock = argc == 2 && strcmp(argv[1], GUEST_MODE_LANDLOCK) == 0;
    struct guest_setup setup = {0};
    static struct landlock landlock;
    if (direct) {
        adopt_orphans();
    } else if (under_landlock) {
        adopt_orphans();
        capabilities_drop_held(0);
        install_filter();
        if (!landlock_receive(&setup, &landlock))
            return EXIT_SUCCESS;
    } else if (getpid() != 1 && !in_pod) {
        guest_complain("the init is not PID 1", "the builder must unshare PIDs");
        return EXIT_FAILURE;
    } else {
        (in_pod ? adopt_orphans : guard_self)();
        if (!finish_mounts(&setup))
            return EXIT_SUCCESS;
        capabilities_drop_all(setup.kept_capabilities);
        install_filter();
    }
    reset_signals();
    umask(S_IWGRP | S_IWOTH);
    int child_signals = watch_children();
    if (in_pod)
        inherited_remember();

    struct job job = {
        .landlock = under_landlock ? &landlock : NULL, .setup = direct ? NULL : &setup, .in_pod = in_pod};
    while (serve(child_signals, job)) {
    }
    return EXIT_SUCCESS;
}
