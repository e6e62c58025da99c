/* Waiting for the command, and ending and reaping all that it started. */
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "mounts/guest/calls.h"

#define RETRY_NS (2 * NS_PER_MS)

enum phase {
    PHASE_RUNNING,   /* the first process is alive */
    PHASE_LINGERING, /* it has ended, and others may still finish */
    PHASE_TERMINATING,
    PHASE_KILLING,
};

struct reaper {
    pid_t first;
    bool awaits_title;
    enum phase phase;
    int64_t phase_end_ns;
    int socket_fd;   /* -1 once it has closed */
    int listener_fd; /* likewise */
    struct guest_report report;
};

static int64_t now_ns(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static void signal_all(int number)
{
    /* Anywhere but at the top of a PID namespace, this would reach every process of the user. */
    if (getpid() == 1)
        (void)kill(-1, number);
    else
        descendants_signal(number);
}

static bool is_alive(int proc_fd, const char *pid)
{
    enum {
        FIELDS_FROM_STATE_TO_THREADS = 17
    };
    AUTO_CLOSE int folder = openat(proc_fd, pid, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = folder < 0 ? -1 : openat(folder, "stat", O_RDONLY | O_CLOEXEC);
    char text[512] = "";
    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        return false;
    /* The name before the state may hold anything, brackets too. */
    const char *field = strrchr(text, ')');
    if (!field || !field[1])
        return false;
    field += 2;
    if (*field != 'Z' && *field != 'X')
        return true;
    /* A process whose first thread has ended looks like a zombie while its other threads run. */
    for (int i = 0; i < FIELDS_FROM_STATE_TO_THREADS && field; i++)
        field = strchr(field + 1, ' ');
    return field && strtol(field, NULL, 10) > 1;
}

static int count_alive(void)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return 0;
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 1 && (getpid() == 1 || descendants_include(pid)) && is_alive(dirfd(proc), entry->d_name))
            count++;
    }
    closedir(proc);
    return count;
}

static void enter(struct reaper *reaper, enum phase phase, int64_t duration_ns)
{
    reaper->phase = phase;
    if (__builtin_add_overflow(now_ns(), duration_ns, &reaper->phase_end_ns))
        reaper->phase_end_ns = INT64_MAX;
}

static void kill_all(struct reaper *reaper)
{
    signal_all(SIGKILL);
    /* One by one, it can miss a child that is born meanwhile. */
    enter(reaper, PHASE_KILLING, getpid() == 1 ? GUEST_GRACE_NS : 5 * NS_PER_MS);
}

/* `cause` is the outcome only if the command had not ended by itself. */
static void terminate_all(struct reaper *reaper, enum guest_event cause)
{
    if (reaper->phase == PHASE_RUNNING)
        reaper->report.event = (int32_t)cause;
    else
        reaper->report.leftovers_killed = count_alive();
    signal_all(SIGTERM);
    /* A stopped process could not act on it. */
    signal_all(SIGCONT);
    enter(reaper, PHASE_TERMINATING, GUEST_GRACE_NS);
}

static int64_t timeval_ns(struct timeval time)
{
    return time.tv_sec * NS_PER_SECOND + time.tv_usec * NS_PER_US;
}

static void add_usage(struct guest_report *report, const struct rusage *usage)
{
    report->cpu_ns += timeval_ns(usage->ru_utime) + timeval_ns(usage->ru_stime);
    report->max_rss_bytes = GREATER(report->max_rss_bytes, (int64_t)usage->ru_maxrss * 1024);
}

/* Returns whether any child is left. Orphans become children of the init, so no child means no process. */
static bool reap(struct reaper *reaper, const struct job *job)
{
    for (;;) {
        int status = 0;
        struct rusage usage;
        pid_t pid = wait4(-1, &status, WNOHANG | __WALL, &usage);
        if (pid <= 0)
            return pid == 0;
        if (!WIFSTOPPED(status))
            add_usage(&reaper->report, &usage);
        if (pid == reaper->first && WIFSTOPPED(status) && reaper->awaits_title)
            reaper->awaits_title = !title_finish(pid, WSTOPSIG(status), job);
        /* A child that asks to be traced by its parent reports its stops too. */
        if (pid != reaper->first || WIFSTOPPED(status))
            continue;
        reaper->first = 0;
        reaper->report.wait_status = status;
        if (reaper->phase == PHASE_RUNNING)
            enter(reaper, PHASE_LINGERING, GUEST_LINGER_NS);
    }
}

static void hear_supervisor(struct reaper *reaper)
{
    char byte = 0;
    if (read(reaper->socket_fd, &byte, 1) <= 0) {
        reaper->socket_fd = -1;
        kill_all(reaper);
    } else if (reaper->phase < PHASE_TERMINATING) {
        terminate_all(reaper, GUEST_STOPPED);
    }
}

static void wait_for_news(struct reaper *reaper, int child_signals, const struct job *job)
{
    int64_t cpu_safe_ns = reaper->phase < PHASE_KILLING ? limit_cpu_safe_ns(job) : INT64_MAX;
    if (cpu_safe_ns == 0) {
        kill_all(reaper);
        return;
    }
    int64_t left_ns = reaper->phase_end_ns - now_ns();
    if (left_ns <= 0 && reaper->phase == PHASE_LINGERING && job->in_pod) {
        reaper->report.left_running = count_alive();
        /* If they have just ended, they are still to be reaped. */
        enter(reaper, PHASE_LINGERING, NS_PER_MS);
        return;
    }
    if (left_ns <= 0) {
        if (reaper->phase < PHASE_TERMINATING)
            terminate_all(reaper, GUEST_TIMED_OUT);
        else
            kill_all(reaper);
        return;
    }

    struct pollfd watched[] = {
        {child_signals, POLLIN, 0}, {reaper->socket_fd, POLLIN, 0}, {reaper->listener_fd, POLLIN, 0}};
    left_ns = LESSER(left_ns, cpu_safe_ns);
    if (calls_retry())
        left_ns = LESSER(left_ns, RETRY_NS);
    struct timespec left = {left_ns / NS_PER_SECOND, left_ns % NS_PER_SECOND};
    if (ppoll(watched, COUNT_OF(watched), &left, NULL) < 0 && errno != EINTR)
        guest_die("cannot wait for the command (ppoll)");
    struct signalfd_siginfo info;
    if (watched[0].revents && read(child_signals, &info, sizeof info) < 0 && errno != EAGAIN)
        guest_die("cannot wait for the command (signalfd)");
    if (watched[1].revents)
        hear_supervisor(reaper);
    if (watched[2].revents & POLLIN)
        calls_answer_next(job);
    else if (watched[2].revents & POLLHUP)
        reaper->listener_fd = -1;
}

struct guest_report reaper_run(int child_signals, const struct job *job)
{
    int64_t started_ns = now_ns();
    struct reaper reaper = {.first = job->first,
                            .awaits_title = job->hides_title,
                            .socket_fd = GUEST_SOCKET_FD,
                            .listener_fd = job->listener_fd,
                            .report.event = GUEST_FINISHED};
    enter(&reaper, PHASE_RUNNING, job->start.timeout_ns);
    while (reaper.report.left_running == 0 && reap(&reaper, job))
        wait_for_news(&reaper, child_signals, job);
    reaper.report.wall_ns = now_ns() - started_ns;
    return reaper.report;
}

static void discard_output(int *fd)
{
    static char bytes[64 * 1024];
    ssize_t got = read(*fd, bytes, sizeof bytes);
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        cleanup_close(fd);
}

/* The supervisor takes what the pipes held at the report, and then hangs up. */
void reaper_outlast(int child_signals, struct job *job)
{
    struct reaper reaper = {.phase = PHASE_LINGERING};
    int socket_fd = GUEST_SOCKET_FD;
    int *readers = &job->fds[GUEST_SLOT_STDOUT_READER];
    while (reap(&reaper, job)) {
        int64_t cpu_safe_ns = limit_cpu_safe_ns(job);
        if (cpu_safe_ns == 0)
            signal_all(SIGKILL);
        struct pollfd watched[] = {{socket_fd < 0 ? readers[0] : -1, POLLIN},
                                   {socket_fd < 0 ? readers[1] : -1, POLLIN},
                                   {child_signals, POLLIN},
                                   {socket_fd, POLLRDHUP},
                                   {job->listener_fd, POLLIN}};
        int64_t left_ns = calls_retry() ? LESSER(cpu_safe_ns, RETRY_NS) : cpu_safe_ns;
        (void)poll(watched, COUNT_OF(watched), (int)LESSER(left_ns / NS_PER_MS + 1, INT_MAX));
        for (size_t i = 0; i < 2; i++)
            if (watched[i].revents)
                discard_output(&readers[i]);
        struct signalfd_siginfo info;
        if (watched[2].revents && read(child_signals, &info, sizeof info) < 0 && errno != EAGAIN)
            guest_die("cannot wait for the command (signalfd)");
        if (watched[3].revents)
            cleanup_close(&socket_fd);
        if (watched[4].revents & POLLIN)
            calls_answer_next(job);
        else if (watched[4].revents)
            cleanup_close(&job->listener_fd);
    }
}
