/* What holds for all trees, tried on random ones against a listing made without the archive. */
#include <spawn.h>
#include <sys/wait.h>

#include "archive/patch.h"
#include "base/clock.h"
#include "base/path.h"
#include "tests/archive/fixture.h"
#include "tests/archive/random_tree.h"

enum {
    SEEDS = 12,
    FIRST_EDITS = 120,
    LATER_EDITS = 40,
};

/* Two trees, and the second is in "source". They are related for an even seed,
 * and strangers for an odd one. */
struct pair {
    struct snapshot snapshots[2];
    struct listing *listings[2];
};

static void pair_free(struct pair *pair)
{
    listing_free(pair->listings[0]);
    listing_free(pair->listings[1]);
}

static void make_random(struct fixture *f, const char *path, uint64_t *seed)
{
    OK(remove_tree(AT_FDCWD, path, &f->error));
    MUST(mkdir(path, 0755));
    random_tree_edit(path, seed, FIRST_EDITS);
}

static struct pair make_pair(struct fixture *f, uint64_t seed)
{
    struct pair pair;
    bool related = seed % 2 == 0;
    for (int i = 0; i < 2; i++) {
        if (i == 1 && related)
            random_tree_edit("source", &seed, LATER_EDITS);
        else
            make_random(f, "source", &seed);
        pair.snapshots[i] = capture_afresh(f, "source");
        pair.listings[i] = listing_of("source");
    }
    return pair;
}

static void assert_same_snapshot(struct snapshot a, struct snapshot b)
{
    assert_same_id(a.tree, b.tree);
    assert_same_id(a.times, b.times);
}

static void a_copy_is_exact_and_its_scan_is_true(void **state)
{
    struct fixture *f = *state;
    for (uint64_t round = 0; round < SEEDS; round++) {
        uint64_t seed = round;
        make_random(f, "source", &seed);
        AUTO_LISTING struct listing *listing = listing_of("source");
        assert_true(listing->count > 5);
        struct snapshot snapshot = capture_afresh(f, "source");
        umask(round % 2 ? 077 : 022);
        copy_to(f, snapshot, "work", &f->scan);
        assert_folder_is("work", listing, true);
        if (round % 3 == 0)
            assert_same_snapshot(capture_work(f), snapshot);
        random_tree_edit("work", &seed, LATER_EDITS);
        assert_same_snapshot(capture_work(f), capture_afresh(f, "work"));
    }
}

static void one_tree_is_restored_over_another_exactly(void **state)
{
    struct fixture *f = *state;
    MUST(mkdir("outside", 0755));
    for (uint64_t round = 0; round < SEEDS; round++) {
        uint64_t seed = 100 + round;
        CLEANUP(pair_free) struct pair pair = make_pair(f, seed);
        /* Not a copy, which would have no hard links. */
        make_random(f, "work", &seed);
        if (round % 2)
            let_stamps_settle();
        assert_same_id(restore_work(f, pair.snapshots[1]).tree, pair.snapshots[0].tree);
        assert_folder_is("work", pair.listings[1], false);
        assert_same_id(restore_work(f, pair.snapshots[0]).tree, pair.snapshots[1].tree);
        assert_folder_is("work", pair.listings[0], false);
    }
    MUST(rmdir("outside")); /* links lead to it, and nothing was written through them */
}

static void times_are_no_part_of_an_id(void **state)
{
    struct fixture *f = *state;
    for (uint64_t round = 0; round < SEEDS / 2; round++) {
        uint64_t seed = 200 + round;
        make_random(f, "work", &seed);
        struct snapshot before = capture_work(f);
        AUTO_LISTING struct listing *listing = listing_of("work");
        for (size_t i = 0; i < listing->count; i++) {
            AUTO_FREE char *path = path_join("work", listing->items[i].path);
            set_mtime(path, (int64_t)seeded_below(&seed, 1000000) * 1000003);
        }
        MUST(chmod("work", 0700));
        struct snapshot after = capture_work(f);
        assert_same_id(after.tree, before.tree);
        assert_false(digest_equal(after.times, before.times));
    }
}

enum {
    DATED_FILES = 8
};

struct dated_path {
    char text[32];
};

static struct dated_path dated_path(size_t index)
{
    return (struct dated_path){{'w', 'o', 'r', 'k', '/', (char)('a' + index % 2), '/', (char)('0' + index)}};
}

/* Few enough for ties, and the last is in the future. */
static int64_t random_time(uint64_t *seed)
{
    int64_t choice = (int64_t)seeded_below(seed, 10);
    return choice == 9 ? INT64_C(4000000000) * NS_PER_SECOND : choice * NS_PER_SECOND;
}

static int sign_of(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static void a_restore_gives_the_targets_order_of_age_and_sets_no_time_back(void **state)
{
    struct fixture *f = *state;
    MUST(mkdir("work/a", 0755));
    MUST(mkdir("work/b", 0755));
    for (uint64_t seed = 600, round = 0; round < 60; round++) {
        int64_t recorded[DATED_FILES];
        int64_t least[DATED_FILES];
        for (size_t i = 0; i < DATED_FILES; i++) {
            write_text(dated_path(i).text, "target");
            set_mtime(dated_path(i).text, recorded[i] = random_time(&seed));
        }
        struct snapshot target = capture_work(f);
        int64_t now_ns = clock_read_ns(CLOCK_REALTIME);
        for (size_t i = 0; i < DATED_FILES; i++) {
            uint64_t change = seeded_below(&seed, 8);
            if (change == 0)
                write_text(dated_path(i).text, "edited");
            if (change <= 1)
                set_mtime(dated_path(i).text, random_time(&seed));
            least[i] = change == 0 ? now_ns : LESSER(mtime_of(dated_path(i).text), now_ns);
        }
        restore_work(f, target);
        for (size_t i = 0; i < DATED_FILES; i++) {
            assert_true(mtime_of(dated_path(i).text) >= least[i]);
            for (size_t j = 0; j < i; j++)
                assert_int_equal(sign_of(mtime_of(dated_path(i).text), mtime_of(dated_path(j).text)),
                                 sign_of(recorded[i], recorded[j]));
        }
        struct snapshot restored = capture_work(f);
        restore_work(f, target);
        assert_same_snapshot(capture_work(f), restored);
    }
}

static void a_cached_capture_equals_a_fresh_one(void **state)
{
    struct fixture *f = *state;
    uint64_t seed = 300;
    make_random(f, "work", &seed);
    for (int round = 0; round < 120; round++) {
        random_tree_edit("work", &seed, 1 + seeded_below(&seed, 6));
        if (seeded_below(&seed, 3) > 0)
            let_stamps_settle();
        assert_same_snapshot(capture_work(f), capture_afresh(f, "work"));
        /* Loading without saving gives a cache that is out of date, as after a crash. */
        if (seeded_below(&seed, 2))
            scan_save(&f->scan, "cache");
        if (seeded_below(&seed, 2))
            scan_load(&f->scan, "cache");
    }
}

static const struct item *find_leaf(const struct listing *listing, const char *path)
{
    const struct item *item = listing_find(listing, path);
    return item && item->type != 'd' ? item : NULL;
}

static void list_difference(const struct pair *pair, struct strlist *paths)
{
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < pair->listings[side]->count; i++) {
            const struct item *item = &pair->listings[side]->items[i];
            if (item->type != 'd' && !item_equal(item, find_leaf(pair->listings[!side], item->path)) &&
                !strlist_contains(paths, item->path))
                strlist_add(paths, item->path);
        }
    }
    strlist_sort(paths);
}

static void diff_pair(struct fixture *f, const struct pair *pair, struct changes *out)
{
    OK(diff_trees(f->archive, pair->snapshots[0].tree, pair->snapshots[1].tree, (struct diff_options){0}, out,
                  &f->error));
    assert_true(out->count > 0);
}

static void a_diff_is_the_difference_of_the_listings(void **state)
{
    struct fixture *f = *state;
    for (uint64_t round = 0; round < SEEDS; round++) {
        CLEANUP(pair_free) struct pair pair = make_pair(f, 400 + round);
        CLEANUP(changes_free) struct changes changes = {0};
        AUTO_STRLIST struct strlist paths = {0};
        diff_pair(f, &pair, &changes);
        list_difference(&pair, &paths);
        assert_int_equal(changes.count, paths.count);
        for (size_t i = 0; i < LESSER(changes.count, paths.count); i++) {
            const char *path = paths.items[i];
            const char *kind = find_leaf(pair.listings[1], path) ? "modified" : "deleted";
            assert_string_equal(changes.items[i].path, path);
            assert_string_equal(change_name(&changes.items[i]),
                                find_leaf(pair.listings[0], path) ? kind : "added");
        }
    }
}

static void git_apply_in_work(void)
{
    /* git needs writable folders, and knows nothing of empty ones. */
    char *const argv[] = {
        "sh", "-c",
        "chmod -R u+w work && find work -mindepth 1 -type d -empty -delete && "
        "GIT_CEILING_DIRECTORIES=$PWD GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null "
        "git -C work apply --whitespace=nowarn ../patch 2>complaints || ! cat complaints >&2",
        NULL};
    pid_t child = 0;
    int status = -1;
    assert_int_equal(posix_spawnp(&child, "sh", NULL, NULL, argv, environ), 0);
    MUST(waitpid(child, &status, 0));
    assert_int_equal(status, 0);
}

/* As far as git can tell. */
static void assert_leaves_are_in(const struct listing *these, const struct listing *those)
{
    for (size_t i = 0; i < these->count; i++) {
        const struct item *item = &these->items[i];
        const struct item *other = find_leaf(those, item->path);
        if (item->type != 'd' &&
            (!other || other->type != item->type || ((other->mode ^ item->mode) & S_IXUSR) ||
             !digest_equal(other->bytes, item->bytes)))
            fail_msg("%s differs after git apply", item->path);
    }
}

static void git_applies_a_patch_and_gets_the_target(void **state)
{
    struct fixture *f = *state;
    for (uint64_t round = 0; round < SEEDS; round++) {
        CLEANUP(pair_free) struct pair pair = make_pair(f, 500 + round);
        CLEANUP(changes_free) struct changes changes = {0};
        AUTO_BUFFER struct buffer patch = {0};
        diff_pair(f, &pair, &changes);
        OK(patch_write(f->archive, changes.items, changes.count, GIT_HASH_SHA1, buffer_sink(&patch),
                       &f->error));
        write_bytes("patch", patch.data, patch.size);
        copy_to(f, pair.snapshots[0], "work", NULL);
        git_apply_in_work();
        AUTO_LISTING struct listing *patched = listing_of("work");
        assert_leaves_are_in(patched, pair.listings[1]);
        assert_leaves_are_in(pair.listings[1], patched);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARCHIVE_TEST(a_copy_is_exact_and_its_scan_is_true),
        ARCHIVE_TEST(one_tree_is_restored_over_another_exactly),
        ARCHIVE_TEST(times_are_no_part_of_an_id),
        ARCHIVE_TEST(a_restore_gives_the_targets_order_of_age_and_sets_no_time_back),
        ARCHIVE_TEST(a_cached_capture_equals_a_fresh_one),
        ARCHIVE_TEST(a_diff_is_the_difference_of_the_listings),
        ARCHIVE_TEST(git_applies_a_patch_and_gets_the_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
