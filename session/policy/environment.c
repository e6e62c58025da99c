#include "session/policy/environment.h"

#include "base/text.h"
#include "mounts/plan/targets.h"
#include "session/common/arguments.h"
#include "session/policy/limits.h"

int policy_environment(const struct policy *policy, const struct strlist *of_image, json_t **out,
                       struct tt_error *error)
{
    static const char *const defaults[] = {
        "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        ("HOME=" SANDBOX_HOME),
        ("TASKTRAIL_SCRATCH=" SANDBOX_SCRATCH),
        "SHELL=/bin/bash",
        "LANG=C.UTF-8",
        "TERM=dumb",
        "PAGER=cat",
        "GIT_TERMINAL_PROMPT=0",
        "EMAIL=tasktrail@localhost", /* for a git that does not read GIT_CONFIG_SYSTEM */
        NULL};
    AUTO_JSON json_t *env = NULL;
    TRY(pairs_to_json("env", defaults, &env, error));
    /* In an image, these depend on the command's user. */
    if (policy->image) {
        json_object_del(env, "HOME");
        json_object_del(env, "SHELL");
    }
    STRLIST_EACH(pair, of_image)
        if (pair[0] != '=' && strchr(pair, '='))
            TRY(pair_add(env, "the image's ENV", pair, error));
    TRY(limits_add_variables(policy, env, error));
    STRLIST_EACH(name, &policy->pass_env) {
        const char *value = getenv(name);
        if (value && !utf8_is_valid(value, strlen(value)))
            return error_set(error, TT_INVALID,
                             OPTION("pass-env") ": the value of %s is not UTF-8; convert or encode it", name);
        if (value)
            TRY(json_set(env, name, json_string(value), error));
    }
    STRLIST_EACH(pair, &policy->env)
        TRY(pair_add(env, "env", pair, error));
    *out = TAKE(env);
    return 0;
}
