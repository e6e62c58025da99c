#include "session/exec/invocation.h"

#include "session/exec/named_shell.h"

void invocation_free(struct invocation *invocation)
{
    strlist_free(&invocation->env);
    free(invocation->cwd);
    free(invocation->in_shell);
    *invocation = (struct invocation){0};
}

static int add_pairs(struct strlist *env, const struct strlist *pairs, struct tt_error *error)
{
    STRLIST_EACH(pair, pairs) {
        AUTO_FREE char *name = strndup(pair, strcspn(pair, "="));
        TRY(allocated(name, error));
        strlist_set_pair(env, name, pair + strlen(name) + 1);
    }
    TRY(strlist_check(pairs, error));
    return strlist_check(env, error);
}

int invocation_make(const struct command *command, const struct branch *branch,
                    const struct step_sandbox *box, const struct secrets *secrets, const struct strlist *more,
                    struct invocation *out, struct tt_error *error)
{
    const tt_exec_options *options = &command->options;
    invocation_free(out);
    strlist_add_all(&out->env, strlist_items(&box->env));
    if (box->pod.user.home)
        strlist_set_pair(&out->env, "HOME", box->pod.user.home);
    TRY(command_environment(command, branch, &out->env, &out->cwd, error));
    AUTO_STRLIST struct strlist own = {0};
    strlist_add_all(&own, options->env);
    for (size_t i = 0; i < secrets->values.count; i++)
        strlist_set_pair(&own, secrets->names.items[i], secrets->values.items[i]);
    TRY(add_pairs(&own, more, error));
    TRY(add_pairs(&out->env, &own, error));
    if (options->shell)
        TRY(named_shell_prepare(options, &own, &out->env, &out->in_shell, error));
    out->command = (struct sandbox_command){.text = out->in_shell ? out->in_shell : options->command,
                                            .argv = options->command ? NULL : options->argv,
                                            .env = strlist_items(&out->env),
                                            .cwd = out->cwd,
                                            .stdin_fd = command->stdin_fd,
                                            .merge_stderr = options->merge_stderr,
                                            .limits = &box->limits};
    return 0;
}
