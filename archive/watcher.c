#include "archive/watcher.h"

#define HASH_NONFATAL_OOM 1
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/fanotify.h>
#include <sys/statfs.h>
#include <uthash.h>

#include "archive/mappings.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/pool.h"

#define EVENTS_OF_ALL (FAN_ATTRIB | FAN_MODIFY | FAN_MOVE_SELF | FAN_DELETE_SELF)
#define EVENTS_OF_FOLDERS (EVENTS_OF_ALL | FAN_CREATE | FAN_DELETE | FAN_MOVE | FAN_ONDIR)

enum {
    /* A mark costs as much as five calls of stat, and each reader of the file spoils it. So an entry gets one
     * after so many captures without an event. */
    FIRST_WAIT = 2,
    LATER_WAIT = 6,
    /* The queue holds 16,384 by default. A writer that outruns the reading must not hold up the capture. */
    EVENTS_MAX = 65536,
    ZFS_MAGIC = 0x2fc12fc1,
};

struct watched {
    struct watcher *watcher;
    struct watched *folder;
    struct watched *next; /* of all */
    uint64_t key;         /* of the inode that was marked last, or 0 */
    uint8_t wait;
    bool is_marked;
    bool has_busy_contents;
};

/* One name that a marked inode has, or had. */
struct mark {
    uint64_t key;
    struct watched *entry;
    struct mark *other_name;
    UT_hash_handle hh; /* only the first name is in the table */
};

struct watcher {
    struct watched root;
    int mounts_fd;
    dev_t device;
    pthread_mutex_t mutex; /* guards the rest during a capture */
    int fd;                /* -1 until the first mark */
    atomic_bool is_full;   /* no more marks can be had */
    struct mark *marks;
    size_t size;             /* of the entries and marks together */
    struct buffer busy_keys; /* each counts as an event */
};

struct watcher *watcher_new(void)
{
    struct watcher *watcher = malloc(sizeof *watcher);
    if (watcher)
        *watcher = (struct watcher){{watcher}, -1, 0, PTHREAD_MUTEX_INITIALIZER, -1};
    return watcher;
}

void watcher_free(struct watcher *watcher)
{
    if (!watcher)
        return;
    struct mark *first = watcher->marks;
    HASH_CLEAR(hh, watcher->marks);
    while (first) {
        struct mark *name = first;
        first = first->hh.next;
        for (struct mark *next = NULL; name; name = next) {
            next = name->other_name;
            free(name);
        }
    }
    for (struct watched *entry = watcher->root.next, *next = NULL; entry; entry = next) {
        next = entry->next;
        free(entry);
    }
    cleanup_close(&watcher->fd);
    cleanup_close(&watcher->mounts_fd);
    buffer_free(&watcher->busy_keys);
    free(watcher);
}

struct watched *watcher_root(struct watcher *watcher)
{
    return &watcher->root;
}

struct watched *watcher_add(struct watched *folder)
{
    struct watched *entry = folder ? malloc(sizeof *entry) : NULL;
    if (!entry)
        return NULL;
    struct watcher *watcher = folder->watcher;
    HOLD(&watcher->mutex);
    *entry = (struct watched){watcher, folder, watcher->root.next, .wait = FIRST_WAIT};
    watcher->root.next = entry;
    watcher->size++;
    return entry;
}

bool watcher_is_outgrown(const struct watcher *watcher, size_t entries)
{
    return watcher->size > 4 * entries + 4096;
}

bool watched_is_quiet(const struct watched *entry)
{
    return entry && entry->is_marked && !entry->has_busy_contents;
}

void watched_reset(struct watched *entry)
{
    if (!entry)
        return;
    entry->is_marked = false;
    entry->wait = entry->key ? LATER_WAIT : FIRST_WAIT;
}

void watched_set_contents(struct watched *folder, bool are_quiet)
{
    if (folder)
        folder->has_busy_contents = !are_quiet;
}

/* FNV-1a, and never 0. Two inodes with one key only share their events. */
static uint64_t key_of(const struct file_handle *handle)
{
    uint64_t key = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < handle->handle_bytes; i++)
        key = (key ^ handle->f_handle[i]) * UINT64_C(0x100000001b3);
    return key | UINT64_C(1) << 63;
}

static struct mark *find_mark(const struct watcher *watcher, uint64_t key)
{
    struct mark *mark = NULL;
    HASH_FIND(hh, watcher->marks, &key, sizeof key, mark);
    return mark;
}

/* False if the inode is unknown. */
static bool notice(struct watcher *watcher, uint64_t key)
{
    const struct mark *first = find_mark(watcher, key);
    for (const struct mark *name = first; name; name = name->other_name) {
        watched_reset(name->entry);
        for (struct watched *folder = name->entry->folder; folder; folder = folder->folder)
            folder->has_busy_contents = true;
    }
    return first != NULL;
}

/* The kernel aligns its records to four bytes only. One for an overflow has no handle. */
static bool notice_event(struct watcher *watcher, const char *event, size_t size)
{
    size_t offset = sizeof(struct fanotify_event_metadata) + sizeof(struct fanotify_event_info_fid);
    return size > offset && notice(watcher, key_of((const void *)(event + offset)));
}

/* False if some were lost, or not understood. */
static bool read_events(struct watcher *watcher)
{
    bool whole = !watcher->busy_keys.failed;
    for (size_t i = 0; i < watcher->busy_keys.size / sizeof(uint64_t); i++)
        (void)notice(watcher, ((const uint64_t *)(const void *)watcher->busy_keys.data)[i]);
    buffer_free(&watcher->busy_keys);
    for (size_t count = 0; watcher->fd >= 0 && count < EVENTS_MAX;) {
        uint32_t words[4096];
        ssize_t size = read(watcher->fd, words, sizeof words);
        if (size <= 0)
            return whole && size < 0 && errno == EAGAIN;
        for (size_t at = 0; at < (size_t)size; count++) {
            uint32_t event_size = words[at / sizeof *words];
            whole &= notice_event(watcher, (const char *)words + at, event_size);
            at += event_size;
        }
    }
    return watcher->fd < 0;
}

/* Those that no other machine or layer writes to, and where a mapping counts as a writer. */
static bool is_watchable(int fd)
{
    struct statfs status;
    uint32_t type = fstatfs(fd, &status) == 0 ? (uint32_t)status.f_type : 0;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == F2FS_SUPER_MAGIC || type == ZFS_MAGIC;
}

bool watcher_catch_up(struct watcher *watcher, int root_fd)
{
    struct stat status;
    bool suits = is_watchable(root_fd) && fstat(root_fd, &status) == 0;
    if (suits && watcher->mounts_fd < 0)
        watcher->mounts_fd = open("/proc/self/mounts", O_RDONLY | O_CLOEXEC);
    suits &= watcher->mounts_fd >= 0;
    /* A mount raises no event for what it covers. */
    bool same_mounts = suits && poll(&(struct pollfd){watcher->mounts_fd, POLLPRI}, 1, 0) == 0;
    if (!read_events(watcher) || !same_mounts)
        for (struct watched *entry = watcher->root.next; entry; entry = entry->next)
            watched_reset(entry);
    watcher->device = suits ? status.st_dev : 0;
    return suits;
}

/* Returns the descriptor to mark with, or -1. */
static int register_name(struct watched *entry, uint64_t key)
{
    struct watcher *watcher = entry->watcher;
    HOLD(&watcher->mutex);
    if (watcher->fd < 0)
        watcher->fd = fanotify_init(FAN_CLASS_NOTIF | FAN_REPORT_FID | FAN_NONBLOCK | FAN_CLOEXEC, O_RDONLY);
    watcher->is_full |= watcher->fd < 0;
    if (watcher->fd < 0 || entry->key == key)
        return watcher->fd;
    struct mark *mark = malloc(sizeof *mark);
    if (!mark)
        return -1;
    struct mark *first = find_mark(watcher, key);
    *mark = (struct mark){key, entry, first ? first->other_name : NULL};
    if (first)
        first->other_name = mark;
    else
        HASH_ADD(hh, watcher->marks, key, sizeof key, mark);
    if (!first && !mark->hh.tbl) {
        free(mark);
        return -1;
    }
    watcher->size++;
    entry->key = key;
    return watcher->fd;
}

static bool add_mark(struct watcher *watcher, int group_fd, uint64_t events, int dir_fd, const char *name)
{
    if (fanotify_mark(group_fd, FAN_MARK_ADD | FAN_MARK_DONT_FOLLOW, events, dir_fd, name) == 0)
        return true;
    watcher->is_full |= errno == ENOSPC;
    return false;
}

/* The mark comes before the checks, so that what they miss is an event. This open must not be one. */
static bool mark_file(struct watched *entry, int group_fd, int dir_fd, const char *name, struct stat *status)
{
    (void)fanotify_mark(group_fd, FAN_MARK_REMOVE | FAN_MARK_DONT_FOLLOW, FAN_OPEN, dir_fd, name);
    AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd >= 0 && add_mark(entry->watcher, group_fd, EVENTS_OF_ALL | FAN_OPEN, fd, NULL) &&
           mappings_have_no_writer(fd) && fstat(fd, status) == 0;
}

static bool mark(struct watched *entry, int dir_fd, const char *name, const struct stat *status)
{
    struct watcher *watcher = entry->watcher;
    union {
        struct file_handle handle;
        char space[sizeof(struct file_handle) + MAX_HANDLE_SZ];
    } id = {.handle.handle_bytes = MAX_HANDLE_SZ};
    int mount_id = 0;
    int group_fd = name_to_handle_at(dir_fd, name, &id.handle, &mount_id, 0) == 0
                       ? register_name(entry, key_of(&id.handle))
                       : -1;
    if (group_fd < 0)
        return false;
    struct stat now;
    uint64_t events = S_ISDIR(status->st_mode) ? EVENTS_OF_FOLDERS : EVENTS_OF_ALL;
    bool is_marked = S_ISREG(status->st_mode) ? mark_file(entry, group_fd, dir_fd, name, &now)
                                              : add_mark(watcher, group_fd, events, dir_fd, name) &&
                                                    fstatat(dir_fd, name, &now, AT_SYMLINK_NOFOLLOW) == 0;
    if (is_marked && now.st_ino == status->st_ino &&
        clock_from_timespec(now.st_ctim) == clock_from_timespec(status->st_ctim))
        return true;
    /* Its other names were without the event for an open meanwhile. */
    HOLD(&watcher->mutex);
    buffer_add(&watcher->busy_keys, &entry->key, sizeof entry->key);
    return false;
}

void watched_confirm(struct watched *entry, int dir_fd, const char *name, const struct stat *status)
{
    if (!entry || entry->is_marked || entry->watcher->is_full || status->st_dev != entry->watcher->device ||
        --entry->wait > 0)
        return;
    entry->is_marked = mark(entry, dir_fd, name, status);
    entry->wait = LATER_WAIT;
}
