/* Mounting and unmounting. */
#include "session/mount/mount.h"

#include "audit/events.h"
#include "audit/queries.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"
#include "mounts/plan/repair.h"
#include "session/branch/host_folder.h"
#include "session/branch/sandbox_plan.h"
#include "session/common/api.h"
#include "session/common/arguments.h"
#include "session/common/names.h"
#include "session/mount/kinds.h"
#include "session/mount/place.h"
#include "session/step/recover.h"
#include "session/store/lineage.h"

static int normalise_target(const char *target, char **out, struct tt_error *error)
{
    TRY(text_require_utf8("target", target, error));
    if (target[0] != '/')
        return error_set(error, TT_INVALID,
                         "the target '%s' is not an absolute path; give one such as /tmp/name", target);
    *out = path_normalise(target);
    return allocated(*out, error);
}

static int check_target_is_free(struct branch *branch, const char *target, struct tt_error *error)
{
    TRY(target_check(target, error));
    TRY(policy_paths_check_target(branch->call->session, target, error));
    AUTO_JSON json_t *mounts = NULL;
    TRY(audit_mounts(branch->call->trail, branch->call->chain, branch->name, &mounts, error));
    JSON_EACH(mount, mounts) {
        const char *other = json_get_text(mount, "target");
        bool same_copy = !backend_of(branch->call->session)->remaps_paths &&
                         text_equal(path_name(target), path_name(other));
        if (same_copy || path_within(target, other) || path_within(other, target))
            return error_set(
                error, TT_EXISTS,
                "branch '%s' already has a mount at %s; unmount it, or choose another " OPTION("target"),
                branch->name, other);
    }
    return 0;
}

static int check_options(const struct mount_kind *kind, const tt_mount_options *options,
                         struct tt_error *error)
{
    if (options->source && kind->source == SOURCE_NONE)
        return error_set(error, TT_INVALID, "a %s mount takes no source; leave out '%s'", kind->name,
                         options->source);
    if (!options->source && (kind->source == SOURCE_CHECKPOINT || kind->source == SOURCE_FOLDER))
        return error_set(error, TT_INVALID, "name the %s to mount",
                         kind->source == SOURCE_FOLDER ? "directory" : "checkpoint");
    if (options->include && options->include[0] && !text_equal(kind->name, "history"))
        return error_set(error, TT_INVALID, OPTION("include") " is for a history mount; leave it out");
    if (options->baseline && !text_equal(kind->name, "skill"))
        return error_set(error, TT_INVALID, OPTION("baseline") " is for a skill mount; leave it out");
    return kind->source == SOURCE_CHECKPOINT ? name_check("checkpoint", options->source, error) : 0;
}

/* The mount's event, but for its tree. */
static int describe_mount(struct branch *branch, const struct mount_kind *kind,
                          const tt_mount_options *options, json_t **out, struct tt_error *error)
{
    AUTO_FREE char *folder = NULL;
    if (options->source && kind->source != SOURCE_CHECKPOINT)
        TRY(host_folder_resolve(branch->call->session, options->source,
                                (struct host_folder_rules){.refuse_links = true}, &folder, error));
    const char *source = folder ? folder : options->source;
    bool named = source && strchr("-/", kind->target[strlen(kind->target) - 1]);
    AUTO_FREE char *usual = text_format("%s%s", kind->target, named ? path_name(source) : "");
    TRY(allocated(usual, error));
    AUTO_FREE char *target = NULL;
    TRY(normalise_target(options->target ? options->target : usual, &target, error));

    AUTO_JSON json_t *mount =
        json_pack("{ss ss ss}", "branch", branch->name, "kind", kind->name, "target", target);
    TRY(source ? json_set_exact(mount, "source", source, error) : allocated(mount, error));
    if (options->baseline)
        TRY(json_set(mount, "baseline", json_true(), error));
    for (const char *const *name = options->include; name && *name; name++) {
        CLEANUP(branch_leave) struct branch other = {0};
        TRY(branch_find(branch->call, *name, &other, error));
    }
    if (options->include && options->include[0])
        TRY(json_set(mount, "include", json_from_strings(options->include), error));
    *out = TAKE(mount);
    return 0;
}

int tt_session_mount(tt_session *session, const char *kind_name, const tt_mount_options *given_options,
                     tt_value **out, tt_error *error)
{
    TRY(REQUIRE(session, error));
    TRY(lineage_refuse_confined(session, "mount", error));
    tt_mount_options options;
    TRY(COPY_OPTIONS(options, given_options, error));
    const struct mount_kind *kind = NULL;
    TRY(mount_kind_find(kind_name, &kind, error));
    TRY(check_options(kind, &options, error));

    CLEANUP(call_end) struct call call = CALL_INIT;
    TRY(call_begin_writing(session, &call, error));
    CLEANUP(branch_leave) struct branch branch = {0};
    TRY(branch_enter(&call, options.branch, &branch, error));
    AUTO_JSON json_t *mount = NULL;
    TRY(describe_mount(&branch, kind, &options, &mount, error));
    TRY(check_target_is_free(&branch, json_get_text(mount, "target"), error));
    /* An earlier mount at this target may have been allowed to show more. */
    AUTO_FREE char *folder = mount_folder(&branch, mount);
    TRY(allocated(folder, error));
    TRY(remove_tree(AT_FDCWD, folder, error));

    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call.archive, &hold, error));
    AUTO_JSON json_t *result = json_pick(mount, "kind", "target", "tree", "branch");
    TRY(allocated(result, error));
    TRY(kind->capture(&branch, mount, result, error));
    TRY(archive_commit(call.archive, error));
    AUTO_FREE char *path = NULL;
    if (backend_of(session)->remaps_paths)
        TRY(mount_place(&branch, mount, &path, error));
    TRY(audit_record(call.trail, call.chain, "mount", mount, error));
    TRY(json_merge(result, json_pick(mount, "tree"), error));
    return api_give(TAKE(result), out, error);
}

int mount_frozen(struct tt_session *session, const char *branch_name, json_t *mount, struct tt_error *error)
{
    CLEANUP(call_end) struct call call = CALL_INIT;
    TRY(call_begin_writing(session, &call, error));
    CLEANUP(branch_leave) struct branch branch = {0};
    TRY(branch_enter(&call, branch_name, &branch, error));
    /* The record may be a stranger's. */
    AUTO_FREE char *target = NULL;
    TRY(normalise_target(json_get_text(mount, "target"), &target, error));
    TRY(json_set(mount, "target", json_string(target), error));
    AUTO_JSON json_t *mounts = NULL;
    TRY(audit_mounts(call.trail, call.chain, branch.name, &mounts, error));
    JSON_EACH(present, mounts) {
        if (!text_equal(json_get_text(present, "target"), target))
            continue;
        if (text_equal(json_get_text(present, "tree"), json_get_text(mount, "tree")))
            return 0;
        AUTO_JSON json_t *body = json_pick(present, "branch", "target");
        TRY(audit_record(call.trail, call.chain, "unmount", body, error));
    }
    TRY(check_target_is_free(&branch, target, error));
    TRY(json_set(mount, "branch", json_string(branch.name), error));
    return audit_record(call.trail, call.chain, "mount", mount, error);
}

int tt_session_unmount(tt_session *session, const char *branch_name, const char *target, tt_value **out,
                       tt_error *error)
{
    TRY(REQUIRE(session, error));
    TRY(REQUIRE(target, error));
    TRY(lineage_refuse_confined(session, "unmount", error));
    AUTO_FREE char *normal = NULL;
    TRY(normalise_target(target, &normal, error));
    CLEANUP(call_end) struct call call = CALL_INIT;
    TRY(call_begin_writing(session, &call, error));
    CLEANUP(branch_leave) struct branch branch = {0};
    TRY(branch_enter(&call, branch_name, &branch, error));

    AUTO_JSON json_t *mounts = NULL;
    TRY(audit_mounts(call.trail, call.chain, branch.name, &mounts, error));
    AUTO_STRLIST struct strlist targets = {0};
    JSON_EACH(mount, mounts)
        strlist_add(&targets, json_get_text(mount, "target"));
    TRY(strlist_check(&targets, error));
    if (!strlist_contains(&targets, normal))
        return error_prefix(error, name_not_found("mount", normal, &targets, error), "branch '%s'",
                            branch.name);

    AUTO_JSON json_t *body = json_pack("{ss ss}", "branch", branch.name, "target", normal);
    TRY(audit_record(call.trail, call.chain, "unmount", body, error));
    /* One that is still starting would make the mount point again. */
    branch_cache_put_spare(session->store->branch_cache, branch_cache_key_of(&branch), NULL);
    if (branch.paths.tmp)
        repair_forget_target(branch.paths.tmp, normal);
    json_object_del(body, "at");
    return api_give(TAKE(body), out, error);
}
