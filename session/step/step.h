/* Writing steps into the trail, and showing them as callers see them. */
#pragma once

#include "archive/linked_files.h"
#include "base/redact.h"
#include "session/branch/branch.h"
#include "session/common/step_fields.h"

/* A step being recorded. Set fields in `start` before step_start, and in `end` before step_finish. */
struct step {
    struct branch *branch;
    int64_t seq; /* 0 until it has started */
    int64_t started_ns;
    struct snapshot before;
    json_t *start;
    json_t *end;
    const struct secrets *secrets; /* to look for in the changed files; by default, the policy's */
    struct linked_files linked;    /* as they were at its start */
    bool finished;                 /* its end is in the trail */
    /* Lets step_finish add to `end` once the changes are in it. May be NULL. */
    int (*after_capture)(void *context, struct tt_error *error);
    void *context;
};

/* Prepares a step from the branch's latest tree. Declare it CLEANUP(step_free). */
int step_new(struct branch *branch, enum step_kind kind, struct step *out, struct tt_error *error);
void step_free(struct step *step);

/* Commits the intent, and marks the step as supervised until the call ends. The archive must be held since
 * the capture of `before`. */
int step_start(struct step *step, struct tt_error *error);

/* Sets its outcome and reason; the latter may be NULL. */
int step_set_outcome(struct step *step, enum step_outcome outcome, const char *reason,
                     struct tt_error *error);

/* Before a background step is finished: records whether other steps ran beside it. Without the branch's lock
 * it ends out of turn: it records what it sees, and leaves the branch's latest tree to whoever has that. */
int step_mark_overlapped(struct step *step, struct tt_error *error);

/* Captures the branch and commits the result. If only the capture fails, the step is recorded and says so,
 * and the failure is returned all the same. */
int step_finish(struct step *step, struct tt_error *error);

/* Commits the start and the end at once, for what is over already: from the latest tree to `after`. */
int step_record_whole(struct step *step, struct snapshot after, struct tt_error *error);

/* Captures the branch, and records an `outside` step if that differs from its latest tree.
 * Needs the archive held. */
int step_record_outside(struct branch *branch, struct tt_error *error);

/* An event about the captured tree, which is added to its body. */
struct event_after {
    const char *type;
    json_t *body;
};

/* The same, and then that event, in one commit. */
int step_record_outside_and(struct branch *branch, struct event_after more, struct tt_error *error);
/* After that, if the branch is about to go: does it again, with the files that only their modes hid. If there
 * were any, the step is marked `unlocked`. */
int step_record_unlocking(struct branch *branch, struct tt_error *error);

/* The step that a record of audit_step describes. With `with_text` its output has `text`. */
int step_describe(struct call *call, const json_t *record, bool with_text, json_t **out,
                  struct tt_error *error);
/* The record of a step; TT_NOT_FOUND if there is none. */
int step_find(struct call *call, int64_t seq, json_t **out, struct tt_error *error);
/* Hands a step, with its text, to the caller. */
int step_give(struct call *call, int64_t seq, tt_value **out, struct tt_error *error);
