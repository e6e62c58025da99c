#include "mounts/plan/repair.h"

#include <stdio.h>

#include "base/beneath.h"
#include "base/digest.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "mounts/plan/host_path.h"

enum {
    ASIDE_DIGITS = 8,
    REPAIR_TRIES = 8,
};

static int restore_access(int dir_fd, const char *name, const struct stat *status)
{
    if ((status->st_mode & S_IRWXU) == S_IRWXU || status->st_uid != geteuid())
        return 0;
    return fs_chmod(dir_fd, name, (status->st_mode & ALLPERMS) | S_IRWXU);
}

/* If this fails, whatever uses the folder next gives the better message. */
void repair_root(const char *path)
{
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISDIR(status.st_mode))
        (void)restore_access(AT_FDCWD, path, &status);
}

static int move_aside(int dir_fd, const char *name, struct tt_error *error)
{
    struct digest_hex suffix;
    TRY(random_hex(ASIDE_DIGITS, &suffix, error));
    AUTO_FREE char *aside = text_format("%.200s.moved-%s", name, suffix.text);
    TRY(allocated(aside, error));
    if (renameat(dir_fd, name, dir_fd, aside) < 0 && errno != ENOENT)
        return error_errno(error, "cannot move %s out of the way", name);
    return 0;
}

/* Makes `name` an entry of this type, S_IFDIR or S_IFREG. */
static int ensure_entry(int dir_fd, const char *name, mode_t type, struct tt_error *error)
{
    for (int tries = 0; tries < REPAIR_TRIES; tries++) {
        struct stat status;
        if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
            int made = type == S_IFDIR ? mkdirat(dir_fd, name, S_IRWXU)
                                       : mknodat(dir_fd, name, S_IFREG | S_IRUSR | S_IWUSR, 0);
            if (made < 0 && errno != EEXIST)
                return error_errno(error, "cannot create %s", name);
        } else if ((status.st_mode & S_IFMT) != type) {
            TRY(move_aside(dir_fd, name, error));
        } else if (type == S_IFDIR && restore_access(dir_fd, name, &status) < 0) {
            return error_errno(error, "cannot restore access to %s", name);
        } else {
            return 0;
        }
    }
    return error_set(error, TT_CONFLICT, "%s keeps changing; end the command that is changing it", name);
}

static int ensure_path(int dir_fd, const char *path, mode_t type, struct tt_error *error)
{
    const char *slash = strchr(path, '/');
    if (!slash)
        return ensure_entry(dir_fd, path, type, error);

    AUTO_FREE char *name = strndup(path, (size_t)(slash - path));
    TRY(allocated(name, error));
    TRY(ensure_entry(dir_fd, name, S_IFDIR, error));
    AUTO_CLOSE int fd = fs_open_folder(dir_fd, name);
    if (fd < 0)
        return error_errno(error, "cannot open %s", name);
    return ensure_path(fd, slash + 1, type, error);
}

static int ensure_target(int tmp_fd, const char *target, mode_t type, struct tt_error *error)
{
    const char *rest = path_within(target, "/tmp");
    int code = rest ? ensure_path(tmp_fd, rest, type, error) : 0;
    return code < 0 ? error_prefix(error, code, "cannot prepare %s", target) : 0;
}

static int ensure_targets(int tmp_fd, const struct setup_list *mounts, struct tt_error *error)
{
    SETUP_EACH(mount, mounts) {
        struct stat source;
        bool is_file = stat(mount->source, &source) == 0 && !S_ISDIR(source.st_mode);
        TRY(ensure_target(tmp_fd, mount->target, is_file ? S_IFREG : S_IFDIR, error));
    }
    return 0;
}

/* Whatever a command has put in the link's place stays. */
static int ensure_host_path(int tmp_fd, const struct sandbox_plan *plan, struct tt_error *error)
{
    if (host_path_choose(plan) != HOST_PATH_LINK || !path_within(plan->host_path, "/tmp"))
        return 0;
    AUTO_FREE char *folder = path_folder(path_within(plan->host_path, "/tmp"));
    TRY(allocated(folder, error));
    if (folder[0])
        TRY(ensure_path(tmp_fd, folder, S_IFDIR, error));
    AUTO_CLOSE int fd = beneath_open_parent(tmp_fd, path_within(plan->host_path, "/tmp"), false, error);
    TRY(fd);
    if (symlinkat(plan_workdir(plan), fd, path_name(plan->host_path)) < 0 && errno != EEXIST)
        return error_errno(error, "cannot prepare %s", plan->host_path);
    return 0;
}

/* A link of the image's, such as /lib, is not moved aside, and bubblewrap must not follow one. */
static int ensure_in_image(const struct sandbox_plan *plan, const char *source, const char *target,
                           struct tt_error *error)
{
    if (path_within(target, "/tmp") ||
        (path_within(target, plan->workdir) && !text_equal(source, plan->workspace)))
        return 0;
    int root_fd = plan->attached.pod->root_fd;
    AUTO_FREE char *real = NULL;
    TRY(beneath_resolve(root_fd, target + 1, "/", &real, error));
    if (!text_equal(real, target + 1))
        return error_set(
            error, TT_INVALID,
            "cannot mount at %s: a link in the image leads it to /%s; use that path, or remove the link",
            target, real);
    struct stat status;
    bool is_file = source && stat(source, &status) == 0 && !S_ISDIR(status.st_mode);
    int code = ensure_path(root_fd, real, is_file ? S_IFREG : S_IFDIR, error);
    return code < 0 ? error_prefix(error, code, "cannot prepare %s", target) : 0;
}

static int repair_image(const struct sandbox_plan *plan, struct tt_error *error)
{
    SETUP_EACH(op, &plan->root)
        if (setup_is_mount(op) && !text_equal(op->target, "/"))
            TRY(ensure_in_image(plan, op->flags & SETUP_BRANCH ? plan->workspace : op->source, op->target,
                                error));
    SETUP_EACH(op, &plan->paths)
        TRY(ensure_in_image(plan, op->source, op->target, error));
    SETUP_EACH(op, &plan->mounts)
        TRY(ensure_in_image(plan, op->source, op->target, error));
    return 0;
}

int repair_mount_points(const struct sandbox_plan *plan, struct tt_error *error)
{
    if (plan->image_root)
        TRY(repair_image(plan, error));
    if (!plan->tmp)
        return 0;
    AUTO_CLOSE int tmp_fd = fs_open_folder(AT_FDCWD, plan->tmp);
    if (tmp_fd < 0)
        return error_errno(error, "cannot open %s, the branch's /tmp", plan->tmp);
    TRY(ensure_target(tmp_fd, SANDBOX_HOME, S_IFDIR, error));
    TRY(ensure_target(tmp_fd, SANDBOX_SCRATCH, S_IFDIR, error));
    if (plan->workdir)
        TRY(ensure_target(tmp_fd, plan->workdir, S_IFDIR, error));
    TRY(ensure_host_path(tmp_fd, plan, error));
    TRY(ensure_targets(tmp_fd, &plan->paths, error));
    return ensure_targets(tmp_fd, &plan->mounts, error);
}

bool repair_mounts_are_ready(const struct sandbox_plan *plan)
{
    SETUP_EACH(mount, &plan->mounts) {
        const char *in_tmp = path_within(mount->target, "/tmp");
        const char *folder = in_tmp ? plan->tmp : plan->image_root;
        if (!folder)
            continue;
        AUTO_FREE char *path = path_join(folder, in_tmp ? in_tmp : mount->target + 1);
        AUTO_CLOSE int fd = path ? plan_open_source(plan, path) : -1;
        struct stat point;
        struct stat source;
        if (fd < 0 || fstat(fd, &point) < 0 || stat(mount->source, &source) < 0 ||
            (point.st_mode & S_IFMT) != (source.st_mode & S_IFMT))
            return false;
    }
    return true;
}

static void remove_empty_folders(int dir_fd, const char *path)
{
    const char *end = strchrnul(path, '/');
    AUTO_FREE char *name = strndup(path, (size_t)(end - path));
    if (!name)
        return;
    AUTO_CLOSE int fd = *end ? fs_open_folder(dir_fd, name) : -1;
    if (fd >= 0)
        remove_empty_folders(fd, end + 1);
    (void)unlinkat(dir_fd, name, AT_REMOVEDIR);
}

void repair_forget_target(const char *tmp, const char *target)
{
    if (!tmp || !path_within(target, "/tmp") || target_check(target, NULL) < 0)
        return;
    AUTO_CLOSE int tmp_fd = fs_open_folder(AT_FDCWD, tmp);
    if (tmp_fd < 0)
        return;
    /* The home folder stays, even if that leaves it empty. */
    const char *in_home = path_within(target, SANDBOX_HOME);
    AUTO_CLOSE int home_fd = in_home ? fs_open_folder(tmp_fd, path_name(SANDBOX_HOME)) : -1;
    if (!in_home)
        remove_empty_folders(tmp_fd, path_within(target, "/tmp"));
    else if (home_fd >= 0)
        remove_empty_folders(home_fd, in_home);
}
