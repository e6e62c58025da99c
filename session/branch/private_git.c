#include "session/branch/private_git.h"

#include <limits.h>

#include "archive/capture.h"
#include "archive/restore.h"
#include "base/fs.h"
#include "base/glob.h"
#include "base/path.h"
#include "base/text.h"
#include "session/git/files.h"
#include "session/git/link.h"
#include "session/store/guard.h"

char *git_private_folder(const struct branch *main)
{
    return path_join(main->paths.folder, "git");
}

char *git_stand_in_path(const struct tt_session *session, size_t number)
{
    return text_format("%s/git-files/%zu", session->folder, number);
}

bool git_has_private(const struct tt_session *session)
{
    JSON_EACH(item, json_object_get(session->opening, GIT_REPOSITORIES))
        if (json_get_bool(item, "private"))
            return true;
    return false;
}

/* A trial's copy bears the name of its branch, so only the directory tells. */
static bool is_workspace(const struct branch *branch)
{
    return text_equal(branch->paths.work, branch->call->session->workspace);
}

/* Appends the paths of the ".git" entries that have a private repository in their place. */
static void list_private(const struct branch *branch, struct strlist *out)
{
    JSON_EACH(item, json_object_get(branch->call->session->opening, GIT_REPOSITORIES))
        if (json_get_bool(item, "private") && is_workspace(branch))
            strlist_take(out, json_get_exact(item, "path"));
}

bool git_is_private(const struct branch *branch, const char *path)
{
    AUTO_STRLIST struct strlist paths = {0};
    list_private(branch, &paths);
    for (size_t i = 0; i < paths.count; i++)
        if (path_within(path, paths.items[i]))
            return true;
    return paths.failed;
}

char *git_locate(const struct branch *branch, const char *path)
{
    if (!git_is_private(branch, path))
        return path_join(branch->paths.work, path);
    AUTO_FREE char *folder = git_private_folder(branch);
    return folder ? path_join(folder, path) : NULL;
}

static void list_concealed(const struct tt_session *session, struct strlist *out)
{
    JSON_EACH(item, json_object_get(session->opening, GIT_CONCEALED))
        strlist_take(out, json_get_exact(item, "path"));
}

/* Appends the paths, from the top of `folder`, of the concealed folders in it. */
static void list_concealed_in(const struct tt_session *session, const char *folder, struct strlist *out)
{
    AUTO_STRLIST struct strlist paths = {0};
    list_concealed(session, &paths);
    out->failed |= paths.failed;
    for (size_t i = 0; i < paths.count; i++) {
        const char *rest = path_within(paths.items[i], folder);
        if (rest && rest[0])
            strlist_add(out, rest);
    }
}

/* Appends what of the branch's directory is no part of the branch. */
static void list_covered(const struct branch *branch, struct strlist *out)
{
    list_private(branch, out);
    if (is_workspace(branch))
        list_concealed_in(branch->call->session, branch->paths.work, out);
}

static void add_globs(const struct strlist *paths, struct strlist *globs)
{
    globs->failed |= paths->failed;
    for (size_t i = 0; i < paths->count; i++)
        strlist_take(globs, glob_from_path(paths->items[i]));
}

void git_add_covered_globs(const struct branch *branch, struct strlist *globs)
{
    AUTO_STRLIST struct strlist paths = {0};
    list_covered(branch, &paths);
    add_globs(&paths, globs);
}

void git_add_concealed_globs(const struct tt_session *session, const char *folder, struct strlist *globs)
{
    AUTO_STRLIST struct strlist paths = {0};
    list_concealed_in(session, folder, &paths);
    add_globs(&paths, globs);
}

int git_covers(const struct branch *branch, const char *path, struct tt_error *error)
{
    AUTO_STRLIST struct strlist paths = {0};
    list_covered(branch, &paths);
    TRY(strlist_check(&paths, error));
    for (size_t i = 0; i < paths.count; i++)
        if (path_within(path, paths.items[i]))
            return 1;
    return 0;
}

/* Main's private repositories, as they are on disk. */
struct private_files {
    struct strlist paths; /* empty if the branch has none */
    int fd;
    struct scan scan;
    struct snapshot now;
    char *cache;
    const struct branch *locked; /* whose turn it is, once there is a scan to keep */
};

/* No branch can have this name. */
static struct branch_cache_key cache_key_of(const struct branch *branch)
{
    return (struct branch_cache_key){branch->call->chain, "/git"};
}

static void private_files_free(struct private_files *files)
{
    if (files->locked)
        branch_cache_put_scan(files->locked->call->session->store->branch_cache, cache_key_of(files->locked),
                              &files->scan, files->cache);
    free(files->cache);
    strlist_free(&files->paths);
    cleanup_close(&files->fd);
    scan_free(&files->scan);
}

/* No mode hides a file of these, since `close` removes them. */
static int capture_private(const struct branch *branch, struct private_files *out, struct tt_error *error)
{
    const struct call *call = branch->call;
    list_private(branch, &out->paths);
    if (out->paths.count == 0)
        return strlist_check(&out->paths, error);
    AUTO_FREE char *folder = git_private_folder(branch);
    out->cache = folder ? text_format("%s.stat-cache", folder) : NULL;
    TRY(allocated(out->paths.failed ? NULL : out->cache, error));
    TRY(fs_make_folders(AT_FDCWD, folder, 0700, error));
    out->fd = fs_open_folder(AT_FDCWD, folder);
    if (out->fd < 0)
        return error_errno(error, "cannot open %s", folder);
    struct branch_cache *kept = branch->locked ? call->session->store->branch_cache : NULL;
    if (!branch_cache_take_scan(kept, cache_key_of(branch), &out->scan))
        scan_load(&out->scan, out->cache);
    struct capture_options options = {strlist_items(&call->session->exclude), call->listener, .unlock = true,
                                      .watch = kept != NULL};
    TRY(capture_tree(call->archive, out->fd, &options, &out->scan, &out->now, error));
    out->locked = branch->locked ? branch : NULL;
    return 0;
}

/* Copies the repositories at `paths` to where `to` has their checkouts. */
static int copy_repositories(struct archive *archive, const struct strlist *paths, struct snapshot from,
                             struct snapshot *to, struct tt_error *error)
{
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        AUTO_FREE char *folder = path_folder(path);
        TRY(allocated(folder, error));
        struct tree_entry checkout;
        struct tree_entry repository;
        TRY(tree_find_path(archive, *to, folder, &checkout, error));
        TRY(tree_find_path(archive, from, path, &repository, error));
        if (checkout.type == ENTRY_FOLDER && repository.type == ENTRY_FOLDER)
            TRY(tree_put(archive, to, path, repository, error));
    }
    return 0;
}

int git_private_capture(const struct branch *branch, struct snapshot *tree, struct tt_error *error)
{
    CLEANUP(private_files_free) struct private_files files = {.fd = -1};
    TRY(capture_private(branch, &files, error));
    if (files.paths.count == 0)
        return 0;
    TRY(copy_repositories(branch->call->archive, &files.paths, files.now, tree, error));
    return archive_commit(branch->call->archive, error);
}

int git_private_restore(const struct branch *branch, struct snapshot target, struct tt_error *error)
{
    const struct call *call = branch->call;
    CLEANUP(private_files_free) struct private_files files = {.fd = -1};
    TRY(capture_private(branch, &files, error));
    if (files.paths.count == 0)
        return 0;
    TRY(copy_repositories(call->archive, &files.paths, target, &files.now, error));
    return restore_apply(call->archive, files.fd, &files.scan, files.now,
                         (struct restore_options){.listener = call->listener}, error);
}

int git_private_remove(const struct branch *branch, struct snapshot *tree, struct tt_error *error)
{
    AUTO_STRLIST struct strlist paths = {0};
    list_private(branch, &paths);
    for (size_t i = 0; i < paths.count; i++)
        TRY(tree_put(branch->call->archive, tree, paths.items[i], (struct tree_entry){0}, error));
    return strlist_check(&paths, error);
}

/* Binds each folder above `path` onto itself: renaming one would take the original from under its cover. */
static int pin_parents(struct sandbox_plan *plan, const struct tt_session *session, const char *path,
                       struct tt_error *error)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *source = text_format("%s/%.*s", session->workspace, (int)(slash - path), path);
        AUTO_FREE char *target = text_format("%s/%.*s", session->workdir, (int)(slash - path), path);
        TRY(allocated(source ? target : NULL, error));
        setup_add_bind(&plan->paths, source, target, true);
    }
    return 0;
}

static int add_stand_in(struct sandbox_plan *plan, const struct tt_session *session, const char *path,
                        size_t number, struct tt_error *error)
{
    AUTO_FREE char *file = git_stand_in_path(session, number);
    AUTO_FREE char *target = path_join(session->workdir, path);
    TRY(allocated(file ? target : NULL, error));
    setup_add_bind(&plan->stand_ins, file, target, false);
    return 0;
}

/* A folder is covered by the private one. A file cannot be, so its stand-in leads there. */
static int cover(struct sandbox_plan *plan, const struct branch *main, const char *path, size_t number,
                 struct tt_error *error)
{
    const struct tt_session *session = main->call->session;
    AUTO_FREE char *original = path_join(session->workspace, path);
    TRY(allocated(original, error));
    AUTO_CLOSE int fd = fs_open_without_links(original);
    struct stat status;
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot cover %s with the session's private repository", original);
    TRY(pin_parents(plan, session, path, error));
    bool is_folder = S_ISDIR(status.st_mode);
    if (!is_folder)
        TRY(add_stand_in(plan, session, path, number, error));
    AUTO_FREE char *folder = git_private_folder(main);
    AUTO_FREE char *source = folder ? path_join(folder, path) : NULL;
    AUTO_FREE char *target =
        is_folder ? path_join(session->workdir, path) : text_format(GIT_VIEW "/%zu", number);
    TRY(allocated(source ? target : NULL, error));
    bool writable = guard_check(session, path, true, NULL) == 0;
    setup_add_bind(&plan->paths, source, target, writable);
    return 0;
}

int git_add_to_plan(struct sandbox_plan *plan, const struct branch *branch, struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    JSON_EACH(item, json_object_get(session->opening, GIT_REPOSITORIES)) {
        AUTO_FREE char *path = json_get_exact(item, "path");
        TRY(allocated(path, error));
        if (!json_get_bool(item, "private"))
            TRY(add_stand_in(plan, session, path, item_index, error));
        else if (is_workspace(branch))
            TRY(cover(plan, branch, path, item_index, error));
    }
    AUTO_STRLIST struct strlist concealed = {0};
    list_concealed(session, &concealed);
    plan_guard(&plan->hide, strlist_items(&concealed));
    return strlist_check(&concealed, error);
}

void git_describe(const struct tt_session *session, struct buffer *out)
{
    if (!git_has_private(session))
        return;
    buffer_add_text(out, " Git works on a private repository");
    if (session->policy.git_history == GIT_HISTORY_BASE)
        buffer_add_text(out, ", with the history up to the commit that was checked out");
    if (session->policy.git_history == GIT_HISTORY_NONE)
        buffer_add_text(out, ", which began with one commit of the files");
    buffer_add_text(out, ".");
}

static int refuse_absolute_pointers(struct archive *archive, const struct scan_folder *folder,
                                    struct tt_error *error)
{
    for (size_t i = 0; i < folder->count; i++) {
        const struct tree_entry *entry = &folder->entries[i].entry;
        if (entry->type == ENTRY_FOLDER)
            TRY(refuse_absolute_pointers(archive, folder->entries[i].folder, error));
        if (entry->type != ENTRY_FILE || !text_equal(entry->name, ".git"))
            continue;
        AUTO_BUFFER struct buffer text = {0};
        TRY(content_read(archive, entry->content, 0, PATH_MAX, buffer_sink(&text), error));
        if (!text_starts_with(buffer_text(&text), GIT_LINK_PREFIX "/"))
            continue;
        const char *repository = buffer_text(&text) + strlen(GIT_LINK_PREFIX);
        return error_set(
            error, TT_UNSUPPORTED,
            "a .git file leads to %.*s, which git in a copy would change, as this backend has no namespaces; "
            "use " OPTION("backend") " bwrap, work in a plain clone, or open the session "
                                     "with " OPTION("exclude") " .git",
            (int)strcspn(repository, "\r\n"), repository);
    }
    return 0;
}

int git_refuse_shared(const struct branch *copy, struct tt_error *error)
{
    return backend_of(copy->call->session)->remaps_paths
               ? 0
               : refuse_absolute_pointers(copy->call->archive, copy->scan.root, error);
}
