/* What the slow parts of a pull share: how to stop, and where to report. */
#pragma once

#include "base/cancel.h"
#include "base/progress.h"

struct pull_work {
    const struct tt_cancel *cancel; /* may be NULL */
    struct progress progress;
};

/* Counts what was done, and fails if the pull is cancelled. */
static inline int pull_advance(struct pull_work *work, uint64_t files, uint64_t bytes, struct tt_error *error)
{
    progress_add(&work->progress, files, bytes);
    return cancel_is_requested(work->cancel) ? error_set(error, TT_CANCELLED, "the pull was cancelled") : 0;
}

static inline void pull_start_activity(struct pull_work *work, const char *activity)
{
    progress_end(&work->progress);
    progress_start(&work->progress, work->progress.listener, activity);
}
