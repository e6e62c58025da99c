/* Starting a session. */
#include "session/lifecycle/open.h"

#include "archive/copy.h"
#include "audit/events.h"
#include "audit/queries.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"
#include "session/branch/branch.h"
#include "session/branch/capture.h"
#include "session/branch/lower.h"
#include "session/branch/pod.h"
#include "session/branch/sandbox_plan.h"
#include "session/common/api.h"
#include "session/common/names.h"
#include "session/common/record.h"
#include "session/history/prepare.h"
#include "session/lifecycle/open_image.h"
#include "session/lifecycle/probe.h"
#include "session/policy/environment.h"
#include "session/policy/limits.h"
#include "session/policy/parse.h"
#include "session/policy/validate.h"
#include "session/source/outside_record.h"
#include "session/store/deadline.h"
#include "session/store/secrets.h"
#include "session/trust/trust.h"

enum {
    ID_DIGITS = 32
};

static int resolve_workspace(const struct tt_store *store, const char *given, char **out,
                             struct tt_error *error)
{
    const char *path = given ? given : ".";
    struct stat status;
    *out = realpath(path, NULL);
    if (!*out || stat(*out, &status) < 0) {
        int code = error_errno(error, "cannot use the workspace '%s'", path);
        error_append(error, "; name an existing directory with " OPTION("workspace"));
        return code;
    }
    if (!S_ISDIR(status.st_mode))
        return error_set(error, TT_INVALID,
                         "the workspace %s is not a directory; name one with " OPTION("workspace"), *out);
    if (path_within(store->path, *out))
        return error_set(
            error, TT_INVALID,
            "the store %s is inside the workspace %s, where commands could change the trail; move it "
            "out with --store or $TASKTRAIL_STORE",
            store->path, *out);
    if (path_within(*out, store->path))
        return error_set(error, TT_INVALID,
                         "the workspace %s is inside the store %s; name another with " OPTION("workspace"),
                         *out, store->path);
    if (access(*out, R_OK | X_OK) < 0)
        return error_errno(error, "cannot read the workspace %s", *out);
    return 0;
}

/* A session that is being opened. */
struct opening {
    struct tt_store *store;
    const char *name;
    struct digest_hex id;
    struct policy policy;
    struct image image;
    char *workspace;
    struct scan scan; /* of a workspace that was just filled */
    bool is_layered_on_image;
    struct snapshot image_files;   /* if so */
    char *unfinished;              /* its folder, until it is committed */
    struct connection *connection; /* if one was needed to fill the workspace; the call takes it over */
    struct archive_hold hold;
};

static void opening_free(struct opening *opening)
{
    archive_release(&opening->hold);
    store_disconnect_p(&opening->connection);
    if (opening->unfinished)
        (void)remove_tree(AT_FDCWD, opening->unfinished, NULL);
    free(opening->unfinished);
    policy_free(&opening->policy);
    image_free(&opening->image);
    free(opening->workspace);
    scan_free(&opening->scan);
}

/* An image needs an overlay anyway, so only a session without one can fall back to copies. */
static int choose_branches(struct opening *opening, json_t *event, struct tt_error *error)
{
    struct policy *policy = &opening->policy;
    if (!policy->branches)
        policy->branches = BRANCHES_COPY;
    if (opening->is_layered_on_image)
        return json_set(event, "layered_on_image", json_true(), error);
    if (policy->branches == BRANCHES_COPY || policy->image)
        return 0;
    CLEANUP(store_disconnect_p) struct connection *connection = NULL;
    TRY(store_connect(opening->store, &connection, error));
    /* The hold keeps gc from taking the new folder for an orphan. */
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(connection->archive, &hold, error));
    struct tt_error failure;
    int code = lower_probe(opening->unfinished, &failure);
    if (code != TT_SANDBOX)
        return code < 0 ? error_copy(error, code, &failure) : 0;
    policy->branches = BRANCHES_COPY;
    return json_set(event, "layers_unavailable", json_text(failure.message), error);
}

/* The first event, but for what the capture adds. */
static int describe_opening(struct opening *opening, json_t **out, struct tt_error *error)
{
    struct policy *policy = &opening->policy;
    const char *workspace = opening->workspace;
    AUTO_JSON json_t *env = NULL;
    AUTO_STRLIST struct strlist builder = {0};
    if (policy->backend->protects_store)
        TRY(target_check_workspace(workspace, error));
    TRY(policy_environment(policy, &opening->image.env, &env, error));
    if (policy->backend->remaps_paths)
        TRY(validate_policy(policy, workspace, opening->store->path, env, &builder, error));
    else
        TRY(validate_policy_in_place(policy, workspace, opening->store->path, error));
    TRY(secrets_refuse_stored(policy, env, error));

    AUTO_JSON json_t *layers = json_object();
    TRY(choose_branches(opening, layers, error));
    AUTO_JSON json_t *record = policy_to_json(policy);
    AUTO_JSON json_t *event =
        json_pack("{ss ss ss ss so sO sO sO so}", "id", opening->id.text, "name", opening->name, "version",
                  tt_version(), "at", clock_timestamp_now().text, "clock", session_clock_now(), "policy",
                  record, "labels", json_object_get(record, "label"), "env", env, "builder",
                  json_from_strings(strlist_items(&builder)));
    TRY(json_set_exact(event, "workspace", workspace, error));
    TRY(json_merge(event, TAKE(layers), error));
    if (policy->image)
        TRY(json_set(event, "image",
                     json_pack("{ss ss ss*}", "ref", policy->image, "digest", opening->image.digest, "user",
                               opening->image.user),
                     error));
    *out = TAKE(event);
    return 0;
}

static int commit_opening(struct call *call, struct tt_error *error)
{
    struct tt_session *session = call->session;
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(call->trail, &transaction, error));
    TRY(audit_session_add(call->trail, json_get_text(session->opening, "id"), session->name, "witnessed",
                          &session->chain, error));
    TRY(audit_append(call->trail, session->chain, "open", session->opening, error));
    return transaction_commit(&transaction, error);
}

static int probe_sandbox(struct branch *main, bool was_probed, struct tt_error *error)
{
    const struct tt_session *session = main->call->session;
    CLEANUP(limit_set_free) struct limit_set limits = {0};
    CLEANUP(sandbox_plan_free) struct sandbox_plan plan = {0};
    TRY(branch_plan_sandbox(main, false, &plan, error));
    TRY(limits_prepare(&session->policy, &limits, error));
    CLEANUP(branch_pod_leave) struct branch_pod pod = BRANCH_POD_INIT;
    TRY(branch_pod_enter(main, (struct pod_needs){0}, &pod, &plan, error));
    return was_probed ? 0 : probe_plan(&plan, &limits, error);
}

static int start(struct call *call, struct opening *opening, struct tt_error *error)
{
    struct tt_session *session = call->session;
    CLEANUP(branch_leave) struct branch main = {call, strdup(MAIN_BRANCH)};
    TRY(allocated(main.name, error));
    TRY(branch_paths_make(session, MAIN_BRANCH, &main.paths, error));
    /* Another session's command may be at work there. */
    TRY(call_wait_for(call, branch_lock_byte(&main), error));
    main.locked = true;
    main.scan = opening->scan;
    opening->scan = (struct scan){0};

    /* The hold also keeps gc from taking the new folder for an orphan. */
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call->archive, &hold, error));
    TRY(branch_paths_create(&main.paths, error));
    /* A layered main is mounted once, for the probe and the capture. */
    AUTO_CLOSE int root_fd = branch_open_root(&main, error);
    TRY(root_fd);
    struct digest probe_key;
    TRY(open_image_probe_key(session->opening, &probe_key, error));
    bool was_probed = opening->is_layered_on_image && open_image_was_probed(&opening->image, probe_key);
    TRY(probe_sandbox(&main, was_probed, error));

    TRY(git_prepare(&main, error));
    TRY(json_set(session->opening, "policy", policy_to_json(&session->policy), error));
    struct snapshot base;
    TRY(branch_capture(&main, false, &base, error));
    TRY(record_set_snapshot(session->opening, base, error));
    /* If the probe made mount points, `base` would differ without it. */
    if (opening->is_layered_on_image && !was_probed && lower_holds(session, opening->image_files))
        open_image_mark_probed(&opening->image, probe_key);
    if (main.paths.lower)
        main.scan.unsaved = false; /* the image has the same stat cache */
    TRY(record_set_skipped(session->opening, &main.scan, error));
    /* A copy's files may come from anyone, and its ".git" files could name any repository of the host. */
    if (!json_has(session->opening, "copy_of"))
        TRY(outside_record_rules(&main, error));
    TRY(trust_open(&main, error));
    return commit_opening(call, error);
}

static int open_prepared(struct opening *opening, const json_t *inherited, struct tt_session **out,
                         struct tt_error *error)
{
    AUTO_JSON json_t *event = NULL;
    TRY(describe_opening(opening, &event, error));
    if (inherited && json_object_update_missing(event, (json_t *)inherited) < 0)
        return error_no_memory(error);
    CLEANUP(tt_session_free_p) struct tt_session *session = NULL;
    TRY(session_new(opening->store, opening->name, event, &session, error));
    CLEANUP(call_end) struct call call = CALL_INIT;
    call.connection = TAKE(opening->connection);
    UNUSED CLEANUP(archive_release) struct archive_hold hold = {TAKE(opening->hold.archive)};
    TRY(call_begin(session, &call, error));
    TRY(audit_require_free_name(call.trail, opening->name, error));
    int code = start(&call, opening, error);
    if (code < 0) {
        CLEANUP(branch_paths_free) struct branch_paths main = {0};
        if (branch_paths_make(session, MAIN_BRANCH, &main, NULL) == 0)
            (void)pod_stop(main.pod, NULL);
        return code;
    }
    free(TAKE(opening->unfinished));
    *out = TAKE(session);
    return 0;
}

static int prepare(struct opening *opening, const tt_policy *asked, const json_t *pinned_image,
                   struct tt_error *error)
{
    TRY(name_check("session", opening->name, error));
    TRY(random_hex(ID_DIGITS, &opening->id, error));
    opening->unfinished = session_folder(opening->store, opening->id.text);
    TRY(allocated(opening->unfinished, error));
    TRY(policy_resolve(asked, &opening->policy, error));
    TRY(policy_choose_backend(asked, &opening->policy, error));
    return open_image_acquire(opening->store, &opening->policy, pinned_image, &opening->image, error);
}

/* Whether `base` will be the image's working directory as it is, so that this can be the lower directory. */
static bool keeps_image_files(const struct policy *policy)
{
    return policy->branches == BRANCHES_LAYER && policy->exclude.count == 0 && policy->hide.count == 0 &&
           (policy->git_history == GIT_HISTORY_UNSET || policy->git_history == GIT_HISTORY_ALL);
}

/* Gives the session a workspace in the store, with that tree; or, for NULL, with the image's files. */
static int open_private(struct opening *opening, const struct snapshot *tree, const json_t *inherited,
                        struct tt_session **out, struct tt_error *error)
{
    if (text_equal(opening->policy.workdir, "same") && !tree)
        return error_set(error, TT_INVALID,
                         OPTION("workdir") " same needs a folder of the host; give " OPTION("workspace"));
    TRY(store_connect(opening->store, &opening->connection, error));
    struct connection *connection = opening->connection;
    TRY(audit_require_free_name(connection->trail, opening->name, error));
    /* The hold also keeps gc from taking the new folder for an orphan. */
    TRY(archive_hold(connection->archive, &opening->hold, error));
    struct snapshot files = tree ? *tree : (struct snapshot){0};
    int is_whole =
        tree ? 0 : open_image_capture(connection, &opening->image, &opening->policy, &files, error);
    TRY(is_whole);
    if (!tree && !opening->policy.branches)
        opening->policy.branches = BRANCHES_LAYER;
    opening->is_layered_on_image = is_whole && keeps_image_files(&opening->policy);
    opening->image_files = files;
    opening->workspace = path_join(opening->unfinished, "branches/" MAIN_BRANCH "/work");
    TRY(allocated(opening->workspace, error));
    TRY(fs_make_folders(AT_FDCWD, opening->workspace, 0755, error));
    if (opening->is_layered_on_image)
        return open_prepared(opening, inherited, out, error);
    AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, opening->workspace);
    if (fd < 0)
        return error_errno(error, "cannot open %s", opening->workspace);
    TRY(copy_tree(connection->archive, files, fd, opening->store->listener, &opening->scan, error));
    /* A scan is good for one set of excluded paths. */
    if (tree || opening->policy.exclude.count > 0 || opening->policy.hide.count > 0)
        scan_free(&opening->scan);
    return open_prepared(opening, inherited, out, error);
}

int tt_session_open(tt_store *store, const char *name, const tt_open_options *options, tt_session **out,
                    tt_error *error)
{
    TRY(REQUIRE(store, error));
    TRY(REQUIRE(out, error));
    tt_open_options own;
    TRY(COPY_OPTIONS(own, options, error));
    CLEANUP(opening_free) struct opening opening = {store, name, .image = IMAGE_INIT};
    TRY(prepare(&opening, own.policy, NULL, error));
    if (opening.policy.image && !own.workspace)
        return open_private(&opening, NULL, NULL, out, error);
    TRY(resolve_workspace(store, own.workspace, &opening.workspace, error));
    return open_prepared(&opening, NULL, out, error);
}

int session_open_copy(struct tt_store *store, const char *name, const tt_policy *policy,
                      const struct snapshot *tree, const json_t *inherited, struct tt_session **out,
                      struct tt_error *error)
{
    CLEANUP(opening_free) struct opening opening = {store, name, .image = IMAGE_INIT};
    TRY(prepare(&opening, policy, json_object_get(inherited, "image"), error));
    return open_private(&opening, tree, inherited, out, error);
}
