#include "session/exec/start.h"

#include "base/beneath.h"
#include "base/path.h"
#include "session/branch/git_defaults.h"
#include "session/branch/sandbox_plan.h"
#include "session/exec/trace.h"
#include "session/store/early_start.h"
#include "session/trust/trust.h"

int step_sandbox_start(struct branch *branch, struct pod_needs needs, bool leased, struct step_sandbox *out,
                       struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    AUTO_CLOSE int root_fd = branch_open_root(branch, error);
    TRY(root_fd);
    CLEANUP(sandbox_plan_free) struct sandbox_plan plan = {0};
    TRY(branch_plan_sandbox(branch, needs.is_trial, &plan, error));
    plan.settings.tmpfs_bytes = limit_set_tmpfs_bytes(&out->limits);
    plan.settings.features = trace_features(&session->policy);
    out->has_host_network = !plan.settings.offline;
    TRY(branch_pod_enter(branch, needs, &out->pod, &plan, error));
    if (!needs.is_trial) {
        AUTO_STRLIST struct strlist read_only = {0};
        TRY(mount_set_prepare(branch, leased, &out->mounts, &plan.mounts, error));
        TRY(trust_before_step(branch, &read_only, error));
        plan_guard(&plan.read_only, strlist_items(&read_only));
    }
    TRY(plan_check(&plan, error));
    git_defaults_add_variable(&plan, session, &out->env);
    TRY(strlist_check(&out->env, error));
    if (session->policy.builder.count > 0 && plan.backend->describe)
        TRY(plan.backend->describe(&plan, &out->argv, error));
    out->sandbox = branch_cache_take_sandbox(session->store->branch_cache, branch_cache_key_of(branch), &plan,
                                             &out->spare);
    if (!out->sandbox)
        out->sandbox = early_start_take(session->store->early_start, session->name, branch->name, &plan,
                                        branch_lock_byte(branch));
    return out->sandbox ? 0 : sandbox_start(&plan, &out->sandbox, error);
}

void step_sandbox_free(struct step_sandbox *sandbox)
{
    sandbox_free_p(&sandbox->sandbox);
    spare_free(TAKE(sandbox->spare));
    strlist_free(&sandbox->env);
    strlist_free(&sandbox->argv);
    limit_set_free(&sandbox->limits);
    mount_set_free(&sandbox->mounts);
    branch_pod_leave(&sandbox->pod);
}

int step_sandbox_resolve(struct branch *branch, const char *path, struct step_sandbox *out, char **real_out,
                         struct tt_error *error)
{
    TRY(step_sandbox_start(branch, (struct pod_needs){.user = "0"}, false, out, error));
    int root_fd = sandbox_borrow_root(out->sandbox, error);
    TRY(root_fd);
    TRY(step_sandbox_follow(root_fd, path, real_out, error));
    return root_fd;
}

int step_sandbox_follow(int root_fd, const char *path, char **real_out, struct tt_error *error)
{
    TRY(beneath_resolve(root_fd, path + 1, "/", real_out, error));
    /* These would answer this process, and not as they answer a command. */
    if (path_within(*real_out, "proc") || path_within(*real_out, "dev") || path_within(*real_out, "sys"))
        return error_set(error, TT_DENIED, "/%s is the kernel's, and no file of the image; use a command",
                         *real_out);
    return 0;
}
