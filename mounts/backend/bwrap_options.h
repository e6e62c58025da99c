/* A plan as bubblewrap's options. */
#pragma once

#include "mounts/plan/plan.h"

/* The descriptor that bubblewrap reads the plan's `git_config` from. */
enum {
    BWRAP_GIT_CONFIG_FD = 7
};
#define BWRAP_GIT_CONFIG_FD_TEXT "7"

/* Appends the whole command line, but for the program to run. */
int bwrap_options_make(const struct sandbox_plan *plan, struct strlist *argv, struct tt_error *error);
/* The same for a bubblewrap without --size. The sizes go to `sizes`, as `struct adjustments` has them. */
int bwrap_options_make_unsized(const struct sandbox_plan *plan, struct strlist *argv,
                               struct setup_list *sizes, struct tt_error *error);

/* A bit for each capability that commands keep. An image's root user may pass over the modes of the one
 * user's files, as package managers expect; other users' files and read-only mounts are beyond it. */
uint64_t bwrap_kept_capabilities(const struct sandbox_plan *plan);

/* Whether the sandbox has a network of its own, whose ports below 1024 are to be open to all. */
bool bwrap_opens_low_ports(const struct sandbox_plan *plan);
