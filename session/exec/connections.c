#include "session/exec/connections.h"

#include "base/path.h"
#include "base/text.h"
#include "session/exec/trace.h"

enum {
    BLOCKED_HOSTS_MAX = 8
};

static const char *const problem_names[] = {
    [PROBLEM_NOT_LISTED] = "not_listed",   [PROBLEM_NETWORK_OFF] = "network_off",
    [PROBLEM_ADDRESS] = "address",         [PROBLEM_SERVER_NAME] = "server_name",
    [PROBLEM_UNREACHABLE] = "unreachable", [PROBLEM_PROXY] = "proxy",
    [PROBLEM_TOO_MANY] = "too_many",
};

int connections_open(const struct step *step, const struct step_sandbox *sandbox, struct gateway **out,
                     struct tt_error *error)
{
    const struct branch *branch = step->branch;
    const struct policy *policy = &branch->call->session->policy;
    if (!(trace_features(policy) & GUEST_GATEWAY))
        return 0;
    bool has_list = !branch->is_trial || branch->trial_has_network;
    AUTO_FREE char *names = path_join(branch->paths.pod, "host-names");
    TRY(allocated(names, error));
    const struct gateway_options options = {.allowed = has_list ? strlist_items(&policy->allow_host) : NULL,
                                            .has_host_network = sandbox->has_host_network,
                                            .off_path = branch->paths.network_off,
                                            .names_path = sandbox->pod.pod.socket_fd >= 0 ? names : NULL};
    return gateway_new(&options, out, error);
}

static json_t *port_of(const struct connection_record *record)
{
    return record->target.port ? json_integer(record->target.port) : json_null();
}

static json_t *describe(const struct connection_record *record, enum connection_problem problem)
{
    bool allowed = connection_is_allowed(problem);
    bool is_counted = record->is_relayed || problem != PROBLEM_NONE;
    return json_pack(
        "{ss so sb so so ss? ss?}", "host", record->target.host, "port", port_of(record), "allowed", allowed,
        "bytes_sent", is_counted ? json_integer(record->bytes_sent) : json_null(), "bytes_received",
        is_counted ? json_integer(record->bytes_received) : json_null(), "problem", problem_names[problem],
        "server_name", problem == PROBLEM_SERVER_NAME && record->server_name[0] ? record->server_name : NULL);
}

/* The step itself names the first few, for its hint. */
static int note_problem(struct step *step, const struct connection_record *record,
                        enum connection_problem problem, struct tt_error *error)
{
    if (!step_has(step->end, STEP_BLOCKED_HOSTS))
        TRY(step_set(step->end, STEP_BLOCKED_HOSTS, json_array(), error));
    json_t *list = step_get(step->end, STEP_BLOCKED_HOSTS);
    if (json_array_size(list) == BLOCKED_HOSTS_MAX)
        return 0;
    bool is_named = problem == PROBLEM_SERVER_NAME && record->server_name[0];
    AUTO_JSON json_t *item =
        json_pack("{ss so* ss}", "host", is_named ? record->server_name : record->target.host, "port",
                  record->target.port ? port_of(record) : NULL, "problem", problem_names[problem]);
    TRY(allocated(item, error));
    TRY(redact_json(step->secrets, item, error));
    JSON_EACH(earlier, list)
        if (json_equal(earlier, item))
            return 0;
    return json_append(list, TAKE(item), error);
}

int connections_store(struct step *step, const struct gateway *gateway, struct tt_error *error)
{
    CLEANUP(trace_writer_free) struct trace_writer writer = trace_writer_for(step, STEP_CONNECTIONS);
    const struct connection_record *record = NULL;
    for (size_t i = 0; (record = gateway_record_at(gateway, i)); i++) {
        enum connection_problem problem = record->problem;
        TRY(trace_writer_add(&writer, describe(record, problem), error));
        if (problem != PROBLEM_NONE)
            TRY(note_problem(step, record, problem, error));
    }
    return trace_writer_finish(&writer, (uint64_t)gateway_count_unlisted(gateway), error);
}
