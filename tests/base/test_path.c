#include "base/path.h"
#include "support.h"

static void joining(UNUSED void **state)
{
    assert_new_string(path_join("a", "b"), "a/b");
    assert_new_string(path_join("/", "b"), "/b");
    assert_new_string(path_join("", "b"), "b");
    assert_new_string(path_join("a", ""), "a");
    assert_new_string(path_join("a", "/b"), "/b");
}

static void normalising(UNUSED void **state)
{
    static const char *const cases[][2] = {{"", ""},
                                           {".", ""},
                                           {"/", "/"},
                                           {"//a///b/", "/a/b"},
                                           {"a/./b", "a/b"},
                                           {"a/b/..", "a"},
                                           {"a/..", ""},
                                           {"a/../..", ".."},
                                           {"/../a", "/a"},
                                           {"/a/../..", "/"},
                                           {"../a/../b", "../b"},
                                           {"../../a", "../../a"},
                                           {"...", "..."},
                                           {"..a/.b", "..a/.b"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_new_string(path_normalise(cases[i][0]), cases[i][1]);
}

static void splitting(UNUSED void **state)
{
    assert_new_string(path_parent("a/b/c"), "a/b");
    assert_new_string(path_parent("/a"), "/");
    assert_new_string(path_parent("a"), ".");
    assert_string_equal(path_name("a/b/c"), "c");
    assert_string_equal(path_name("c"), "c");
}

static void within_goes_by_whole_names(UNUSED void **state)
{
    assert_string_equal(path_within("/repo/src/a", "/repo"), "src/a");
    assert_string_equal(path_within("/repo", "/repo"), "");
    assert_string_equal(path_within("/repo", "/"), "repo");
    assert_null(path_within("/repository", "/repo"));
    assert_null(path_within("/", "/repo"));
}

static void resolving_follows_links_and_allows_a_missing_end(UNUSED void **state)
{
    assert_int_equal(mkdir("real", 0755), 0);
    assert_int_equal(symlink("real", "link"), 0);
    AUTO_FREE char *here = realpath(".", NULL);
    AUTO_FREE char *expected = text_format("%s/real/new/file", here);
    for (const char *const *path = STRINGS("link/new/file", "link/new/file/", "gone/../link/new/file"); *path;
         path++) {
        char *resolved = NULL;
        assert_int_equal(path_resolve(*path, &resolved, NULL), 0);
        assert_new_string(resolved, expected);
    }
}

static void a_loop_of_links_is_an_error(UNUSED void **state)
{
    assert_int_equal(symlink("loop", "loop"), 0);
    struct tt_error error = {0};
    char *resolved = NULL;
    assert_true(path_resolve("loop/a", &resolved, &error) < 0);
    assert_mentions(&error, "loop/a");
}

static void programs_are_found_only_in_absolute_folders(UNUSED void **state)
{
    AUTO_FREE char *here = realpath(".", NULL);
    AUTO_FREE char *search_path = text_format("/absent::%s", here);
    AUTO_FREE char *expected = text_format("%s/tool", here);
    write_text("tool", "");
    assert_null(path_find_program("tool", search_path));
    assert_int_equal(chmod("tool", 0755), 0);
    assert_new_string(path_find_program("tool", search_path), expected);
    assert_null(path_find_program("tool", ".:"));
    assert_null(path_find_program("tool", NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(joining),
        cmocka_unit_test(normalising),
        cmocka_unit_test(splitting),
        cmocka_unit_test(within_goes_by_whole_names),
        TEST_IN_FOLDER(resolving_follows_links_and_allows_a_missing_end),
        TEST_IN_FOLDER(a_loop_of_links_is_an_error),
        TEST_IN_FOLDER(programs_are_found_only_in_absolute_folders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
