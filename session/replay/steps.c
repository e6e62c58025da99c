/* Doing each kind of step again. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "archive/graft.h"
#include "archive/merge.h"
#include "archive/restore.h"
#include "audit/steps.h"
#include "base/text.h"
#include "session/branch/capture.h"
#include "session/common/record.h"
#include "session/replay/edit.h"
#include "session/replay/replay.h"
#include "session/revision/promote.h"
#include "session/step/recover.h"
#include "session/step/step.h"
#include "session/store/input.h"
#include "session/store/withheld.h"

void attempt_free(struct attempt *attempt)
{
    free(attempt->unsupported);
    free(attempt->failure);
}

int attempt_give_up(struct attempt *attempt, struct tt_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&attempt->unsupported, format, arguments) < 0)
        attempt->unsupported = NULL;
    va_end(arguments);
    return allocated(attempt->unsupported, error);
}

static int64_t seq_in_copy(const struct replay *replay, int64_t seq)
{
    const int64_t *seqs = (const int64_t *)buffer_text(&replay->seqs);
    return seq > 0 && (uint64_t)seq <= replay->seqs.size / sizeof *seqs ? seqs[seq - 1] : 0;
}

int replay_translate_rev(const struct replay *replay, const char *rev, char **out, struct tt_error *error)
{
    if (rev[0] != '@') {
        *out = strdup(rev);
        return allocated(*out, error);
    }
    char *rest = NULL;
    int64_t seq = seq_in_copy(replay, strtoll(rev + 1, &rest, 10));
    if (seq == 0)
        return error_set(error, TT_NOT_FOUND, "it needs %.40s, a step that was not done again", rev);
    *out = text_format("@%" PRId64 "%s", seq, rest);
    return allocated(*out, error);
}

static int take_seq(tt_value *step, struct attempt *out)
{
    out->seq = step_get_integer(json_from_value(step), STEP_SEQ);
    tt_value_free(step);
    return 0;
}

/* A turn on a branch of the copy, with what was changed there meanwhile recorded. */
struct turn {
    struct call call;
    struct branch branch;
    struct archive_hold hold;
};

static void turn_end(struct turn *turn)
{
    archive_release(&turn->hold);
    branch_leave(&turn->branch);
    call_end(&turn->call);
}

static int turn_take(struct replay *replay, const json_t *record, struct turn *turn, struct tt_error *error)
{
    turn->call.cancel = replay->options.cancel;
    TRY(call_begin_writing(replay->copy, &turn->call, error));
    TRY(branch_enter(&turn->call, step_get_text(record, STEP_BRANCH), &turn->branch, error));
    return archive_hold(turn->call.archive, &turn->hold, error);
}

/* What was not carried out then is not carried out now, and is in the copy's trail all the same. */
static int repeat_refusal(struct replay *replay, const json_t *record, struct attempt *out,
                          struct tt_error *error)
{
    CLEANUP(turn_end) struct turn turn = {CALL_INIT};
    TRY(turn_take(replay, record, &turn, error));
    TRY(step_record_outside(&turn.branch, error));
    CLEANUP(step_free) struct step step = {0};
    TRY(step_new(&turn.branch, step_kind(record), &step, error));
    TRY(step_copy_fields(step.start, record,
                         STEP_FIELD_LIST(STEP_COMMAND, STEP_COMMAND_BASE64, STEP_COMMAND_SHA256, STEP_SHELL,
                                         STEP_PATH, STEP_LIMITS, STEP_LABELS),
                         error));
    TRY(step_set_outcome(&step, OUTCOME_REFUSED, step_get_text(record, STEP_REASON), error));
    TRY(step_record_whole(&step, turn.branch.latest, error));
    out->seq = step.seq;
    return 0;
}

static int note_new_step(struct turn *turn, struct digest before, struct attempt *out, struct tt_error *error)
{
    return digest_equal(before, turn->branch.latest.tree)
               ? 0
               : audit_last_seq(turn->call.trail, turn->call.chain, &out->seq, error);
}

/* Only the recorded changes are made, so that what differs already, in volatile paths say, stays. While a job
 * ran they may have been its work, and what it has done by itself is left to it. */
static int repeat_outside(struct replay *replay, const json_t *record, struct attempt *out,
                          struct tt_error *error)
{
    struct merge_sides sides = {.spare_own = step_get_bool(record, STEP_OVERLAPPED)};
    if (!step_get_snapshot(record, STEP_TREE_BEFORE, &sides.before) ||
        !step_get_snapshot(record, STEP_TREE_AFTER, &sides.after))
        return attempt_give_up(out, error, "its files were not recorded");
    CLEANUP(turn_end) struct turn turn = {CALL_INIT};
    TRY(turn_take(replay, record, &turn, error));
    struct branch *branch = &turn.branch;
    struct digest before = branch->latest.tree;
    struct snapshot target;
    TRY(branch_capture_whole(branch, &sides.onto, error));
    if (step_get_bool(record, STEP_UNLOCKED)) {
        TRY(step_record_unlocking(branch, error));
        return note_new_step(&turn, before, out, error);
    }
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(replay->source.archive, &hold, error));
    TRY(withheld_prune(replay->source.archive, &sides.before, error));
    TRY(withheld_prune(replay->source.archive, &sides.after, error));
    TRY(merge_trees(turn.call.archive, &sides, &target, error));
    /* Changes to an image were the work of lasting processes, which rewriting it would end. */
    if (replay->copy->image_root)
        TRY(graft_path(turn.call.archive, branch->latest, ROOT_LAYER_NAME, &target, error));
    AUTO_CLOSE int fd = branch_open_root(branch, error);
    TRY(fd);
    TRY(branch_apply_target(branch, fd, target, (struct restore_options){.listener = turn.call.listener},
                            error));
    TRY(step_record_outside(branch, error));
    return note_new_step(&turn, before, out, error);
}

static int repeat_put(struct replay *replay, const json_t *record, struct attempt *out,
                      struct tt_error *error)
{
    if (step_has(record, STEP_EDIT))
        return edit_replay(replay->copy, record, replay->log_workdir, &out->seq, error);
    struct content content;
    AUTO_FREE char *path = step_get_exact(record, STEP_PATH);
    if (!path || !record_get_content(step_get(record, STEP_CONTENT), &content))
        return attempt_give_up(out, error, "what it wrote was not recorded");
    if (archive_withholds(replay->source.archive, content.id))
        return 0;
    AUTO_CLOSE int fd = input_stage_content(replay->source.connection, content, error);
    TRY(fd);
    tt_value *step = NULL;
    TRY(tt_session_put(replay->copy, step_get_text(record, STEP_BRANCH), path, &(tt_input){.fd = fd}, &step,
                       error));
    return take_seq(step, out);
}

static int repeat_restore(struct replay *replay, const json_t *record, struct attempt *out,
                          struct tt_error *error)
{
    const char *recorded = step_get_text(record, STEP_REV);
    if (!recorded)
        return attempt_give_up(out, error, "what it restored was not recorded");
    AUTO_FREE char *rev = NULL;
    TRY(replay_translate_rev(replay, recorded, &rev, error));
    tt_restore_options options = {sizeof options, step_get_text(record, STEP_BRANCH),
                                  step_get_bool(record, STEP_WITH_GIT)};
    tt_value *step = NULL;
    TRY(tt_session_restore(replay->copy, rev, &options, &step, error));
    return take_seq(step, out);
}

static int repeat_promote(struct replay *replay, const json_t *record, struct attempt *out,
                          struct tt_error *error)
{
    const char *candidate = step_get_text(record, STEP_SOURCE);
    if (!candidate)
        return attempt_give_up(out, error, "what it promoted was not recorded");
    const json_t *selection = step_get(record, STEP_SELECTION);
    if (selection && step_has(record, STEP_REV))
        return promote_checkpoint(replay->copy, candidate, selection, replay->options.cancel, &out->seq,
                                  error);
    /* In format 1, a promotion has no selection, and made main equal to the candidate. */
    tt_promote_options options = {sizeof options, .force = !selection || step_get_bool(record, STEP_FORCE),
                                  .with_git = step_get_bool(record, STEP_WITH_GIT),
                                  .all = !selection || json_get_bool(selection, "all")};
    tt_value *step = NULL;
    TRY(tt_session_promote(replay->copy, candidate, &options, &step, error));
    return take_seq(step, out);
}

static int dispatch(struct replay *replay, const json_t *record, struct attempt *out, struct tt_error *error)
{
    enum step_kind kind = step_kind(record);
    enum step_outcome outcome = step_outcome(record);
    if (outcome == OUTCOME_REFUSED)
        return repeat_refusal(replay, record, out, error);
    if (step_get_text(record, STEP_UNSUPPORTED))
        return attempt_give_up(out, error, "%s", step_get_text(record, STEP_UNSUPPORTED));
    if (!step_has(record, STEP_END_N) && !step_get_bool(record, STEP_BACKGROUND))
        return attempt_give_up(out, error, "it is still running, so it has no result to compare");
    bool cancelled_sometime = outcome == OUTCOME_CANCELLED && !step_get_bool(record, STEP_BACKGROUND) &&
                              step_get_duration_ns(record, STEP_WALL_SECONDS) <= 0;
    if (outcome == OUTCOME_INTERRUPTED || cancelled_sometime)
        return attempt_give_up(out, error, "it was cut off at a moment that is not known");

    if (step_is_command(record))
        return step_has(record, STEP_COMMAND)
                   ? replay_command(replay, record, out, error)
                   : attempt_give_up(out, error, "only the hash of its command was recorded");
    if (kind == KIND_OUTSIDE)
        return repeat_outside(replay, record, out, error);
    if (kind == KIND_PUT)
        return repeat_put(replay, record, out, error);
    return (kind == KIND_RESTORE ? repeat_restore : repeat_promote)(replay, record, out, error);
}

int replay_step(struct replay *replay, const json_t *record, struct attempt *out, struct tt_error *error)
{
    struct tt_error problem;
    int code = dispatch(replay, record, out, &problem);
    if (code == TT_WITHHELD)
        return attempt_give_up(out, error, "its input was withheld from the bundle");
    if (code == TT_UNSUPPORTED)
        return attempt_give_up(out, error, "%s", problem.message);
    /* That the copy will not take a step is a divergence, not a failure of the replay. */
    if (code == TT_CONFLICT || code == TT_NOT_FOUND || code == TT_DENIED || code == TT_INVALID ||
        code == TT_EXISTS) {
        out->failure = strdup(problem.message);
        return allocated(out->failure, error);
    }
    return code < 0 ? error_set(error, code, "step %" PRId64 ": %s", step_get_integer(record, STEP_SEQ),
                                error_marked(&problem).text)
                    : 0;
}
