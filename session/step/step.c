#include "session/step/step.h"

#include <inttypes.h>

#include "audit/events.h"
#include "audit/steps.h"
#include "base/clock.h"
#include "base/text.h"
#include "session/branch/capture.h"
#include "session/common/record.h"
#include "session/image/root_layer.h"
#include "session/source/changes.h"
#include "session/step/hard_link_writes.h"
#include "session/store/secrets.h"

/* Escaped for JSON, with base64 beside it, a path can grow sevenfold, and SQLite takes a billion bytes. */
enum {
    CHANGES_MAX_BYTES = 96 << 20
};

int step_new(struct branch *branch, enum step_kind kind, struct step *out, struct tt_error *error)
{
    *out = (struct step){.branch = branch,
                         .before = branch->latest,
                         .start = json_pack("{sn ss ss}", step_key(STEP_SEQ), step_key(STEP_BRANCH),
                                            branch->name, step_key(STEP_KIND), step_kind_name(kind)),
                         .end = json_pack("{sn}", step_key(STEP_SEQ))};
    return out->start && out->end ? 0 : error_no_memory(error);
}

void step_free(struct step *step)
{
    json_decref(TAKE(step->start));
    json_decref(TAKE(step->end));
    linked_files_free(&step->linked);
}

/* In the caller's transaction, which also keeps the number from being given twice. */
static int append_start(struct step *step, int64_t *seq_out, struct tt_error *error)
{
    const struct call *call = step->branch->call;
    TRY(audit_last_seq(call->trail, call->chain, seq_out, error));
    ++*seq_out;
    int busy = audit_branch_is_busy(call->trail, call->chain, step->branch->name, NULL, error);
    TRY(busy);
    if (busy && step_kind(step->start) != KIND_TRIAL)
        TRY(step_set(step->start, STEP_OVERLAPPED, json_true(), error));
    step->started_ns = clock_monotonic_ns();
    TRY(step_set(step->start, STEP_SEQ, json_integer(*seq_out), error));
    TRY(step_set(step->end, STEP_SEQ, json_integer(*seq_out), error));
    TRY(step_set(step->start, STEP_STARTED_AT, json_string(clock_timestamp_now().text), error));
    TRY(step_set_snapshot(step->start, STEP_TREE_BEFORE, step->before, error));
    TRY(step_check_members(step->start, FIELD_START, false, error));
    return audit_append(call->trail, call->chain, "step_start", step->start, error);
}

static int append_end(const struct step *step, struct tt_error *error)
{
    const struct call *call = step->branch->call;
    TRY(step_check_members(step->end, FIELD_END, false, error));
    return audit_append(call->trail, call->chain, "step_end", step->end, error);
}

int step_start(struct step *step, struct tt_error *error)
{
    const struct call *call = step->branch->call;
    TRY(archive_commit(call->archive, error));
    TRY(hard_link_writes_begin(step->branch, step->before, &step->linked, error));
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(call->trail, &transaction, error));
    int64_t seq = 0;
    TRY(append_start(step, &seq, error));
    /* Before the commit, so that no one ever sees it running with its lock free. */
    TRY(lock_wait(call->lock_fd, call_lock_byte(call, LOCK_SUPERVISOR, NULL, seq), LOCK_SHARED, NULL, error));
    TRY(transaction_commit(&transaction, error));
    step->seq = seq;
    return 0;
}

int step_set_outcome(struct step *step, enum step_outcome outcome, const char *reason, struct tt_error *error)
{
    TRY(step_set(step->end, STEP_OUTCOME, json_string(step_outcome_name(outcome)), error));
    return reason ? step_set(step->end, STEP_REASON, json_text(reason), error) : 0;
}

int step_mark_overlapped(struct step *step, struct tt_error *error)
{
    const struct branch *branch = step->branch;
    if (!branch->locked)
        TRY(step_set(step->end, STEP_OUT_OF_TURN, json_true(), error));
    int went_on =
        audit_branch_went_on(branch->call->trail, branch->call->chain, branch->name, step->seq, error);
    return went_on > 0 ? step_set(step->end, STEP_OVERLAPPED, json_true(), error) : went_on;
}

static int describe_system_changes(struct step *step, struct snapshot after, const struct secrets *secrets,
                                   struct tt_error *error)
{
    CLEANUP(changes_free) struct changes changes = {0};
    TRY(root_layer_diff(step->branch->call, step->before, after, &changes, error));
    if (changes.count == 0)
        return 0;
    json_t *listed = NULL;
    TRY(record_changes(&changes, &listed, error));
    TRY(step_set(step->end, STEP_SYSTEM_CHANGES, listed, error));
    TRY(secrets_find_in_changes(secrets, step->branch->call->archive, &changes, step->end, error));
    return changes.unlisted > 0 ? step_set(step->end, STEP_SYSTEM_CHANGES_UNLISTED,
                                           json_integer((json_int_t)changes.unlisted), error)
                                : 0;
}

static int describe_changes(struct step *step, struct snapshot after, struct tt_error *error)
{
    CLEANUP(changes_free) struct changes changes = {0};
    const struct call *call = step->branch->call;
    struct diff_options options = {STRINGS(session_root_layer_glob(call->session)),
                                   .listed_max_bytes = CHANGES_MAX_BYTES};
    TRY(diff_trees(call->archive, step->before.tree, after.tree, options, &changes, error));
    if (changes.count > 0)
        TRY(source_record_changes(call->session, call->archive, step->before.tree, after.tree, &changes,
                                  step->end, error));
    if (changes.unlisted > 0)
        TRY(step_set(step->end, STEP_CHANGES_UNLISTED, json_integer((json_int_t)changes.unlisted), error));
    CLEANUP(secrets_free) struct secrets known = {0};
    if (!step->secrets)
        TRY(secrets_read(step->branch->call->session, false, &known, error));
    const struct secrets *secrets = step->secrets ? step->secrets : &known;
    TRY(secrets_find_in_changes(secrets, call->archive, &changes, step->end, error));
    return describe_system_changes(step, after, secrets, error);
}

/* Damage in the archive must not keep a step from ending, or the session could never be closed. */
static int describe_result(struct step *step, struct snapshot after, struct tt_error *error)
{
    TRY(step_set_snapshot(step->end, STEP_TREE_AFTER, after, error));
    struct tt_error failure;
    int code = describe_changes(step, after, &failure);
    if (code == TT_DAMAGED)
        TRY(step_set(step->end, STEP_CHANGES_ERROR, json_text(failure.message), error));
    else if (code < 0)
        return error_copy(error, code, &failure);
    TRY(hard_link_writes_record(step->branch, &step->linked, step->end, error));
    return record_set_skipped(step->end, &step->branch->scan, error);
}

int step_finish(struct step *step, struct tt_error *error)
{
    struct branch *branch = step->branch;
    const struct call *call = branch->call;
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call->archive, &hold, error));
    if (step->started_ns && !step_has(step->end, STEP_WALL_SECONDS))
        TRY(step_set(step->end, STEP_WALL_SECONDS, json_seconds(clock_monotonic_ns() - step->started_ns),
                     error));

    if (!step->started_ns)
        TRY(hard_link_writes_recall(branch, step->before, &step->linked, error));
    struct snapshot after = branch->latest;
    struct tt_error failure;
    int captured = branch_capture(branch, false, &after, &failure);
    if (captured < 0)
        TRY(step_set(step->end, STEP_CAPTURE_ERROR, json_text(failure.message), error));
    else
        TRY(describe_result(step, after, error));
    if (step->after_capture)
        TRY(step->after_capture(step->context, error));
    TRY(archive_commit(call->archive, error));

    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(call->trail, &transaction, error));
    TRY(append_end(step, error));
    TRY(transaction_commit(&transaction, error));
    branch->latest = after;
    step->finished = true;
    if (captured < 0)
        return error_set(error, captured, "step %" PRId64 " is recorded, but not the files that it left: %s",
                         step->seq, error_marked(&failure).text);
    return 0;
}

static int record_whole(struct step *step, struct snapshot after, struct event_after more,
                        struct tt_error *error)
{
    const struct call *call = step->branch->call;
    TRY(describe_result(step, after, error));
    TRY(archive_commit(call->archive, error));
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(call->trail, &transaction, error));
    int64_t seq = 0;
    TRY(append_start(step, &seq, error));
    TRY(append_end(step, error));
    if (more.body)
        TRY(audit_append_timed(call->trail, call->chain, more.type, more.body, error));
    TRY(transaction_commit(&transaction, error));
    step->seq = seq;
    step->branch->latest = after;
    return 0;
}

int step_record_whole(struct step *step, struct snapshot after, struct tt_error *error)
{
    return record_whole(step, after, (struct event_after){0}, error);
}

static int record_outside(struct branch *branch, bool unlock, struct event_after more, struct tt_error *error)
{
    bool had_unreadable = unlock && scan_has_omission(&branch->scan, OMITTED_UNREADABLE);
    struct snapshot now;
    TRY(branch_capture(branch, unlock, &now, error));
    if (more.body)
        TRY(record_set_snapshot(more.body, now, error));
    if (digest_equal(now.tree, branch->latest.tree)) {
        branch->latest = now;
        return more.body ? audit_record(branch->call->trail, branch->call->chain, more.type, more.body, error)
                         : 0;
    }
    CLEANUP(step_free) struct step step = {0};
    TRY(step_new(branch, KIND_OUTSIDE, &step, error));
    if (had_unreadable) {
        TRY(step_set(step.start, STEP_UNLOCKED, json_true(), error));
        TRY(step_set(
            step.end, STEP_REASON,
            json_string("no one changed these files: they were unreadable until close captured them"),
            error));
    }
    return record_whole(&step, now, more, error);
}

int step_record_outside(struct branch *branch, struct tt_error *error)
{
    return record_outside(branch, false, (struct event_after){0}, error);
}

int step_record_outside_and(struct branch *branch, struct event_after more, struct tt_error *error)
{
    return record_outside(branch, false, more, error);
}

int step_record_unlocking(struct branch *branch, struct tt_error *error)
{
    return record_outside(branch, true, (struct event_after){0}, error);
}
