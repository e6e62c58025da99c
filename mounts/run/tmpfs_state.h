/* Telling whether a command has touched what a sandbox has in memory, which a new one would not have. */
#pragma once

#include "mounts/plan/plan.h"

/* Appends those folders, from the sandbox's root. */
void tmpfs_list(const struct sandbox_plan *plan, struct strlist *out);
/* Of the status of all that is in them. False if that is too much, or cannot be read. */
bool tmpfs_fingerprint(int root_fd, const struct strlist *folders, struct digest *out);
