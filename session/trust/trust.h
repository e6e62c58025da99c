/* Keeping commands on main from changing what makes the host's git run a program; see docs/security.md.
 *
 * A survey before a step notes the state of each such file, and names those to mount read-only. A survey
 * after it finds what mounts cannot stop, such as a file that was absent, and undoes that. */
#pragma once

#include "session/branch/branch.h"

/* Whether the rule holds on this branch. It never does in a trial's copy. */
bool trust_is_withheld(const struct tt_session *session, const char *branch);

/* Returns 1 if it holds, and there was a repository at `open`. */
int trust_guards_any(const struct branch *branch, struct tt_error *error);

/* At `open`, after main's capture: notes which repositories there are. */
int trust_open(const struct branch *main, struct tt_error *error);

/* Before a step that runs a command or writes a file, with the branch's lock. Appends the host paths to make
 * read-only. */
int trust_before_step(struct branch *branch, struct strlist *read_only, struct tt_error *error);
/* Before such a step is finished. Sets `git_changes` in its end, if there are any. */
int trust_after_step(struct branch *branch, bool interrupted, json_t *end, struct tt_error *error);
/* Once the processes that steps left running have ended: undoes what they did since the last step. */
int trust_after_processes(struct branch *branch, struct tt_error *error);

/* TT_DENIED if this path from the top of the workspace is one of those files. */
int trust_check_write(const struct branch *branch, const char *path, struct tt_error *error);

/* Undoes the changes in a ".git" that steps have only named, for want of mounts. Returns 1 if there were any.
 */
int trust_undo_named(const struct branch *branch, struct tt_error *error);

/* Returns 1 if the text has one of the names in a path that commands find read-only. */
int trust_is_named_in(const struct tt_session *session, const char *text, struct tt_error *error);
