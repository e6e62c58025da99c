/* Lending commands a way to call the orchestrator. */
#include "base/text.h"
#include "ops/handler.h"

static int grant_lease(struct op_job *job, struct tt_error *error)
{
    tt_lease_options options = {sizeof options, .branch = job_text(job, "branch"),
                                .max_calls = job_count(job, "max_calls"),
                                .handler = job_text(job, "handler")};
    /* The library would take zero for no limit. */
    if (job_asks_for_none(job, "max_calls"))
        return error_set(error, TT_INVALID, "%s: it must be at least 1; leave it out for no limit",
                         job_spell(job, "max_calls").text);
    TRY(job_duration_ns(job, "ttl", &options.ttl_ns, error));
    return tt_session_lease_grant(job->session, job_text(job, "name"), &options, &job->result, error);
}

static int revoke_lease(struct op_job *job, struct tt_error *error)
{
    for (const char *const *name = OP_NAMES("ttl", "max_calls", "handler"); *name; name++)
        if (job_param(job, *name))
            return error_set(error, TT_INVALID, "%s is for grant; leave it out", job_spell(job, *name).text);
    return tt_session_lease_revoke(job->session, job_text(job, "name"), &job->result, error);
}

static int handle_lease(struct op_job *job, struct tt_error *error)
{
    return text_equal(job_text(job, "action"), "grant") ? grant_lease(job, error) : revoke_lease(job, error);
}

const struct op op_lease = {
    .name = "lease",
    .summary = "Grant or revoke a timed right to call the orchestrator",
    .details =
        "A command run with 'exec --lease NAME' can call /tmp/ic-code-bin/ic-code. Each call is checked "
        "and recorded, and the handler answers it on the host. Revoking acts at once, also on a call "
        "under way.",
    .example = "tasktrail lease fix grant ask --ttl 5m --max-calls 10 --handler ./answer.sh\n"
               "tasktrail lease fix revoke ask",
    .params = OP_PARAMS(
        &op_param_session,
        OP_PARAM("action", OP_TEXT, OP_ARGUMENT, "ACTION", "grant or revoke",
                 .choices = OP_NAMES("grant", "revoke")),
        OP_PARAM("name", OP_TEXT, OP_ARGUMENT, "NAME", "The lease's name"), &op_param_branch,
        OP_PARAM("ttl", OP_DURATION, 0, "T", "How long it lasts from now; grant needs it"),
        OP_PARAM("max_calls", OP_COUNT, 0, "N", "How many calls it allows in all (default: no limit)"),
        OP_PARAM("handler", OP_TEXT, OP_HOST_PATH | OP_ONCE, "PROGRAM",
                 "Runs on the host with each call's arguments (default: you serve the socket)")),
    .run = handle_lease,
};
