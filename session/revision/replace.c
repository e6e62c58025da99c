#include "session/revision/replace.h"

#include <inttypes.h>

#include "archive/restore.h"
#include "audit/steps.h"
#include "session/branch/capture.h"
#include "session/branch/git_refresh.h"
#include "session/image/root_layer.h"
#include "session/step/hard_link_writes.h"
#include "session/step/recover.h"
#include "session/step/step.h"
#include "session/step/unfinished.h"
#include "session/trust/trust.h"

/* Adds to a fresh capture the files that only their modes hide. Later captures must then look everywhere, to
 * leave those out again. */
static int capture_locked(struct branch *branch, struct snapshot *tree, struct tt_error *error)
{
    if (!scan_has_omission(&branch->scan, OMITTED_UNREADABLE))
        return 0;
    branch->only_marked = false;
    return branch_capture(branch, true, tree, error);
}

static int capture_again(struct branch *branch, struct snapshot *out, struct tt_error *error)
{
    TRY(step_record_outside(branch, error));
    *out = branch->latest;
    return capture_locked(branch, out, error);
}

/* Leaves in `before_out` a capture that vouches for every byte that is about to go. Only the first capture
 * looks at every file. */
static int prepare(struct branch *branch, const struct replacement *plan, struct snapshot *before_out,
                   struct snapshot *target_out, struct tt_error *error)
{
    struct snapshot first;
    branch->only_marked = false;
    TRY(branch_capture_whole(branch, &first, error));
    branch->only_marked = true;
    TRY(capture_locked(branch, &first, error));
    int chosen = plan->choose(plan, branch, first, target_out, error);
    /* The damage may be in the present tree, which storing all of it again repairs. */
    TRY(chosen == TT_DAMAGED ? 0 : chosen);
    TRY(restore_distrust(branch->call->archive, &branch->scan, chosen < 0 ? NULL : target_out, error));
    /* The archive is about to have the only copy. */
    archive_set_verifying(branch->call->archive, true);
    int code = capture_again(branch, before_out, error);
    archive_set_verifying(branch->call->archive, false);
    TRY(code);
    if (chosen < 0 || !digest_equal(first.tree, before_out->tree) ||
        !digest_equal(first.times, before_out->times))
        TRY(plan->choose(plan, branch, *before_out, target_out, error));
    return branch_check_target(branch, *target_out, error);
}

/* Returns 1 if it wrote to files that the scan has no marks for. */
static int write_files(struct step *step, struct snapshot target, struct tt_error *error)
{
    struct branch *branch = step->branch;
    AUTO_CLOSE int fd = branch_open_root(branch, error);
    TRY(fd);
    bool is_restore = step_kind(step->start) == KIND_RESTORE;
    int relinked = is_restore ? hard_link_writes_undo(branch, fd, target, error) : 0;
    TRY(relinked);
    struct temporary_name temporary = unfinished_temporary_name(step->start);
    int64_t opened_ns = json_get_integer(json_object_get(branch->call->session->opening, "clock"), "real_ns");
    struct restore_options options = {&temporary, branch->call->listener, {true, opened_ns}};
    TRY(branch_apply_target(branch, fd, target, options, error));
    int undone = is_restore ? trust_undo_named(branch, error) : 0;
    return undone < 0 ? undone : relinked || undone;
}

static int apply(struct step *step, struct snapshot target, struct tt_error *error)
{
    struct branch *branch = step->branch;
    struct tt_error failure;
    int code = write_files(step, target, &failure);
    if (code != 0)
        branch->only_marked = false;
    if (code >= 0)
        return step_finish(step, error);
    unfinished_advise(branch, step->start, &failure);
    /* If even this fails, the next call records the step. */
    if (step_set_outcome(step, OUTCOME_INTERRUPTED, failure.message, NULL) == 0)
        (void)step_finish(step, NULL);
    return error_set(error, code, "%s", error_marked(&failure).text);
}

static int require_no_job(struct call *call, const char *branch, enum step_kind kind, struct tt_error *error)
{
    int64_t seq = 0;
    int busy = audit_branch_is_busy(call->trail, call->chain, branch, &seq, error);
    AUTO_JSON json_t *record = NULL;
    if (busy > 0)
        TRY(step_find(call, seq, &record, error));
    if (!step_get_bool(record, STEP_BACKGROUND))
        return LESSER(busy, 0);
    return error_set(error, TT_CONFLICT,
                     "cannot %s while step %" PRId64
                     " runs in the background on branch '%s'; 'wait' for it, or 'cancel' it",
                     step_kind_name(kind), seq, branch);
}

int replace_files(struct call *call, const struct replacement *plan, tt_value **out, struct tt_error *error)
{
    CLEANUP(branch_leave) struct branch branch = {0};
    TRY(branch_enter(call, plan->branch, &branch, error));
    TRY(require_no_job(call, branch.name, plan->kind, error));
    if (plan->kind == KIND_PROMOTE)
        TRY(require_no_job(call, plan->origin->branch, plan->kind, error));
    if (plan->kind == KIND_RESTORE)
        TRY(branch_stop(&branch, error));
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call->archive, &hold, error));
    struct snapshot before;
    struct snapshot target;
    TRY(prepare(&branch, plan, &before, &target, error));
    /* What processes write to the image until they have ended must be captured too. */
    int ends_processes = plan->kind == KIND_RESTORE ? 0 : root_layers_differ(call, before, target, error);
    TRY(ends_processes);
    if (ends_processes) {
        TRY(branch_stop(&branch, error));
        TRY(prepare(&branch, plan, &before, &target, error));
    }

    CLEANUP(step_free) struct step step = {0};
    TRY(step_new(&branch, plan->kind, &step, error));
    step.before = before;
    TRY(json_merge(step.start, json_incref(plan->start), error));
    TRY(step_set(step.start, STEP_ORIGIN,
                 json_pack("{ss sI}", "branch", plan->origin->branch, "n", (json_int_t)plan->origin->n),
                 error));
    TRY(step_set_snapshot(step.start, STEP_TARGET_STATE, target, error));
    TRY(step_start(&step, error));
    if (plan->seq_out)
        *plan->seq_out = step.seq;
    TRY(apply(&step, target, error));
    if (!branch_is_main(&branch))
        git_refresh_indexes(&branch);
    return step_give(call, step.seq, out, error);
}
