/* The checks and chores around a view, which start no sandbox. */
#include "mounts/repair.h"
#include "tests/mounts/fixture.h"

static void test_targets(UNUSED void **state)
{
    struct tt_error error;
    const char *const *good =
        STRINGS("/tmp/a", "/tmp/home/.cache", "/tmp/homes", "/mnt", "/usr2/a", "/tmp/a b");
    for (; *good; good++)
        assert_int_equal(view_check_target(*good, &error), 0);

    const char *const *bad = STRINGS("/", "/tmp", "/tmp/home", "/workspace", "/workspace/a",
                                     "/tmp/task-scratch", "/tmp/task-scratch/a", "/proc/a", "/dev",
                                     "/usr/local", "/etc", "/lib64/a", "", "a", "/tmp/../etc", "/tmp/a/");
    for (; *bad; bad++) {
        assert_int_equal(view_check_target(*bad, &error), TT_INVALID);
        assert_mentions(&error, "/tmp/NAME");
    }
    AUTO_FREE char *overlong = text_format("/tmp/%0256d", 0);
    assert_int_equal(view_check_target(overlong, &error), TT_INVALID);
}

static void test_forgetting_a_target_removes_only_empty_folders(void **state)
{
    const char *tmp = fixture_path(*state, "tmp");
    for (const char *const *path = STRINGS("tmp/a/b/c", "tmp/home/d", "outside/e"); *path; path++)
        assert_int_equal(fs_make_folders(AT_FDCWD, *path, 0700, NULL), 0);
    write_text("tmp/a/file", "");
    assert_int_equal(symlink("../outside", "tmp/link"), 0);

    for (const char *const *target = STRINGS("/tmp/a/b/c", "/tmp/home/d", "/tmp/link/e", "/mnt"); *target;
         target++)
        repair_forget_target(tmp, *target);
    assert_false(exists("tmp/a/b") || exists("tmp/home/d"));
    assert_true(exists("tmp/a/file") && exists("tmp/home") && exists("tmp/link") && exists("outside/e"));
}

static void test_root_is_told_who_owns_the_workspace(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(view_check_workspace("workspace", &f->error), 0);
    assert_int_equal(view_check_workspace("absent", &f->error), TT_NOT_FOUND);
    if (geteuid() != 0 || chown("workspace", 65534, 65534) < 0)
        return;
    assert_int_equal(view_check_workspace("workspace", &f->error), TT_DENIED);
    assert_mentions(&f->error, "uid 65534");
    assert_int_equal(chmod("workspace", 0777), 0);
    assert_int_equal(view_check_workspace("workspace", &f->error), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(test_targets),
        SANDBOX_TEST(test_forgetting_a_target_removes_only_empty_folders),
        SANDBOX_TEST(test_root_is_told_who_owns_the_workspace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
