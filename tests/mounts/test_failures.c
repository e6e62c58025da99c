/* Sandboxes that do not start, or break. */
#include <signal.h>

#include "mounts/backend/diagnose.h"
#include "tests/mounts/fixture.h"

#define NO_PERMISSION "bwrap: No permissions to create new namespace"
#define NOT_PERMITTED "bwrap: Creating new namespace failed: Operation not permitted"

static void test_each_cause_gets_its_remedy(UNUSED void **state)
{
    static const struct {
        const char *complaint;
        struct machine machine;
        const char *remedy;
    } cases[] = {
        {NO_PERMISSION, {.no_unprivileged_clone = true}, "kernel.unprivileged_userns_clone=1"},
        {NOT_PERMITTED, {.no_user_namespaces = true}, "user.max_user_namespaces="},
        {NO_PERMISSION, {.has_seccomp_filter = true, .apparmor_restricts = true}, "Docker's default profile"},
        {NOT_PERMITTED,
         {.is_root = true, .no_unprivileged_clone = true, .has_seccomp_filter = true},
         "Docker's default profile"},
        {"bwrap: setting up uid map: Permission denied", {.apparmor_restricts = true}, "apparmor_parser"},
        {"bwrap: loopback: Failed RTM_NEWADDR", {.apparmor_restricts = true}, "apparmor_parser"},
        {"bwrap: Failed to make / slave: Permission denied", {.is_root = true}, "apparmor=unconfined"},
        {"bwrap: Creating new namespace failed: (ENOSPC)", {0}, "limit on namespaces"},
        {"bwrap: Unknown option --perms", {0}, "0.6 or later"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tt_error failure;
        diagnose_complaint(cases[i].complaint, cases[i].machine, &failure);
        assert_int_equal(failure.code, TT_SANDBOX);
        assert_mentions(&failure, cases[i].remedy);
        assert_mentions(&failure, cases[i].complaint);
    }
}

static void probe_with_fake_bwrap(struct fixture *f, const char *script)
{
    write_text("bwrap", script);
    assert_int_equal(chmod("bwrap", 0755), 0);
    const char *path = getenv("PATH");
    AUTO_FREE char *old_path = strdup(path ? path : "");
    assert_int_equal(setenv("PATH", fixture_path(f, "."), 1), 0);
    CLEANUP(sandbox_free_p) struct sandbox *sandbox = NULL;
    int started = sandbox_start(&f->plan, &sandbox, &f->error);
    assert_int_equal(setenv("PATH", old_path ? old_path : "", 1), 0);
    assert_int_equal(started, 0);
    assert_int_equal(sandbox_probe(sandbox, NULL, &f->error), TT_SANDBOX);
}

static void test_what_bubblewrap_says_is_explained(void **state)
{
    struct fixture *f = *state;
    probe_with_fake_bwrap(f, "#!/bin/sh\necho \"bwrap: Can't mount proc on /newroot/proc\" >&2; exit 1\n");
    assert_mentions(&f->error, "a fresh /proc is forbidden");
    assert_mentions(&f->error, "systempaths=unconfined");
    probe_with_fake_bwrap(f, "#!/bin/sh\necho '" NO_PERMISSION "' >&2; exit 1\n");
    assert_mentions(&f->error, "user namespaces");
    probe_with_fake_bwrap(f, "#!/bin/sh\n");
    assert_mentions(&f->error, "bubblewrap failed");
}

static void test_the_init_runs_only_as_pid_1(void **state)
{
    struct fixture *f = *state;
    probe_with_fake_bwrap(f, "#!/bin/sh\ncat <&5 >/dev/null; exec /proc/self/fd/4\n");
    assert_mentions(&f->error, "not PID 1");
}

static void test_bubblewrap_is_missing(void **state)
{
    struct fixture *f = *state;
    f->plan.launcher = "bwrap-that-is-absent";
    assert_int_equal(fixture_try(f, "true"), TT_SANDBOX);
    assert_mentions(&f->error, "install bubblewrap");
}

static void test_a_mount_source_is_missing(void **state)
{
    struct fixture *f = *state;
    fixture_mount(f, "gone", "/mnt/gone", false);
    fixture_run(f, "true", SANDBOX_FAILED);
    assert_mentions(&f->result.failure, "is missing");
    assert_mentions(&f->result.failure, fixture_path(f, "gone"));
}

static pid_t only_child_of(pid_t parent)
{
    AUTO_FREE char *path = text_format("/proc/%d/task/%d/children", parent, parent);
    AUTO_BUFFER struct buffer children = {0};
    assert_int_equal(fs_read_file(AT_FDCWD, path, 64, &children, NULL), 0);
    pid_t child = (pid_t)strtol(buffer_text(&children), NULL, 10);
    if (child <= 1)
        abort();
    return child;
}

/* The context is the signal. The init is the child of bubblewrap, which is ours. */
static int signal_the_init(void *context, UNUSED enum tt_stream stream, UNUSED const void *bytes,
                           UNUSED size_t size, UNUSED struct tt_error *error)
{
    assert_int_equal(kill(only_child_of(only_child_of(getpid())), *(int *)context), 0);
    return 0;
}

static void test_an_init_that_dies(void **state)
{
    struct fixture *f = *state;
    f->watch = (struct sandbox_watch){.on_output = signal_the_init, .context = &(int){SIGKILL}};
    fixture_run(f, "echo; sleep 100", SANDBOX_FAILED);
    assert_mentions(&f->result.failure, "killed from outside");
}

static int freeze_the_init(void *context, enum tt_stream stream, const void *bytes, size_t size,
                           struct tt_error *error)
{
    TRY(signal_the_init(&(int){SIGSTOP}, stream, bytes, size, error));
    *(bool *)context = true;
    return 0;
}

static bool is_frozen(void *context)
{
    return *(bool *)context;
}

static void test_an_init_that_does_not_answer_is_killed(void **state)
{
    struct fixture *f = *state;
    bool frozen = false;
    f->watch = (struct sandbox_watch){freeze_the_init, is_frozen, &frozen};
    fixture_run(f, "echo; sleep 100", SANDBOX_CANCELLED);
    assert_int_equal(f->result.signal, SIGKILL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(test_each_cause_gets_its_remedy),
        SANDBOX_TEST(test_what_bubblewrap_says_is_explained),
        SANDBOX_TEST(test_the_init_runs_only_as_pid_1),
        SANDBOX_TEST(test_bubblewrap_is_missing),
        SANDBOX_TEST(test_a_mount_source_is_missing),
        SANDBOX_TEST(test_an_init_that_dies),
        SANDBOX_TEST(test_an_init_that_does_not_answer_is_killed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
