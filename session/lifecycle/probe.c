#include "session/lifecycle/probe.h"

#include "base/fs.h"
#include "base/path.h"
#include "base/remove.h"
#include "mounts/backend/builder.h"
#include "mounts/plan/root.h"
#include "mounts/plan/targets.h"
#include "mounts/run/sandbox.h"

typedef int (*probe_fn)(struct sandbox_plan *plan, const struct limit_set *limits, struct tt_error *error);

static int run_empty_command(struct sandbox_plan *plan, const struct limit_set *limits,
                             struct tt_error *error)
{
    plan->settings.tmpfs_bytes = limit_set_tmpfs_bytes(limits);
    CLEANUP(sandbox_free_p) struct sandbox *sandbox = NULL;
    TRY(sandbox_start(plan, &sandbox, error));
    return sandbox_probe(sandbox, limits, error);
}

static int probe_in(const char *given_folder, struct sandbox_plan *plan, const struct limit_set *limits,
                    probe_fn probe, struct tt_error *error)
{
    AUTO_FREE char *folder = NULL;
    TRY(path_resolve(given_folder, &folder, error));
    plan->workspace = plan->scratch = plan_keep(plan, folder);
    plan->tmp = plan->backend->remaps_paths ? NULL : plan->workspace;
    TRY(root_make((struct root_options){SANDBOX_WORKDIR}, &plan->root, error));
    return probe(plan, limits, error);
}

static int probe_default(const struct backend *backend, const struct limit_set *limits, probe_fn probe,
                         struct tt_error *error)
{
    const char *tmp = getenv("TMPDIR");
    AUTO_FREE char *folder = path_join(tmp && tmp[0] ? tmp : "/tmp", "tasktrail-probe-XXXXXX");
    TRY(allocated(folder, error));
    if (!mkdtemp(folder))
        return error_errno(error, "cannot create %s", folder);
    CLEANUP(sandbox_plan_free)
    struct sandbox_plan plan = {backend, .launcher = BUILDER_PROGRAM};
    int code = probe_in(folder, &plan, limits, probe, error);
    TRY(remove_tree(AT_FDCWD, folder, error));
    return code;
}

int probe_plan(struct sandbox_plan *plan, const struct limit_set *limits, struct tt_error *error)
{
    int code = run_empty_command(plan, limits, error);
    /* A failure that the default policy does not have is the policy's. */
    if (code != TT_SANDBOX || plan->backend != &bwrap_backend ||
        probe_default(&bwrap_backend, NULL, run_empty_command, NULL) == 0 ||
        probe_default(&landlock_backend, NULL, run_empty_command, NULL) < 0)
        return code;
    return error_prefix(error, code, "bubblewrap does not work here, but --backend landlock does");
}

int probe_backend(const struct backend *backend, const struct limit_set *limits, struct tt_error *error)
{
    return probe_default(backend, limits, probe_plan, error);
}
