#include "session/branch/lower.h"

#include <stdio.h>

#include "archive/copy.h"
#include "archive/recopy.h"
#include "archive/sparse.h"
#include "base/fs.h"
#include "base/lock.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"
#include "session/branch/git_refresh.h"
#include "session/branch/upper.h"
#include "session/common/record.h"
#include "session/image/root_layer.h"

int lower_probe(const char *folder, struct tt_error *error)
{
    AUTO_FREE char *probe = path_join(folder, "overlay-probe");
    AUTO_FREE char *empty = path_join(folder, "overlay-probe/empty");
    TRY(allocated(probe ? empty : NULL, error));
    TRY(fs_make_folders(AT_FDCWD, empty, 0700, error));
    struct pod pod = POD_INIT;
    int code = pod_enter(&(struct pod_options){probe, .lower = empty, .workspace = "merged"}, &pod, error);
    (void)pod_stop(probe, NULL);
    pod_leave(&pod);
    (void)remove_tree(AT_FDCWD, probe, NULL);
    return code;
}

bool lower_holds(const struct tt_session *session, struct snapshot files)
{
    struct snapshot base;
    return record_get_snapshot(session->opening, &base) && digest_equal(base.tree, files.tree) &&
           digest_equal(base.times, files.times);
}

/* An image's files are links to its layers' files, but an overlay gives each name a copy of its own. */
static void forget_links(struct scan_folder *folder)
{
    for (struct scan_entry *item = folder->entries; item < folder->entries + folder->count; item++) {
        item->other_names = 0;
        if (item->folder)
            forget_links(item->folder);
    }
}

void lower_save_scan(struct scan *scan, const char *path)
{
    scan->root->stamp = (struct stamp){0};
    forget_links(scan->root);
    sparse_save(scan, STRINGS(".git", "HEAD"), path);
}

void lower_load_scan(const struct call *call, struct scan *out)
{
    sparse_load(out, call->session->lower_cache);
    /* No gc takes the objects of an open session's `base`. */
    if (out->root && lower_holds(call->session, out->root->snapshot))
        out->generation = archive_generation(call->archive);
}

/* Captures take these files on trust, so they must be on the disk before they have their name. */
static int write_out(struct branch *draft, struct snapshot base, const char *twin, struct tt_error *error)
{
    TRY(remove_tree(AT_FDCWD, draft->paths.folder, error));
    TRY(fs_make_folders(AT_FDCWD, draft->paths.work, 0755, error));
    AUTO_CLOSE int fd = branch_open_root(draft, error);
    TRY(fd);
    TRY(copy_tree_like(draft->call->archive, base, fd, twin, draft->call->listener, &draft->scan, error));
    git_refresh_indexes(draft);
    lower_save_scan(&draft->scan, draft->paths.cache);
    return syncfs(fd) < 0 ? error_errno(error, "cannot write %s", draft->paths.work) : 0;
}

static int ensure_lower(struct call *call, struct snapshot base, const char *twin, struct tt_error *error)
{
    const struct tt_session *session = call->session;
    if (session_is_layered_on_image(session) || access(session->lower, F_OK) == 0)
        return 0;
    CLEANUP(branch_leave) struct branch draft = {call, strdup("base")};
    struct branch_paths *paths = &draft.paths;
    paths->folder = path_join(session->folder, "lower.new");
    paths->work = path_join(session->folder, "lower.new/work");
    paths->cache = path_join(session->folder, "lower.new/stat-cache");
    paths->aliases = path_join(session->folder, "lower.new/aliases");
    AUTO_FREE char *lock = path_join(session->folder, "lower.lock");
    AUTO_FREE char *place = path_parent(session->lower);
    if (!draft.name || !paths->folder || !paths->work || !paths->cache || !paths->aliases || !lock || !place)
        return error_no_memory(error);
    CLEANUP(lock_close) int lock_fd = lock_open(AT_FDCWD, lock, error);
    TRY(lock_fd);
    TRY(lock_wait(lock_fd, 0, LOCK_EXCLUSIVE, NULL, error));
    if (access(session->lower, F_OK) == 0)
        return 0;
    TRY(write_out(&draft, base, twin, error));
    return rename(paths->folder, place) < 0 ? error_errno(error, "cannot create %s", place) : 0;
}

/* The git indexes of the lower directory were refreshed for its files. */
static int inherit_aliases(const struct branch *branch, struct tt_error *error)
{
    AUTO_FREE char *path = path_join(branch->call->session->folder, "lower/aliases");
    TRY(allocated(path, error));
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : error_errno(error, "cannot open %s", path);
    CLEANUP(new_file_drop) struct new_file file = NEW_FILE_INIT;
    TRY(new_file_start(&file, AT_FDCWD, branch->paths.aliases, 0600, error));
    TRY(fs_stream(fd, path, new_file_sink(&file), error));
    return new_file_finish(&file, false, error);
}

int lower_fill_branch(struct branch *branch, struct snapshot tree, const char *twin, struct tt_error *error)
{
    struct call *call = branch->call;
    struct snapshot base;
    if (!record_get_snapshot(call->session->opening, &base))
        return error_set(error, TT_DAMAGED, "the session's first event has no tree; run 'verify'");
    struct snapshot files = tree;
    TRY(root_layer_remove(call, &base, error));
    TRY(root_layer_remove(call, &files, error));
    TRY(ensure_lower(call, base, twin, error));
    TRY(branch_paths_create(&branch->paths, error));
    TRY(inherit_aliases(branch, error));
    TRY(upper_write(branch, tree, error));
    if (lower_holds(call->session, files))
        return 0;
    AUTO_CLOSE int fd = branch_open_root(branch, error);
    TRY(fd);
    lower_load_scan(call, &branch->scan);
    TRY(recopy_untouched_tree(call->archive, files, fd, &branch->scan, call->session->lower_cache, error));
    git_refresh_indexes(branch);
    return 0;
}
