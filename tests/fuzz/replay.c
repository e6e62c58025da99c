/* Gives each target the inputs in its folder of the corpus, with no fuzzer: `replay CORPUS [TARGET]`. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/fs.h"
#include "tests/fuzz/fuzz.h"

enum {
    INPUT_MAX_BYTES = 1 << 20,
    TARGETS_MAX = 64,
};

static int corpus_fd = -1;

static void replay_input(const struct target *target, int dir_fd, const char *name)
{
    /* A fault aborts, so the last of these lines names its input. */
    fprintf(stderr, "%s/%s\n", target->name, name);
    struct tt_error error;
    AUTO_BUFFER struct buffer input = {0};
    MUST(fs_read_file(dir_fd, name, INPUT_MAX_BYTES, &input, &error));
    /* With no NUL after it, so that AddressSanitizer sees a read past its end. */
    AUTO_FREE char *exact = malloc(GREATER(input.size, 1));
    CHECK(exact);
    memcpy(exact, buffer_text(&input), input.size);
    target->run((struct span){exact, input.size});
}

static void replay_target(void **state)
{
    const struct target *target = *state;
    AUTO_STRLIST struct strlist names = {0};
    AUTO_CLOSE int dir_fd = fs_open_folder(corpus_fd, target->name);
    assert_true(dir_fd >= 0 && fs_list(dir_fd, &names) == 0 && names.count > 0);
    strlist_sort(&names);
    for (size_t i = 0; i < names.count; i++)
        replay_input(target, dir_fd, names.items[i]);
    target->run((struct span){"", 0});
}

int main(int argc, char **argv)
{
    CHECK_THAT(argc > 1 && (corpus_fd = fs_open_folder(AT_FDCWD, argv[1])) >= 0, "name the corpus's folder");
    struct CMUnitTest tests[TARGETS_MAX];
    size_t count = 0;
    for (const struct target *target = targets; target->name; target++) {
        CHECK(count < TARGETS_MAX);
        if (argc < 3 || text_equal(argv[2], target->name))
            tests[count++] =
                (struct CMUnitTest){target->name, replay_target, .initial_state = (void *)target};
    }
    return _cmocka_run_group_tests("corpus", tests, count, NULL, NULL);
}
