/* `checkpoint`: naming a branch's present tree. */
#include "audit/queries.h"
#include "session/common/api.h"
#include "session/common/names.h"
#include "session/step/recover.h"
#include "session/step/step.h"
#include "session/store/lineage.h"

/* Gives the name to store it under. */
static int require_free_checkpoint(struct call *call, const char *name, char **stored_out,
                                   struct tt_error *error)
{
    free(TAKE(*stored_out));
    TRY(lineage_name_checkpoint(call, name, stored_out, error));
    AUTO_JSON json_t *row = NULL;
    TRY(audit_checkpoint_find(call->trail, call->chain, *stored_out, &row, error));
    if (row)
        return error_set(error, TT_EXISTS,
                         "a checkpoint named '%s' already exists, and never moves; choose another name",
                         name);
    return 0;
}

/* Someone may have edited the workspace since the last step; that edit gets a step of its own. */
static int record_checkpoint(struct branch *branch, const char *stored, struct tt_error *error)
{
    AUTO_JSON json_t *body = json_pack("{ss ss}", "name", stored, "branch", branch->name);
    TRY(allocated(body, error));
    return step_record_outside_and(branch, (struct event_after){"checkpoint", body}, error);
}

int tt_session_checkpoint(tt_session *session, const char *branch_name, const char *name, tt_value **out,
                          tt_error *error)
{
    TRY(REQUIRE(session, error));
    TRY(name_check("checkpoint", name, error));
    CLEANUP(call_end) struct call call = CALL_INIT;
    TRY(call_begin_writing(session, &call, error));
    AUTO_FREE char *stored = NULL;
    TRY(require_free_checkpoint(&call, name, &stored, error));
    CLEANUP(branch_leave) struct branch branch = {0};
    TRY(branch_enter(&call, branch_name, &branch, error));
    branch.is_in_use = true;
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call.archive, &hold, error));
    int code = record_checkpoint(&branch, stored, error);
    /* Another branch may have taken the name meanwhile. */
    if (code == TT_INVALID) {
        TRY(require_free_checkpoint(&call, name, &stored, error));
        code = record_checkpoint(&branch, stored, error);
    }
    TRY(code);
    return api_give(json_pack("{ss so}", "name", name, "tree", json_digest(branch.latest.tree)), out, error);
}
