/* Records the files that a command opens, and those that it changes by name. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "mounts/guest/trace.h"

enum {
    LOOKUPS_MAX = 64,
    RECENT_SLOTS = 1 << 16,
};

/* A path without links, as far as it exists; empty if even that is not known. */
struct place {
    char path[PATH_MAX];
    int lookups;
};

static TRACE_TABLE uint64_t recent[RECENT_SLOTS];

void trace_reset_files(void)
{
    trace_clear(recent, sizeof recent);
}

static bool is_hidden(const char *path)
{
    const char *hidden = trace_paths();
    while (*(hidden += strlen(hidden) + 1))
        if (trace_is_within(path, hidden))
            return true;
    return false;
}

static bool hides_any(void)
{
    return trace_paths()[strlen(trace_paths()) + 1] != '\0';
}

static bool is_of_system(const char *path)
{
    static const char *const folders[] = {"/usr", "/etc",   "/bin",   "/sbin",
                                          "/lib", "/lib32", "/lib64", "/libx32"};
    if (path[0] != '/' || trace_is_within(path, trace_paths()) || is_hidden(path))
        return path[0] != '/';
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (trace_is_within(path, folders[i]))
            return true;
    return trace_is_virtual(path);
}

static void add_name(struct place *place, const char *name)
{
    size_t size = strcmp(place->path, "/") == 0 ? 0 : strlen(place->path);
    if (place->path[0])
        (void)snprintf(place->path + size, sizeof place->path - size, "/%s", name);
}

static int locate(struct call *call, int dir_fd, char *path, int flags, struct place *out);

/* A link to nothing says where a file would be made. */
static void locate_target(struct call *call, int link_fd, struct place *out)
{
    char target[PATH_MAX] = "";
    trace_name_fd(link_fd, out->path);
    char *slash = strrchr(out->path, '/');
    if (!slash || readlinkat(link_fd, "", target, sizeof target - 1) <= 0)
        return;
    if (target[0] != '/') {
        slash[1] = '\0';
        add_name(out, target);
        memcpy(target, out->path, sizeof target);
    }
    AUTO_CLOSE UNUSED int fd = locate(call, AT_FDCWD, target, 0, out);
}

static void locate_by_folder(struct call *call, int dir_fd, char *path, struct place *out)
{
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/'; size--)
        path[size - 1] = '\0';
    char *slash = strrchr(path, '/');
    char top[] = {slash ? '/' : '.', '\0'};
    if (slash)
        *slash = '\0';
    AUTO_CLOSE UNUSED int fd = locate(call, dir_fd, slash && slash > path ? path : top, 0, out);
    add_name(out, slash ? slash + 1 : path);
}

/* Returns as caller_resolve does, and spoils `path`. */
static int locate(struct call *call, int dir_fd, char *path, int flags, struct place *out)
{
    int fd = caller_resolve(call, dir_fd, path, flags);
    trace_name_fd(fd, out->path);
    if (fd >= 0 || !path[0] || ++out->lookups > LOOKUPS_MAX)
        return fd;
    AUTO_CLOSE int link_fd =
        flags & AT_SYMLINK_NOFOLLOW ? -1 : caller_resolve(call, dir_fd, path, AT_SYMLINK_NOFOLLOW);
    if (link_fd >= 0)
        locate_target(call, link_fd, out);
    else
        locate_by_folder(call, dir_fd, path, out);
    return fd;
}

/* It drops what repeats the last record about that path, so that a loop does not use up the list. */
static void send_path(struct call *call, enum trace_list list, uint32_t detail, const char *path)
{
    struct trace_record record = {.list = list, .program = trace_program_of(call), .detail = detail};
    size_t size = strlen(path) + 1;
    uint64_t key = trace_hash(path, size) + list;
    uint64_t whole = key ^ trace_hash(&record, sizeof record);
    if (recent[key % RECENT_SLOTS] != whole)
        (void)trace_send(record, path, size);
    recent[key % RECENT_SLOTS] = whole;
}

static enum trace_read judge_read(const struct call *call, int fd, const char *path)
{
    if (fd < 0 || is_hidden(path) || faccessat(AT_FDCWD, path_of_fd(fd).text, R_OK, AT_EACCESS) < 0)
        return TRACE_READ_DENIED;
    /* Landlock does not say what it would allow. */
    bool is_sure = !call->job->landlock || landlock_is_writable(call->job->landlock, fd);
    return is_sure ? TRACE_READ_ALLOWED : TRACE_READ_UNKNOWN;
}

static void note_read(struct call *call, int fd, const char *path)
{
    struct stat status;
    bool is_file = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    if (!is_of_system(path) && (is_file || fd == -EACCES || is_hidden(path)))
        send_path(call, TRACE_LIST_READS, judge_read(call, fd, path), path);
}

static void note_write(struct call *call, int fd, const char *path, uint32_t detail)
{
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 1)
        detail |= TRACE_WRITE_HAS_LINKS;
    if (path[0] == '/' && (!trace_is_virtual(path) || trace_is_within(path, trace_paths())))
        send_path(call, TRACE_LIST_WRITES, detail, path);
}

/* Most opens are of the system's files, and the kernel resolves a path much faster than caller_resolve. */
static bool is_plainly_of_system(const char *path)
{
    if (path[0] != '/' || trace_is_virtual(path) || !is_of_system(path))
        return false;
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT && !strstr(path, "/..");
    char real[PATH_MAX];
    trace_name_fd(fd, real);
    return is_of_system(real);
}

static bool read_path(const struct call *call, uint64_t address, enum trace_list list, char out[PATH_MAX])
{
    long size = trace_read_text(call, address, out, PATH_MAX);
    if (size == -EPERM)
        trace_leave_out(list);
    return size >= 0;
}

static long observe_opening(struct call *call, int dir_fd, uint64_t address, int flags)
{
    bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC));
    bool reads = (flags & O_ACCMODE) != O_WRONLY && !(flags & (O_TRUNC | O_EXCL));
    char path[PATH_MAX];
    if (!read_path(call, address, writes ? TRACE_LIST_WRITES : TRACE_LIST_READS, path) ||
        (!writes && is_plainly_of_system(path)))
        return CALL_CONTINUE;
    struct place place;
    place.lookups = 0;
    AUTO_CLOSE int fd = locate(call, dir_fd, path, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0, &place);
    if (reads && (fd != -ENOENT || hides_any()))
        note_read(call, fd, place.path);
    if (writes && (fd >= 0 || (flags & O_CREAT)))
        note_write(call, fd, place.path, 0);
    return CALL_CONTINUE;
}

long observe_open(struct call *call)
{
    return observe_opening(call, AT_FDCWD, call->args[0], (int)call->args[1]);
}

long observe_openat(struct call *call)
{
    return observe_opening(call, (int)call->args[0], call->args[1], (int)call->args[2]);
}

static long observe_change(struct call *call, int dir_fd, uint64_t address, int flags, uint32_t detail)
{
    char path[PATH_MAX];
    struct place place = {0};
    if (!read_path(call, address, TRACE_LIST_WRITES, path))
        return CALL_CONTINUE;
    AUTO_CLOSE int fd = locate(call, dir_fd, path, flags, &place);
    note_write(call, flags & AT_SYMLINK_NOFOLLOW ? -1 : fd, place.path, detail);
    return CALL_CONTINUE;
}

long observe_file(struct call *call)
{
    return observe_change(call, AT_FDCWD, call->args[0], 0, 0);
}

long observe_file_at(struct call *call)
{
    return observe_change(call, (int)call->args[0], call->args[1], 0, 0);
}

long observe_descriptor(struct call *call)
{
    AUTO_CLOSE int fd = caller_open_fd(call, (int)call->args[0]);
    char path[PATH_MAX];
    trace_name_fd(fd, path);
    note_write(call, fd, path, 0);
    return CALL_CONTINUE;
}

long observe_name(struct call *call)
{
    return observe_change(call, AT_FDCWD, call->args[0], AT_SYMLINK_NOFOLLOW, 0);
}

long observe_name_at(struct call *call)
{
    return observe_change(call, (int)call->args[0], call->args[1], AT_SYMLINK_NOFOLLOW, 0);
}

long observe_symlink(struct call *call)
{
    return observe_change(call, AT_FDCWD, call->args[1], AT_SYMLINK_NOFOLLOW, 0);
}

long observe_symlinkat(struct call *call)
{
    return observe_change(call, (int)call->args[1], call->args[2], AT_SYMLINK_NOFOLLOW, 0);
}

/* The old name counts as read, or a file could be read unseen under its new one. */
static void observe_old_name(struct call *call, int dir_fd, uint64_t address, int flags)
{
    char path[PATH_MAX];
    struct place place = {0};
    if (!read_path(call, address, TRACE_LIST_READS, path))
        return;
    AUTO_CLOSE int fd = locate(call, dir_fd, path, flags, &place);
    note_read(call, fd, place.path);
}

long observe_link(struct call *call)
{
    observe_old_name(call, AT_FDCWD, call->args[0], AT_SYMLINK_NOFOLLOW);
    return observe_change(call, AT_FDCWD, call->args[1], AT_SYMLINK_NOFOLLOW, 0);
}

long observe_linkat(struct call *call)
{
    observe_old_name(call, (int)call->args[0], call->args[1],
                     call->args[4] & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW);
    return observe_change(call, (int)call->args[2], call->args[3], AT_SYMLINK_NOFOLLOW, 0);
}

long observe_rename(struct call *call)
{
    (void)observe_change(call, AT_FDCWD, call->args[0], AT_SYMLINK_NOFOLLOW, TRACE_WRITE_MOVES);
    return observe_change(call, AT_FDCWD, call->args[1], AT_SYMLINK_NOFOLLOW, TRACE_WRITE_MOVES);
}

long observe_renameat(struct call *call)
{
    (void)observe_change(call, (int)call->args[0], call->args[1], AT_SYMLINK_NOFOLLOW, TRACE_WRITE_MOVES);
    return observe_change(call, (int)call->args[2], call->args[3], AT_SYMLINK_NOFOLLOW, TRACE_WRITE_MOVES);
}
