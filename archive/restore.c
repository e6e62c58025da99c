#include "archive/restore.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/fs.h"

struct restore {
    struct archive *archive;
    struct buffer path; /* of the entry in hand */
    struct new_times times;
    struct temporary_name temporary;
    struct progress progress;
    const struct aliases *aliases;
};

/* One name of a folder, as it is and as it should be. Either may be NULL, and `dir_fd` is -1 in a dry run. */
struct pair {
    struct scan_entry *now;
    const struct tree_entry *wanted;
    int dir_fd;
    int depth;
};

typedef int (*pair_fn)(struct restore *restore, struct pair pair, struct tt_error *error);

static void restore_free(struct restore *restore)
{
    buffer_free(&restore->path);
    new_times_free(&restore->times);
    progress_end(&restore->progress);
}

static enum entry_type type_now(struct pair pair)
{
    return pair.now ? pair.now->entry.type : ENTRY_NONE;
}

static enum entry_type type_wanted(struct pair pair)
{
    return pair.wanted ? pair.wanted->type : ENTRY_NONE;
}

static const char *name_of(struct pair pair)
{
    return pair.now ? pair.now->entry.name : pair.wanted->name;
}

/* Calls `on_pair` for each name that differs. `now` and `wanted` may each be NULL, for an empty folder. */
static int each_difference(struct restore *restore, struct scan_folder *now, const struct snapshot *wanted,
                           int dir_fd, int depth, pair_fn on_pair, struct tt_error *error)
{
    CLEANUP(tree_free) struct tree tree = {0};
    if (wanted)
        TRY(tree_load(restore->archive, *wanted, depth, &tree, error));
    size_t now_count = now ? now->count : 0;
    size_t above = restore->path.size;
    for (size_t i = 0, j = 0; i < now_count || j < tree.count;) {
        int order = i < now_count ? -1 : 1;
        if (i < now_count && j < tree.count)
            order = strcmp(now->entries[i].entry.name, tree.entries[j].name);
        struct pair pair = {order <= 0 ? &now->entries[i++] : NULL, order >= 0 ? &tree.entries[j++] : NULL,
                            dir_fd, depth};
        if (pair.now && pair.wanted && entry_same(&pair.now->entry, pair.wanted) && !pair.now->needs_time)
            continue;
        /* What was left out matters only if its name is needed, or if its folder goes. */
        if (type_now(pair) == ENTRY_NONE && !pair.wanted && wanted)
            continue;
        buffer_add_text(&restore->path, above ? "/" : "");
        buffer_add_text(&restore->path, name_of(pair));
        TRY(buffer_check(&restore->path, error));
        TRY(on_pair(restore, pair, error));
        buffer_truncate(&restore->path, above);
    }
    return 0;
}

static int descend(struct restore *restore, struct pair pair, int fd, pair_fn on_pair, struct tt_error *error)
{
    struct scan_folder *now = type_now(pair) == ENTRY_FOLDER ? pair.now->folder : NULL;
    if (type_wanted(pair) != ENTRY_FOLDER)
        return now ? each_difference(restore, now, NULL, fd, pair.depth + 1, on_pair, error) : 0;
    struct snapshot wanted = entry_snapshot(pair.wanted);
    return each_difference(restore, now, &wanted, fd, pair.depth + 1, on_pair, error);
}

/* Makes the next capture read it again. The item may be NULL. */
static void distrust(struct scan_entry *item)
{
    if (item)
        item->stamp = (struct stamp){0};
    if (item && item->folder)
        item->folder->stale = true;
}

static int distrust_pair(struct restore *restore, struct pair pair, struct tt_error *error)
{
    distrust(pair.now);
    return type_now(pair) == ENTRY_FOLDER ? descend(restore, pair, -1, distrust_pair, error) : 0;
}

int restore_distrust(struct archive *archive, struct scan *scan, const struct snapshot *target,
                     struct tt_error *error)
{
    CLEANUP(restore_free) struct restore restore = {archive};
    scan->root->stale = true;
    return each_difference(&restore, scan->root, target, -1, 0, distrust_pair, error);
}

/* A socket or a FIFO holds no bytes, so nothing is lost with it. */
static bool is_disposable(const struct scan_entry *item)
{
    return item->omission == OMITTED_GONE || item->omission == OMITTED_SOCKET ||
           item->omission == OMITTED_FIFO;
}

/* The entry, or one inside it, that has to stay; NULL if there is none. */
static const struct scan_entry *find_keeper(const struct scan_entry *item)
{
    if (item->entry.type == ENTRY_NONE)
        return is_disposable(item) ? NULL : item;
    const struct scan_entry *keeper = NULL;
    for (size_t i = 0; item->folder && i < item->folder->count && !keeper; i++)
        keeper = find_keeper(&item->folder->entries[i]);
    return keeper;
}

static int check_pair(struct restore *restore, struct pair pair, struct tt_error *error)
{
    if (!pair.now || !pair.wanted)
        return 0;
    if (type_now(pair) == ENTRY_FOLDER && type_wanted(pair) == ENTRY_FOLDER)
        return descend(restore, pair, -1, check_pair, error);
    const struct scan_entry *keeper = find_keeper(pair.now);
    if (!keeper)
        return 0;
    return error_set(
        error, TT_CONFLICT,
        "%s would be replaced, and '%s' there is not in the archive (%s); move or delete it first",
        restore->path.data, keeper->entry.name, omission_reason(keeper->omission));
}

int restore_check(struct archive *archive, struct scan *scan, struct snapshot target, struct tt_error *error)
{
    CLEANUP(restore_free) struct restore restore = {archive};
    return each_difference(&restore, scan->root, &target, -1, 0, check_pair, error);
}

static int fail(struct restore *restore, const char *action, struct tt_error *error)
{
    return error_errno(error, "cannot %s %s", action, buffer_text(&restore->path));
}

static int changed_meanwhile(struct restore *restore, struct tt_error *error)
{
    return error_set(error, TT_CONFLICT, "%s changed during the restore, and was left alone; try again",
                     buffer_text(&restore->path));
}

/* For a file whose stamp does not vouch for it. That alone is no conflict: the ctime also changes when
 * another link to the file is replaced. */
static int check_same_bytes(struct restore *restore, struct pair pair, struct tt_error *error)
{
    struct stat status;
    AUTO_CLOSE int fd =
        openat(pair.dir_fd, name_of(pair), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 && errno == EACCES && !(pair.now->entry.mode & S_IRUSR))
        return 0; /* the capture unlocked it */
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(restore, "examine", error);
    struct content content = {0};
    if (S_ISREG(status.st_mode) &&
        !aliases_resolve(restore->aliases, restore->path.data, fd, &status, &content))
        TRY(content_store_file(restore->archive, &(struct content_source){fd, &status}, &content, error));
    return content_equal(content, pair.now->entry.content) ? 0 : changed_meanwhile(restore, error);
}

static int check_unchanged(struct restore *restore, struct pair pair, struct tt_error *error)
{
    struct stat status;
    if (fstatat(pair.dir_fd, name_of(pair), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : fail(restore, "examine", error);
    bool same = S_ISSOCK(status.st_mode) || S_ISFIFO(status.st_mode);
    if (type_now(pair) != ENTRY_NONE)
        same = status.st_ino == pair.now->stamp.inode &&
               (uint64_t)status.st_size == pair.now->entry.content.size &&
               clock_from_timespec(status.st_mtim) == pair.now->entry.mtime_ns;
    if (!same)
        return changed_meanwhile(restore, error);
    bool in_doubt = type_now(pair) == ENTRY_FILE && !stamp_matches(pair.now->stamp, &status);
    return in_doubt ? check_same_bytes(restore, pair, error) : 0;
}

static int write_leaf(struct restore *restore, struct pair pair, struct tt_error *error)
{
    int64_t mtime_ns = new_times_get(&restore->times, pair.wanted->mtime_ns);
    int code = entry_create_replacement(restore->archive, pair.wanted, pair.dir_fd, restore->temporary.text,
                                        mtime_ns, &restore->progress, error);
    if (code < 0)
        code = error_prefix(error, code, "%s", buffer_text(&restore->path));
    if (code == 0)
        code = check_unchanged(restore, pair, error);
    if (code == 0 && renameat(pair.dir_fd, restore->temporary.text, pair.dir_fd, name_of(pair)) < 0)
        code = fail(restore, "replace", error);
    if (code < 0)
        (void)unlinkat(pair.dir_fd, restore->temporary.text, 0);
    return code;
}

/* A file that has changed meanwhile is left alone, and so is one whose time this user may not set. One with
 * other names is replaced, so that they keep their time. */
static int set_leaf_time(struct restore *restore, struct pair pair, struct tt_error *error)
{
    struct stat status;
    if (fstatat(pair.dir_fd, name_of(pair), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : fail(restore, "examine", error);
    if (status.st_ino != pair.now->stamp.inode ||
        clock_from_timespec(status.st_mtim) != pair.now->entry.mtime_ns)
        return 0;
    if (status.st_nlink > 1 && !pair.now->time_in_place) {
        bool allowed = (geteuid() == 0 || status.st_uid == geteuid()) &&
                       faccessat(pair.dir_fd, ".", W_OK, AT_EACCESS) == 0;
        return allowed ? write_leaf(restore, pair, error) : 0;
    }
    const struct timespec times[2] = {
        {.tv_nsec = UTIME_OMIT}, clock_to_timespec(new_times_get(&restore->times, pair.wanted->mtime_ns))};
    if (utimensat(pair.dir_fd, name_of(pair), times, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    return errno == EPERM || errno == EROFS || errno == ENOENT ? 0 : fail(restore, "set the time of", error);
}

static int remove_leaf(struct restore *restore, struct pair pair, struct tt_error *error)
{
    TRY(check_unchanged(restore, pair, error));
    return unlinkat(pair.dir_fd, name_of(pair), 0) < 0 && errno != ENOENT ? fail(restore, "remove", error)
                                                                          : 0;
}

/* A folder that its owner may write in for now, whatever its mode. */
struct opened {
    int fd;
    mode_t mode;
    mode_t final_mode;
};

static int open_for_writing(int dir_fd, const char *name, struct opened *out)
{
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    out->mode = out->final_mode = status.st_mode & ALLPERMS;
    if (S_ISDIR(status.st_mode) && (out->mode & S_IRWXU) != S_IRWXU &&
        fs_chmod(dir_fd, name, out->mode | S_IRWXU) == 0)
        out->mode |= S_IRWXU;
    out->fd = fs_open_folder(dir_fd, name);
    return out->fd;
}

static int opened_finish(struct opened *opened)
{
    int result =
        opened->fd >= 0 && opened->mode != opened->final_mode ? fchmod(opened->fd, opened->final_mode) : 0;
    cleanup_close(&opened->fd);
    return result;
}

static int apply_pair(struct restore *restore, struct pair pair, struct tt_error *error);

static int apply_folder(struct restore *restore, struct pair pair, struct tt_error *error)
{
    if (type_now(pair) == ENTRY_FOLDER && pair.now->folder->collapsed_at)
        return changed_meanwhile(restore, error);
    CLEANUP(opened_finish) struct opened opened = {.fd = -1};
    if (open_for_writing(pair.dir_fd, name_of(pair), &opened) < 0)
        return fail(restore, "open", error);
    /* A folder that makes its files inherit its group goes on doing so. */
    if (type_wanted(pair) == ENTRY_FOLDER)
        opened.final_mode = pair.wanted->mode | (opened.mode & S_ISGID);
    TRY(descend(restore, pair, opened.fd, apply_pair, error));
    return opened_finish(&opened) < 0 ? fail(restore, "set the mode of", error) : 0;
}

static int remove_folder(struct restore *restore, struct pair pair, struct tt_error *error)
{
    TRY(apply_folder(restore, pair, error));
    if (unlinkat(pair.dir_fd, name_of(pair), AT_REMOVEDIR) == 0 || (errno == ENOTEMPTY && !pair.wanted))
        return 0;
    return errno == ENOTEMPTY ? changed_meanwhile(restore, error) : fail(restore, "remove", error);
}

static int change_pair(struct restore *restore, struct pair pair, struct tt_error *error)
{
    enum entry_type now = type_now(pair);
    enum entry_type wanted = type_wanted(pair);
    if (now == ENTRY_FOLDER && wanted == ENTRY_FOLDER)
        return apply_folder(restore, pair, error);
    if (pair.now && pair.wanted && entry_same(&pair.now->entry, pair.wanted))
        return set_leaf_time(restore, pair, error);
    if (now == ENTRY_NONE && pair.now && !is_disposable(pair.now))
        return pair.wanted ? changed_meanwhile(restore, error) : 0;

    if (now == ENTRY_FOLDER) {
        TRY(remove_folder(restore, pair, error));
        pair.now = NULL;
    } else if (pair.now && (wanted == ENTRY_NONE || wanted == ENTRY_FOLDER)) {
        TRY(remove_leaf(restore, pair, error));
        pair.now = NULL;
    }
    if (wanted == ENTRY_NONE)
        return 0;
    if (wanted != ENTRY_FOLDER)
        return write_leaf(restore, pair, error);
    if (mkdirat(pair.dir_fd, name_of(pair), 0700) < 0)
        return fail(restore, "create", error);
    return apply_folder(restore, pair, error);
}

static int apply_pair(struct restore *restore, struct pair pair, struct tt_error *error)
{
    TRY(change_pair(restore, pair, error));
    distrust(pair.now);
    return 0;
}

static void clear_marks(struct scan_folder *folder)
{
    for (size_t i = 0; folder && i < folder->count; i++) {
        folder->entries[i].needs_time = folder->entries[i].time_in_place = false;
        clear_marks(folder->entries[i].folder);
    }
}

static int apply_root(struct archive *archive, int root_fd, struct scan *scan, struct snapshot target,
                      struct restore_options options, struct tt_error *error)
{
    CLEANUP(restore_free) struct restore restore = {archive, .aliases = options.aliases};
    if (options.temporary)
        restore.temporary = *options.temporary;
    else
        TRY(temporary_name_random(&restore.temporary, error));
    TRY(new_times_plan(archive, scan, target, options.times, &restore.times, error));
    progress_start(&restore.progress, options.listener, "copying");

    CLEANUP(opened_finish) struct opened root = {.fd = -1};
    if (open_for_writing(root_fd, ".", &root) < 0)
        return error_errno(error, "cannot open it");
    TRY(each_difference(&restore, scan->root, &target, root.fd, 0, apply_pair, error));
    new_times_outlast(&restore.times);
    return 0;
}

int restore_apply(struct archive *archive, int root_fd, struct scan *scan, struct snapshot target,
                  struct restore_options options, struct tt_error *error)
{
    int code = apply_root(archive, root_fd, scan, target, options, error);
    clear_marks(scan->root);
    return code;
}
