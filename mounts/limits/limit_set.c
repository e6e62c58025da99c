#include "mounts/limits/limit_set.h"

#include <signal.h>
#include <sys/sysinfo.h>

#include "base/fs.h"
#include "mounts/guest/shell_status.h"
#include "mounts/limits/cgroup.h"

#define CGROUP_REMEDY                                                                                   \
    "run tasktrail under 'systemd-run --scope -p Delegate=yes' (with --user, unless you are root), or " \
    "name a delegated cgroup v2 in $" CGROUP_VARIABLE

enum {
    AMPLE_FOR_BASH_BYTES = 8 << 20
};

const char *limit_option(enum limit_kind kind)
{
    static const char *const options[LIMIT_KIND_COUNT] = {"--memory", "--max-procs", "--cpu-time",
                                                          "--tmp-size"};
    return options[kind];
}

static bool is_by(const struct limit_set *limits, enum limit_kind kind, enum limit_means means)
{
    return limits && limits->means[kind] == means;
}

static int choose_tmpfs(const struct limit_set *limits, struct tt_error *error)
{
    if (limits->no_namespaces)
        return error_set(
            error, TT_UNSUPPORTED,
            "this backend has no namespaces, and so no /tmp of its own; use " OPTION("backend") " bwrap");
    if (limits->tmp_lasts)
        return error_set(
            error, TT_UNSUPPORTED,
            "in a task-private or persistent environment, /tmp is a folder on disk, which has no size; "
            "leave it out, or use " OPTION("environment") " command-private");
    return LIMIT_BY_TMPFS;
}

static int choose_rlimit(const struct limit_set *limits, enum limit_kind kind, struct tt_error *error)
{
    if (kind == LIMIT_MAX_PROCS && getuid() == 0)
        return error_set(error, TT_UNSUPPORTED,
                         "root is exempt from RLIMIT_NPROC, and there is no delegated cgroup with the pids "
                         "controller; be an ordinary user, " CGROUP_REMEDY);
    if (kind == LIMIT_MAX_PROCS && limits->no_namespaces)
        return error_set(
            error, TT_UNSUPPORTED,
            "without namespaces RLIMIT_NPROC counts all your processes, and there is no "
            "delegated cgroup with the pids controller; use " OPTION("backend") " bwrap, " CGROUP_REMEDY);
    return LIMIT_BY_RLIMIT;
}

/* Returns the means, or a negative code. */
static int choose(struct limit_set *limits, enum limit_kind kind, struct tt_error *error)
{
    if (kind == LIMIT_TMP_SIZE)
        return choose_tmpfs(limits, error);
    if (!limits->cgroup)
        TRY(cgroup_find(&limits->cgroup, error));
    if (!limits->cgroup)
        return choose_rlimit(limits, kind, error);
    /* Every cgroup counts CPU time, with no controller. */
    int code = kind == LIMIT_CPU_TIME
                   ? 0
                   : cgroup_enable(limits->cgroup, kind == LIMIT_MEMORY ? "memory" : "pids", error);
    if (code == TT_UNSUPPORTED && !cgroup_is_named(limits->cgroup))
        return choose_rlimit(limits, kind, error);
    return code < 0 ? code : LIMIT_BY_CGROUP;
}

static int forbid_swap(const struct cgroup *cgroup, struct tt_error *error)
{
    int code = cgroup_set(cgroup, "memory.swap.max", 0, error);
    if (code != TT_NOT_FOUND)
        return code;
    struct sysinfo machine;
    if (sysinfo(&machine) == 0 && machine.totalswap == 0)
        return 0;
    return error_set(
        error, TT_UNSUPPORTED,
        OPTION("memory") " cannot be enforced: the machine has swap, which its cgroups do not count; "
                         "boot with swapaccount=1, or turn swap off");
}

static int make_cgroup(const struct limit_set *limits, struct tt_error *error)
{
    TRY(cgroup_create(limits->cgroup, error));
    if (is_by(limits, LIMIT_MEMORY, LIMIT_BY_CGROUP)) {
        TRY(cgroup_set(limits->cgroup, "memory.max", limits->amounts[LIMIT_MEMORY], error));
        /* All of the command ends, so that no part of it carries on without the part that was killed. */
        TRY(cgroup_set(limits->cgroup, "memory.oom.group", 1, error));
        TRY(forbid_swap(limits->cgroup, error));
    }
    if (is_by(limits, LIMIT_MAX_PROCS, LIMIT_BY_CGROUP))
        TRY(cgroup_set(limits->cgroup, "pids.max", limits->amounts[LIMIT_MAX_PROCS], error));
    return 0;
}

int limit_set_prepare(struct limit_set *limits, struct tt_error *error)
{
    bool needs_cgroup = false;
    for (enum limit_kind kind = 0; kind < LIMIT_KIND_COUNT; kind++) {
        int means = limits->amounts[kind] > 0 ? choose(limits, kind, error) : LIMIT_UNSET;
        if (means < 0)
            return error_prefix(error, means, OPTION_MARK "%s cannot be enforced", limit_option(kind));
        limits->means[kind] = (enum limit_means)means;
        needs_cgroup |= means == LIMIT_BY_CGROUP;
    }
    if (needs_cgroup)
        return make_cgroup(limits, error);
    cgroup_free(TAKE(limits->cgroup));
    return 0;
}

void limit_set_free(struct limit_set *limits)
{
    cgroup_free(TAKE(limits->cgroup));
}

void limit_set_leave_running(struct limit_set *limits)
{
    if (limits->cgroup)
        cgroup_disown(limits->cgroup);
}

int limit_set_lock_fd(const struct limit_set *limits)
{
    return limits && limits->cgroup ? cgroup_lock_fd(limits->cgroup) : -1;
}

void limit_sweep(void)
{
    CLEANUP(cgroup_free_p) struct cgroup *cgroup = NULL;
    if (cgroup_find(&cgroup, NULL) == 0 && cgroup)
        cgroup_sweep(cgroup);
}

/* A cgroup counts the pages of a tmpfs as memory. An rlimit does not, so there the tmpfs gets that size. */
int64_t limit_set_tmpfs_bytes(const struct limit_set *limits)
{
    int64_t bytes = is_by(limits, LIMIT_TMP_SIZE, LIMIT_BY_TMPFS) ? limits->amounts[LIMIT_TMP_SIZE] : 0;
    if (is_by(limits, LIMIT_MEMORY, LIMIT_BY_RLIMIT) && (bytes == 0 || limits->amounts[LIMIT_MEMORY] < bytes))
        return limits->amounts[LIMIT_MEMORY];
    return bytes;
}

static int64_t amount_by(const struct limit_set *limits, enum limit_kind kind, enum limit_means means)
{
    return is_by(limits, kind, means) ? limits->amounts[kind] : 0;
}

static int64_t rlimit_cpu_seconds(const struct limit_set *limits)
{
    return (amount_by(limits, LIMIT_CPU_TIME, LIMIT_BY_RLIMIT) + NS_PER_SECOND - 1) / NS_PER_SECOND;
}

int limit_set_request(const struct limit_set *limits, struct guest_limits *out, int *join_fd_out,
                      int *cpu_fd_out, struct tt_error *error)
{
    *out = (struct guest_limits){.data_bytes = amount_by(limits, LIMIT_MEMORY, LIMIT_BY_RLIMIT),
                                 .processes = amount_by(limits, LIMIT_MAX_PROCS, LIMIT_BY_RLIMIT),
                                 .cpu_seconds = rlimit_cpu_seconds(limits),
                                 .cgroup_cpu_ns = amount_by(limits, LIMIT_CPU_TIME, LIMIT_BY_CGROUP)};
    if (!limits || !limits->cgroup)
        return 0;
    *join_fd_out = cgroup_open(limits->cgroup, "cgroup.procs", O_WRONLY, error);
    TRY(*join_fd_out);
    if (out->cgroup_cpu_ns == 0)
        return 0;
    out->cpu_count = GREATER(get_nprocs(), 1);
    *cpu_fd_out = cgroup_open(limits->cgroup, "cpu.stat", O_RDONLY, error);
    return LESSER(*cpu_fd_out, 0);
}

void limit_describe_refusal(const struct guest_report *report, struct tt_error *failure)
{
    errno = report->os_error;
    if (report->event == GUEST_NO_CGROUP) {
        (void)error_errno(failure, "cannot move the command into its cgroup");
        error_append(failure, "; unless it is root, tasktrail must itself run inside the delegated subtree, "
                              "as it does under 'systemd-run --user --scope -p Delegate=yes'");
    } else if (errno == ENOTSUP) {
        error_format(
            failure, TT_SANDBOX,
            OPTION("max-procs") " cannot be enforced: RLIMIT_NPROC does not count the sandbox's own "
                                "processes here (it needs Linux 5.14 and a user namespace); " CGROUP_REMEDY);
    } else {
        (void)error_errno(failure, "cannot set the command's rlimits");
    }
    failure->code = TT_SANDBOX;
}

/* A signal, or a shell's word of a SIGXCPU, counts only if the time was in fact used. The kernel goes by
 * a sampled clock, and on a busy machine the exact one can be far behind. Little else sends SIGXCPU. */
static bool hit_cpu_rlimit(const struct limit_set *limits, const struct sandbox_result *result)
{
    int64_t limit_ns = rlimit_cpu_seconds(limits) * NS_PER_SECOND;
    int signal = result->signal ? result->signal : result->exit_code - SHELL_SIGNAL_BASE;
    return (signal == SIGXCPU && result->cpu_ns >= limit_ns / 4) ||
           (result->signal == SIGKILL && result->cpu_ns >= limit_ns);
}

static bool was_hit(const struct limit_set *limits, enum limit_kind kind, const struct sandbox_result *result)
{
    const struct cgroup *cgroup = limits->cgroup;
    if (!is_by(limits, kind, LIMIT_BY_CGROUP))
        return kind == LIMIT_CPU_TIME && is_by(limits, kind, LIMIT_BY_RLIMIT) &&
               hit_cpu_rlimit(limits, result);
    /* A kill alone may come from a shortage of the whole machine. */
    if (kind == LIMIT_MEMORY)
        return cgroup_counter(cgroup, "memory.events", "oom") > 0 &&
               cgroup_counter(cgroup, "memory.events", "oom_kill") > 0;
    if (kind == LIMIT_CPU_TIME)
        return result->signal == SIGKILL &&
               cgroup_counter(cgroup, "cpu.stat", "usage_usec") * NS_PER_US >= limits->amounts[kind];
    /* A command that was refused a process and succeeded all the same has coped. */
    return (result->signal || result->exit_code) && cgroup_counter(cgroup, "pids.events", "max") > 0;
}

void limit_set_judge(const struct limit_set *limits, struct sandbox_result *result)
{
    /* Those that kill come first. */
    static const enum limit_kind kinds[] = {LIMIT_MEMORY, LIMIT_CPU_TIME, LIMIT_MAX_PROCS};
    if (!limits || (result->outcome != SANDBOX_EXITED && result->outcome != SANDBOX_SIGNALED))
        return;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (was_hit(limits, kinds[i], result)) {
            result->outcome = SANDBOX_LIMIT_EXCEEDED;
            result->exceeded = kinds[i];
            return;
        }
    }
}

int limit_set_blame(const struct limit_set *limits, const struct sandbox_result *result,
                    struct tt_error *error)
{
    bool exceeded = result->outcome == SANDBOX_LIMIT_EXCEEDED;
    int64_t memory = limits ? limits->amounts[LIMIT_MEMORY] : 0;
    if (!exceeded && (memory == 0 || memory >= AMPLE_FOR_BASH_BYTES))
        return 0;
    return error_set(error, TT_INVALID, OPTION_MARK "%s is too low for even bash to start; raise it",
                     limit_option(exceeded ? result->exceeded : LIMIT_MEMORY));
}
