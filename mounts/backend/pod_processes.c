/* The processes that commands have in a lasting pod. */
#include "mounts/backend/pod.h"

#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "mounts/guest/protocol.h"

enum {
    COMMAND_SHOWN_MAX_BYTES = 512,
};

struct process_status {
    bool has_idle_name;
    long parent;
    bool is_launcher; /* bubblewrap, or an init that has yet to empty its bounding set */
};

static ssize_t read_about(const struct pod *pod, long pid, const char *name, char *out, size_t room)
{
    char path[64];
    (void)snprintf(path, sizeof path, "%ld/%s", pid, name);
    AUTO_CLOSE int fd = openat(pod->proc_fd, path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : fs_read_full(fd, out, room - 1);
    out[GREATER(size, 0)] = '\0';
    return size;
}

static unsigned long long number_after(const char *text, const char *key, int base)
{
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, base) : 0;
}

static struct process_status status_of(const struct pod *pod, long pid)
{
    char text[16384];
    (void)read_about(pod, pid, "status", text, sizeof text);
    return (struct process_status){text_starts_with(text, "Name:\t" GUEST_IDLE_NAME "\n"),
                                   (long)number_after(text, "\nPPid:", 10),
                                   number_after(text, "\nCapBnd:", 16) >> CAP_SYS_ADMIN & 1};
}

/* A command can take any name, but it can neither regain a capability nor become a launcher's child. A
 * process that has just gone counts too, since it may have forked first. */
static bool is_of_command(const struct pod *pod, long pid)
{
    struct process_status status = status_of(pod, pid);
    struct process_status parent = status_of(pod, status.parent);
    if (status.is_launcher || parent.is_launcher)
        return false;
    return !parent.has_idle_name || !status_of(pod, parent.parent).is_launcher;
}

static int list_process(const struct pod *pod, long pid, json_t *out, struct tt_error *error)
{
    char words[COMMAND_SHOWN_MAX_BYTES];
    ssize_t size = read_about(pod, pid, "cmdline", words, sizeof words);
    if (size <= 0)
        return 0;
    while (size > 0 && !words[size - 1])
        size--;
    for (char *gap = words; (gap = memchr(gap, '\0', (size_t)(words + size - gap)));)
        *gap = ' ';
    return json_append(out, json_pack("{sI so}", "pid", (json_int_t)pid, "command", json_text(words)), error);
}

/* Returns how many there are, and lists them unless `out` is NULL. */
static int find_processes(const struct pod *pod, json_t *out, struct tt_error *error)
{
    if (!(pod->handle.namespaces & CLONE_NEWPID))
        return 0;
    AUTO_STRLIST struct strlist names = {0};
    AUTO_CLOSE int listing = fs_open_folder(pod->proc_fd, ".");
    if (listing < 0 || fs_list(listing, &names) < 0)
        return error_errno(error, "cannot list the branch's processes");
    int count = 0;
    STRLIST_EACH(name, &names) {
        long pid = strtol(name, NULL, 10);
        if (pid <= 1 || !is_of_command(pod, pid))
            continue;
        count++;
        if (out)
            TRY(list_process(pod, pid, out, error));
    }
    return count;
}

int pod_is_empty(const char *folder, struct tt_error *error)
{
    CLEANUP(pod_leave) struct pod pod = POD_INIT;
    TRY(pod_find(folder, &pod, error));
    int count = find_processes(&pod, NULL, error);
    /* What had just gone may have been a sandbox's own. */
    if (count > 0)
        count = find_processes(&pod, NULL, error);
    return count < 0 ? count : count == 0;
}

int pod_list_processes(const struct pod *pod, json_t **out, struct tt_error *error)
{
    AUTO_JSON json_t *processes = json_array();
    TRY(allocated(processes, error));
    TRY(find_processes(pod, processes, error));
    *out = TAKE(processes);
    return 0;
}
