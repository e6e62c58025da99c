/* Running a recorded task again. */
#include "base/text.h"
#include "ops/handler.h"

static int handle_replay(struct op_job *job, struct tt_error *error)
{
    if (job_asks_for_none(job, "until"))
        return error_set(error, TT_INVALID, "%s: steps are numbered from 1; give one of them",
                         job_spell(job, "until").text);
    CLEANUP(tt_policy_free_p) tt_policy *policy = NULL;
    TRY(job_policy(job, &policy, error));
    tt_replay_options options = {.size = sizeof options,
                                 .name = job_text(job, "name"),
                                 .workspace = job_text(job, "workspace"),
                                 .policy = policy,
                                 .until = job_count(job, "until"),
                                 .on_step = job->call->updates.add ? job_give_update : NULL,
                                 .context = job,
                                 .cancel = job->call->cancel,
                                 .keep_going = job_flag(job, "keep_going"),
                                 .strict = job_flag(job, "strict"),
                                 .keep_open = job_flag(job, "keep_open")};
    return tt_session_replay(job->session, &options, &job->result, error);
}

static bool is_not_same(const json_t *result)
{
    return !text_equal(json_get_text(result, "verdict"), "same");
}

const struct op op_replay = {
    .name = "replay",
    .summary = "Run a session's steps again, and say whether they end the same",
    .details =
        "It works in a new session, on a copy, and exits with 1 if it diverges or has nothing to "
        "compare. --rw, --network host, --allow-host and a backend with no sandbox must be given again; "
        "for an imported session, so must --backend landlock and every other host path, builder and secret.",
    .example = "tasktrail replay fix\ntasktrail replay fix --until 3 --keep-open --name again",
    .params =
        OP_PARAMS(&op_param_session,
                  OP_PARAM("name", OP_TEXT, 0, "NEW", "A name for the new session (default: a new one)"),
                  OP_PARAM("workspace", OP_TEXT, OP_HOST_PATH, "DIR",
                           "Start from a copy of this, not of base; a log needs it"),
                  OP_PARAM("until", OP_COUNT, 0, "SEQ", "Stop after this step"),
                  OP_PARAM("keep_going", OP_FLAG, 0, NULL, "Go on past a divergence"),
                  OP_PARAM("strict", OP_FLAG, 0, NULL, "Compare output too"),
                  OP_PARAM("keep_open", OP_FLAG, 0, NULL, "Leave the new session open, to go on from")),
    .takes_policy = true,
    .cancellable = true,
    .is_negative = is_not_same,
    .run = handle_replay,
};
