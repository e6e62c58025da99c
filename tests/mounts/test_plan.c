/* The checks and chores around a plan, which start no sandbox. */
#include "mounts/backend/builder.h"
#include "mounts/plan/repair.h"
#include "tests/mounts/fixture.h"

static void test_targets(UNUSED void **state)
{
    struct tt_error error;
    const char *const *good =
        STRINGS("/tmp/a", "/tmp/home/.cache", "/tmp/homes", "/mnt", "/usr2/a", "/tmp/a b");
    for (; *good; good++)
        assert_int_equal(target_check(*good, &error), 0);

    const char *const *bad = STRINGS("/", "/tmp", "/tmp/home", "/workspace", "/workspace/a",
                                     "/tmp/task-scratch", "/tmp/task-scratch/a", "/proc/a", "/dev",
                                     "/usr/local", "/etc", "/lib64/a", "", "a", "/tmp/../etc", "/tmp/a/");
    for (; *bad; bad++) {
        assert_int_equal(target_check(*bad, &error), TT_INVALID);
        assert_mentions(&error, "/tmp/NAME");
    }
    AUTO_FREE char *overlong = text_format("/tmp/%0256d", 0);
    assert_int_equal(target_check(overlong, &error), TT_INVALID);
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
    assert_int_equal(target_check_workspace("workspace", &f->error), 0);
    assert_int_equal(target_check_workspace("absent", &f->error), TT_NOT_FOUND);
    if (geteuid() != 0 || chown("workspace", 65534, 65534) < 0)
        return;
    assert_int_equal(target_check_workspace("workspace", &f->error), TT_DENIED);
    assert_mentions(&f->error, "uid 65534");
    assert_int_equal(chmod("workspace", 0777), 0);
    assert_int_equal(target_check_workspace("workspace", &f->error), 0);
}

static void test_a_builder_is_written_as_it_was_read(UNUSED void **state)
{
    const char *const *builder =
        STRINGS("bwrap", "--unshare-all", "--uid", "7", "--dev-bind-try", "/a", "/b", "--perms", "0700",
                "--dir", "/c", "--chmod", "0755", "/c", "--symlink", "to", "/d", "--setenv", "K", "V",
                "--bind", "{workspace}", "/e");
    AUTO_SETUP_LIST struct setup_list list = {0};
    AUTO_STRLIST struct strlist words = {0};
    assert_int_equal(builder_parse(builder, &list, NULL), 0);
    assert_int_equal(builder_format(&list, &words, NULL), 0);
    for (size_t i = 0; i < words.count; i++)
        assert_string_equal(words.items[i], builder[i + 1]);
    assert_null(builder[words.count + 1]);
}

static struct digest hash_of(const struct sandbox_plan *plan)
{
    AUTO_BUFFER struct buffer bytes = {0};
    plan_encode(plan, &bytes);
    return digest_of(bytes.data, bytes.size);
}

static void assert_changed_and_copied(const struct sandbox_plan *plan, struct digest *last)
{
    CLEANUP(sandbox_plan_free) struct sandbox_plan copy = {0};
    assert_int_equal(plan_copy(plan, &copy, NULL), 0);
    assert_false(digest_equal(hash_of(plan), *last));
    *last = hash_of(plan);
    assert_true(digest_equal(hash_of(&copy), *last));

    AUTO_BUFFER struct buffer bytes = {0};
    plan_encode(plan, &bytes);
    for (size_t size = 0; size <= bytes.size; size++) {
        CLEANUP(sandbox_plan_free) struct sandbox_plan decoded = {0};
        assert_int_equal(plan_decode(bytes.data, size, &decoded), size == bytes.size);
        assert_true(size < bytes.size || digest_equal(hash_of(&decoded), *last));
    }
}

static void test_every_member_is_copied_and_encoded(void **state)
{
    struct sandbox_plan *plan = &((struct fixture *)*state)->plan;
    struct digest last = hash_of(plan);
#define CHANGE_TEXT(name)    \
    plan->name = "/changed"; \
    assert_changed_and_copied(plan, &last);
#define CHANGE_LIST(name)                           \
    setup_add_bind(&plan->name, "/a", "/b", false); \
    assert_changed_and_copied(plan, &last);
    PLAN_TEXTS(CHANGE_TEXT)
    PLAN_LISTS(CHANGE_LIST)
    plan->settings.offline = true;
    assert_changed_and_copied(plan, &last);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(test_targets),
        SANDBOX_TEST(test_a_builder_is_written_as_it_was_read),
        SANDBOX_TEST(test_every_member_is_copied_and_encoded),
        SANDBOX_TEST(test_forgetting_a_target_removes_only_empty_folders),
        SANDBOX_TEST(test_root_is_told_who_owns_the_workspace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
