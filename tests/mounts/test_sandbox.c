/* Running a command: its outcome, its streams, and the end of its processes. */
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/cancel.h"
#include "tests/mounts/fixture.h"

static void test_an_exit_code_is_not_a_signal(void **state)
{
    struct fixture *f = *state;
    fixture_run(f, "echo out; echo err >&2; exit 137", SANDBOX_EXITED);
    assert_int_equal(f->result.exit_code, 137);
    assert_int_equal(f->result.signal, 0);
    assert_string_equal(buffer_text(&f->out), "out\n");
    assert_string_equal(buffer_text(&f->err), "err\n");
    fixture_run(f, "kill -KILL $$", SANDBOX_SIGNALED);
    assert_int_equal(f->result.signal, SIGKILL);
}

static void test_merged_streams_keep_their_order(void **state)
{
    struct fixture *f = *state;
    f->command.merge_stderr = true;
    assert_string_equal(fixture_output(f, "echo 1; echo 2 >&2; echo 3 >/dev/stdout"), "1\n2\n3\n");
}

static void test_programs(void **state)
{
    struct fixture *f = *state;
    f->command.argv = STRINGS("printf", "[%s]", "$HOME; a  b", "");
    assert_string_equal(fixture_output(f, NULL), "[$HOME; a  b][]");

    f->command.argv = STRINGS("no-such-program");
    fixture_run(f, NULL, SANDBOX_EXITED);
    assert_int_equal(f->result.exit_code, 127);
    assert_string_equal(buffer_text(&f->err), "tasktrail: no-such-program: command not found\n");

    write_text("workspace/data", "");
    f->command.argv = STRINGS("./data");
    fixture_run(f, NULL, SANDBOX_EXITED);
    assert_int_equal(f->result.exit_code, 126);
}

static void test_the_environment_is_exactly_the_one_given(void **state)
{
    struct fixture *f = *state;
    f->command.env = STRINGS("PATH=/nowhere", "A=1\n2");
    assert_string_equal(fixture_output(f, "echo $0"), "bash\n");
    f->command.argv = STRINGS("/usr/bin/env");
    assert_string_equal(fixture_output(f, NULL), "PATH=/nowhere\nA=1\n2\n");
}

static void test_text_is_never_an_option_of_bash(void **state)
{
    assert_string_equal(fixture_output(*state, "--version 2>/dev/null; echo $?"), "127\n");
}

static void test_text_of_every_length(void **state)
{
    struct fixture *f = *state;
    static const size_t sizes[] = {128 * 1024 - 1, 128 * 1024, 2 * 1024 * 1024};
    write_text("input", "fed\n");
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        AUTO_BUFFER struct buffer text = {0};
        buffer_add_text(&text, "cat; echo $0 $#; test -e /dev/fd/99 || exit 7 #");
        while (text.size < sizes[i])
            buffer_add_char(&text, 'x');
        AUTO_CLOSE int input = open("input", O_RDONLY | O_CLOEXEC);
        f->command.stdin_fd = input;
        fixture_run(f, text.data, SANDBOX_EXITED);
        assert_string_equal(buffer_text(&f->out), "fed\nbash 0\n");
        assert_int_equal(f->result.exit_code, 7);
    }
}

static void test_large_input_and_output(void **state)
{
    struct fixture *f = *state;
    AUTO_BUFFER struct buffer data = {0};
    for (uint64_t seed = 1; data.size < 3000000;)
        buffer_add_char(&data, (char)seeded_below(&seed, 256));
    write_bytes("input", data.data, data.size);
    AUTO_CLOSE int input = open("input", O_RDONLY | O_CLOEXEC);
    f->command.stdin_fd = input;
    fixture_output(f, "cat");
    assert_int_equal(f->out.size, data.size);
    assert_memory_equal(f->out.data, data.data, data.size);

    assert_int_equal(lseek(input, 0, SEEK_SET), 0);
    assert_string_equal(fixture_output(f, "test -p /dev/stdin && exec <&- && echo unread"), "unread\n");
}

static void test_the_process_starts_clean(void **state)
{
    struct fixture *f = *state;
    AUTO_CLOSE int inheritable = open("workspace", O_RDONLY);
    f->command.hold_fd = inheritable;
    mode_t old_mask = umask(077);
    sighandler_t old_handler = signal(SIGPIPE, SIG_IGN);
    assert_string_equal(fixture_output(f, "ls /proc/$$/fd; umask; test $(cut -d' ' -f6 /proc/$$/stat) = $$"),
                        "0\n1\n2\n0022\n");
    f->command.argv = STRINGS("grep", "-cE", "^Sig(Blk|Ign):.0+$", "/proc/self/status");
    assert_string_equal(fixture_output(f, NULL), "2\n");
    (void)signal(SIGPIPE, old_handler);
    umask(old_mask);
}

static void test_a_bad_directory(void **state)
{
    struct fixture *f = *state;
    f->command.cwd = "/workspace/absent";
    fixture_run(f, "true", SANDBOX_FAILED);
    assert_mentions(&f->result.failure, "/workspace/absent");
    assert_mentions(&f->result.failure, "--cwd");
}

static void test_only_live_leftovers_are_counted(void **state)
{
    struct fixture *f = *state;
    /* The second has a child that it never reaps. */
    fixture_output(
        f, "setsid sleep 100 &\n"
           "sh -c 'sh -c \"until grep -q sleep /proc/$$/comm; do sleep 0.01; done\" & exec sleep 100' &\n"
           "until grep -qs '^State:.Z' /proc/$(tr -d ' ' </proc/$!/task/$!/children)/status; do\n"
           "  sleep 0.01\n"
           "done");
    assert_int_equal(f->result.leftovers_killed, 2);
    fixture_output(f, "true & wait");
    assert_int_equal(f->result.leftovers_killed, 0);
}

static void test_usage_covers_orphans(void **state)
{
    struct fixture *f = *state;
    fixture_output(f, "(dd if=/dev/zero of=/dev/null bs=40M count=2 &) 2>&1 | cat");
    assert_true(f->result.max_rss_bytes >= 40 * 1024 * 1024);
    assert_true(f->result.cpu_ns > 0);
    assert_true(f->result.wall_ns > 0);
}

static void test_a_timeout(void **state)
{
    struct fixture *f = *state;
    f->command.timeout_ns = 100 * NS_PER_MS;
    fixture_run(f, "sleep 100", SANDBOX_TIMED_OUT);
    assert_int_equal(f->result.signal, SIGTERM);
    assert_true(f->result.wall_ns >= f->command.timeout_ns);
}

static bool has_started(UNUSED void *context)
{
    return exists("workspace/started");
}

static void test_a_stopped_command_hears_sigterm(void **state)
{
    struct fixture *f = *state;
    f->watch.is_cancelled = has_started;
    fixture_run(
        f, "(until grep -q '^State:.T' /proc/$$/status; do sleep 0.01; done; : >started) & kill -STOP $$",
        SANDBOX_CANCELLED);
    assert_int_equal(f->result.signal, SIGTERM);
}

static void test_sigkill_follows_sigterm(void **state)
{
    struct fixture *f = *state;
    f->watch.is_cancelled = has_started;
    fixture_run(f, "trap '' TERM; echo early; : >started; sleep 100", SANDBOX_CANCELLED);
    assert_int_equal(f->result.signal, SIGKILL);
    assert_true(f->result.wall_ns >= 500 * NS_PER_MS);
    assert_string_equal(buffer_text(&f->out), "early\n");
}

static int cancel_on_output(void *context, UNUSED enum tt_stream stream, UNUSED const void *bytes,
                            UNUSED size_t size, UNUSED struct tt_error *error)
{
    tt_cancel_request(context);
    return 0;
}

static void test_cancelling_during_and_before(void **state)
{
    struct fixture *f = *state;
    CLEANUP(tt_cancel_free_p) struct tt_cancel *cancel = NULL;
    assert_int_equal(tt_cancel_new(&cancel, NULL), 0);
    f->watch = (struct sandbox_watch){.on_output = cancel_on_output, .context = cancel, .cancel = cancel};
    fixture_run(f, "echo; sleep 100", SANDBOX_CANCELLED);
    fixture_run(f, "touch ran", SANDBOX_CANCELLED);
    assert_false(exists("workspace/ran"));
}

static int refuse_output(UNUSED void *context, UNUSED enum tt_stream stream, UNUSED const void *bytes,
                         UNUSED size_t size, struct tt_error *error)
{
    return error_set(error, TT_LIMIT, "no room");
}

static void test_a_failing_callback_ends_the_command(void **state)
{
    struct fixture *f = *state;
    f->watch.on_output = refuse_output;
    assert_int_equal(fixture_try(f, "echo; sleep 100"), TT_LIMIT);
    assert_string_equal(f->error.message, "no room");
    assert_int_equal(f->result.signal, SIGTERM);
}

/* Whether every writing end of the pipe closes. */
static bool hangs_up(int fd, int timeout_ms)
{
    struct pollfd watched = {.fd = fd};
    return poll(&watched, 1, timeout_ms) == 1 && (watched.revents & POLLHUP);
}

/* The context is a pipe whose writing end the sandbox holds. */
static int stall_until_released(void *context, UNUSED enum tt_stream stream, UNUSED const void *bytes,
                                UNUSED size_t size, struct tt_error *error)
{
    int *ends = context;
    cleanup_close(&ends[1]);
    return hangs_up(ends[0], 60000) ? 0 : error_set(error, TT_SYSTEM, "the command outlived its limit");
}

static void test_a_stalled_supervisor_does_not_delay_the_limit(void **state)
{
    struct fixture *f = *state;
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    f->command.hold_fd = ends[1];
    f->command.timeout_ns = 300 * NS_PER_MS;
    f->watch = (struct sandbox_watch){.on_output = stall_until_released, .context = ends};
    fixture_run(f, "echo; sleep 100", SANDBOX_TIMED_OUT);
    cleanup_close(&ends[0]);
    cleanup_close(&ends[1]);
}

static void test_a_killed_supervisor_leaves_nothing(void **state)
{
    struct fixture *f = *state;
    int held[2];
    assert_int_equal(pipe2(held, O_CLOEXEC), 0);
    assert_int_equal(mkfifo("workspace/alive", 0600), 0);
    AUTO_CLOSE int alive = open("workspace/alive", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    f->command.hold_fd = held[1];
    pid_t supervisor = fork();
    assert_true(supervisor >= 0);
    if (supervisor == 0)
        _exit(fixture_try(f, "trap '' TERM; exec 3>alive; setsid sleep 100 & : >started; sleep 100") < 0);
    close(held[1]);
    fixture_await_file("workspace/started");
    assert_false(hangs_up(held[0], 0));

    assert_int_equal(kill(supervisor, SIGKILL), 0);
    assert_int_equal(waitpid(supervisor, NULL, 0), supervisor);
    assert_true(hangs_up(held[0], 60000));
    assert_true(hangs_up(alive, 0));
    close(held[0]);
}

static void test_sandboxes_started_ahead(void **state)
{
    struct fixture *f = *state;
    struct sandbox *unused = NULL;
    struct sandbox *used = NULL;
    assert_int_equal(sandbox_start(&f->plan, &used, NULL), 0);
    assert_int_equal(sandbox_start(&f->plan, &unused, NULL), 0);
    sandbox_free(unused);
    assert_int_equal(sandbox_probe(used, NULL, NULL), 0);
    assert_int_equal(sandbox_probe(used, NULL, NULL), TT_INVALID);
    sandbox_free(used);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(test_an_exit_code_is_not_a_signal),
        SANDBOX_TEST(test_merged_streams_keep_their_order),
        SANDBOX_TEST(test_programs),
        SANDBOX_TEST(test_the_environment_is_exactly_the_one_given),
        SANDBOX_TEST(test_text_is_never_an_option_of_bash),
        SANDBOX_TEST(test_text_of_every_length),
        SANDBOX_TEST(test_large_input_and_output),
        SANDBOX_TEST(test_the_process_starts_clean),
        SANDBOX_TEST(test_a_bad_directory),
        SANDBOX_TEST(test_only_live_leftovers_are_counted),
        SANDBOX_TEST(test_usage_covers_orphans),
        SANDBOX_TEST(test_a_timeout),
        SANDBOX_TEST(test_a_stopped_command_hears_sigterm),
        SANDBOX_TEST(test_sigkill_follows_sigterm),
        SANDBOX_TEST(test_cancelling_during_and_before),
        SANDBOX_TEST(test_a_failing_callback_ends_the_command),
        SANDBOX_TEST(test_a_stalled_supervisor_does_not_delay_the_limit),
        SANDBOX_TEST(test_a_killed_supervisor_leaves_nothing),
        SANDBOX_TEST(test_sandboxes_started_ahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
