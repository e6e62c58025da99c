#include "session/exec/exec.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"
#include "session/branch/trial_directory.h"
#include "session/exec/background.h"
#include "session/exec/connections.h"
#include "session/exec/hint.h"
#include "session/exec/invocation.h"
#include "session/exec/live_output.h"
#include "session/exec/start.h"
#include "session/exec/trace_lists.h"
#include "session/exec/trial.h"
#include "session/lease/lease.h"
#include "session/policy/limits.h"
#include "session/step/output.h"
#include "session/step/recover.h"
#include "session/step/step.h"
#include "session/step/unfinished.h"
#include "session/store/lineage.h"
#include "session/store/secrets.h"
#include "session/trust/trust.h"

#define LAST_TURN_PATIENCE_NS (250 * NS_PER_MS)

/* One stream of output, on its way through the masking of secrets to the spool and the caller. */
struct tap {
    struct run *run;
    enum tt_stream stream;
    struct redactor redactor;
};

struct run {
    const struct command *command;
    struct call call;
    struct branch branch; /* of a trial, its copy */
    struct secrets secrets;
    struct lease_use lease;
    struct step_sandbox box;
    struct invocation invocation;
    struct step step;
    struct time_limit limit;
    struct spools spools;
    struct trace trace;
    struct gateway *gateway;  /* may be NULL */
    struct live_output *live; /* NULL if no one takes the output as it is written */
};

static void run_free(struct run *run)
{
    lease_use_free(&run->lease);
    spools_free(&run->spools);
    trace_free(&run->trace);
    gateway_free(run->gateway);
    step_free(&run->step);
    invocation_free(&run->invocation);
    step_sandbox_free(&run->box);
    /* Its overlay must be gone before its folder is. */
    if (run->command->options.trial && run->branch.paths.pod)
        (void)pod_stop(run->branch.paths.pod, NULL);
    if (run->command->options.trial && run->step.finished)
        trial_cache_directory(&run->branch);
    (run->command->options.trial ? trial_leave : branch_leave)(&run->branch);
    secrets_free(&run->secrets);
    call_end(&run->call);
}

/* Gets the branch or the trial's copy, and prepares the step. Leaves the archive held. */
static int take_place(struct run *run, struct archive_hold *hold, struct tt_error *error)
{
    const struct command *command = run->command;
    AUTO_JSON json_t *trial = NULL;
    if (command->options.trial) {
        TRY(trial_enter(&run->call, command, hold, &run->branch, &trial, error));
    } else {
        TRY(branch_enter(&run->call, command->options.branch, &run->branch, error));
        run->branch.is_in_use = true;
        run->lease.replays = command->replays;
        TRY(lease_use_begin(&run->branch, &command->options, &run->secrets, &run->lease, error));
        TRY(archive_hold(run->call.archive, hold, error));
    }
    struct pod_needs needs = {command->options.trial, command->options.background, command->options.user};
    /* The sandbox starts while the branch is searched for outside changes. */
    if (command_time_limit(command, run->call.session, run->lease.grant).timeout_ns > 0)
        TRY(step_sandbox_start(&run->branch, needs, run->lease.grant, &run->box, error));
    if (!trial) {
        TRY(step_record_outside(&run->branch, error));
        TRY(mount_set_catch_up(&run->branch, &run->box.mounts, error));
    }
    TRY(step_new(&run->branch, trial ? KIND_TRIAL : KIND_COMMAND, &run->step, error));
    run->step.secrets = &run->secrets;
    return trial ? json_merge(run->step.start, TAKE(trial), error) : 0;
}

static int make_invocation(struct run *run, struct tt_error *error)
{
    AUTO_STRLIST struct strlist of_lease = {0};
    lease_use_add_deadline(&run->lease, run->step.started_ns + run->limit.timeout_ns, &of_lease);
    return invocation_make(run->command, &run->branch, &run->box, &run->secrets, &of_lease, &run->invocation,
                           error);
}

/* The kernel loads the program while the intent is synced. A lease's variable needs the time of the start. */
static int start_step(struct run *run, struct tt_error *error)
{
    if (!run->lease.grant && make_invocation(run, NULL) == 0)
        sandbox_load(run->box.sandbox, &run->invocation.command);
    return step_start(&run->step, error);
}

/* Commits the intent, or the whole step if it is refused. */
static int announce(struct run *run, struct tt_error *error)
{
    const struct tt_session *session = run->call.session;
    struct step *step = &run->step;
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(take_place(run, &hold, error));
    if (background_caller_left(run->command))
        return error_set(error, TT_CANCELLED, "cancelled while waiting for its turn");
    TRY(command_record(run->command, &run->secrets, run->call.archive, step->start, error));
    if (run->box.argv.count > 0)
        TRY(step_set(step->start, STEP_SANDBOX_ARGV, json_from_strings(strlist_items(&run->box.argv)),
                     error));
    if (json_array_size(run->box.mounts.records) > 0)
        TRY(step_set(step->start, STEP_MOUNTS, json_incref(run->box.mounts.records), error));
    if (run->lease.grant)
        TRY(json_merge(step->start,
                       json_pack("{ss ss}", step_key(STEP_LEASE), run->command->options.lease,
                                 step_key(STEP_LEASE_SHA256), digest_hex_of_text(run->lease.token).text),
                       error));
    if (session->policy.environment == ENVIRONMENT_PERSISTENT && pod_take_loss(run->branch.paths.pod))
        TRY(step_set(step->start, STEP_SANDBOX_RESTARTED, json_true(), error));
    run->limit = command_time_limit(run->command, session, run->lease.grant);
    TRY(step_set(step->start, STEP_LIMITS, time_limit_record(run->limit, session), error));
    TRY(limits_record(&run->box.limits, step_get(step->start, STEP_LIMITS), error));
    if (run->limit.timeout_ns > 0 && run->box.sandbox)
        return start_step(run, error);

    bool by_lease = text_equal(run->limit.bound_by, "lease");
    TRY(step_set_outcome(
        step, OUTCOME_REFUSED,
        by_lease ? "original code-tool action deadline exhausted" : "shared task deadline exhausted", error));
    TRY(step_set(step->end, STEP_WALL_SECONDS, json_integer(0), error));
    return step_record_whole(step, run->branch.latest, error);
}

static int deliver(void *context, const void *bytes, size_t size, struct tt_error *error)
{
    const struct tap *tap = context;
    struct run *run = tap->run;
    TRY(spool_write(spools_stream(&run->spools, tap->stream), bytes, size, error));
    return run->live ? live_output_write(run->live, tap->stream, bytes, size, error) : 0;
}

static void tap_open(struct tap *tap, struct run *run, enum tt_stream stream)
{
    *tap = (struct tap){run, stream, {&run->secrets, {deliver, tap}}};
}

static int take_output(void *context, enum tt_stream stream, const void *bytes, size_t size,
                       struct tt_error *error)
{
    struct tap *taps = context;
    return sink_write(redactor_sink(&taps[stream == TT_STDERR].redactor), bytes, size, error);
}

static bool is_cancelled(void *context)
{
    const struct run *run = ((const struct tap *)context)->run;
    return call_is_closing(&run->call) || (run->live && live_output_is_abandoned(run->live)) ||
           lock_is_held(run->call.lock_fd, call_lock_byte(&run->call, LOCK_CANCEL, NULL, run->step.seq));
}

static bool await_room(void *context)
{
    const struct run *run = ((const struct tap *)context)->run;
    return !run->live || live_output_await_room(run->live);
}

/* A background step has had its turn once it runs. */
static int go_to_background(struct run *run, struct tt_error *error)
{
    /* A caller that has just given up believes that nothing runs. */
    if (background_caller_left(run->command))
        tt_cancel_request(run->command->options.cancel);
    tt_value *step = NULL;
    TRY(step_give(&run->call, run->step.seq, &step, error));
    branch_unlock(&run->branch);
    int code = background_answer(run->command, json_from_value(step), error);
    tt_value_free(step);
    return code;
}

static int on_start(void *context, struct tt_error *error)
{
    struct run *run = ((const struct tap *)context)->run;
    if (run->command->options.background)
        return go_to_background(run, error);
    /* There is nothing else to do yet. */
    archive_prepare(run->call.archive);
    return 0;
}

/* Takes the branch again for the last capture, unless a long command has it. */
static int come_to_foreground(struct run *run, struct tt_error *error)
{
    struct branch *branch = &run->branch;
    if (branch->locked || run->command->options.trial)
        return 0;
    int taken = call_wait_briefly(&run->call, branch_lock_byte(branch), LAST_TURN_PATIENCE_NS, error);
    TRY(taken);
    branch->locked = taken;
    return step_mark_overlapped(&run->step, error);
}

static int run_in_sandbox(struct run *run, const struct sandbox_command *command,
                          struct sandbox_result *result, struct tt_error *error)
{
    struct tap taps[2];
    tap_open(&taps[0], run, TT_STDOUT);
    tap_open(&taps[1], run, TT_STDERR);
    struct sandbox_watch watch = {take_output, is_cancelled, taps, run->command->options.cancel,
                                  on_start,    await_room};
    if (run->live)
        run->live->seq = run->step.seq;
    int code = sandbox_run(run->box.sandbox, command, &watch, result, error);
    if (run->box.spare)
        spare_renew(run->box.spare, &run->box.sandbox);
    else
        sandbox_hang_up(run->box.sandbox);
    lease_use_stop(&run->lease);
    for (size_t i = 0; i < COUNT_OF(taps); i++) {
        if (code == 0)
            code = redactor_flush(&taps[i].redactor, error);
        redactor_free(&taps[i].redactor);
    }
    return code;
}

static int supervise(struct run *run, struct sandbox_result *result, struct tt_error *error)
{
    const struct call *call = &run->call;
    if (!run->invocation.command.cwd)
        TRY(make_invocation(run, error));

    /* The init holds this lock too, so that whoever takes over after a crash can wait for the last write. */
    CLEANUP(lock_close) int guest_fd = lock_open(AT_FDCWD, call->session->store->lock_path, error);
    TRY(guest_fd);
    TRY(lock_wait(guest_fd, call_lock_byte(call, LOCK_GUEST, NULL, run->step.seq), LOCK_SHARED, NULL, error));
    TRY(lease_use_serve(&run->lease, run->branch.paths.scratch, run->step.seq, error));
    TRY(trace_open(&run->step, &run->trace, error));
    TRY(connections_open(&run->step, &run->box, &run->gateway, error));

    struct sandbox_command command = run->invocation.command;
    command.timeout_ns = run->limit.timeout_ns;
    command.hold_fd = guest_fd;
    command.gateway = run->gateway;
    command.is_traced = run->trace.fd >= 0;
    command.trace_fd = run->trace.fd;
    command.pod_trace_fd = run->box.pod.pod.trace_fd;
    return run_in_sandbox(run, &command, result, error);
}

static int record_result(struct run *run, const struct sandbox_result *result, struct tt_error *error)
{
    struct step *step = &run->step;
    bool as_cancelled = result->outcome == SANDBOX_TIMED_OUT && run->command->timeout_cancels;
    switch (as_cancelled ? SANDBOX_CANCELLED : result->outcome) {
    case SANDBOX_EXITED:
        TRY(step_set_outcome(step, OUTCOME_EXITED, NULL, error));
        TRY(step_set(step->end, STEP_EXIT_CODE, json_integer(result->exit_code), error));
        break;
    case SANDBOX_SIGNALED:
        TRY(step_set_outcome(step, OUTCOME_SIGNALED, NULL, error));
        break;
    case SANDBOX_TIMED_OUT:
        TRY(step_set_outcome(step, OUTCOME_TIMED_OUT, "command deadline exceeded", error));
        break;
    case SANDBOX_CANCELLED:
        TRY(step_set_outcome(step, OUTCOME_CANCELLED,
                             call_is_closing(&run->call) ? "session closed" : "cancelled by the caller",
                             error));
        break;
    case SANDBOX_LIMIT_EXCEEDED:
        TRY(step_set_outcome(step, OUTCOME_LIMIT_EXCEEDED,
                             limits_reason(&run->box.limits, result->exceeded).text, error));
        break;
    case SANDBOX_FAILED:
        TRY(step_set_outcome(step, OUTCOME_SANDBOX_ERROR, result->failure.message, error));
        TRY(redact_json(&run->secrets, step_get(step->end, STEP_REASON), error));
        break;
    }
    if (result->signal)
        TRY(step_set(step->end, STEP_SIGNAL, json_integer(result->signal), error));
    if (run->lease.unrecorded_calls > 0)
        TRY(step_set(step->end, STEP_LEASE_CALLS_UNLISTED, json_integer(run->lease.unrecorded_calls), error));
    if (result->left_running) {
        limit_set_leave_running(&run->box.limits);
        TRY(step_set(step->end, STEP_LEFT_RUNNING, json_integer(result->left_running), error));
    }
    if (result->leftovers_killed)
        TRY(step_set(step->end, STEP_LEFTOVERS_KILLED, json_integer(result->leftovers_killed), error));
    TRY(step_set(step->end, STEP_WALL_SECONDS, json_seconds(result->wall_ns), error));
    TRY(step_set(step->end, STEP_CPU_SECONDS, json_seconds(result->cpu_ns), error));
    return step_set(step->end, STEP_MAX_RSS_BYTES, json_integer((json_int_t)result->max_rss_bytes), error);
}

static int store_trace(void *context, struct tt_error *error)
{
    struct run *run = context;
    return trace_store_lists(&run->trace, &run->step, error);
}

/* If this fails half-way, the step stays as running, and the next call records it as interrupted. */
static int run_and_record(struct run *run, struct tt_error *error)
{
    TRY(spools_create(&run->call, run->step.seq, &run->spools, error));
    struct sandbox_result result = {0};
    struct tt_error failure;
    if (supervise(run, &result, &failure) < 0) {
        result.outcome = SANDBOX_FAILED;
        result.failure = failure;
    }

    TRY(record_result(run, &result, error));
    TRY(come_to_foreground(run, error));
    if (!run->command->options.trial)
        TRY(trust_after_step(&run->branch, false, run->step.end, error));

    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(run->call.archive, &hold, error));
    TRY(spools_store(&run->call, &run->spools, run->step.end, error));
    TRY(trace_collect(&run->trace, run->box.pod.pod.trace_fd, error));
    run->step.after_capture = store_trace;
    run->step.context = run;
    if (run->gateway && (run->trace.fd < 0 || run->trace.head.is_recording))
        TRY(connections_store(&run->step, run->gateway, error));
    int code = step_finish(&run->step, error);
    if (run->step.finished)
        spools_remove(&run->spools);
    /* Only now, since its start would slow the capture and the commit. */
    if (run->box.spare) {
        spare_relieve(run->box.spare, TAKE(run->box.sandbox));
        branch_cache_put_spare(run->call.session->store->branch_cache, branch_cache_key_of(&run->branch),
                               TAKE(run->box.spare));
    }

    return code;
}

struct order {
    struct tt_session *session;
    const struct command *command;
    tt_value **out; /* may be NULL */
};

static int perform(void *context, struct live_output *live, struct tt_error *error)
{
    struct order *order = context;
    struct tt_session *session = order->session;
    CLEANUP(run_free)
    struct run run = {order->command,        CALL_INIT,           .box = STEP_SANDBOX_INIT,
                      .spools = SPOOLS_INIT, .trace = TRACE_INIT, .live = live};
    run.call.cancel = order->command->options.cancel;
    TRY(call_begin_writing(session, &run.call, error));
    if (live)
        run.call.listener = live_output_listener(live);
    TRY(secrets_read(session, true, &run.secrets, error));
    TRY(limits_prepare(&session->policy, &run.box.limits, error));
    TRY(announce(&run, error));
    struct tt_error failure;
    int code = step_has(run.step.end, STEP_OUTCOME) ? 0 : run_and_record(&run, &failure);
    if (code < 0 && !run.step.finished) {
        unfinished_save_cause(&run.call, run.step.seq, &failure);
        error_format_prefix(&failure, "the result of step %" PRId64 " could not be recorded", run.step.seq);
    }
    if (code < 0)
        return error_copy(error, code, &failure);
    if (!order->out)
        return 0;
    TRY(step_give(&run.call, run.step.seq, order->out, error));
    /* The step is recorded, so it is given even if there is no memory for a hint. */
    (void)hint_add(session, json_from_value(*order->out), NULL);
    return 0;
}

static void drop_step(void *step)
{
    tt_value_free(*(tt_value **)step);
}

static int perform_with_live_output(struct order order, struct tt_error *error)
{
    tt_value **out = order.out;
    tt_value *step = NULL;
    order.out = out ? &step : NULL;
    struct live_output live = {&order.command->options, .listener = order.session->store->listener, perform,
                               &order};
    volatile int code = 0;
    pthread_cleanup_push(drop_step, (void *)&step);
    code = live_output_run(&live, order.session->store->path, error);
    if (code == 0 && out)
        *out = TAKE(step);
    pthread_cleanup_pop(true);
    return code;
}

int exec_command(struct tt_session *session, const struct command *command, tt_value **out,
                 struct tt_error *error)
{
    if (command->options.trial)
        TRY(lineage_refuse_confined(session, "run a trial", error));
    if (command->options.background && command->caller_fd < 0)
        return background_start(session, command, out, error);
    struct order order = {session, command, out};
    return command->options.on_output ? perform_with_live_output(order, error) : perform(&order, NULL, error);
}

static void drop_command(void *command)
{
    command_free(command);
}

int tt_session_exec(tt_session *session, const tt_exec_options *options, tt_value **out, tt_error *error)
{
    SUSPEND_CANCEL;
    TRY(REQUIRE(session, error));
    struct command command = COMMAND_INIT;
    volatile int code = command_prepare(session->store, options, &command, error);
    /* Unlike a cleanup attribute, this also runs if the thread ends in on_output. */
    pthread_cleanup_push(drop_command, &command);
    if (code == 0)
        code = exec_command(session, &command, out, error);
    pthread_cleanup_pop(true);
    return code;
}
