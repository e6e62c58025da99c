/* Writes that reach beyond a branch through a hard link: a step records them, and `restore` undoes them. */
#pragma once

#include "archive/linked_files.h"
#include "session/branch/branch.h"

/* Before a step starts from `before`: lists the files that it could write through. */
int hard_link_writes_begin(struct branch *branch, struct snapshot before, struct linked_files *out,
                           struct tt_error *error);
/* The same list, for a step whose supervisor was killed; empty if the stat cache no longer has it. */
int hard_link_writes_recall(const struct branch *branch, struct snapshot before, struct linked_files *out,
                            struct tt_error *error);
/* After the step's last capture: adds `hard_link_writes` to its end, if there were any. */
int hard_link_writes_record(const struct branch *branch, const struct linked_files *before, json_t *end,
                            struct tt_error *error);

/* Leaves only the paths in a described step's `hard_link_writes`. */
int hard_link_writes_describe(json_t *step, struct tt_error *error);

/* Before restore_apply: rewrites in place each file that steps wrote through and no one has changed since. It
 * gets the target's state if it had that during those steps, and else the state from before them. Returns 1
 * if it rewrote any. */
int hard_link_writes_undo(struct branch *branch, int root_fd, struct snapshot target, struct tt_error *error);
