/* The library as a guest in someone's process. Each test tours it in a child that was set up
 * in an odd way. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "tests/session/fixture.h"

enum {
    INPUT_BYTES = 4 << 20,
    /* Not a status that a stray exit() would give. */
    TOUR_COMPLETE = 42,
};

#define PLAN                                                                                       \
    "{\"workspace\": \"work\", \"check\": {\"command\": \"true\"}, \"phases\": [{\"candidates\": " \
    "[{\"name\":"                                                                                  \
    "\"A\", \"agent\": [\"/bin/sh\", \"-c\", \"exit 3\"]}]}]}"

static int tour_commands(tt_session *session, tt_error *error)
{
    tt_exec_options echo = {sizeof echo, .command = "echo out; echo err >&2; cat",
                            .input = &(tt_input){"in", 2}};
    TRY(expect_output(session, &echo, "out\nin", error));
    echo.background = true;
    TRY(expect_output(session, &echo, "out\nin", error));

    /* The reader goes while there is more to write. */
    AUTO_FREE char *zeros = calloc(1, INPUT_BYTES);
    TRY(allocated(zeros, error));
    tt_exec_options deaf = {sizeof deaf, .command = "exec <&-; sleep 0.1; echo deaf",
                            .input = &(tt_input){zeros, INPUT_BYTES}};
    TRY(expect_output(session, &deaf, "deaf\n", error));

    tt_lease_options lease = {sizeof lease, .ttl_ns = 300 * NS_PER_SECOND, .handler = "/bin/sh"};
    TRY(tt_session_lease_grant(session, "ask", &lease, NULL, error));
    tt_exec_options ask = {sizeof ask, .lease = "ask",
                           .command = "/tmp/ic-code-bin/ic-code -c 'echo answer; exit 7'; echo $?"};
    return expect_output(session, &ask, "answer\n7\n", error);
}

/* A supervisor that is gone before it has read its request. */
static int tour_lost_supervisor(tt_error *error)
{
    struct fixture lost = {0};
    tt_store_options store = {sizeof store, .path = "store", .program = "/bin/true"};
    TRY(tt_store_open(&store, &lost.store, error));
    TRY(tt_session_find(lost.store, "task", &lost.session, error));
    tt_exec_options options = {sizeof options, .command = "true", .background = true};
    int code = tt_session_exec(lost.session, &options, NULL, NULL);
    tt_session_free(lost.session);
    tt_store_free(lost.store);
    EXPECT(code == TT_SYSTEM, error);
    return 0;
}

static int tour(tt_error *error)
{
    struct fixture fixture = {0};
    TRY(fixture_open(&fixture, error));
    TRY(tour_commands(fixture.session, error));
    TRY(tour_lost_supervisor(error));
    size_t count = 0;
    EXPECT(tt_store_sql(fixture.store, "no SQL", count_item, &count, NULL) == TT_INVALID, error);
    EXPECT(tt_store_import(fixture.store, "plan.json", NULL, NULL, NULL) < 0, error);
    TRY(tt_session_put(fixture.session, NULL, "file", &(tt_input){"a\n", 2}, NULL, error));
    TRY(tt_session_patch(fixture.session, "base", "branch:main", count_bytes, &count, error));
    TRY(tt_session_close(fixture.session, NULL, NULL, error));
    TRY(tt_session_export(fixture.session, NULL, "task.tar.zst", NULL, error));

    tt_value *result = NULL;
    TRY(tt_store_search(fixture.store, "plan.json", NULL, &result, error));
    const tt_value *candidate = tt_value_at(tt_value_get(result, "candidates"), 0);
    EXPECT(field_integer(tt_value_get(candidate, "agent"), "exit_code") == 3, error);
    tt_value_free(result);
    TRY(tt_store_verify(fixture.store, NULL, &result, error));
    EXPECT(tt_value_bool(tt_value_get(result, "ok")), error);
    tt_value_free(result);
    tt_session_free(fixture.session);
    tt_store_free(fixture.store);
    return 0;
}

struct signal_state {
    struct sigaction actions[NSIG];
    sigset_t mask;
};

static void read_signals(struct signal_state *state)
{
    *state = (struct signal_state){0};
    for (int number = 1; number < NSIG; number++)
        (void)sigaction(number, NULL, &state->actions[number]);
    pthread_sigmask(SIG_SETMASK, NULL, &state->mask);
}

static int tour_and_compare(tt_error *error)
{
    struct signal_state before;
    struct signal_state after;
    read_signals(&before);
    mode_t mask = umask(027);
    TRY(tour(error));
    EXPECT(umask(mask) == 027 && exists("plan.json"), error);
    read_signals(&after);
    for (int number = 1; number < NSIG; number++) {
        EXPECT(before.actions[number].sa_handler == after.actions[number].sa_handler, error);
        EXPECT(before.actions[number].sa_flags == after.actions[number].sa_flags, error);
        EXPECT(sigismember(&before.mask, number) == sigismember(&after.mask, number), error);
    }
    sigset_t pending;
    EXPECT(sigpending(&pending) == 0 && !sigismember(&pending, SIGPIPE), error);
    EXPECT(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD, error);
    return 0;
}

static void tour_in_child(void (*prepare)(void))
{
    write_text("plan.json", PLAN);
    AUTO_CLOSE int printed_fd = open("printed", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    tt_error *error = mmap(NULL, sizeof *error, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(printed_fd >= 0 && error != MAP_FAILED);
    (void)fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        if (dup2(printed_fd, STDOUT_FILENO) < 0 || dup2(printed_fd, STDERR_FILENO) < 0)
            _exit(EXIT_FAILURE);
        (void)signal(SIGPIPE, SIG_DFL);
        prepare();
        int code = tour_and_compare(error);
        (void)fflush(NULL);
        _exit(code == 0 ? TOUR_COMPLETE : EXIT_FAILURE);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    if (status != W_EXITCODE(TOUR_COMPLETE, 0))
        fail_msg("wait status %#x: %s", (unsigned)status, error->message);
    struct stat printed;
    assert_int_equal(fstat(printed_fd, &printed), 0);
    assert_int_equal(printed.st_size, 0);
    munmap(error, sizeof *error);
}

static void change_nothing(void)
{
}

static void ignore_children(void)
{
    (void)signal(SIGCHLD, SIG_IGN);
}

static void close_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
}

static void block_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
}

static void on_tick(UNUSED int number)
{
}

/* Without SA_RESTART, so that system calls fail with EINTR. */
static void interrupt_often(void)
{
    const struct timeval interval = {.tv_usec = 2000};
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL) < 0 ||
        setitimer(ITIMER_REAL, &(struct itimerval){interval, interval}, NULL) < 0)
        _exit(EXIT_FAILURE);
}

static void test_it_prints_nothing_and_leaves_signals_alone(UNUSED void **state)
{
    tour_in_child(change_nothing);
}

static void test_the_caller_may_ignore_sigchld(UNUSED void **state)
{
    tour_in_child(ignore_children);
}

static void test_the_caller_may_have_no_standard_descriptors(UNUSED void **state)
{
    tour_in_child(close_standard_descriptors);
}

static void test_the_caller_may_block_every_signal(UNUSED void **state)
{
    tour_in_child(block_signals);
}

static void test_the_callers_signals_may_interrupt_it(UNUSED void **state)
{
    tour_in_child(interrupt_often);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(test_it_prints_nothing_and_leaves_signals_alone),
        TEST_IN_FOLDER(test_the_caller_may_ignore_sigchld),
        TEST_IN_FOLDER(test_the_caller_may_have_no_standard_descriptors),
        TEST_IN_FOLDER(test_the_caller_may_block_every_signal),
        TEST_IN_FOLDER(test_the_callers_signals_may_interrupt_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
