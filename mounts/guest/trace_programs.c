/* Records each program as it starts, and knows which program a process belongs to.
 *
 * The exec itself is not observed: while it waited for the init, a signal could make it fail with EINTR, and
 * dash would not try again. A program is noticed at the first call that the init hears from it, which is the
 * one that sets up its first thread. By then the exec has reset every signal handler.
 *
 * No fork is seen either. A process that has made no exec is known by its memory layout, which it inherited
 * and which every exec draws anew. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "mounts/guest/trace.h"

enum {
    SLOTS = 1 << 16,
    FORKED_WITHOUT_EXEC = 0x40,
};

/* Fields of /proc/PID/stat. */
enum {
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_FLAGS = 9,
    STAT_STARTED = 22,
    STAT_CODE = 26,
    STAT_STACK = 28,
    STAT_EXIT_SIGNAL = 38,
    STAT_HEAP = 47,
    STAT_ARGUMENTS = 48,
    STAT_ARGUMENTS_END = 49,
    STAT_ENVIRONMENT_END = 51,
};

struct process {
    pid_t id;
    uint64_t stat[STAT_ENVIRONMENT_END + 1];
    uint64_t layout; /* 0 if the process may not be read */
};

/* In both tables, a newer entry takes an older one's slot. */
static TRACE_TABLE struct exec {
    pid_t id;
    uint64_t started; /* the process, in clock ticks */
    uint64_t noticed; /* the program, likewise */
    uint64_t layout;
    uint32_t program;
    uint32_t replaced; /* the program that the process ran before, or 0 */
} execs[SLOTS];

static TRACE_TABLE struct layout {
    uint64_t key;
    uint32_t program;
} layouts[SLOTS];

static uint32_t program_count;

void trace_reset_programs(void)
{
    trace_clear(execs, sizeof execs);
    trace_clear(layouts, sizeof layouts);
    program_count = 0;
}

static bool read_process(pid_t id, struct process *out)
{
    char line[1280];
    (void)snprintf(line, sizeof line, "/proc/%d/stat", (int)id);
    AUTO_CLOSE int fd = open(line, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, line, sizeof line - 1);
    line[GREATER(size, 0)] = '\0';
    const char *field = strrchr(line, ')');
    *out = (struct process){id};
    uint64_t *stat = out->stat;
    for (size_t i = 3; i < COUNT_OF(out->stat) && field && (field = strchr(field + 1, ' ')); i++)
        stat[i] = strtoull(field, NULL, 10);
    const uint64_t layout[] = {stat[STAT_CODE], stat[STAT_STACK], stat[STAT_HEAP], stat[STAT_ARGUMENTS]};
    out->layout = stat[STAT_ARGUMENTS] ? trace_hash(layout, sizeof layout) : 0;
    return field != NULL;
}

static bool read_caller(struct call *call, struct process *out)
{
    if (!read_process(call->thread, out))
        return false;
    bool is_thread = out->stat[STAT_EXIT_SIGNAL] == UINT64_MAX;
    return !is_thread || read_process((pid_t)caller_read_number(call, "status", "Tgid", 10), out);
}

/* The last that was noticed in the process, or NULL. */
static const struct exec *exec_of(const struct process *process)
{
    const struct exec *exec = &execs[process->id % SLOTS];
    return exec->id == process->id && exec->started == process->stat[STAT_STARTED] ? exec : NULL;
}

static uint32_t inherited_program(const struct process *process)
{
    const struct layout *layout = &layouts[process->layout % SLOTS];
    return process->layout && layout->key == process->layout ? layout->program : 0;
}

/* For an orphan, the leader of its process group stands in. */
static uint32_t forking_program(const struct process *child)
{
    struct process parent;
    const struct exec *exec = &execs[child->stat[STAT_GROUP] % SLOTS];
    pid_t parent_id = (pid_t)child->stat[STAT_PARENT];
    if (parent_id != getpid() && read_process(parent_id, &parent)) {
        exec = exec_of(&parent);
        if (!exec)
            return inherited_program(&parent);
    } else if ((uint64_t)exec->id != child->stat[STAT_GROUP]) {
        return 0;
    }
    return exec->replaced && child->stat[STAT_STARTED] < exec->noticed ? exec->replaced : exec->program;
}

static uint64_t now_in_ticks(void)
{
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)((now.tv_sec * NS_PER_SECOND + now.tv_nsec) / (NS_PER_SECOND / sysconf(_SC_CLK_TCK)));
}

/* The kernel gave a script's interpreter its own name, perhaps an option, and then the name that the exec
 * had, which also follows the environment. For a script, this puts its path in `path`, and returns the size
 * of the words before its name. */
static size_t find_script(struct call *call, const struct process *process, const char *words, size_t size,
                          char path[PATH_MAX])
{
    char called[PATH_MAX];
    if (trace_read_text(call, process->stat[STAT_ENVIRONMENT_END], called, sizeof called) < 0)
        return 0;
    size_t at = 0;
    for (int i = 0; i < 2 && at < size; i++) {
        at += strlen(words + at) + 1;
        if (at >= size || strcmp(words + at, called) != 0)
            continue;
        AUTO_CLOSE int fd = caller_resolve(call, AT_FDCWD, called, 0);
        char script[PATH_MAX];
        trace_name_fd(fd, script);
        if (fd < 0 || strcmp(script, path) == 0)
            return 0;
        memcpy(path, script, sizeof script);
        return at;
    }
    return 0;
}

static char *read_link_of(const struct process *process, const char *name, char out[PATH_MAX])
{
    char path[48];
    (void)snprintf(path, sizeof path, "/proc/%d/%s", (int)process->id, name);
    ssize_t size = readlink(path, out, PATH_MAX - 1);
    out[GREATER(size, 0)] = '\0';
    return out;
}

static bool send_program(struct call *call, const struct process *process, uint32_t parent)
{
    static char words[TRACE_ARGV_MAX_BYTES + 1];
    static char text[2 * (size_t)PATH_MAX + sizeof words];
    size_t whole = process->stat[STAT_ARGUMENTS_END] - process->stat[STAT_ARGUMENTS];
    size_t size = LESSER(whole, TRACE_ARGV_MAX_BYTES);
    if (!process->layout || trace_read_memory(call, process->stat[STAT_ARGUMENTS], words, size) < 0) {
        trace_leave_out(TRACE_LIST_PROGRAMS);
        return false;
    }
    /* Only whole words, since a part of a secret could not be masked. */
    bool is_cut = size < whole;
    while (is_cut && size > 0 && words[size - 1])
        size--;
    /* See title.c. */
    if (size > 0 && words[size - 1])
        words[size++] = '\0';

    size_t skipped = find_script(call, process, words, size, read_link_of(process, "exe", text));
    char *end = read_link_of(process, "cwd", text + strlen(text) + 1);
    end = mempcpy(end + strlen(end) + 1, words + skipped, size - skipped);
    struct trace_record record = {.list = TRACE_LIST_PROGRAMS,
                                  .program = program_count + 1,
                                  .detail = parent | (is_cut ? TRACE_ARGV_IS_CUT : 0)};
    return trace_send(record, text, (size_t)(end - text));
}

uint32_t trace_program_of(struct call *call)
{
    struct process process;
    if (!read_caller(call, &process))
        return 0;
    if (process.stat[STAT_FLAGS] & FORKED_WITHOUT_EXEC)
        return inherited_program(&process);
    const struct exec *last = exec_of(&process);
    if (last && last->layout == process.layout)
        return last->program;
    uint32_t replaced = last ? last->program : 0;
    uint32_t parent = last ? replaced : forking_program(&process);
    uint32_t program = send_program(call, &process, parent) ? ++program_count : 0;
    execs[process.id % SLOTS] = (struct exec){
        process.id, process.stat[STAT_STARTED], now_in_ticks(), process.layout, program, replaced};
    layouts[process.layout % SLOTS] = (struct layout){process.layout, program};
    return program;
}

long observe_start(struct call *call)
{
    (void)trace_program_of(call);
    return CALL_CONTINUE;
}
