#include <stdatomic.h>

#include "base/lock.h"
#include "base/pool.h"
#include "support.h"

static int open_lock_file(void)
{
    int fd = lock_open(AT_FDCWD, "lock", NULL);
    assert_true(fd >= 0);
    return fd;
}

static void an_exclusive_lock_covers_one_byte(UNUSED void **state)
{
    CLEANUP(lock_close) int mine = open_lock_file();
    CLEANUP(lock_close) int theirs = open_lock_file();
    assert_int_equal(lock_try(mine, 3, LOCK_EXCLUSIVE, NULL), 1);
    assert_int_equal(lock_try(theirs, 3, LOCK_SHARED, NULL), 0);
    assert_int_equal(lock_try(theirs, 4, LOCK_EXCLUSIVE, NULL), 1);
    assert_true(lock_is_held(theirs, 3));
    assert_false(lock_is_held(mine, 3));
    lock_release(mine, 3);
    assert_int_equal(lock_try(theirs, 3, LOCK_EXCLUSIVE, NULL), 1);
}

static void shared_locks_keep_out_only_exclusive_ones(UNUSED void **state)
{
    CLEANUP(lock_close) int mine = open_lock_file();
    CLEANUP(lock_close) int theirs = open_lock_file();
    assert_int_equal(lock_try(mine, 0, LOCK_SHARED, NULL), 1);
    assert_int_equal(lock_try(theirs, 0, LOCK_SHARED, NULL), 1);
    assert_int_equal(lock_try(theirs, 0, LOCK_EXCLUSIVE, NULL), 0);
}

static void closing_releases_though_a_copy_is_open(UNUSED void **state)
{
    int mine = open_lock_file();
    AUTO_CLOSE int copy = fcntl(mine, F_DUPFD_CLOEXEC, 0);
    CLEANUP(lock_close) int theirs = open_lock_file();
    assert_int_equal(lock_try(mine, 9, LOCK_EXCLUSIVE, NULL), 1);
    lock_close(&mine);
    assert_false(lock_is_held(theirs, 9));
}

static int count_down(void *context, struct tt_error *error)
{
    int *tries_left = context;
    return --*tries_left > 0 ? 0 : error_set(error, TT_CANCELLED, "gave up");
}

static void a_wait_ends_with_its_patience(UNUSED void **state)
{
    CLEANUP(lock_close) int mine = open_lock_file();
    CLEANUP(lock_close) int theirs = open_lock_file();
    int tries_left = 3;
    struct lock_patience patience = {count_down, &tries_left};
    assert_int_equal(lock_wait(theirs, 0, LOCK_EXCLUSIVE, &patience, NULL), 0);
    assert_int_equal(lock_wait(mine, 0, LOCK_EXCLUSIVE, &patience, NULL), TT_CANCELLED);
    assert_int_equal(tries_left, 0);
}

static void *add_slowly(void *context)
{
    atomic_int *total = context; /* ThreadSanitizer knows nothing of file locks */
    CLEANUP(lock_close) int fd = lock_open(AT_FDCWD, "lock", NULL);
    for (int i = 0; i < 50 && lock_wait(fd, 0, LOCK_EXCLUSIVE, NULL, NULL) == 0; i++) {
        int seen = *total;
        usleep(50);
        *total = seen + 1;
        lock_release(fd, 0);
    }
    return NULL;
}

static void threads_take_turns(UNUSED void **state)
{
    pthread_t threads[4] = {0};
    atomic_int total = 0;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(thread_start(&threads[i], add_slowly, &total, NULL), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_int_equal(total, 200);
}

static void a_link_is_not_taken_for_the_lock_file(UNUSED void **state)
{
    assert_int_equal(symlink("elsewhere", "lock"), 0);
    assert_true(lock_open(AT_FDCWD, "lock", NULL) < 0);
    assert_false(exists("elsewhere"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(an_exclusive_lock_covers_one_byte),
        TEST_IN_FOLDER(shared_locks_keep_out_only_exclusive_ones),
        TEST_IN_FOLDER(closing_releases_though_a_copy_is_open),
        TEST_IN_FOLDER(a_wait_ends_with_its_patience),
        TEST_IN_FOLDER(threads_take_turns),
        TEST_IN_FOLDER(a_link_is_not_taken_for_the_lock_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
