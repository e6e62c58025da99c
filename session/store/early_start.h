/* For a process that runs one command: starting its sandbox from the plan that the branch's last command had,
 * while the databases are still being opened. It is used only if the real plan turns out the same. */
#pragma once

#include "mounts/run/sandbox.h"

struct early_start;

/* NULL if memory ran out. If anything else fails, the command starts a sandbox itself. */
struct early_start *early_start_begin(const char *store, const char *lock_path, const char *session,
                                      const char *branch);
void early_start_free(struct early_start *early);

/* Gives the sandbox if it is right for the plan; else NULL. Saves the plan for the next process, with the
 * byte that locks the branch. `early` may be NULL, or for another branch. */
struct sandbox *early_start_take(struct early_start *early, const char *session, const char *branch,
                                 const struct sandbox_plan *plan, int64_t lock_byte);

/* Removes a session's saved plans. */
void early_start_forget(const char *store, const char *session);
