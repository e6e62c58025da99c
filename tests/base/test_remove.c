#include <sys/resource.h>

#include "base/pool.h"
#include "support.h"

/* Makes top/d/d/..., and leaves each folder with `mode`. */
static void make_chain(int depth, mode_t mode)
{
    assert_int_equal(mkdir("top", 0700), 0);
    int fd = fs_open_folder(AT_FDCWD, "top");
    for (int i = 0; i < depth; i++) {
        AUTO_CLOSE int outer = fd;
        assert_int_equal(mkdirat(outer, "d", 0700), 0);
        assert_int_equal(mknodat(outer, "file", S_IFREG, 0), 0);
        fd = fs_open_folder(outer, "d");
        assert_int_equal(fchmod(outer, mode), 0);
    }
    close(fd);
}

static void absent_paths_and_plain_files(UNUSED void **state)
{
    write_text("file", "");
    assert_int_equal(remove_tree(AT_FDCWD, "file", NULL), 0);
    assert_false(exists("file"));
    assert_int_equal(remove_tree(AT_FDCWD, "file", NULL), 0);
}

static void a_tree_deeper_than_path_max_needs_few_descriptors(UNUSED void **state)
{
    make_chain(2500, 0700);
    struct rlimit before = {0};
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, before.rlim_max}), 0);
    int code = remove_tree(AT_FDCWD, "top", NULL);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(code, 0);
    assert_false(exists("top"));
}

static void folders_without_permissions(UNUSED void **state)
{
    static const mode_t modes[] = {0, 0100, 0400, 0500};
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        make_chain(70, modes[i]);
        assert_int_equal(remove_tree(AT_FDCWD, "top", NULL), 0);
        assert_false(exists("top"));
    }
}

static void names_like_its_own_temporary_ones(UNUSED void **state)
{
    make_chain(100, 0700);
    write_text("top/.deep-0", "");
    assert_int_equal(fs_make_folders(AT_FDCWD, "top/.deep-1/full", 0700, NULL), 0);
    assert_int_equal(mkdir("top/.deep-2", 0700), 0);
    assert_int_equal(remove_tree(AT_FDCWD, "top", NULL), 0);
    assert_false(exists("top"));
}

static void links_are_not_followed(UNUSED void **state)
{
    assert_int_equal(mkdir("kept", 0755), 0);
    write_text("kept/file", "");
    assert_int_equal(mkdir("top", 0700), 0);
    assert_int_equal(symlink("../kept", "top/link"), 0);
    assert_int_equal(symlink("kept", "link"), 0);
    assert_int_equal(remove_tree(AT_FDCWD, "top", NULL), 0);
    assert_int_equal(remove_tree(AT_FDCWD, "link", NULL), 0);
    assert_false(exists("top") || exists("link"));
    assert_true(exists("kept/file"));
}

enum {
    BRANCHES = 60,
    LEVELS = 16,
    FILES_EACH = 5,
};

/* Long enough in the removing for threads to start. */
static void make_bush(void)
{
    for (int branch = 0; branch < BRANCHES; branch++) {
        AUTO_BUFFER struct buffer path = {0};
        buffer_printf(&path, "top/.deep-%d", branch);
        for (int level = 0; level < LEVELS; level++) {
            buffer_add_text(&path, "/d");
            assert_int_equal(fs_make_folders(AT_FDCWD, buffer_text(&path), 0700, NULL), 0);
            AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, buffer_text(&path));
            for (int file = 0; file < FILES_EACH; file++)
                assert_int_equal(mknodat(fd, (char[]){(char)('0' + file), '\0'}, S_IFREG, 0), 0);
        }
    }
}

static void ignore_progress(UNUSED void *context, UNUSED const char *activity, UNUSED uint64_t files,
                            UNUSED uint64_t bytes)
{
}

static void a_large_tree_needs_few_descriptors_and_each_file_is_counted(UNUSED void **state)
{
    make_bush();
    struct progress progress;
    progress_start(&progress, (struct progress_listener){ignore_progress}, "removing");
    struct rlimit before = {0};
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, before.rlim_max}), 0);
    int code = remove_tree_counting(AT_FDCWD, "top", &progress, NULL);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(code, 0);
    assert_false(exists("top"));
    assert_int_equal(progress.files, BRANCHES * LEVELS * FILES_EACH);
}

static void *remove_top(void *error)
{
    return remove_tree(AT_FDCWD, "top", error) < 0 ? error : NULL;
}

static void two_removals_of_one_tree_both_succeed(UNUSED void **state)
{
    make_bush();
    struct tt_error errors[2];
    pthread_t thread;
    assert_int_equal(thread_start(&thread, remove_top, &errors[0], NULL), 0);
    void *failures[2] = {remove_top(&errors[1])};
    pthread_join(thread, &failures[1]);
    for (size_t i = 0; i < COUNT_OF(failures); i++)
        assert_string_equal(failures[i] ? ((struct tt_error *)failures[i])->message : "", "");
    assert_false(exists("top"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(absent_paths_and_plain_files),
        TEST_IN_FOLDER(a_tree_deeper_than_path_max_needs_few_descriptors),
        TEST_IN_FOLDER(folders_without_permissions),
        TEST_IN_FOLDER(names_like_its_own_temporary_ones),
        TEST_IN_FOLDER(links_are_not_followed),
        TEST_IN_FOLDER(a_large_tree_needs_few_descriptors_and_each_file_is_counted),
        TEST_IN_FOLDER(two_removals_of_one_tree_both_succeed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
