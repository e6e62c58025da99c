/* One store and one session, used from many threads, which may end at any time. */
#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "tests/session/fixture.h"

enum {
    THREADS = 6,
    ROUNDS = 4,
    STEPS_A_ROUND = 5,
};

struct worker {
    struct fixture *fixture;
    pthread_t thread;
    char name[16];
    tt_cancel *cancel;
    tt_value *step;
    tt_error error;
    int code;
};

static int write_round(tt_session *session, const char *branch, const char *word, tt_error *error)
{
    TRY(tt_session_put(session, branch, "word", &(tt_input){word, strlen(word)}, NULL, error));
    TRY(tt_session_checkpoint(session, branch, word, NULL, error));
    tt_exec_options own = {sizeof own, .branch = branch, .command = "cat word; rm word"};
    TRY(expect_output(session, &own, word, error));
    tt_exec_options trial = {sizeof trial, .branch = branch, .command = "cat word", .trial = true,
                             .rev = word};
    TRY(expect_output(session, &trial, word, error));
    tt_restore_options restore = {sizeof restore, .branch = branch};
    TRY(tt_session_restore(session, word, &restore, NULL, error));
    /* This loses a count unless the steps on main take turns. */
    tt_exec_options shared = {sizeof shared, .command = "n=$(cat count); echo $((n + 1)) > count"};
    TRY(expect_output(session, &shared, "", error));
    return tt_session_note(session, branch, "event", word, NULL, error);
}

static int read_round(const struct fixture *fixture, const char *branch, const char *word, tt_error *error)
{
    size_t bytes = 0;
    tt_get_options get = {sizeof get, .branch = branch};
    TRY(tt_session_get(fixture->session, "word", &get, count_bytes, &bytes, error));
    EXPECT(bytes == strlen(word), error);
    size_t matches = 0;
    TRY(tt_store_grep(fixture->store, word, NULL, count_item, &matches, error));
    EXPECT(matches == 3, error);
    TRY(tt_session_patch(fixture->session, "base", word, count_bytes, &bytes, error));
    TRY(tt_store_sql(fixture->store, "SELECT * FROM steps", count_item, &matches, error));
    TRY(tt_store_sessions(fixture->store, count_item, &matches, error));
    return tt_session_status(fixture->session, branch, NULL, error);
}

static int work(struct worker *worker, tt_error *error)
{
    const struct fixture *fixture = worker->fixture;
    TRY(tt_session_branch(fixture->session, worker->name, NULL, NULL, error));
    for (int round = 0; round < ROUNDS; round++) {
        char word[32];
        (void)snprintf(word, sizeof word, "%s-round%d", worker->name, round);
        TRY(write_round(fixture->session, worker->name, word, error));
        TRY(read_round(fixture, worker->name, word, error));
        if (round == 1)
            TRY(tt_store_gc(fixture->store, NULL, error));
    }
    TRY(tt_session_report(fixture->session, worker->name, NULL, error));
    TRY(tt_store_verify(fixture->store, NULL, &worker->step, error));
    EXPECT(tt_value_bool(tt_value_get(worker->step, "ok")), error);
    return 0;
}

static void *run_work(void *context)
{
    struct worker *worker = context;
    worker->code = work(worker, &worker->error);
    return NULL;
}

static void start_all(struct worker *workers, size_t count, struct worker model, void *(*run)(void *))
{
    for (size_t i = 0; i < count; i++) {
        workers[i] = model;
        (void)snprintf(workers[i].name, sizeof workers[i].name, "branch%d", (int)i % THREADS);
        assert_int_equal(pthread_create(&workers[i].thread, NULL, run, &workers[i]), 0);
    }
}

static void join_all(struct worker *workers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
    for (size_t i = 0; i < count; i++)
        if (workers[i].code < 0)
            fail_msg("%s: %s", workers[i].name, workers[i].error.message);
}

static void test_threads_share_a_store_and_a_session(void **state)
{
    struct fixture *fixture = *state;
    struct worker workers[THREADS];
    start_all(workers, THREADS, (struct worker){fixture}, run_work);
    join_all(workers, THREADS);
    for (size_t i = 0; i < THREADS; i++)
        tt_value_free(workers[i].step);

    size_t steps = 0;
    assert_int_equal(tt_session_log(fixture->session, NULL, count_item, &steps, NULL), 0);
    assert_int_equal(steps, THREADS * ROUNDS * STEPS_A_ROUND);
    AUTO_FREE char *count = text_format("%d\n", THREADS * ROUNDS);
    tt_exec_options read = {sizeof read, .command = "cat count"};
    assert_int_equal(expect_output(fixture->session, &read, count, NULL), 0);
}

static void *run_sleep(void *context)
{
    struct worker *worker = context;
    tt_session *session = worker->fixture->session;
    tt_exec_options options = {sizeof options, .branch = worker->name, .command = "sleep 120",
                               .cancel = worker->cancel};
    worker->code = tt_session_branch(session, worker->name, NULL, NULL, &worker->error);
    if (worker->code == 0)
        worker->code = tt_session_exec(session, &options, &worker->step, &worker->error);
    return NULL;
}

static void test_one_request_cancels_the_commands_of_all_threads(void **state)
{
    struct fixture *fixture = *state;
    tt_cancel *cancel = NULL;
    assert_int_equal(tt_cancel_new(&cancel, NULL), 0);
    struct worker workers[THREADS];
    start_all(workers, THREADS, (struct worker){fixture, .cancel = cancel}, run_sleep);
    int64_t give_up_ns = clock_monotonic_ns() + 100 * NS_PER_SECOND;
    while (tt_session_show(fixture->session, THREADS, NULL, NULL) < 0 && clock_monotonic_ns() < give_up_ns)
        usleep(20000);
    tt_cancel_request(cancel);
    join_all(workers, THREADS);
    for (size_t i = 0; i < THREADS; i++) {
        assert_string_equal(field_text(workers[i].step, "outcome"), "cancelled");
        tt_value_free(workers[i].step);
    }
    tt_cancel_free(cancel);
}

static void *start_background_step(void *context)
{
    struct worker *worker = context;
    tt_exec_options options = {sizeof options, .command = "until test -e go; do sleep 0.02; done; echo went",
                               .timeout_ns = 120 * NS_PER_SECOND, .background = true};
    worker->code = tt_session_exec(worker->fixture->session, &options, &worker->step, &worker->error);
    return NULL;
}

static void test_a_background_step_outlives_the_thread_that_started_it(void **state)
{
    struct fixture *fixture = *state;
    struct worker worker;
    start_all(&worker, 1, (struct worker){fixture}, start_background_step);
    join_all(&worker, 1);
    assert_string_equal(field_text(worker.step, "outcome"), "running");
    write_text("work/go", "");
    tt_value *step = NULL;
    assert_int_equal(tt_session_wait(fixture->session, field_integer(worker.step, "seq"), NULL, &step, NULL),
                     0);
    assert_string_equal(field_text(step, "outcome"), "exited");
    assert_string_equal(field_text(tt_value_get(step, "stdout"), "text"), "went\n");
    tt_value_free(step);
    tt_value_free(worker.step);
}

static void *run_until_released(void *context)
{
    struct worker *worker = context;
    tt_exec_options options = {sizeof options, .timeout_ns = 120 * NS_PER_SECOND,
                               .command = "touch held; until test -e go; do sleep 0.02; done"};
    worker->code = tt_session_exec(worker->fixture->session, &options, &worker->step, &worker->error);
    return NULL;
}

static void test_a_cancelled_thread_finishes_its_command_first(void **state)
{
    struct worker worker;
    start_all(&worker, 1, (struct worker){*state}, run_until_released);
    int64_t give_up_ns = clock_monotonic_ns() + 100 * NS_PER_SECOND;
    while (!exists("work/held") && clock_monotonic_ns() < give_up_ns)
        usleep(20000);
    assert_int_equal(pthread_cancel(worker.thread), 0);
    write_text("work/go", "");
    join_all(&worker, 1);
    assert_string_equal(field_text(worker.step, "outcome"), "exited");
    tt_value_free(worker.step);
}

static void end_thread(UNUSED void *context, UNUSED int64_t seq, UNUSED tt_stream stream,
                       UNUSED const void *bytes, UNUSED size_t size)
{
    pthread_exit(NULL);
}

static void *run_until_output(void *context)
{
    struct worker *worker = context;
    tt_exec_options options = {sizeof options, .command = "touch made; echo now; sleep 120",
                               .on_output = end_thread};
    (void)tt_session_exec(worker->fixture->session, &options, NULL, NULL);
    worker->code = error_set(&worker->error, TT_INVALID, "the thread did not end");
    return NULL;
}

static void test_a_thread_that_ends_in_its_callback_leaves_a_recorded_step(void **state)
{
    struct fixture *fixture = *state;
    struct worker worker;
    start_all(&worker, 1, (struct worker){fixture}, run_until_output);
    join_all(&worker, 1);
    tt_value *step = NULL;
    assert_int_equal(tt_session_show(fixture->session, 1, &step, NULL), 0);
    assert_string_equal(field_text(step, "outcome"), "cancelled");
    assert_string_equal(field_text(tt_value_at(tt_value_get(step, "changes"), 0), "path"), "made");
    tt_value_free(step);
    tt_exec_options next = {sizeof next, .command = "ls"};
    assert_int_equal(expect_output(fixture->session, &next, "made\n", NULL), 0);
}

static void *run_true(void *context)
{
    struct worker *worker = context;
    tt_exec_options options = {sizeof options, .command = "true"};
    worker->code = expect_output(worker->fixture->session, &options, "", &worker->error);
    return NULL;
}

static void test_a_sandbox_started_ahead_outlives_the_thread_that_started_it(void **state)
{
    for (int round = 0; round < ROUNDS; round++) {
        struct worker worker;
        start_all(&worker, 1, (struct worker){*state}, run_true);
        join_all(&worker, 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_SESSION(test_threads_share_a_store_and_a_session),
        TEST_IN_SESSION(test_one_request_cancels_the_commands_of_all_threads),
        TEST_IN_SESSION(test_a_background_step_outlives_the_thread_that_started_it),
        TEST_IN_SESSION(test_a_cancelled_thread_finishes_its_command_first),
        TEST_IN_SESSION(test_a_thread_that_ends_in_its_callback_leaves_a_recorded_step),
        TEST_IN_SESSION(test_a_sandbox_started_ahead_outlives_the_thread_that_started_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
