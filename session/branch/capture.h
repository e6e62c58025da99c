/* Capturing and restoring all of a branch: its directory, and its private repositories. */
#pragma once

#include "archive/restore.h"
#include "session/branch/branch.h"

/* Captures it now, inside the caller's hold on the archive. See capture_options for `unlock`. */
int branch_capture(struct branch *branch, bool unlock, struct snapshot *out, struct tt_error *error);
/* The same, and leaves no folder of its scan collapsed. */
int branch_capture_whole(struct branch *branch, struct snapshot *out, struct tt_error *error);
/* restore_check and restore_apply, for a branch that has just been captured whole. */
int branch_check_target(struct branch *branch, struct snapshot target, struct tt_error *error);
int branch_apply_target(struct branch *branch, int root_fd, struct snapshot target,
                        struct restore_options options, struct tt_error *error);
