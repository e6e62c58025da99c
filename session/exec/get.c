/* `get`: reading one file of a branch, or of a recorded tree. */

#include "base/capabilities.h"
#include "base/fs.h"
#include "session/branch/files.h"
#include "session/branch/private_git.h"
#include "session/common/api.h"
#include "session/exec/start.h"
#include "session/image/root_layer.h"
#include "session/revision/rev.h"
#include "session/step/recover.h"
#include "session/store/guard.h"

/* Returns the file's descriptor, or a negative code. */
static int open_in_workspace(const struct branch *branch, int root_fd, const char *path,
                             struct tt_error *error)
{
    int modes_apply = files_modes_apply(branch->call->session, error);
    TRY(modes_apply);
    CLEANUP(capabilities_resume) struct suspended_capabilities suspended = {0};
    if (modes_apply)
        TRY(capabilities_suspend(&suspended, error));
    return files_open(branch, root_fd, path, error);
}

static int get_live(struct branch *branch, const char *path, struct window window, struct tt_error *error)
{
    AUTO_CLOSE int root_fd = branch_open_root(branch, error);
    TRY(root_fd);
    AUTO_FREE char *real = NULL;
    TRY(files_resolve(branch, root_fd, path, false, &real, error));
    AUTO_CLOSE int fd = open_in_workspace(branch, root_fd, real, error);
    TRY(fd);
    return fs_stream_window(fd, window, error);
}

/* Returns the file's descriptor, or a negative code. */
static int open_in_sandbox(struct tt_session *session, const char *name, const char *path,
                           struct tt_error *error)
{
    CLEANUP(call_end) struct call call = CALL_INIT;
    TRY(call_begin_writing(session, &call, error));
    CLEANUP(branch_leave) struct branch branch = {0};
    TRY(branch_enter(&call, name, &branch, error));
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call.archive, &hold, error));
    CLEANUP(step_sandbox_free) struct step_sandbox sandbox = STEP_SANDBOX_INIT;
    AUTO_FREE char *real = NULL;
    int root_fd = step_sandbox_resolve(&branch, path, &sandbox, &real, error);
    TRY(root_fd);
    CLEANUP(capabilities_resume) struct suspended_capabilities suspended = {0};
    TRY(capabilities_suspend(&suspended, error));
    return files_open(&branch, root_fd, real, error);
}

static int get_from_sandbox(struct branch *branch, const char *path, struct window window,
                            struct tt_error *error)
{
    AUTO_CLOSE int fd = open_in_sandbox(branch->call->session, branch->name, path, error);
    TRY(fd);
    return fs_stream_window(fd, window, error);
}

static int get_recorded(struct call *call, const tt_get_options *options, const char *path,
                        struct window window, struct tt_error *error)
{
    if (path[0] != '/')
        TRY(guard_check(call->session, path, false, error));
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call->archive, &hold, error));
    CLEANUP(rev_free) struct rev rev = {0};
    TRY(options->rev ? rev_resolve(call, options->rev, REV_TO_READ, &rev, error)
                     : rev_of_branch(call, options->branch, REV_TO_READ, &rev, error));
    if (path[0] == '/')
        return root_layer_read(call, rev.snapshot, path, window, error);
    struct tree_entry entry;
    int code = tree_lookup(call->archive, rev.snapshot.tree, path, &entry, error);
    if (code == TT_NOT_FOUND)
        error_append(error, " in %s", options->rev ? options->rev : "the branch's last tree");
    TRY(code);
    if (entry.type != ENTRY_FILE)
        return files_refuse_type(true, error);
    return content_read(call->archive, entry.content, window.skip, window.left, window.sink, error);
}

int tt_session_get(tt_session *session, const char *path, const tt_get_options *options, tt_write_fn on_bytes,
                   void *context, tt_error *error)
{
    TRY(REQUIRE(session, error));
    TRY(REQUIRE(on_bytes, error));
    tt_get_options own;
    TRY(COPY_OPTIONS(own, options, error));
    AUTO_FREE char *place = NULL;
    TRY(files_locate(session, own.branch, path, &place, error));
    CLEANUP(call_end) struct call call = CALL_INIT;
    TRY(call_begin_reading(session, &call, error));
    CLEANUP(branch_leave) struct branch branch = {0};
    TRY(branch_find(&call, own.branch, &branch, error));
    int open = call_is_open(&call, error);
    TRY(open);
    int covered = place[0] == '/' ? 0 : git_covers(&branch, place, error);
    TRY(covered);

    struct receiver receiver = {.on_bytes = on_bytes, .context = context};
    struct window window = {receiver_sink(&receiver), own.offset, own.length ? own.length : UINT64_MAX};
    AUTO_FREE char *outside = NULL;
    if (open && !own.rev && !covered)
        TRY(files_find_outside(&branch, place, &outside, error));
    int code = 0;
    if (outside)
        code = get_from_sandbox(&branch, outside, window, error);
    else
        code = open && !own.rev && !covered ? get_live(&branch, place, window, error)
                                            : get_recorded(&call, &own, place, window, error);
    return code < 0 ? error_prefix(error, code, "cannot get '%.500s'", path) : 0;
}
