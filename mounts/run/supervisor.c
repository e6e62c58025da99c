/* The supervisor: the host's side of the conversation in guest/protocol.h. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cancel.h"
#include "base/fs.h"
#include "base/units.h"
#include "mounts/guest/channel.h"
#include "mounts/guest/protocol.h"
#include "mounts/network/gateway.h"
#include "mounts/run/request.h"
#include "mounts/run/sandbox.h"
#include "mounts/run/sandbox_state.h"

#define START_LIMIT_NS (60 * NS_PER_SECOND)
#define PROBE_LIMIT_NS (60 * NS_PER_SECOND)
/* How long after a limit or a stop the init may take to report, before it is killed. */
#define REPORT_LIMIT_NS (GUEST_LINGER_NS + GUEST_GRACE_NS + 2 * NS_PER_SECOND)
#define ASK_INTERVAL_NS (50 * NS_PER_MS)

struct run {
    struct sandbox *sandbox;
    const struct sandbox_watch *watch;
    struct gateway *gateway; /* may be NULL */
    int64_t give_up_ns;
    int64_t next_ask_ns;
    bool stopping;
    int code; /* the first failure on this side; it is described in `error` */
    struct tt_error error;
};

enum wake_reason {
    WAKE_REPORT,
    WAKE_INIT_EXITED,
    WAKE_TIMEOUT,
    WAKE_STOP, /* a cancellation, or a failure on this side */
};

struct complaint {
    char text[1024];
};

static struct complaint read_complaint(const struct sandbox *sandbox)
{
    struct complaint complaint = {""};
    ssize_t size = read(sandbox->complaints_fd, complaint.text, sizeof complaint.text - 1);
    while (size > 0 && complaint.text[size - 1] == '\n')
        complaint.text[--size] = '\0';
    return complaint;
}

static bool is_cancelled(struct run *run)
{
    if (cancel_is_requested(run->watch->cancel))
        return true;
    int64_t now_ns = clock_monotonic_ns();
    if (now_ns < run->next_ask_ns)
        return false;
    run->next_ask_ns = now_ns + ASK_INTERVAL_NS;
    return run->watch->is_cancelled && run->watch->is_cancelled(run->watch->context);
}

/* Moves the command's streams until there is something to decide. */
static enum wake_reason await_wake(struct run *run)
{
    enum {
        WATCH_SOCKET = STREAMS_COUNT,
        WATCH_CANCEL,
        WATCH_GATEWAY,
        WATCH_COUNT
    };
    for (;;) {
        if (!run->stopping && (run->code < 0 || is_cancelled(run)))
            return WAKE_STOP;
        struct pollfd watched[WATCH_COUNT] = {
            [WATCH_SOCKET] = {.fd = run->sandbox->socket_fd, .events = POLLIN},
            [WATCH_GATEWAY] = {.fd = run->code < 0 ? -1 : gateway_idle_fd(run->gateway), .events = POLLIN},
            [WATCH_CANCEL] = {.fd = run->stopping ? -1 : cancel_fd(run->watch->cancel), .events = POLLIN}};
        streams_watch(&run->sandbox->streams, watched);
        bool has_room = !run->watch->await_room || run->watch->await_room(run->watch->context);
        if (!has_room)
            watched[STDOUT_FILENO].fd = watched[STDERR_FILENO].fd = -1;
        bool asking = run->watch->is_cancelled && !run->stopping;
        int64_t wake_ns = asking ? LESSER(run->next_ask_ns, run->give_up_ns) : run->give_up_ns;
        /* Judged before the poll, so that a report that came during a slow callback still counts. */
        bool overdue = clock_monotonic_ns() >= run->give_up_ns;
        if (poll(watched, WATCH_COUNT, has_room ? clock_ms_until(wake_ns) : 0) < 0 && errno != EINTR) {
            run->code = error_errno(&run->error, "cannot wait for the sandbox");
            return WAKE_INIT_EXITED;
        }
        if (watched[WATCH_SOCKET].revents)
            return WAKE_REPORT;
        if (overdue)
            return WAKE_TIMEOUT;
        if (watched[WATCH_GATEWAY].revents)
            run->code = gateway_wake(run->gateway, &run->error);
        if (run->code < 0)
            (void)streams_pump(&run->sandbox->streams, watched, NULL, NULL);
        else
            run->code = streams_pump(&run->sandbox->streams, watched, run->watch, &run->error);
    }
}

static enum wake_reason await_report(struct run *run, struct guest_report *report)
{
    enum wake_reason reason = await_wake(run);
    if (reason != WAKE_REPORT ||
        channel_receive(run->sandbox->socket_fd, report, sizeof *report, NULL, 0) == 0)
        return reason;
    if (errno != EPIPE && errno != ECONNRESET && run->code == 0)
        run->code = error_errno(&run->error, "cannot hear from the sandbox");
    return WAKE_INIT_EXITED;
}

/* If the sandbox is not ready for a command, `result` says why. */
static bool await_ready(struct run *run, struct sandbox_result *result)
{
    run->give_up_ns = clock_monotonic_ns() + START_LIMIT_NS;
    enum wake_reason reason = is_cancelled(run) ? WAKE_STOP : WAKE_REPORT;
    if (reason == WAKE_REPORT && run->sandbox->phase == SANDBOX_STARTING) {
        reason = await_wake(run);
        if (reason == WAKE_REPORT && sandbox_receive_ready(run->sandbox, &result->failure) == 0)
            reason = WAKE_INIT_EXITED;
    }
    if (reason == WAKE_STOP)
        result->outcome = SANDBOX_CANCELLED;
    else if (reason == WAKE_INIT_EXITED)
        run->sandbox->backend->explain(read_complaint(run->sandbox).text, &result->failure);
    else if (reason == WAKE_TIMEOUT)
        error_format(&result->failure, TT_SANDBOX,
                     "the sandbox did not start within %s; look for a filesystem that has stopped answering",
                     units_format_duration(START_LIMIT_NS).text);
    bool is_ready = reason == WAKE_REPORT && run->sandbox->phase <= SANDBOX_LOADED;
    if (!is_ready)
        run->sandbox->phase = SANDBOX_SPENT;
    return is_ready;
}

static void describe_refusal(const struct guest_report *report, const char *cwd, struct tt_error *failure)
{
    errno = report->os_error;
    if (report->event == GUEST_BAD_CWD) {
        (void)error_errno(failure, "cannot enter the directory %s", cwd);
        error_append(failure, "; give " OPTION("cwd") " a directory that exists inside the sandbox");
    } else if (report->event == GUEST_NO_FILTER) {
        (void)error_errno(failure, "cannot confine the command");
        error_append(failure,
                     report->os_error == EBUSY
                         ? "; tasktrail runs under a seccomp listener, as in another sandbox, and there can "
                           "be only one; use another backend"
                         : "; the kernel and any container around tasktrail must allow seccomp listeners");
    } else {
        (void)error_errno(failure, "cannot start a process in the sandbox");
        error_append(failure, "; end some processes, or raise 'ulimit -u'");
    }
    failure->code = TT_SANDBOX;
}

static void take_report(const struct guest_report *report, const char *cwd, struct sandbox_result *result)
{
    if (report->event == GUEST_BAD_CWD || report->event == GUEST_NO_FORK ||
        report->event == GUEST_NO_FILTER) {
        describe_refusal(report, cwd, &result->failure);
        return;
    }
    if (report->event == GUEST_NO_CGROUP || report->event == GUEST_NO_RLIMIT) {
        limit_describe_refusal(report, &result->failure);
        return;
    }
    int status = report->wait_status;
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (report->event == GUEST_FINISHED)
        result->outcome = result->signal ? SANDBOX_SIGNALED : SANDBOX_EXITED;
    else
        result->outcome = report->event == GUEST_TIMED_OUT ? SANDBOX_TIMED_OUT : SANDBOX_CANCELLED;
    result->exit_code = result->outcome == SANDBOX_EXITED ? WEXITSTATUS(status) : 0;
    result->leftovers_killed = report->leftovers_killed;
    result->left_running = report->left_running;
    result->wall_ns = report->wall_ns;
    result->cpu_ns = report->cpu_ns;
    result->max_rss_bytes = report->max_rss_bytes;
}

/* Returns when no process of the command is alive. */
static void supervise(struct run *run, const struct sandbox_command *command, struct sandbox_result *result)
{
    int64_t started_ns = clock_monotonic_ns();
    run->give_up_ns = started_ns + LESSER(command->timeout_ns, INT64_MAX / 2) + REPORT_LIMIT_NS;
    struct guest_report report = {0};
    enum wake_reason reason = await_report(run, &report);
    if (reason == WAKE_STOP) {
        request_order(run->sandbox->socket_fd, GUEST_STOP);
        run->stopping = true;
        int64_t report_due_ns = clock_monotonic_ns() + REPORT_LIMIT_NS;
        run->give_up_ns = LESSER(run->give_up_ns, report_due_ns);
        reason = await_report(run, &report);
    }
    if (reason == WAKE_REPORT) {
        take_report(&report, command->cwd, result);
        if (report.event == GUEST_FINISHED && report.left_running == 0)
            run->sandbox->phase = SANDBOX_EMPTY;
        run->sandbox->can_run_another = report.can_run_another;
        return;
    }

    sandbox_kill_init(run->sandbox);
    result->signal = SIGKILL;
    result->wall_ns = clock_monotonic_ns() - started_ns;
    if (reason == WAKE_TIMEOUT) {
        result->outcome = run->stopping ? SANDBOX_CANCELLED : SANDBOX_TIMED_OUT;
        return;
    }
    struct complaint complaint = read_complaint(run->sandbox);
    error_format(&result->failure, TT_SANDBOX, "the sandbox ended under the command: %s",
                 complaint.text[0] ? complaint.text
                                   : "its init was killed from outside, perhaps for want of memory (see "
                                     "'dmesg'); run the command again");
    if (!sandbox_init_is_pid_1(run->sandbox))
        error_append(&result->failure, ", once you have ended what it left running");
}

static int load(struct sandbox *sandbox, const struct sandbox_command *command, struct tt_error *error)
{
    /* The command may execute a file that this process has just written. */
    process_await_starts();
    streams_close(&sandbox->streams);
    TRY(streams_open(&sandbox->streams, command, error));
    TRY(request_send(sandbox->socket_fd, command, &sandbox->streams, sandbox->in_pod, error));
    streams_handed_over(&sandbox->streams);
    sandbox->phase = SANDBOX_LOADED;
    return 0;
}

void sandbox_load(struct sandbox *sandbox, const struct sandbox_command *command)
{
    if (sandbox->phase == SANDBOX_STARTING && sandbox->init_pidfd >= 0)
        sandbox_await_start(sandbox, 0);
    if (sandbox->phase == SANDBOX_READY)
        (void)load(sandbox, command, NULL);
}

static int run_command(struct run *run, const struct sandbox_command *command, struct sandbox_result *result)
{
    if (run->sandbox->phase > SANDBOX_LOADED)
        return error_set(&run->error, TT_INVALID, "a sandbox runs only one command");
    if (!await_ready(run, result))
        return run->code;

    if (run->sandbox->phase == SANDBOX_READY)
        TRY(load(run->sandbox, command, &run->error));
    run->sandbox->phase = SANDBOX_SPENT;
    AUTO_CLOSE int gateway_fd = -1;
    if (command->gateway) {
        gateway_fd =
            gateway_start(command->gateway, run->sandbox->network_fd, run->sandbox->root_fd, &run->error);
        TRY(gateway_fd);
    }
    TRY(request_start(run->sandbox->socket_fd, command, gateway_fd, run->sandbox->in_pod, &run->error));
    run->gateway = command->gateway;
    if (run->watch->on_start)
        run->code = run->watch->on_start(run->watch->context, &run->error);
    supervise(run, command, result);
    limit_set_judge(command->limits, result);
    /* Now too, since the caller reads these folders before it starts another sandbox. */
    sandbox_repair_roots(run->sandbox);
    TRY(run->code);
    return streams_drain(&run->sandbox->streams, run->watch, &run->error);
}

int sandbox_run(struct sandbox *sandbox, const struct sandbox_command *command,
                const struct sandbox_watch *watch, struct sandbox_result *result, struct tt_error *error)
{
    *result = (struct sandbox_result){.outcome = SANDBOX_FAILED};
    struct run run = {.sandbox = sandbox, .watch = watch};
    int code = run_command(&run, command, result);
    gateway_stop(command->gateway);
    if (sandbox->phase != SANDBOX_EMPTY)
        sandbox_hang_up(sandbox);
    streams_close(&sandbox->streams);
    if (code < 0 && result->outcome == SANDBOX_FAILED)
        result->failure = run.error;
    return code < 0 ? error_copy(error, code, &run.error) : code;
}

int sandbox_borrow_root(struct sandbox *sandbox, struct tt_error *error)
{
    struct sandbox_result result = {0};
    struct run run = {.sandbox = sandbox, .watch = &(struct sandbox_watch){0}};
    bool is_ready = await_ready(&run, &result);
    sandbox->phase = SANDBOX_SPENT;
    if (is_ready && sandbox->root_fd >= 0)
        return sandbox->root_fd;
    return run.code < 0 ? error_copy(error, run.code, &run.error)
                        : error_set(error, TT_SANDBOX, "%s", result.failure.message);
}

static int keep_start_of_output(void *context, UNUSED enum tt_stream stream, const void *bytes, size_t size,
                                UNUSED struct tt_error *error)
{
    struct complaint *complaint = context;
    size_t used = strlen(complaint->text);
    memcpy(complaint->text + used, bytes, LESSER(size, sizeof complaint->text - 1 - used));
    return 0;
}

int sandbox_probe(struct sandbox *sandbox, const struct limit_set *limits, struct tt_error *error)
{
    struct complaint output = {""};
    const struct sandbox_watch watch = {.on_output = keep_start_of_output, .context = &output};
    const struct sandbox_command command = {.text = "",
                                            .cwd = "/",
                                            .timeout_ns = PROBE_LIMIT_NS,
                                            .stdin_fd = -1,
                                            .hold_fd = -1,
                                            .limits = limits};
    struct sandbox_result result;
    TRY(sandbox_run(sandbox, &command, &watch, &result, error));
    if (result.outcome == SANDBOX_FAILED)
        return error_set(error, TT_SANDBOX, "%s", error_marked(&result.failure).text);
    if (result.outcome != SANDBOX_EXITED || result.exit_code != 0)
        TRY(limit_set_blame(limits, &result, error));
    if (result.outcome != SANDBOX_EXITED || result.exit_code != 0)
        return error_set(error, TT_SANDBOX,
                         "bash does not run in the sandbox; install it as /bin/bash (%.*s)",
                         (int)strcspn(output.text, "\n"), output.text);
    return 0;
}
