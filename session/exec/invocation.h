/* A command as the sandbox gets it: its words, its whole environment and its directory. */
#pragma once

#include "session/exec/command.h"
#include "session/exec/start.h"

/* Declare it CLEANUP(invocation_free). */
struct invocation {
    struct sandbox_command command; /* as far as sandbox_load needs it; `cwd` is NULL until it is made */
    struct strlist env;
    char *cwd;
    char *in_shell;
};

/* `more` has further variables that are for this command only. */
int invocation_make(const struct command *command, const struct branch *branch,
                    const struct step_sandbox *box, const struct secrets *secrets, const struct strlist *more,
                    struct invocation *out, struct tt_error *error);
void invocation_free(struct invocation *invocation);
