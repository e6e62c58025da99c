/* One sandbox, which runs one command. It is started first and given the command later, so that its start can
 * overlap other work. */
#pragma once

#include "mounts/backend/backend.h"
#include "mounts/limits/limit_set.h"
#include "mounts/run/command.h"

struct sandbox;

/* Starts it without waiting for it. `plan` is not needed afterwards. */
int sandbox_start(const struct sandbox_plan *plan, struct sandbox **out, struct tt_error *error);

/* If the sandbox is ready, lets it get as far as it can without running the command, while the caller does
 * something else. sandbox_run must get the same command, and reports what fails here. */
void sandbox_load(struct sandbox *sandbox, const struct sandbox_command *command);

/* Runs the command. However this returns, no process of the command is alive, all its output was delivered,
 * and `result` is filled in. */
int sandbox_run(struct sandbox *sandbox, const struct sandbox_command *command,
                const struct sandbox_watch *watch, struct sandbox_result *result, struct tt_error *error);

/* Does now what sandbox_run would do first. */
void sandbox_await_start(struct sandbox *sandbox, int timeout_ms);

/* Makes a used sandbox ready for another command, if no one could tell it from a new one. That can be so only
 * in a lasting pod, after a command that left no process and no file in memory. */
bool sandbox_renew(struct sandbox *sandbox);

/* Tells the init, whether it has started yet or not, that there is nothing more to do. */
void sandbox_hang_up(struct sandbox *sandbox);

/* Whether one that has not been used is still there to be. */
bool sandbox_is_waiting(const struct sandbox *sandbox);

/* Spends the sandbox on a look at its files. Returns a descriptor of its root, with all its mounts, which is
 * good until sandbox_free; or a negative code. */
int sandbox_borrow_root(struct sandbox *sandbox, struct tt_error *error);

/* Spends the sandbox on an empty bash command. TT_SANDBOX, with the cause and the remedy,
 * unless that works. */
int sandbox_probe(struct sandbox *sandbox, const struct limit_set *limits, struct tt_error *error);

/* Ends it, used or not, and reaps it. */
void sandbox_free(struct sandbox *sandbox);
DEFINE_CLEANUP(struct sandbox *, sandbox_free)
