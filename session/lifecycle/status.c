/* A session as it stands. */
#include "audit/events.h"
#include "audit/queries.h"
#include "audit/steps.h"
#include "session/branch/pod.h"
#include "session/common/api.h"
#include "session/common/names.h"
#include "session/lease/lease.h"
#include "session/lifecycle/notice.h"
#include "session/step/recover.h"
#include "session/step/unfinished.h"
#include "session/store/deadline.h"
#include "session/store/lineage.h"

static int add_branches(struct call *call, json_t *status, struct tt_error *error)
{
    AUTO_JSON json_t *rows = NULL;
    TRY(audit_branches(call->trail, call->chain, &rows, error));
    AUTO_JSON json_t *branches = json_array();
    JSON_EACH(row, rows) {
        const char *name = json_get_text(row, "name");
        CLEANUP(branch_paths_free) struct branch_paths paths = {0};
        TRY(branch_paths_make(call->session, name, &paths, error));
        json_t *processes = NULL;
        TRY(branch_pod_list(&paths, &processes, error));
        TRY(json_append(branches,
                        json_pack("{ss so so sO so}", "name", name, "path",
                                  json_text(branch_paths_on_host(&paths)), "scratch",
                                  json_text(paths.scratch), "tree", json_object_get(row, "tree"), "processes",
                                  processes),
                        error));
    }
    return json_set(status, "branches", TAKE(branches), error);
}

static int add_mounts(struct call *call, json_t *status, struct tt_error *error)
{
    AUTO_JSON json_t *rows = NULL;
    TRY(audit_mounts(call->trail, call->chain, NULL, &rows, error));
    AUTO_JSON json_t *mounts = json_array();
    JSON_EACH(row, rows)
        TRY(json_append(mounts, json_pick(row, "branch", "kind", "target", "source", "tree"), error));
    return json_set(status, "mounts", TAKE(mounts), error);
}

static int add_binding(const struct branch *branch, json_t *status, struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    AUTO_BUFFER struct buffer identity = {0};
    buffer_add_text(&identity, "native_sandbox_v1_scratch_");
    int64_t limit_ns = session->policy.command_limit_ns;
    AUTO_JSON json_t *limit = limit_ns ? json_seconds(limit_ns) : json_null();
    TRY(allocated(limit, error));
    json_add_to_buffer(&identity, limit, 0);
    buffer_add_text(&identity, "_remaining");
    if (policy_keeps_tmp(&session->policy))
        buffer_add_text(&identity, ";task_private_tmp_home_cache_v1");
    json_t *words = json_object_get(session->opening, "builder");
    AUTO_FREE char *builder = tt_value_to_json(json_to_value(words ? words : json_null()));
    if (identity.failed || !builder)
        return error_no_memory(error);

    AUTO_BUFFER struct buffer notice = {0};
    TRY(notice_write(branch, &notice, error));
    return json_merge(status,
                      json_pack("{s{so so ss ss} so}", "binding", "root", json_text(branch->paths.work),
                                "model_root", json_text(branch_workdir(branch)), "execution_identity",
                                identity.data, "namespace_sha256", digest_hex_of_text(builder).text, "notice",
                                json_text(notice.data)),
                      error);
}

static int describe_state(struct call *call, json_t **out, struct tt_error *error)
{
    const struct tt_session *session = call->session;
    int open = call_is_open(call, error);
    TRY(open);
    struct chain_head head;
    int64_t steps = 0;
    TRY(audit_head(call->trail, call->chain, &head, error));
    TRY(audit_last_seq(call->trail, call->chain, &steps, error));
    const struct backend *backend = backend_of(session);
    int64_t remaining_ns = 0;
    bool counting = open && session_remaining_ns(session, &remaining_ns);
    *out = json_pack("{ss ss ss sb sb so ss so so sI}", "session", session->name, "state",
                     open ? "open" : "closed", "backend", backend->name, "isolated", backend->isolated,
                     "trail_protected", backend->protects_store, "workspace", json_text(session->workspace),
                     "head", head.hash.text, "remaining_seconds",
                     counting ? json_seconds(remaining_ns) : json_null(), "opened_at",
                     json_copy_member(session->opening, "at"), "steps", (json_int_t)steps);
    const char *trace = json_get_text(json_object_get(session->opening, "policy"), "trace");
    return json_set(*out, "trace", json_text(trace && !session_is_log(session) ? trace : "off"), error);
}

/* No sandbox of ours ran the commands of a log, so nothing is claimed about one. */
static int add_origin(struct call *call, json_t *status, struct tt_error *error)
{
    const struct tt_session *session = call->session;
    AUTO_JSON json_t *row = NULL;
    TRY(audit_session_find_id(call->trail, json_get_text(session->opening, "id"), &row, error));
    TRY(json_set(status, "origin", json_text(json_get_text(row, "origin")), error));
    if (!session_is_log(session))
        return 0;
    return json_merge(status,
                      json_pack("{sb so ss sb sb sn ss s[{ss sn sn sn}]}", "imported", true, "log",
                                json_deep_copy(json_object_get(session->opening, "imported")), "backend",
                                "none", "isolated", false, "trail_protected", false, "binding", "notice",
                                "This session was imported from a log. Its steps were not witnessed.",
                                "branches", "name", MAIN_BRANCH, "path", "scratch", "tree"),
                      error);
}

int tt_session_status(tt_session *session, const char *branch_name, tt_value **out, tt_error *error)
{
    TRY(REQUIRE(session, error));
    TRY(lineage_refuse_confined(session, "read the status", error));
    CLEANUP(call_end) struct call call = CALL_INIT;
    TRY(call_begin_reading(session, &call, error));
    CLEANUP(transaction_end) struct transaction view = {0};
    TRY(transaction_begin_read(call.trail, &view, error));
    CLEANUP(branch_leave) struct branch branch = {0};
    TRY(branch_find(&call, branch_name, &branch, error));

    AUTO_JSON json_t *status = NULL;
    TRY(describe_state(&call, &status, error));
    TRY(add_branches(&call, status, error));
    json_t *checkpoints = NULL;
    TRY(audit_checkpoints(call.trail, call.chain, &checkpoints, error));
    TRY(json_set(status, "checkpoints", checkpoints, error));
    TRY(add_mounts(&call, status, error));
    json_t *leases = NULL;
    TRY(lease_describe_all(&call, &leases, error));
    TRY(json_set(status, "leases", leases, error));
    json_t *unfinished = NULL;
    TRY(unfinished_list(&call, &unfinished, error));
    TRY(json_set(status, "unfinished", unfinished, error));
    TRY(add_binding(&branch, status, error));
    const json_t *skipped = json_object_get(session->opening, "skipped");
    TRY(json_set(status, "skipped", skipped ? json_deep_copy(skipped) : json_array(), error));
    const json_t *recorded = json_object_get(session->opening, "policy");
    TRY(json_set(status, "policy", recorded ? json_deep_copy(recorded) : json_object(), error));
    const json_t *image = json_object_get(session->opening, "image");
    TRY(json_set(status, "image", image ? json_pick(image, "ref", "digest") : json_null(), error));
    TRY(session_describe_image(session, status, error));
    TRY(json_set(status, "layers_unavailable", json_copy_member(session->opening, "layers_unavailable"),
                 error));
    TRY(add_origin(&call, status, error));
    return api_give(TAKE(status), out, error);
}
