#include "mounts/view.h"

#include <limits.h>
#include <pwd.h>

#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "mounts/builder.h"
#include "mounts/layout.h"

int view_default_builder(struct strlist *out, struct tt_error *error)
{
    return builder_make((struct builder_wishes){VIEW_WORKDIR}, out, error);
}

static int refuse_target(const char *target, const char *why, const char *folder, struct tt_error *error)
{
    return error_set(error, TT_INVALID,
                     "cannot mount at %s: %s %s; choose a path of its own, such as /tmp/NAME or /mnt/NAME",
                     target, why, folder);
}

static int check_apart(const char *target, const char *folder, struct tt_error *error)
{
    if (path_within(folder, target))
        return refuse_target(target, "it would cover", folder, error);
    if (path_within(target, folder))
        return refuse_target(target, "it is inside", folder, error);
    return 0;
}

static bool has_overlong_name(const char *path)
{
    for (const char *name = path; *name; name = strchrnul(name + 1, '/')) {
        if (strcspn(name + 1, "/") > NAME_MAX)
            return true;
    }
    return false;
}

int view_check_place(const char *target, struct tt_error *error)
{
    static const char *const reserved[] = {VIEW_SCRATCH, "/proc", "/dev"};
    AUTO_FREE char *normal = path_normalise(target);
    TRY(allocated(normal, error));
    if (target[0] != '/' || !text_equal(normal, target))
        return error_set(error, TT_INVALID,
                         "cannot mount at '%s': give an absolute path with no '.' or '..', such as /tmp/NAME",
                         target);
    /* Half, since bubblewrap puts its own folder in front. */
    if (strlen(target) > PATH_MAX / 2 || has_overlong_name(target))
        return error_set(error, TT_INVALID, "cannot mount at %.60s...: the path is too long", target);
    if (path_within(VIEW_HOME, target))
        return refuse_target(target, "it would cover", VIEW_HOME, error);
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        TRY(check_apart(target, reserved[i], error));
    return 0;
}

int view_check_target(const char *target, struct tt_error *error)
{
    TRY(view_check_place(target, error));
    TRY(check_apart(target, VIEW_WORKDIR, error));
    const char *system_folder = builder_system_folder(target);
    return system_folder ? check_apart(target, system_folder, error) : 0;
}

int view_check_workspace(const char *workspace, struct tt_error *error)
{
    struct stat status;
    if (stat(workspace, &status) < 0)
        return error_errno(error, "cannot use the workspace %s", workspace);
    if (geteuid() != 0 || status.st_uid == 0)
        return 0;
    bool in_group = status.st_gid == getegid() || group_member(status.st_gid);
    mode_t needed = in_group ? S_IRWXG : S_IRWXO;
    if ((status.st_mode & needed) == needed)
        return 0;

    struct passwd entry;
    struct passwd *owner = NULL;
    char space[4096];
    (void)getpwuid_r(status.st_uid, &entry, space, sizeof space, &owner);
    return error_set(
        error, TT_DENIED,
        "the workspace %s belongs to %s (uid %u), and root's commands run without the capability "
        "to write other users' files; run tasktrail as that owner, or on a copy that root owns",
        workspace, owner ? owner->pw_name : "another user", (unsigned)status.st_uid);
}

static char *fill_in_workspace(const char *word, const char *workspace)
{
    AUTO_BUFFER struct buffer filled = {0};
    for (const char *mark; (mark = strstr(word, BUILDER_WORKSPACE));
         word = mark + strlen(BUILDER_WORKSPACE)) {
        buffer_add(&filled, word, (size_t)(mark - word));
        buffer_add_text(&filled, workspace);
    }
    buffer_add_text(&filled, word);
    return buffer_take(&filled);
}

static void add_builder(const struct view *view, struct strlist *argv)
{
    strlist_add(argv, view->builder[0]);
    struct builder_option option;
    for (const char *const *next = view->builder + 1; builder_next(&next, &option);) {
        const char *name = option.words[0];
        if (view->is_trial && option.writable && !text_equal(option.source, BUILDER_WORKSPACE) &&
            !path_within(option.source, "/dev"))
            name = strstr(name, "-try") ? "--ro-bind-try" : "--ro-bind";
        strlist_add(argv, name);
        for (const char *const *word = option.words + 1; word < next; word++)
            strlist_take(argv, fill_in_workspace(*word, view->workspace));
    }
    if (!builder_has(view->builder, "--proc", "/proc"))
        STRLIST_ADD(argv, "--proc", "/proc");
    if (!builder_has(view->builder, "--dev", "/dev") && !builder_has(view->builder, "--dev-bind", "/dev"))
        STRLIST_ADD(argv, "--dev", "/dev");

    if (!builder_shares_network(view->builder))
        return;
    if (view->offline)
        strlist_add(argv, "--unshare-net");
    /* Each /proc/PID/net is the host's, and root owns its files: no mount could cover them all. */
    else if (geteuid() == 0)
        STRLIST_ADD(argv, "--remount-ro", "/proc");
}

static void add_tmp(const struct view *view, struct strlist *argv)
{
    if (view->tmp)
        STRLIST_ADD(argv, "--bind", view->tmp, "/tmp");
    else if (!builder_has(view->builder, "--tmpfs", "/tmp"))
        STRLIST_ADD(argv, "--perms", "1777", "--tmpfs", "/tmp");
    STRLIST_ADD(argv, "--perms", "0700", "--dir", VIEW_HOME);
    if (view->scratch)
        STRLIST_ADD(argv, "--bind", view->scratch, VIEW_SCRATCH);
}

int view_plan(const struct view *view, struct strlist *argv, struct tt_error *error)
{
    add_builder(view, argv);
    STRLIST_ADD(argv, "--cap-drop", "ALL", "--new-session", "--as-pid-1");
    /* Root's init covers /proc/sys and more by itself, and then drops these two. */
    if (geteuid() == 0)
        STRLIST_ADD(argv, "--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP");
    else
        STRLIST_ADD(argv, "--ro-bind", "/proc/sys", "/proc/sys");
    add_tmp(view, argv);
    TRY(layout_add_mounts(view, argv, error));
    STRLIST_ADD(argv, "--remount-ro", "/");
    TRY(strlist_check(argv, error));
    return limit_set_size_tmpfs(view->limits, argv, error);
}
