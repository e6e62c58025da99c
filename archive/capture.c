#include "archive/capture.h"

#include <limits.h>

#include "archive/capture_entry.h"
#include "archive/sparse.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/pool.h"

enum {
    FOLDER_ENTRIES_MAX = 500000,
    TREE_ENTRIES_MAX = 5000000,
    TASK_ENTRIES = 128,
    OWN_TASK_BYTES = 256 * 1024,
    ATTEMPTS = 3,
};

/* Looks at a range of a folder's entries. One that is `alone` has a single entry, and does all its work. */
struct task {
    struct pool_task base;
    struct place *place;
    size_t first;
    size_t end;
    bool alone;
};

static void place_leave(struct place *place)
{
    if (--place->users > 0)
        return;
    if (place->locked_mode >= 0)
        (void)fchmod(place->fd, (mode_t)place->locked_mode);
    cleanup_close(&place->fd);
    free(place->path);
    free(place);
}
DEFINE_CLEANUP(struct place *, place_leave)

static int run_task(struct pool *pool, struct pool_task *base, struct tt_error *error);

static int add_task(struct pool *pool, struct place *place, size_t first, size_t end, bool alone,
                    struct tt_error *error)
{
    struct task *task = malloc(sizeof *task);
    TRY(allocated(task, error));
    *task = (struct task){{run_task}, place, first, end, alone};
    place->users++;
    pool_add(pool, &task->base);
    return 0;
}

/* A name that is removed and made again during a listing can be in it twice, which no tree may be. */
static void sort_distinct(struct strlist *names)
{
    strlist_sort(names);
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++) {
        char *name = TAKE(names->items[i]);
        if (kept > 0 && strcmp(names->items[kept - 1], name) == 0)
            free(name);
        else
            names->items[kept++] = name;
    }
    names->count = kept;
}

/* Gives the folder these names, sorted, keeping what is known of those that it had. */
static int replace_names(struct place *place, const struct strlist *names, struct tt_error *error)
{
    struct scan_folder *folder = place->folder;
    size_t size = 1;
    for (size_t i = 0; i < names->count; i++)
        size += strlen(names->items[i]) + 1;
    AUTO_FREE char *block = malloc(size);
    AUTO_FREE struct scan_entry *entries = calloc(names->count + 1, sizeof *entries);
    if (!block || !entries)
        return error_no_memory(error);

    size_t old = 0;
    size_t kept = 0;
    char *name = block;
    for (size_t i = 0; i < names->count; i++) {
        while (old < folder->count && strcmp(folder->entries[old].entry.name, names->items[i]) < 0)
            old++;
        if (old < folder->count && strcmp(folder->entries[old].entry.name, names->items[i]) == 0) {
            entries[i] = folder->entries[old];
            folder->entries[old++].folder = NULL;
            kept++;
        }
        entries[i].entry.name = name;
        name = stpcpy(name, names->items[i]) + 1;
    }
    if (kept != folder->count || kept != names->count)
        place_mark_changed(place);
    for (size_t i = 0; i < folder->count; i++)
        scan_folder_free(folder->entries[i].folder);
    free(folder->entries);
    free(folder->names);
    folder->entries = TAKE(entries);
    folder->names = TAKE(block);
    folder->count = names->count;
    return 0;
}

/* Brings the folder's names up to date. Returns 0, or the omission that keeps it out of the tree. */
static int list_folder(struct place *place, const struct stat *status, struct tt_error *error)
{
    struct capture *capture = place->capture;
    struct scan_folder *folder = place->folder;
    /* A collapsed folder that is distrusted or cannot be loaded is read like a new one. */
    if (folder->stale || !sparse_expand(folder, capture->options->sparse_cache)) {
        folder->collapsed_at = 0;
        folder->stale = true;
    }
    if (!stamp_matches(folder->stamp, status)) {
        AUTO_STRLIST struct strlist names = {0};
        if (fs_list(place->fd, &names) < 0) {
            TRY(strlist_check(&names, error));
            return errno == ENOENT ? OMITTED_UNSTEADY : omission_of_errno();
        }
        if (names.count > FOLDER_ENTRIES_MAX)
            return OMITTED_TOO_MANY;
        sort_distinct(&names);
        TRY(replace_names(place, &names, error));
        place->relisted = true;
        folder->stamp = stamp_settled(stamp_of(status), capture->horizon_ns);
        if (folder->stamp.ctime_ns != 0)
            capture->scan->unsaved = true;
    }
    size_t total = atomic_fetch_add(&capture->entries, folder->count) + folder->count;
    return total > TREE_ENTRIES_MAX ? OMITTED_TOO_MANY : 0;
}

/* Takes over `fd` and `path`, also when it fails. */
static struct place *place_new(struct capture *capture, struct scan_folder **folder, int fd, char *path,
                               int depth)
{
    if (!*folder && (*folder = calloc(1, sizeof **folder)))
        (*folder)->stale = true;
    struct place *place = *folder && path ? malloc(sizeof *place) : NULL;
    if (place) {
        (*folder)->totals.are_known = false;
        *place = (struct place){capture, *folder, path, fd, depth, .locked_mode = -1, .users = 1};
    } else {
        close(fd);
        free(path);
    }
    return place;
}

static int visit_range(struct pool *pool, struct place *place, size_t first, size_t end, bool alone,
                       struct tt_error *error);

static int visit_entries(struct pool *pool, struct place *place, struct tt_error *error)
{
    size_t count = place->folder->count;
    for (size_t first = TASK_ENTRIES; first < count; first += TASK_ENTRIES)
        TRY(add_task(pool, place, first, LESSER(first + TASK_ENTRIES, count), false, error));
    return visit_range(pool, place, 0, LESSER(TASK_ENTRIES, count), false, error);
}

static bool is_untouched(const struct place *parent, const struct scan_entry *item)
{
    int upper_fd = parent->capture->upper_fd;
    if (upper_fd < 0 || item->entry.type != ENTRY_FOLDER || item->folder->stale)
        return false;
    AUTO_FREE char *path = path_join(parent->path, item->entry.name);
    struct stat status;
    return path && fstatat(upper_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
}

/* Makes the entry known to the watcher, if there is one. */
static struct watched *watched_of(const struct place *place, struct scan_entry *item)
{
    if (!item->watched)
        item->watched = watcher_add(place->watched);
    return item->watched;
}

static int read_folder(struct pool *pool, struct place *parent, struct scan_entry *item,
                       const struct stat *status, struct tt_error *error)
{
    if (parent->depth == TREE_DEPTH_MAX) {
        place_omit(parent, item, OMITTED_TOO_DEEP);
        return 0;
    }
    bool unlocked = place_unlock(parent, item->entry.name, status, S_IRUSR | S_IXUSR);
    int fd = fs_open_folder(parent->fd, item->entry.name);
    if (fd < 0) {
        place_relock(parent, item->entry.name, status, unlocked);
        return place_handle_errno(parent, item, error);
    }
    CLEANUP(place_leave_p)
    struct place *place = place_new(parent->capture, &item->folder, fd,
                                    path_join(parent->path, item->entry.name), parent->depth + 1);
    if (!place) {
        place_relock(parent, item->entry.name, status, unlocked);
        return error_no_memory(error);
    }
    if (unlocked)
        place->locked_mode = (int)(status->st_mode & ALLPERMS);

    int omission = list_folder(place, status, error);
    TRY(omission);
    if (omission)
        return place_omit_or_retry(parent, item, omission);
    place->watched = watched_of(parent, item);
    if (place->relisted)
        watched_reset(place->watched);
    else
        watched_confirm(place->watched, place->fd, ".", status);
    place_record(parent, item, ENTRY_FOLDER, status, (struct content){item->folder->snapshot.tree, 0});
    return visit_entries(pool, place, error);
}

static bool is_unchanged(const struct scan_entry *item, const struct stat *status)
{
    return (item->entry.type == ENTRY_FILE || item->entry.type == ENTRY_LINK) &&
           stamp_matches(item->stamp, status) && item->entry.content.size == (uint64_t)status->st_size &&
           item->entry.mode == (status->st_mode & TREE_MODE_BITS) &&
           item->entry.mtime_ns == clock_from_timespec(status->st_mtim);
}

static int is_excluded(const struct place *place, const struct scan_entry *item, bool is_folder,
                       struct tt_error *error)
{
    const char *const *patterns = place->capture->options->exclude;
    /* What was captured before as the same kind has passed already. */
    if (!patterns || !*patterns ||
        (item->entry.type != ENTRY_NONE && (item->entry.type == ENTRY_FOLDER) == is_folder))
        return 0;
    AUTO_FREE char *path = path_join(place->path, item->entry.name);
    TRY(allocated(path, error));
    return glob_match_entry(patterns, path, is_folder);
}

static int visit_once(struct pool *pool, struct place *place, size_t index, bool alone,
                      struct tt_error *error)
{
    struct scan_entry *item = &place->folder->entries[index];
    struct stat status;
    if (fstatat(place->fd, item->entry.name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return place_handle_errno(place, item, error);
    if (is_unchanged(item, &status)) {
        watched_confirm(watched_of(place, item), place->fd, item->entry.name, &status);
        return 0;
    }
    if (S_ISDIR(status.st_mode) && is_untouched(place, item))
        return 0;

    int excluded = is_excluded(place, item, S_ISDIR(status.st_mode), error);
    TRY(excluded);
    /* Filesystems that count a name's length in characters, such as NTFS, can exceed NAME_MAX bytes. */
    if (excluded || strlen(item->entry.name) > NAME_MAX) {
        place_omit(place, item, excluded ? OMITTED_EXCLUDED : OMITTED_LONG_NAME);
        return 0;
    }
    if (!alone && (S_ISDIR(status.st_mode) || status.st_size >= OWN_TASK_BYTES))
        return add_task(pool, place, index, index + 1, true, error);

    if (S_ISDIR(status.st_mode))
        return read_folder(pool, place, item, &status, error);
    if (S_ISREG(status.st_mode))
        return place_read_file(place, item, &status, error);
    if (S_ISLNK(status.st_mode))
        return place_read_link(place, item, &status, error);
    if (S_ISSOCK(status.st_mode))
        place_omit(place, item, OMITTED_SOCKET);
    else
        place_omit(place, item, S_ISFIFO(status.st_mode) ? OMITTED_FIFO : OMITTED_DEVICE);
    return 0;
}

/* Whether the scan itself asks for a look, as it does after a restore. */
static bool is_marked(const struct scan_entry *item)
{
    return item->entry.type == ENTRY_NONE || (item->folder ? item->folder->stale : item->stamp.ctime_ns == 0);
}

/* Whether it needs no look, if its folder has the same names as before. */
static bool is_at_rest(const struct scan_entry *item)
{
    if (item->entry.type == ENTRY_NONE)
        return item->omission == OMITTED_EXCLUDED;
    return watched_is_quiet(item->watched) && !is_marked(item);
}

static int visit(struct pool *pool, struct place *place, size_t index, bool alone, struct tt_error *error)
{
    struct scan_entry *item = &place->folder->entries[index];
    bool only_marked = place->capture->options->only_marked && !place->capture->watched;
    if ((only_marked && !is_marked(item)) || (!place->relisted && is_at_rest(item))) {
        if (item->folder)
            place->capture->entries += scan_sum(item->folder).entries;
        return 0;
    }
    if (item->entry.type == ENTRY_FOLDER && !alone)
        return add_task(pool, place, index, index + 1, true, error);
    int result = 1;
    for (int attempt = 0; attempt < ATTEMPTS && result > 0; attempt++)
        result = visit_once(pool, place, index, alone, error);
    if (result > 0)
        place_omit(place, item, result == DISK_FAILED ? OMITTED_DISK_ERROR : OMITTED_UNSTEADY);
    return LESSER(result, 0);
}

static int visit_range(struct pool *pool, struct place *place, size_t first, size_t end, bool alone,
                       struct tt_error *error)
{
    for (size_t index = first; index < end && !pool_has_failed(pool); index++)
        TRY(visit(pool, place, index, alone, error));
    progress_add(&place->capture->progress, alone ? 0 : end - first, 0);
    return 0;
}

static int run_task(struct pool *pool, struct pool_task *base, struct tt_error *error)
{
    AUTO_FREE struct task *task = (struct task *)base;
    CLEANUP(place_leave_p) struct place *place = task->place;
    return visit_range(pool, place, task->first, task->end, task->alone, error);
}

static int run_root_task(struct pool *pool, struct pool_task *base, struct tt_error *error)
{
    return visit_entries(pool, ((struct task *)base)->place, error);
}

static int visit_root(struct capture *capture, int root_fd, struct tt_error *error)
{
    capture->bytes = scan_sum(capture->scan->root).large_bytes;
    capture->entries = 0;
    struct stat status;
    int fd = fstat(root_fd, &status) < 0 ? -1 : fs_open_folder(root_fd, ".");
    if (fd < 0)
        return error_errno(error, "cannot open it");
    CLEANUP(place_leave_p) struct place *place = place_new(capture, &capture->scan->root, fd, strdup(""), 0);
    TRY(allocated(place, error));
    place->watched = capture->watched;
    int omission = list_folder(place, &status, error);
    TRY(omission);
    if (omission)
        return error_set(error, omission == OMITTED_TOO_MANY ? TT_LIMIT : TT_DENIED, "cannot list it: %s",
                         omission_reason(omission));
    struct task first = {{run_root_task}, place};
    return pool_run(&first.base, error);
}

static void tell_watcher(const struct scan_entry *item)
{
    bool are_quiet = true;
    for (size_t i = 0; item->watched && are_quiet && i < item->folder->count; i++)
        are_quiet = is_at_rest(&item->folder->entries[i]);
    watched_set_contents(item->watched, are_quiet);
}

/* Stores the folders that have changed, from the bottom up. One that was visited has no totals. */
static int store_folder(struct capture *capture, struct scan_folder *folder, struct tt_error *error)
{
    for (size_t i = 0; i < folder->count; i++) {
        struct scan_entry *item = &folder->entries[i];
        if (item->entry.type != ENTRY_FOLDER)
            continue;
        if (!item->folder->totals.are_known || item->folder->stale) {
            TRY(store_folder(capture, item->folder, error));
            tell_watcher(item);
        }
        struct snapshot inner = item->folder->snapshot;
        if (!digest_equal(inner.tree, item->entry.content.id) ||
            !digest_equal(inner.times, item->entry.times))
            folder->stale = true;
        item->entry.content.id = inner.tree;
        item->entry.times = inner.times;
    }
    if (!folder->stale)
        return 0;

    CLEANUP(tree_builder_free) struct tree_builder builder = {0};
    for (size_t i = 0; i < folder->count; i++)
        if (folder->entries[i].entry.type != ENTRY_NONE)
            tree_builder_add(&builder, &folder->entries[i].entry);
    folder->stale = false;
    capture->scan->unsaved = true;
    return tree_builder_finish(&builder, capture->archive, &folder->snapshot, error);
}

static int update(struct capture *capture, int root_fd, struct tt_error *error)
{
    TRY(visit_root(capture, root_fd, error));
    TRY(store_folder(capture, capture->scan->root, error));
    /* Files that have gone may have made room for some that were turned away. */
    if (scan_has_omission(capture->scan, OMITTED_TREE_FULL)) {
        TRY(visit_root(capture, root_fd, error));
        TRY(store_folder(capture, capture->scan->root, error));
    }
    return archive_commit(capture->archive, error);
}

/* Gives the root, or NULL if nothing is watched. A scan keeps its watcher, whatever later captures ask. */
static struct watched *catch_up(struct scan *scan, int root_fd, bool start)
{
    if (scan->watcher && watcher_is_outgrown(scan->watcher, scan_sum(scan->root).entries))
        scan_stop_watching(scan);
    if (start && !scan->watcher)
        scan->watcher = watcher_new();
    return scan->watcher && watcher_catch_up(scan->watcher, root_fd) ? watcher_root(scan->watcher) : NULL;
}

int capture_tree(struct archive *archive, int root_fd, const struct capture_options *options,
                 struct scan *scan, struct snapshot *out, struct tt_error *error)
{
    if (scan->generation != archive_generation(archive))
        scan_free(scan);
    scan->generation = archive_generation(archive);

    /* What could not be read before gets another try. */
    AUTO_CLOSE int upper_fd = options->upper && !scan_has_omissions_from(scan, OMITTED_UNREADABLE)
                                  ? fs_open_folder(AT_FDCWD, options->upper)
                                  : -1;
    struct capture capture = {archive,
                              options,
                              options->aliases,
                              options->unlock,
                              scan,
                              stamp_horizon_now(),
                              .links = HARD_LINKS_INIT,
                              .upper_fd = upper_fd,
                              .watched = catch_up(scan, root_fd, options->watch)};
    progress_start(&capture.progress, options->listener, "capturing");
    int code = update(&capture, root_fd, error);
    progress_end(&capture.progress);
    hard_links_free(&capture.links);
    if (code < 0) {
        scan_free(scan);
        return code;
    }
    *out = scan->root->snapshot;
    return 0;
}
