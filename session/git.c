/* In the session's folder, git/N is the copy made at `open` for the Nth ".git" file, and git-files/N is what
 * commands see in place of that file. Git is never run on the host. */
#include "session/git.h"

#include <limits.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"
#include "session/backend.h"
#include "session/git_link.h"
#include "session/guard.h"

#define OBJECTS_VIEW GIT_VIEW "-objects"

static int write_text(const char *folder, const char *name, const char *text, struct tt_error *error)
{
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_FREE char *parent = path ? path_parent(path) : NULL;
    TRY(allocated(text ? parent : NULL, error));
    TRY(fs_make_folders(AT_FDCWD, parent, 0755, error));
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0644);
    if (fd < 0 || fs_write_all(fd, text, strlen(text)) < 0)
        return error_errno(error, "cannot write %s", path);
    return 0;
}

static int write_to_fd(void *context, const void *bytes, size_t size, struct tt_error *error)
{
    return fs_write_all(*(int *)context, bytes, size) < 0 ? error_errno(error, "cannot write a copy") : 0;
}

/* The time is kept, since git judges by the index's which files it must read again. */
static int copy_file(const char *from, const char *to, const struct stat *status, struct tt_error *error)
{
    AUTO_CLOSE int source_fd = open(from, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (source_fd < 0)
        return errno == ENOENT ? 0 : error_errno(error, "cannot read %s", from);
    AUTO_CLOSE int fd = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, (status->st_mode & 0755) | 0600);
    if (fd < 0)
        return error_errno(error, "cannot create %s", to);
    TRY(fs_stream(source_fd, from, (struct sink){write_to_fd, &fd}, error));
    const struct timespec times[2] = {status->st_atim, status->st_mtim};
    return futimens(fd, times) < 0 ? error_errno(error, "cannot set the time of %s", to) : 0;
}

static bool is_hidden(const struct tt_session *session, const char *path)
{
    JSON_EACH(hidden, json_object_get(session->policy, "hide"))
        if (path_within(path, json_string_value(hidden)))
            return true;
    return false;
}

/* Copies files and folders, but not locks, what is hidden, or the names of `left_out` at the top. */
static int copy_path(const struct tt_session *session, const char *from, const char *to,
                     const char *const *left_out, struct tt_error *error)
{
    struct stat status;
    if (lstat(from, &status) < 0)
        return errno == ENOENT ? 0 : error_errno(error, "cannot examine %s", from);
    if (is_hidden(session, from))
        return 0;
    if (S_ISREG(status.st_mode))
        return text_equal(strrchr(from, '.'), ".lock") ? 0 : copy_file(from, to, &status, error);
    if (!S_ISDIR(status.st_mode))
        return 0;

    TRY(fs_make_folders(AT_FDCWD, to, 0755, error));
    AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, from);
    AUTO_STRLIST struct strlist names = {0};
    if (fd < 0 || fs_list(fd, &names) < 0)
        return error_errno(error, "cannot list %s", from);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *inner_from = path_join(from, names.items[i]);
        AUTO_FREE char *inner_to = path_join(to, names.items[i]);
        TRY(allocated(inner_from ? inner_to : NULL, error));
        if (!left_out || !text_in(names.items[i], left_out))
            TRY(copy_path(session, inner_from, inner_to, NULL, error));
    }
    return strlist_check(&names, error);
}

static int forget_checkout(const char *folder, const char *name, struct tt_error *error)
{
    AUTO_BUFFER struct buffer config = {0};
    int changed = git_link_config_without_checkout(folder, name, &config, error);
    return changed > 0 ? write_text(folder, name, buffer_text(&config), error) : changed;
}

static int copy_repository(const struct tt_session *session, const struct git_link *link, size_t number,
                           struct tt_error *error)
{
    static const char *const large[] = {"objects", "modules", "worktrees", "lfs", "annex", NULL};
    AUTO_FREE char *copy = text_format("%s/git/%zu", session->folder, number);
    TRY(allocated(copy, error));
    TRY(copy_path(session, link->common, copy, large, error));
    TRY(forget_checkout(copy, "config", error));
    TRY(forget_checkout(copy, "config.worktree", error));
    AUTO_FREE char *alternate = text_format(OBJECTS_VIEW "/%zu\n", number);
    TRY(write_text(copy, "objects/info/alternates", alternate, error));
    if (text_equal(link->gitdir, link->common))
        return 0;

    AUTO_FREE char *own = path_join(copy, path_within(link->gitdir, link->common));
    AUTO_FREE char *back = text_format("%s/%s\n", session->workdir, link->path);
    AUTO_FREE char *common = text_format(GIT_VIEW "/%zu\n", number);
    TRY(allocated(own, error));
    TRY(copy_path(session, link->gitdir, own, large, error));
    TRY(forget_checkout(own, "config.worktree", error));
    TRY(write_text(own, "commondir", common, error));
    return write_text(own, "gitdir", back, error);
}

/* `objects` is NULL if the repository is in the workspace; `shown` is where commands find it. */
static int record_link(const struct tt_session *session, json_t *links, const char *path, const char *objects,
                       const char *shown, struct tt_error *error)
{
    TRY(allocated(shown, error));
    AUTO_FREE char *name = text_format("git-files/%zu", json_array_size(links));
    AUTO_FREE char *pointer = text_format(GIT_LINK_PREFIX "%s\n", shown);
    TRY(allocated(name, error));
    TRY(write_text(session->folder, name, pointer, error));
    AUTO_JSON json_t *record = json_object();
    TRY(json_set_exact(record, "path", path, error));
    if (objects)
        TRY(json_set_exact(record, "objects", objects, error));
    return json_append(links, TAKE(record), error);
}

static int adopt_outside(const struct tt_session *session, struct git_link *link, json_t *links,
                         struct tt_error *error)
{
    int believed = git_link_confirm(link, error);
    if (believed <= 0 || path_within(link->common, session->store->path) || is_hidden(session, link->gitdir))
        return LESSER(believed, 0);
    size_t number = json_array_size(links);
    TRY(copy_repository(session, link, number, error));
    AUTO_FREE char *objects = path_join(link->common, "objects");
    TRY(allocated(objects, error));
    AUTO_FREE char *shown = text_format(GIT_VIEW "/%zu/%s", number, path_within(link->gitdir, link->common));
    return record_link(session, links, link->path, objects, shown, error);
}

static int adopt(const struct tt_session *session, const char *path, json_t *links, struct tt_error *error)
{
    CLEANUP(git_link_free) struct git_link link = {0};
    TRY(git_link_read(session->workspace, path, &link, error));
    if (!link.gitdir)
        return 0;
    const char *inside = path_within(link.gitdir, session->workspace);
    if (!inside)
        return adopt_outside(session, &link, links, error);

    /* It is part of every branch, so the file needs help only if it leads elsewhere in the sandbox. */
    AUTO_FREE char *shown = path_join(session->workdir, inside);
    AUTO_FREE char *seen = link.pointer[0] == '/'
                               ? strdup(link.pointer)
                               : text_format("%s/%s/../%s", session->workdir, path, link.pointer);
    AUTO_FREE char *normal = seen ? path_normalise(seen) : NULL;
    TRY(allocated(normal, error));
    return text_equal(normal, shown) ? 0 : record_link(session, links, path, NULL, shown, error);
}

static int search_folder(const struct tt_session *session, const struct scan_folder *folder,
                         struct buffer *path, json_t *links, struct tt_error *error)
{
    size_t above = path->size;
    for (size_t i = 0; i < folder->count; i++) {
        const struct scan_entry *item = &folder->entries[i];
        bool is_git = text_equal(item->entry.name, ".git");
        if (item->entry.type != (is_git ? ENTRY_FILE : ENTRY_FOLDER))
            continue;
        buffer_printf(path, "%s%s", above ? "/" : "", item->entry.name);
        TRY(buffer_check(path, error));
        TRY(is_git ? adopt(session, path->data, links, error)
                   : search_folder(session, item->folder, path, links, error));
        buffer_truncate(path, above);
    }
    return 0;
}

int git_discover(const struct branch *main, struct tt_error *error)
{
    const struct tt_session *session = main->call->session;
    AUTO_JSON json_t *links = json_array();
    TRY(allocated(links, error));
    AUTO_BUFFER struct buffer path = {0};
    int code = search_folder(session, main->scan.root, &path, links, error);
    if (code < 0)
        return error_prefix(error, code, "cannot copy the repository of %s", buffer_text(&path));
    return json_array_size(links) > 0 ? json_set(session->opening, "git", TAKE(links), error) : 0;
}

static bool has_copies(const struct tt_session *session)
{
    JSON_EACH(link, json_object_get(session->opening, "git"))
        if (json_has(link, "objects"))
            return true;
    return false;
}

/* The branch's copy is made by its first command, and appears only when it is whole. */
static int add_copies(struct scene *scene, const struct branch *branch, struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    AUTO_FREE char *first = path_join(session->folder, "git");
    AUTO_FREE char *own = path_join(branch->paths.folder, "git");
    AUTO_FREE char *partial = path_join(branch->paths.folder, "git.partial");
    if (!first || !own || !partial)
        return error_no_memory(error);
    if (access(own, F_OK) < 0) {
        TRY(remove_tree(AT_FDCWD, partial, error));
        TRY(copy_path(session, first, partial, NULL, error));
        if (rename(partial, own) < 0)
            return error_errno(error, "cannot create %s", own);
    }
    bool writable = guard_check(session, ".git", true, NULL) == 0;
    return scene_add(scene, &scene->paths, (struct view_mount){own, GIT_VIEW, writable}, error);
}

static int add_link(struct scene *scene, const struct tt_session *session, const json_t *link, size_t number,
                    struct tt_error *error)
{
    AUTO_FREE char *path = json_get_exact(link, "path");
    AUTO_FREE char *target = path ? path_join(session->workdir, path) : NULL;
    AUTO_FREE char *file = text_format("%s/git-files/%zu", session->folder, number);
    AUTO_FREE char *shown = text_format(OBJECTS_VIEW "/%zu", number);
    if (!target || !file || !shown)
        return error_no_memory(error);
    TRY(scene_add(scene, &scene->stand_ins, (struct view_mount){file, target}, error));

    /* If the repository has gone, git says so, and other commands still run. */
    AUTO_FREE char *objects = json_get_exact(link, "objects");
    AUTO_CLOSE int fd = objects ? fs_open_without_links(objects) : -1;
    return fd < 0 ? 0 : scene_add(scene, &scene->paths, (struct view_mount){objects, shown}, error);
}

int git_add_to_scene(struct scene *scene, const struct branch *branch, struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    if (has_copies(session))
        TRY(add_copies(scene, branch, error));
    JSON_EACH(link, json_object_get(session->opening, "git"))
        TRY(add_link(scene, session, link, link_index, error));
    return 0;
}

void git_describe(const struct tt_session *session, struct buffer *out)
{
    if (has_copies(session))
        buffer_add_text(out,
                        " Git works on a private copy of the repository: commits last for this branch, but "
                        "only the files are kept when the task ends.");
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
            "use --backend bwrap, work in a plain clone, or open the session with --exclude .git",
            (int)strcspn(repository, "\r\n"), repository);
    }
    return 0;
}

int git_refuse_shared(const struct branch *copy, struct tt_error *error)
{
    return backend_of(copy->call->session)->direct
               ? refuse_absolute_pointers(copy->call->archive, copy->scan.root, error)
               : 0;
}
