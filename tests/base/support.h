/* What the tests of the base layer share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/fs.h"
#include "base/remove.h"
#include "base/text.h"

/* Runs a test with a new, empty folder as its working directory. */
#define TEST_IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_entered_folder)

static inline int enter_new_folder(void **state)
{
    const char *parent = getenv("TMPDIR");
    char *path = text_format("%s/tasktrail-unit-XXXXXX", parent ? parent : "/tmp");
    *state = path;
    return path && mkdtemp(path) ? chdir(path) : -1;
}

static inline int remove_entered_folder(void **state)
{
    AUTO_FREE char *path = *state;
    return chdir("/") < 0 ? -1 : remove_tree(AT_FDCWD, path, NULL);
}

static inline void write_bytes(const char *path, const void *bytes, size_t size)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_true(fd >= 0);
    assert_int_equal(fs_write_all(fd, bytes, size), 0);
}

static inline void write_text(const char *path, const char *text)
{
    write_bytes(path, text, strlen(text));
}

static inline bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

/* Compares a new string, and frees it. */
static inline void assert_new_string(char *actual, const char *expected)
{
    assert_string_equal(actual ? actual : "(null)", expected);
    free(actual);
}

static inline void assert_mentions(const struct tt_error *error, const char *text)
{
    if (!strstr(error->message, text))
        fail_msg("'%s' is not in: %s", text, error->message);
}

/* A number below `bound`, from a sequence that is the same on every machine. */
static inline size_t seeded_below(uint64_t *seed, size_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)(*seed >> 33) % bound;
}
