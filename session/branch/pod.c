#include "session/branch/pod.h"

#include "base/path.h"
#include "base/text.h"
#include "mounts/guest/pod_protocol.h"
#include "mounts/plan/root.h"

static const char *keep_id(struct sandbox_plan *plan, unsigned id)
{
    AUTO_FREE char *text = text_format("%u", id);
    plan->strings.failed |= !text;
    return plan_keep(plan, text);
}

static int plan_image(const struct branch *branch, const char *user, struct branch_pod *pod,
                      struct sandbox_plan *plan, struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    const char *usual = json_get_text(json_object_get(session->opening, "image"), "user");
    int code = image_user_find(pod->pod.handle.root_fd, user ? user : usual, &pod->user, error);
    if (code < 0)
        return error_prefix(error, code, user ? OPTION("user") : "the image's USER");
    AUTO_FREE char *root = path_join(branch->paths.pod, POD_ROOT_NAME);
    TRY(allocated(root, error));
    plan->image_root = plan_keep(plan, root);
    plan->uid = keep_id(plan, pod->user.uid);
    plan->gid = keep_id(plan, pod->user.gid);
    plan->settings.emulates_root = pod->user.uid == 0;
    return root_make_of_image(
        (struct root_options){session->workdir, .host_network = !plan->settings.offline}, root, &plan->root,
        error);
}

int branch_pod_enter(const struct branch *branch, struct pod_needs needs, struct branch_pod *out,
                     struct sandbox_plan *plan, struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    if (needs.user && !session->image_root)
        return error_set(error, TT_INVALID,
                         OPTION("user") " names a user of an image; open the session with " OPTION("image"));
    if (!plan->backend->remaps_paths)
        return 0;
    struct pod_options options = branch_pod_options(branch);
    if (options.image_root || options.lower || options.lasts ||
        (needs.is_background && !needs.is_trial && options.own_network)) {
        TRY(pod_enter(&options, &out->pod, error));
    } else {
        int found = pod_find(options.folder, &out->pod, error);
        if (found <= 0)
            return found;
    }
    if (plan->settings.offline && !(out->pod.handle.namespaces & CLONE_NEWNET))
        return error_set(
            error, TT_CONFLICT,
            "the branch's sandbox still has the host's network; run 'network on', then 'network off'");
    plan->attached.pod = &out->pod.handle;
    plan->pod_folder = plan_keep(plan, options.folder);
    return options.image_root ? plan_image(branch, needs.user, out, plan, error) : 0;
}

void branch_pod_leave(struct branch_pod *pod)
{
    pod_leave(&pod->pod);
    image_user_free(&pod->user);
}

int branch_pod_list(const struct branch_paths *paths, json_t **out, struct tt_error *error)
{
    CLEANUP(pod_leave) struct pod pod = POD_INIT;
    TRY(pod_find(paths->pod, &pod, error));
    return pod_list_processes(&pod, out, error);
}
