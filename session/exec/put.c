/* `put`: writing one file of a branch, as a step. */

#include <fcntl.h>

#include "base/capabilities.h"
#include "session/branch/files.h"
#include "session/common/api.h"
#include "session/common/record.h"
#include "session/exec/start.h"
#include "session/step/recover.h"
#include "session/step/step.h"
#include "session/step/unfinished.h"
#include "session/store/input.h"
#include "session/trust/trust.h"

/* Where a file goes. */
struct destination {
    struct step_sandbox sandbox; /* for a path outside the workspace of an image */
    int root_fd;
    char *path;
    mode_t mode;
};

static void destination_free(struct destination *destination)
{
    cleanup_close(&destination->root_fd);
    step_sandbox_free(&destination->sandbox);
    free(destination->path);
}

static int check_writable(const struct branch *branch, struct destination *destination,
                          struct tt_error *error)
{
    int modes_apply = files_modes_apply(branch->call->session, error);
    TRY(modes_apply);
    CLEANUP(capabilities_resume) struct suspended_capabilities suspended = {0};
    if (modes_apply || destination->sandbox.sandbox)
        TRY(capabilities_suspend(&suspended, error));
    return files_check_writable(destination->root_fd, destination->path, modes_apply, &destination->mode,
                                error);
}

static int find_in_workspace(struct branch *branch, const char *path, struct destination *out,
                             struct tt_error *error)
{
    TRY(out->root_fd = branch_open_root(branch, error));
    TRY(files_resolve(branch, out->root_fd, path, true, &out->path, error));
    TRY(trust_check_write(branch, out->path, error));
    TRY(check_writable(branch, out, error));
    AUTO_STRLIST struct strlist read_only = {0};
    return trust_before_step(branch, &read_only, error);
}

static int find_in_sandbox(struct branch *branch, const char *path, struct destination *out,
                           struct tt_error *error)
{
    int root_fd = step_sandbox_resolve(branch, path, &out->sandbox, &out->path, error);
    TRY(root_fd);
    out->root_fd = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
    if (out->root_fd < 0)
        return error_errno(error, "cannot open the sandbox's root");
    return check_writable(branch, out, error);
}

static int write_file(const struct destination *destination, int input_fd, const json_t *start,
                      struct tt_error *error)
{
    CLEANUP(capabilities_resume) struct suspended_capabilities suspended = {0};
    if (destination->sandbox.sandbox)
        TRY(capabilities_suspend(&suspended, error));
    return files_write(destination->root_fd, destination->path, destination->mode, input_fd,
                       unfinished_temporary_name(start), error);
}

static int put(struct branch *branch, const char *path, int input_fd, tt_value **out, struct tt_error *error)
{
    struct call *call = branch->call;
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call->archive, &hold, error));
    AUTO_FREE char *outside = NULL;
    TRY(files_find_outside(branch, path, &outside, error));
    CLEANUP(destination_free) struct destination destination = {STEP_SANDBOX_INIT, -1};
    TRY(outside ? find_in_sandbox(branch, outside, &destination, error)
                : find_in_workspace(branch, path, &destination, error));
    TRY(step_record_outside(branch, error));
    struct content content;
    TRY(input_store(call->archive, input_fd, &content, error));
    CLEANUP(step_free) struct step step = {0};
    TRY(step_new(branch, KIND_PUT, &step, error));
    TRY(step_set_exact(step.start, STEP_PATH, path, error));
    TRY(step_set(step.start, STEP_CONTENT, record_content(content), error));
    TRY(step_start(&step, error));

    struct tt_error failure;
    int code = write_file(&destination, input_fd, step.start, &failure);
    if (code < 0)
        TRY(step_set_outcome(&step, OUTCOME_INTERRUPTED, failure.message, error));
    TRY(trust_after_step(branch, false, step.end, error));
    TRY(step_finish(&step, error));
    return code < 0 ? error_set(error, code, "%s", error_marked(&failure).text)
                    : step_give(call, step.seq, out, error);
}

int tt_session_put(tt_session *session, const char *branch, const char *path, const tt_input *input,
                   tt_value **out, tt_error *error)
{
    TRY(REQUIRE(session, error));
    AUTO_FREE char *place = NULL;
    TRY(files_locate(session, branch, path, &place, error));
    if (path[strlen(path) - 1] == '/')
        return error_set(error, TT_INVALID, "'%s' names no file; give a path such as src/main.c", path);
    AUTO_CLOSE int input_fd =
        input_stage(session->store, input ? input : &(tt_input){""}, OPTION("file"), error);
    TRY(input_fd);
    CLEANUP(call_end) struct call call = CALL_INIT;
    TRY(call_begin_writing(session, &call, error));
    CLEANUP(branch_leave) struct branch found = {0};
    TRY(branch_enter(&call, branch, &found, error));
    int code = put(&found, place, input_fd, out, error);
    return code < 0 ? error_prefix(error, code, "cannot put '%.500s'", path) : 0;
}
