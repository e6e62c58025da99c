/* Telling whether a command has touched what a sandbox has in memory, which a new one would not have. */
#pragma once

#include "mounts/plan/plan.h"

struct tmpfs_state {
    struct strlist paths; /* from the sandbox's root: at first of its filesystems, then of all in them */
    struct digest fingerprint;
};

void tmpfs_state_plan(struct tmpfs_state *out, const struct sandbox_plan *plan);
/* Before the first command. If they hold too much, or cannot be read, they count as touched. */
void tmpfs_state_take(struct tmpfs_state *state, int root_fd);
bool tmpfs_state_is_untouched(const struct tmpfs_state *state, int root_fd);
void tmpfs_state_free(struct tmpfs_state *state);
