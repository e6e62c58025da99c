#include "session/branch/capture.h"

#include "archive/capture.h"
#include "archive/sparse.h"
#include "base/path.h"
#include "mounts/guest/pod_protocol.h"
#include "session/branch/branch.h"
#include "session/branch/lower.h"
#include "session/branch/private_git.h"
#include "session/branch/upper.h"
#include "session/image/root_layer.h"

int branch_capture(struct branch *branch, bool unlock, struct snapshot *out, struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    AUTO_CLOSE int fd = branch_open_root(branch, error);
    TRY(fd);
    if (!branch->scan.root &&
        !(branch->locked &&
          branch_cache_take_scan(session->store->branch_cache, branch_cache_key_of(branch), &branch->scan)))
        scan_load(&branch->scan, branch->paths.cache);
    AUTO_FREE char *upper =
        branch->paths.lower ? path_join(branch->paths.pod, POD_WORKSPACE_UPPER_NAME) : NULL;
    if (upper && (!branch->scan.root || branch->scan.generation != archive_generation(branch->call->archive)))
        lower_load_scan(branch->call, &branch->scan);
    AUTO_STRLIST struct strlist exclude = {0};
    strlist_add_all(&exclude, strlist_items(&session->exclude));
    git_add_covered_globs(branch, &exclude);
    TRY(strlist_check(&exclude, error));
    CLEANUP(aliases_free) struct aliases aliases = {0};
    TRY(aliases_load(&aliases, branch->paths.aliases, error));
    struct capture_options options = {strlist_items(&exclude),
                                      branch->call->listener,
                                      unlock,
                                      &aliases,
                                      session->lower_cache,
                                      upper,
                                      session->store->branch_cache && branch->locked && branch->is_in_use,
                                      branch->only_marked};
    struct snapshot tree;
    int code = capture_tree(branch->call->archive, fd, &options, &branch->scan, &tree, error);
    if (code == 0 && upper && lower_holds(branch->call->session, tree))
        branch->scan.unsaved = false; /* the shared stat cache will do */
    if (code == 0)
        code = git_private_capture(branch, &tree, error);
    if (code == 0)
        code = upper_capture(branch, &tree, error);
    if (code < 0)
        return error_prefix(error, code, "cannot capture %s", branch->paths.work);
    *out = tree;
    return 0;
}

int branch_capture_whole(struct branch *branch, struct snapshot *out, struct tt_error *error)
{
    TRY(branch_capture(branch, false, out, error));
    bool is_whole = sparse_expand_all(branch->scan.root, branch->call->session->lower_cache);
    return is_whole ? 0 : branch_capture(branch, false, out, error);
}

int branch_check_target(struct branch *branch, struct snapshot target, struct tt_error *error)
{
    TRY(git_private_remove(branch, &target, error));
    TRY(root_layer_remove(branch->call, &target, error));
    return restore_check(branch->call->archive, &branch->scan, target, error);
}

int branch_apply_target(struct branch *branch, int root_fd, struct snapshot target,
                        struct restore_options options, struct tt_error *error)
{
    struct snapshot files = target;
    TRY(git_private_remove(branch, &files, error));
    TRY(root_layer_remove(branch->call, &files, error));
    int root_differs = root_layers_differ(branch->call, branch->latest, target, error);
    TRY(root_differs);
    CLEANUP(aliases_free) struct aliases aliases = {0};
    TRY(aliases_load(&aliases, branch->paths.aliases, error));
    options.aliases = &aliases;
    TRY(restore_apply(branch->call->archive, root_fd, &branch->scan, files, options, error));
    /* Last, since it unmounts the overlay that `root_fd` may be in. */
    if (root_differs)
        TRY(upper_write(branch, target, error));
    return git_private_restore(branch, target, error);
}
