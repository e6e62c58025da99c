/* The format of trees, and what reads them: lookups, diffs and walks. */
#include "archive/patch.h"
#include "archive/walk.h"
#include "base/clock.h"
#include "tests/archive/fixture.h"

static struct snapshot capture_sample(struct fixture *f)
{
    write_text("work/a", "hello\n");
    MUST(mkdir("work/d", 0755));
    write_text("work/d/zeros", "");
    MUST(truncate("work/d/zeros", CHUNK_BYTES + 1));
    MUST(chmod("work/d/zeros", 0600));
    MUST(symlink("a", "work/\xff"));
    for (const char *const *path = STRINGS("work/a", "work/d/zeros", "work/d", "work/\xff"); *path; path++)
        set_mtime(*path, NS_PER_SECOND);
    return capture_work(f);
}

static void assert_id_is(struct digest id, const char *hex)
{
    struct digest expected = {0};
    assert_true(digest_parse(hex, &expected));
    assert_same_id(id, expected);
}

/* These come from docs/store-format.md, by Python's hashlib. Stores depend on them: never change one. */
static void known_trees_keep_their_ids(void **state)
{
    struct fixture *f = *state;
    assert_id_is(capture_work(f).tree, "d2f2a960df4c3a5b3fa08474cfe532896072e517c4b89ade2c1f145c507e487b");
    struct snapshot sample = capture_sample(f);
    assert_id_is(sample.tree, "f9dd2dbe6102acdd73a2b3c80cfc11c4932f14ebdb319ce748ac0cdc94b27d8f");
    assert_id_is(sample.times, "b68bc3c21b6e166b6b69122bf23115b2adf4a2bc5072c8b73503d54830eb5995");
}

static struct snapshot build(struct fixture *f, const struct tree_entry *entries, size_t count)
{
    CLEANUP(tree_builder_free) struct tree_builder builder = {0};
    for (size_t i = 0; i < count; i++)
        tree_builder_add(&builder, &entries[i]);
    struct snapshot snapshot = {0};
    OK(tree_builder_finish(&builder, f->archive, &snapshot, &f->error));
    return snapshot;
}

static int load(struct fixture *f, struct snapshot snapshot)
{
    CLEANUP(tree_free) struct tree tree = {0};
    return tree_load(f->archive, snapshot, 0, &tree, &f->error);
}

static void malformed_entries_are_refused(void **state)
{
    struct fixture *f = *state;
    char too_long[257] = {0};
    memset(too_long, 'n', sizeof too_long - 1);
    const struct tree_entry bad[] = {
        {"", .type = ENTRY_FILE},
        {".", .type = ENTRY_FOLDER},
        {"..", .type = ENTRY_FOLDER},
        {"../x", .type = ENTRY_FILE},
        {"/x", .type = ENTRY_FILE},
        {too_long, .type = ENTRY_FILE},
        {"type", .type = 'p'},
        {"setuid", .mode = 04755, .type = ENTRY_FILE},
        {"setgid", .mode = 02755, .type = ENTRY_FOLDER},
        {"huge", {.size = CONTENT_MAX_BYTES + 1}, .type = ENTRY_FILE},
        {"sized", {.size = 1}, .type = ENTRY_FOLDER},
        {"empty link", .mode = 0777, .type = ENTRY_LINK},
        {"long link", {.size = 4096}, .mode = 0777, .type = ENTRY_LINK},
        {"link's mode", {.size = 1}, .mode = 0644, .type = ENTRY_LINK},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        FAILS(TT_DAMAGED, load(f, build(f, &bad[i], 1)));

    const struct tree_entry files[] = {{"b", .type = ENTRY_FILE},
                                       {"a", .type = ENTRY_FILE},
                                       {"a", .type = ENTRY_FILE},
                                       {"c", .type = ENTRY_FILE}};
    FAILS(TT_DAMAGED, load(f, build(f, files, 2)));
    FAILS(TT_DAMAGED, load(f, build(f, files + 1, 2)));
    OK(load(f, build(f, files + 2, 2)));
}

static void a_tree_or_its_times_of_any_other_length_is_refused(void **state)
{
    struct fixture *f = *state;
    struct snapshot sample = capture_sample(f);
    for (int part = 0; part < 2; part++) {
        struct snapshot cut = sample;
        struct digest *id = part ? &cut.times : &cut.tree;
        AUTO_BUFFER struct buffer bytes = {0};
        OK(archive_get(f->archive, *id, &bytes, &f->error));
        for (size_t size = 0; size <= bytes.size + 1; size++) {
            OK(archive_put(f->archive, bytes.data, size, id, &f->error));
            FAILS(size == bytes.size ? 0 : TT_DAMAGED, load(f, cut));
        }
    }
}

static void a_tree_that_is_too_deep_is_refused(void **state)
{
    struct fixture *f = *state;
    struct snapshot empty = build(f, NULL, 0);
    struct snapshot deep = empty;
    for (int depth = 0; depth <= TREE_DEPTH_MAX; depth++)
        deep = build(
            f, &(struct tree_entry){"d", {deep.tree}, deep.times, .mode = 0755, .type = ENTRY_FOLDER}, 1);
    CLEANUP(changes_free) struct changes changes = {0};
    FAILS(TT_DAMAGED,
          diff_trees(f->archive, empty.tree, deep.tree, (struct diff_options){0}, &changes, &f->error));
    CLEANUP(walk_free_p) struct walk *walk = NULL;
    OK(walk_new(f->archive, (struct walk_options){0}, &walk, &f->error));
    FAILS(TT_DAMAGED, walk_snapshot(walk, deep, &f->error));
    FAILS(TT_DAMAGED, apply_to_work(f, deep));
    assert_false(exists("work/d"));
}

static void a_lookup_follows_links_only_inside_the_tree(void **state)
{
    struct fixture *f = *state;
    capture_sample(f);
    MUST(symlink("../a", "work/d/up"));
    MUST(symlink("d", "work/folder"));
    MUST(symlink("../../a", "work/d/out"));
    MUST(symlink("/a", "work/d/absolute"));
    MUST(symlink("loop", "work/loop"));
    struct digest root = capture_work(f).tree;
    struct tree_entry entry = {0};
    OK(tree_lookup(f->archive, root, "folder/up", &entry, &f->error));
    assert_same_id(entry.content.id, digest_of("hello\n", 6));
    FAILS(TT_DENIED, tree_lookup(f->archive, root, "d/out", &entry, &f->error));
    FAILS(TT_DENIED, tree_lookup(f->archive, root, "d/absolute", &entry, &f->error));
    FAILS(TT_DENIED, tree_lookup(f->archive, root, "../a", &entry, &f->error));
    FAILS(TT_INVALID, tree_lookup(f->archive, root, "loop", &entry, &f->error));
    FAILS(TT_NOT_FOUND, tree_lookup(f->archive, root, "a/b", &entry, &f->error));
}

static void a_diff_can_ignore_paths_and_list_folders(void **state)
{
    struct fixture *f = *state;
    struct snapshot empty = capture_work(f);
    struct snapshot sample = capture_sample(f);
    CLEANUP(changes_free) struct changes changes = {0};
    struct diff_options options = {STRINGS("zeros", "\xff"), .folders = true};
    OK(diff_trees(f->archive, empty.tree, sample.tree, options, &changes, &f->error));
    AUTO_BUFFER struct buffer paths = {0};
    for (size_t i = 0; i < changes.count; i++)
        buffer_printf(&paths, "%s;", changes.items[i].path);
    assert_string_equal(buffer_text(&paths), "a;d;");
}

static void a_patch_refuses_a_huge_file_before_it_writes(void **state)
{
    struct fixture *f = *state;
    const struct change changes[] = {
        {"empty", .after = {{digest_of("", 0), 0}, 0644, ENTRY_FILE}},
        {"huge", .after = {{.size = PATCH_FILE_MAX_BYTES + 1}, 0644, ENTRY_FILE}},
    };
    AUTO_BUFFER struct buffer patch = {0};
    FAILS(TT_LIMIT, patch_write(f->archive, changes, 2, GIT_HASH_SHA1, buffer_sink(&patch), &f->error));
    assert_int_equal(patch.size, 0);
}

static int put_in_other(void *context, struct digest id, const struct buffer *bytes, struct tt_error *error)
{
    struct digest stored;
    TRY(archive_put(context, buffer_text(bytes), bytes->size, &stored, error));
    assert_same_id(stored, id);
    return 0;
}

static void a_walk_gives_all_that_a_copy_needs(void **state)
{
    struct fixture *f = *state;
    write_text("work/twin", "hello\n");
    write_text("work/empty", "");
    struct snapshot sample = capture_sample(f);
    CLEANUP(fixture_close) struct fixture other = {0};
    OK(archive_open("other", &other.archive, &f->error));
    OK(archive_hold(other.archive, &other.hold, &f->error));

    const struct walk_options ways[] = {{put_in_other, other.archive}, {.skip_chunks = true}};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        CLEANUP(walk_free_p) struct walk *walk = NULL;
        OK(walk_new(f->archive, ways[i], &walk, &f->error));
        OK(walk_snapshot(walk, sample, &f->error));
        OK(walk_snapshot(walk, sample, &f->error));
        /* Two trees and their times, a text, a link's target, and a list with its two chunks. */
        assert_int_equal(walk_object_count(walk), 9);
        struct object object;
        assert_int_equal(archive_find(f->archive, digest_of("hello\n", 6), &object, NULL), 1);
        assert_int_equal(walk_has(walk, object, NULL), 1);
        object.id = digest_of("other", 5);
        assert_int_equal(walk_has(walk, object, NULL), 0);
    }
    AUTO_LISTING struct listing *listing = listing_of("work");
    copy_to(&other, sample, "copy", NULL);
    assert_folder_is("copy", listing, true);
}

static void a_walk_names_the_file_whose_bytes_are_wrong(void **state)
{
    struct fixture *f = *state;
    capture_sample(f);
    const struct content wrong[] = {{digest_of("absent", 6), 6}, {digest_of("hello\n", 6), 5}};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        struct snapshot snapshot = build(f, &(struct tree_entry){"victim", wrong[i], .type = ENTRY_FILE}, 1);
        CLEANUP(walk_free_p) struct walk *walk = NULL;
        OK(walk_new(f->archive, (struct walk_options){0}, &walk, &f->error));
        FAILS(TT_DAMAGED, walk_snapshot(walk, snapshot, &f->error));
        assert_mentions(&f->error, "victim: object ");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARCHIVE_TEST(known_trees_keep_their_ids),
        ARCHIVE_TEST(malformed_entries_are_refused),
        ARCHIVE_TEST(a_tree_or_its_times_of_any_other_length_is_refused),
        ARCHIVE_TEST(a_tree_that_is_too_deep_is_refused),
        ARCHIVE_TEST(a_lookup_follows_links_only_inside_the_tree),
        ARCHIVE_TEST(a_diff_can_ignore_paths_and_list_folders),
        ARCHIVE_TEST(a_patch_refuses_a_huge_file_before_it_writes),
        ARCHIVE_TEST(a_walk_gives_all_that_a_copy_needs),
        ARCHIVE_TEST(a_walk_names_the_file_whose_bytes_are_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
