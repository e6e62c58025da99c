/* A watched capture against a full one. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/archive/fixture.h"
#include "tests/archive/random_tree.h"

enum {
    ENOUGH_CAPTURES = 8, /* for everything that is left alone to get its mark */
    PAGE_BYTES = 4096,
    MAPPINGS = 4,
};

static struct snapshot capture_watched(struct fixture *f)
{
    return capture_with(f, "work", &f->scan, (struct capture_options){STRINGS("/excluded"), .watch = true});
}

/* The full capture opens every file, so it spoils every mark. */
static void assert_watch_is_right(struct fixture *f)
{
    struct snapshot watched = capture_watched(f);
    CLEANUP(scan_free) struct scan scan = {0};
    struct snapshot full = capture_with(f, "work", &scan, (struct capture_options){STRINGS("/excluded")});
    assert_same_id(watched.tree, full.tree);
    assert_same_id(watched.times, full.times);
}

static bool is_quiet(const struct fixture *f, const char *name)
{
    return watched_is_quiet(scan_find(f->scan.root, name)->watched);
}

static void settle(struct fixture *f)
{
    let_stamps_settle();
    for (int i = 0; i < ENOUGH_CAPTURES; i++)
        capture_watched(f);
}

/* Makes work/still, which nothing changes, and skips the test where that cannot be watched. */
static void start(struct fixture *f)
{
    MUST(mkdir("work/still", 0755));
    write_text("work/still/file", "text");
    settle(f);
    if (!is_quiet(f, "still"))
        skip();
}

static void append(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    assert_int_equal(write(fd, "x", 1), 1);
}

/* Its descriptor is closed at once. */
static char *map(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    char *bytes = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    return bytes;
}

static void only_what_had_an_event_is_examined(void **state)
{
    struct fixture *f = *state;
    MUST(mkdir("work/busy", 0755));
    write_text("work/busy/file", "text");
    start(f);
    assert_true(is_quiet(f, "busy"));
    append("work/busy/file");
    capture_watched(f);
    assert_false(is_quiet(f, "busy"));
    assert_true(is_quiet(f, "still"));
    settle(f);
    assert_true(is_quiet(f, "busy"));
    assert_watch_is_right(f);
}

static void a_file_with_a_writer_gets_no_mark_under_any_name(void **state)
{
    struct fixture *f = *state;
    write_text("work/a", "text");
    MUST(link("work/a", "work/b"));
    start(f);
    char *bytes = map("work/a");
    for (int round = 0; round < 3; round++) {
        settle(f);
        assert_false(is_quiet(f, "a") || is_quiet(f, "b"));
        bytes[0]++;
        assert_watch_is_right(f);
    }
    MUST(munmap(bytes, PAGE_BYTES));
    settle(f);
    assert_true(is_quiet(f, "a") && is_quiet(f, "b"));
}

static void a_root_that_was_swapped_is_read_again(void **state)
{
    struct fixture *f = *state;
    start(f);
    MUST(rename("work", "old"));
    MUST(mkdir("work", 0755));
    MUST(mkdir("work/still", 0755));
    write_text("work/still/file", "next");
    assert_watch_is_right(f);
    settle(f);
    append("work/still/file");
    assert_watch_is_right(f);
}

static void a_watch_lets_go_of_files_that_have_left(void **state)
{
    struct fixture *f = *state;
    MUST(mkdir("work/many", 0755));
    for (int i = 0; i < 2200; i++) {
        char path[32];
        (void)snprintf(path, sizeof path, "work/many/%d", i);
        write_text(path, "");
    }
    start(f);
    MUST(rename("work/many", "gone"));
    capture_watched(f);
    assert_true(watcher_is_outgrown(f->scan.watcher, 2));
    settle(f);
    assert_false(watcher_is_outgrown(f->scan.watcher, 2));
    append("work/still/file");
    assert_watch_is_right(f);
}

/* Fills the queue with events for other files, so that the next is lost. Events for one file from one
 * process are merged, and each child is another process. */
static void overflow(void)
{
    for (int child = 0; child < 70; child++) {
        pid_t pid = fork();
        for (int i = 0; pid == 0 && i < 250; i++) {
            char path[32];
            (void)snprintf(path, sizeof path, "work/noise/%d", i);
            close(open(path, O_RDONLY | O_CLOEXEC));
        }
        if (pid == 0)
            _exit(0);
        assert_int_equal(waitpid(pid, NULL, 0), pid);
    }
}

/* Each of these raises no event in the file's own folder. */
static void write_in_secret(const char *path, uint64_t *seed, char **mappings)
{
    uint64_t how = seeded_below(seed, 4);
    if (how < 2) {
        const char *other = how ? "work/excluded/link" : "link";
        MUST(link(path, other));
        append(other);
        MUST(unlink(other));
    } else if (how == 2) {
        (void)unlink("lasting-link");
        MUST(link(path, "lasting-link"));
    } else {
        char **mapping = &mappings[seeded_below(seed, MAPPINGS)];
        if (*mapping)
            MUST(munmap(*mapping, PAGE_BYTES));
        *mapping = map(path);
    }
}

static void a_watched_capture_equals_a_full_one(void **state)
{
    struct fixture *f = *state;
    char path[32];
    char *mappings[MAPPINGS] = {0};
    for (const char *const *folder = STRINGS("work/random", "work/noise", "work/excluded"); *folder; folder++)
        MUST(mkdir(*folder, 0755));
    for (int i = 0; i < 250; i++) {
        (void)snprintf(path, sizeof path, "work/noise/%d", i);
        write_text(path, "text");
    }
    write_text("lasting-link", "");
    start(f);
    uint64_t seed = 700;
    random_tree_edit("work/random", &seed, 120);
    for (int round = 0; round < 160; round++) {
        settle(f);
        assert_true(is_quiet(f, "still"));
        if (round % 40 == 39)
            overflow();
        /* Some captures in between, so that entries are met at every stage. */
        for (uint64_t turns = 1 + seeded_below(&seed, 3); turns > 0; turns--) {
            char *mapping = mappings[seeded_below(&seed, MAPPINGS)];
            uint64_t choice = round % 40 == 39 ? 0 : seeded_below(&seed, 5);
            (void)snprintf(path, sizeof path, "work/noise/%d", (int)seeded_below(&seed, 8));
            if (choice < 2)
                random_tree_edit("work/random", &seed, 1 + seeded_below(&seed, 4));
            else if (choice == 2)
                write_in_secret(path, &seed, mappings);
            else if (choice == 3 && mapping)
                mapping[0]++;
            else
                append("lasting-link");
            capture_watched(f);
            if (round % 40 == 39)
                assert_false(is_quiet(f, "still"));
        }
        assert_watch_is_right(f);
    }
    for (size_t i = 0; i < MAPPINGS; i++)
        if (mappings[i])
            MUST(munmap(mappings[i], PAGE_BYTES));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARCHIVE_TEST(only_what_had_an_event_is_examined),
        ARCHIVE_TEST(a_file_with_a_writer_gets_no_mark_under_any_name),
        ARCHIVE_TEST(a_root_that_was_swapped_is_read_again),
        ARCHIVE_TEST(a_watch_lets_go_of_files_that_have_left),
        ARCHIVE_TEST(a_watched_capture_equals_a_full_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
