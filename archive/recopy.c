#include "archive/recopy.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include "archive/mappings.h"
#include "archive/sparse.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/pool.h"
#include "base/remove.h"
#include "base/text.h"

struct recopy {
    struct archive *archive;
    bool is_untouched;
    const char *sparse_cache;
};

/* Entries are in the order of their names, so `next` only moves on. */
static struct scan_entry *find_known(const struct scan_folder *known, size_t *next, const char *name)
{
    int order = 1;
    while (known && *next < known->count && (order = strcmp(known->entries[*next].entry.name, name)) < 0)
        ++*next;
    return order == 0 ? &known->entries[*next] : NULL;
}

/* A tree does not hold these, so a folder that was given any is made again. A security label is the system's
 * own. */
static bool has_attributes(int fd)
{
    char names[1024];
    ssize_t size = flistxattr(fd, names, sizeof names);
    if (size < 0)
        return errno != ENOTSUP;
    for (const char *name = names; name < names + size; name += strlen(name) + 1)
        if (!text_starts_with(name, "security."))
            return true;
    return false;
}

/* Those that chattr sets, and that a new folder takes from its parent. */
static int inherited_flags(int fd)
{
    const int inherited = (FS_FL_USER_MODIFIABLE & ~FS_TOPDIR_FL) | FS_NOCOW_FL | FS_CASEFOLD_FL;
    int flags = 0;
    return ioctl(fd, FS_IOC_GETFLAGS, &flags) < 0 ? 0 : flags & inherited;
}

static bool is_like_new(int fd, int parent_fd)
{
    return !has_attributes(fd) && inherited_flags(fd) == inherited_flags(parent_fd);
}

static int remove_strangers(int fd, const struct scan_folder *wanted, struct tt_error *error)
{
    AUTO_STRLIST struct strlist names = {0};
    if (fs_list(fd, &names) < 0)
        return error_errno(error, "cannot list it");
    strlist_sort(&names);
    size_t next = 0;
    for (size_t i = 0; i < names.count; i++)
        if (!find_known(wanted, &next, names.items[i]))
            TRY(remove_tree(fd, names.items[i], error));
    return 0;
}

static int recopy_leaf(struct archive *archive, int dir_fd, const struct scan_entry *known,
                       struct scan_entry *item, struct tt_error *error)
{
    const struct tree_entry *entry = &item->entry;
    struct stat status;
    bool stays = known && entry_same(&known->entry, entry) && known->entry.mtime_ns == entry->mtime_ns &&
                 fstatat(dir_fd, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                 stamp_matches(known->stamp, &status);
    if (!stays) {
        TRY(remove_tree(dir_fd, entry->name, error));
        TRY(entry_create(archive, entry, dir_fd, entry->name, entry->mtime_ns, NULL, &status, error));
    }
    item->stamp = stamp_of(&status);
    return 0;
}

/* Returns the descriptor of a plain, writable folder of that name, which is new unless one was there. */
static int open_plain_folder(int dir_fd, const char *name, struct stat *status_out, struct tt_error *error)
{
    bool is_folder =
        fstatat(dir_fd, name, status_out, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status_out->st_mode);
    AUTO_CLOSE int fd =
        is_folder && (status_out->st_mode & S_IRWXU) == S_IRWXU ? fs_open_folder(dir_fd, name) : -1;
    if (fd >= 0 && is_like_new(fd, dir_fd))
        return take_fd(&fd);
    cleanup_close(&fd);
    TRY(remove_tree(dir_fd, name, error));
    if (mkdirat(dir_fd, name, S_IRWXU) < 0 || (fd = fs_open_folder(dir_fd, name)) < 0 ||
        fstat(fd, status_out) < 0)
        return error_errno(error, "cannot create it");
    return take_fd(&fd);
}

static int recopy_entries(struct recopy recopy, int fd, const struct scan_folder *known,
                          struct scan_folder *wanted, int depth, struct tt_error *error);

/* Whether the scan's folder has exactly the entries of that tree. */
static bool lists_tree(const struct scan_folder *known, struct snapshot tree)
{
    if (known->stale || known->collapsed_at || !digest_equal(known->snapshot.tree, tree.tree) ||
        !digest_equal(known->snapshot.times, tree.times))
        return false;
    for (size_t i = 0; i < known->count; i++)
        if (known->entries[i].entry.type == ENTRY_NONE)
            return false;
    return true;
}

/* scan_folder_from_tree, without the archive. It takes over the names. */
static int folder_from_known(struct scan_folder *known, struct scan_folder **out, struct tt_error *error)
{
    struct scan_folder *folder = *out = calloc(1, sizeof *folder);
    TRY(allocated(folder, error));
    folder->entries = calloc(known->count + 1, sizeof *folder->entries);
    TRY(allocated(folder->entries, error));
    for (; folder->count < known->count; folder->count++)
        folder->entries[folder->count].entry = known->entries[folder->count].entry;
    folder->names = TAKE(known->names);
    folder->snapshot = known->snapshot;
    return 0;
}

/* One that is right is left alone, so that its stamp can vouch for its names next time. */
static int finish_folder(int fd, struct scan_entry *item, struct tt_error *error)
{
    const struct tree_entry *entry = &item->entry;
    const struct timespec times[2] = {{.tv_nsec = UTIME_NOW}, clock_to_timespec(entry->mtime_ns)};
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_errno(error, "cannot examine it");
    bool has_mode = (status.st_mode & ALLPERMS) == entry->mode;
    if (has_mode && clock_from_timespec(status.st_mtim) == entry->mtime_ns)
        item->folder->stamp = stamp_settled(stamp_of(&status), stamp_horizon_now());
    else if ((!has_mode && fchmod(fd, entry->mode) < 0) || futimens(fd, times) < 0)
        return error_errno(error, "cannot set its mode and time");
    return 0;
}

static int recopy_folder(struct recopy recopy, int dir_fd, struct scan_entry *known, struct scan_entry *item,
                         int depth, struct tt_error *error)
{
    const struct tree_entry *entry = &item->entry;
    struct stat status;
    /* It is gone if a folder above it had to be made again. */
    if (recopy.is_untouched && known && entry_same(&known->entry, entry) &&
        known->entry.mtime_ns == entry->mtime_ns && digest_equal(known->entry.times, entry->times) &&
        fstatat(dir_fd, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        item->folder = TAKE(known->folder);
        return 0;
    }
    AUTO_CLOSE int fd = open_plain_folder(dir_fd, entry->name, &status, error);
    TRY(fd);
    struct scan_folder *before = known ? known->folder : NULL;
    /* If it stays collapsed, nothing in it is known, and all is rewritten. */
    (void)sparse_expand(before, recopy.sparse_cache);
    bool is_listed = before && lists_tree(before, entry_snapshot(entry));
    TRY(is_listed
            ? folder_from_known(before, &item->folder, error)
            : scan_folder_from_tree(recopy.archive, entry_snapshot(entry), depth, &item->folder, error));
    if (!is_listed || !stamp_matches(before->stamp, &status))
        TRY(remove_strangers(fd, item->folder, error));
    TRY(recopy_entries(recopy, fd, before, item->folder, depth, error));
    return finish_folder(fd, item, error);
}

static int recopy_entry(struct recopy recopy, int dir_fd, struct scan_entry *known, struct scan_entry *item,
                        int depth, struct tt_error *error)
{
    int code = item->entry.type == ENTRY_FOLDER ? recopy_folder(recopy, dir_fd, known, item, depth + 1, error)
                                                : recopy_leaf(recopy.archive, dir_fd, known, item, error);
    return code < 0 ? error_prefix(error, code, "%s", item->entry.name) : 0;
}

static int recopy_entries(struct recopy recopy, int fd, const struct scan_folder *known,
                          struct scan_folder *wanted, int depth, struct tt_error *error)
{
    size_t next = 0;
    for (struct scan_entry *item = wanted->entries; item < wanted->entries + wanted->count; item++)
        TRY(recopy_entry(recopy, fd, find_known(known, &next, item->entry.name), item, depth, error));
    return 0;
}

/* One entry of the root. The first task adds the others, which follow it in memory. */
struct root_task {
    struct pool_task base;
    struct recopy recopy;
    int fd;
    struct scan_entry *known;
    struct scan_entry *item;
    size_t others;
};

static int run_root_task(struct pool *pool, struct pool_task *base, struct tt_error *error)
{
    struct root_task *task = (struct root_task *)base;
    for (size_t i = task->others; i > 0; i--)
        pool_add(pool, &task[i].base);
    return pool_has_failed(pool) ? 0
                                 : recopy_entry(task->recopy, task->fd, task->known, task->item, 0, error);
}

static int recopy_on_all_cores(struct recopy recopy, int fd, const struct scan_folder *known,
                               struct scan_folder *wanted, struct tt_error *error)
{
    if (wanted->count == 0)
        return 0;
    AUTO_FREE struct root_task *tasks = calloc(wanted->count, sizeof *tasks);
    TRY(allocated(tasks, error));
    for (size_t i = 0; i < wanted->count; i++) {
        struct scan_entry *item = &wanted->entries[i];
        tasks[i] = (struct root_task){{run_root_task}, recopy, fd, scan_find(known, item->entry.name), item};
    }
    tasks->others = wanted->count - 1;
    return pool_run(&tasks->base, error);
}

static int recopy_root(struct recopy recopy, struct snapshot snapshot, int root_fd, const struct scan *known,
                       struct scan *out, struct tt_error *error)
{
    AUTO_CLOSE int parent_fd = fs_open_folder(root_fd, "..");
    if (!is_like_new(root_fd, parent_fd))
        return error_set(error, TT_UNSUPPORTED, "the folder has extended attributes or flags");
    TRY(scan_folder_from_tree(recopy.archive, snapshot, 0, &out->root, error));
    TRY(remove_strangers(root_fd, out->root, error));
    TRY(recopy_on_all_cores(recopy, root_fd, known->root, out->root, error));
    return futimens(root_fd, NULL) < 0 ? error_errno(error, "cannot set the folder's time") : 0;
}

static int recopy_with(struct recopy recopy, struct snapshot snapshot, int root_fd, struct scan *scan,
                       struct tt_error *error)
{
    CLEANUP(scan_free) struct scan known = *scan;
    /* The folders that are taken over have their names in the file. */
    *scan = (struct scan){.file = known.file};
    known.file = (struct buffer){0};
    int code = recopy_root(recopy, snapshot, root_fd, &known, scan, error);
    if (code < 0)
        scan_free(scan);
    else
        scan_settle(scan, archive_generation(recopy.archive), mappings_show_in_folder(root_fd));
    return code;
}

int recopy_tree(struct archive *archive, struct snapshot snapshot, int root_fd, struct scan *scan,
                struct tt_error *error)
{
    return recopy_with((struct recopy){archive}, snapshot, root_fd, scan, error);
}

int recopy_untouched_tree(struct archive *archive, struct snapshot snapshot, int root_fd, struct scan *scan,
                          const char *sparse_cache, struct tt_error *error)
{
    return recopy_with((struct recopy){archive, true, sparse_cache}, snapshot, root_fd, scan, error);
}
