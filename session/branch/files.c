#include "session/branch/files.h"

#include "base/attributes.h"
#include "base/beneath.h"
#include "base/fs.h"
#include "base/path.h"
#include "session/branch/private_git.h"
#include "session/common/api.h"
#include "session/common/names.h"
#include "session/image/root_layer.h"
#include "session/image/user.h"
#include "session/store/guard.h"

int files_relative_path(const struct tt_session *session, const char *branch, const char *given, char **out,
                        struct tt_error *error)
{
    CLEANUP(branch_paths_free) struct branch_paths paths = {0};
    if (!backend_of(session)->remaps_paths)
        TRY(branch_paths_make(session, branch ? branch : MAIN_BRANCH, &paths, error));
    AUTO_FREE char *normal = path_normalise(given ? given : "");
    TRY(allocated(normal, error));
    const char *rest =
        normal[0] == '/' ? path_within(normal, paths.work ? paths.work : session->workdir) : normal;
    if (!rest || path_within(rest, ".."))
        return error_set(error, TT_DENIED,
                         "'%s' is outside the workspace; give a path from its top, such as src/main.c",
                         given);
    if (!rest[0])
        return error_set(error, TT_INVALID, "'%s' names no file; give a path such as src/main.c",
                         given ? given : "");
    *out = strdup(rest);
    return allocated(*out, error);
}

int files_locate(const struct tt_session *session, const char *branch, const char *given, char **out,
                 struct tt_error *error)
{
    if (!session->image_root || !given || !given[0])
        return files_relative_path(session, branch, given, out, error);
    AUTO_FREE char *joined = path_join(session->workdir, given);
    AUTO_FREE char *absolute = joined ? path_normalise(joined) : NULL;
    TRY(allocated(absolute, error));
    const char *inside = path_within(absolute, session->workdir);
    if (inside && path_within(inside, ROOT_LAYER_NAME))
        return error_set(error, TT_INVALID,
                         "the name " ROOT_LAYER_NAME " is tasktrail's own; choose another");
    if (inside)
        return files_relative_path(session, branch, absolute, out, error);
    *out = TAKE(absolute);
    return 0;
}

int files_find_outside(struct branch *branch, const char *path, char **out, struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    if (!session->image_root)
        return 0;
    if (path[0] != '/') {
        AUTO_CLOSE int root_fd = branch_open_root(branch, error);
        TRY(root_fd);
        AUTO_FREE char *real = NULL;
        if (beneath_resolve(root_fd, path, session->workdir, &real, NULL) != TT_DENIED)
            return 0;
    }
    *out = path_join(session->workdir, path);
    return allocated(*out, error);
}

int files_modes_apply(const struct tt_session *session, struct tt_error *error)
{
    const char *name = json_get_text(json_object_get(session->opening, "image"), "user");
    if (!session->image_root || !name || !name[0])
        return 0;
    AUTO_CLOSE int image_fd = root_layer_open_image(session, error);
    TRY(image_fd);
    CLEANUP(image_user_free) struct image_user user = {0};
    int code = image_user_find(image_fd, name, &user, error);
    if (code < 0)
        return code == TT_NOT_FOUND ? 1 : code;
    return user.uid != 0;
}

int files_refuse_type(bool is_folder, struct tt_error *error)
{
    return error_set(error, TT_INVALID, "it is %s; name a regular file",
                     is_folder ? "a folder" : "a socket, FIFO or device");
}

static int check_reach(const struct branch *branch, const char *path, bool writing, struct tt_error *error)
{
    TRY(guard_check(branch->call->session, path, writing, error));
    int covered = git_covers(branch, path, error);
    return covered > 0 ? error_set(error, TT_DENIED,
                                   "the session has a private repository in that place; use a command")
                       : covered;
}

int files_resolve(const struct branch *branch, int root_fd, const char *path, bool writing, char **real_out,
                  struct tt_error *error)
{
    TRY(check_reach(branch, path, writing, error));
    TRY(beneath_resolve(root_fd, path, branch_workdir(branch), real_out, error));
    return check_reach(branch, *real_out, writing, error);
}

int files_check_writable(int root_fd, const char *path, bool modes_apply, mode_t *mode_out,
                         struct tt_error *error)
{
    *mode_out = 0644;
    AUTO_CLOSE int parent_fd = beneath_open_parent(root_fd, path, false, error);
    if (parent_fd < 0)
        return parent_fd == TT_NOT_FOUND ? 0 : parent_fd;
    if (faccessat(parent_fd, ".", W_OK, AT_EACCESS) < 0)
        return error_errno(error, "cannot write in its folder");
    struct stat status;
    if (fstatat(parent_fd, path_name(path), &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return errno == ENOENT ? 0 : error_errno(error, "cannot examine it");
    *mode_out = status.st_mode & TREE_MODE_BITS;
    if (!S_ISREG(status.st_mode))
        return files_refuse_type(S_ISDIR(status.st_mode), error);
    if (modes_apply && faccessat(parent_fd, path_name(path), W_OK, AT_EACCESS) < 0 && errno == EACCES)
        return error_set(error, TT_DENIED,
                         "it is read-only for the image's user; run 'chmod u+w' on it first");
    return 0;
}

int files_write(int root_fd, const char *path, mode_t mode, int input_fd, struct temporary_name temporary,
                struct tt_error *error)
{
    AUTO_CLOSE int parent_fd = beneath_open_parent(root_fd, path, true, error);
    TRY(parent_fd);
    CLEANUP(new_file_drop) struct new_file file = NEW_FILE_INIT;
    TRY(new_file_start_as(&file, parent_fd, path_name(path), temporary, 0600, error));
    TRY(fs_stream(input_fd, "the input", new_file_sink(&file), error));
    if (attributes_inherit(file.fd, parent_fd, path_name(path)) < 0)
        return error_errno(error, "cannot keep its owner and extended attributes");
    if (fchmod(file.fd, mode) < 0)
        return error_errno(error, "cannot set its mode");
    return new_file_finish(&file, false, error);
}

int files_open(const struct branch *branch, int root_fd, const char *path, struct tt_error *error)
{
    AUTO_CLOSE int parent_fd = beneath_open_parent(root_fd, path, false, error);
    TRY(parent_fd);
    /* Opening a FIFO or a device can have effects of its own, so it is looked at first. */
    struct stat status;
    if (fstatat(parent_fd, path_name(path), &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0)
        return error_errno(error, "on branch '%s'", branch->name);
    if (!S_ISREG(status.st_mode))
        return files_refuse_type(S_ISDIR(status.st_mode), error);
    int fd = openat(parent_fd, path_name(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? error_errno(error, "on branch '%s'", branch->name) : fd;
}
