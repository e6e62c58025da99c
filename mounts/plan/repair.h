/* Undoing what earlier commands did to the folders that last, so that the next sandbox can start. */
#pragma once

#include "mounts/plan/plan.h"

/* Gives the owner full access to the folder again, if it is ours. */
void repair_root(const char *path);

/* Makes each mount point in the plan's lasting /tmp, if it has one. What is in the way gets a new name. */
int repair_mount_points(const struct sandbox_plan *plan, struct tt_error *error);

/* Whether each of the plan's `mounts` has its mount point, where a start would leave a lasting one. */
bool repair_mounts_are_ready(const struct sandbox_plan *plan);

/* Removes the empty folders that a mount left in a lasting /tmp. */
void repair_forget_target(const char *tmp, const char *target);
