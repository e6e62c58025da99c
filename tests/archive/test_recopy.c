/* A used copy that is refreshed cannot be told from a new one. */
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "archive/recopy.h"
#include "base/path.h"
#include "tests/archive/fixture.h"
#include "tests/archive/random_tree.h"

#define MARK "user.mark"

enum {
    SEEDS = 6,
    REUSES = 4,
    FIRST_EDITS = 120,
    LATER_EDITS = 15,
};

static int recopy_work(struct fixture *f, struct snapshot snapshot)
{
    AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, "work");
    return recopy_tree(f->archive, snapshot, fd, &f->scan, &f->error);
}

static struct stat status_of(const char *path)
{
    struct stat status;
    MUST(lstat(path, &status));
    return status;
}

/* What no tree records. Some of it fails, on a read-only entry or a filesystem without the feature. */
static void damage_entry(const char *path, const struct item *item, uint64_t *seed)
{
    size_t kind = seeded_below(seed, 30);
    if (kind == 0) {
        (void)lsetxattr(path, MARK, "1", 1, 0);
    } else if (kind == 1 && item->type == 'f') {
        AUTO_FREE char *outside = text_format("outside/%zu", seeded_below(seed, INT32_MAX));
        (void)link(path, outside);
    } else if (kind == 2 && item->type == 'd') {
        AUTO_FREE char *inner = path_join(path, "pipe");
        (void)mkfifo(inner, 0600);
    } else if (kind == 3 && remove_tree(AT_FDCWD, path, NULL) == 0) {
        (void)mkfifo(path, 0600);
    } else if (kind == 4 && item->type == 'd' && remove_tree(AT_FDCWD, path, NULL) == 0) {
        AUTO_FREE char *decoy = realpath("decoy", NULL);
        (void)symlink(decoy, path);
    } else if (kind == 5 && item->type != 'l') {
        MUST(chmod(path, 0));
    }
}

static void damage_work(uint64_t *seed)
{
    random_tree_edit("work", seed, LATER_EDITS);
    AUTO_LISTING struct listing *listing = listing_of("work");
    /* Backwards, so that a folder comes after what it holds. */
    for (size_t i = listing->count; i-- > 0;) {
        AUTO_FREE char *path = path_join("work", listing->items[i].path);
        damage_entry(path, &listing->items[i], seed);
    }
}

static void assert_work_is_new_copy(struct fixture *f, struct snapshot snapshot)
{
    copy_to(f, snapshot, "new", NULL);
    AUTO_LISTING struct listing *listing = listing_of("new");
    assert_folder_is("work", listing, true);
    for (size_t i = 0; i < listing->count; i++) {
        AUTO_FREE char *path = path_join("work", listing->items[i].path);
        assert_true(lgetxattr(path, MARK, NULL, 0) < 0);
        if (listing->items[i].type == 'f')
            assert_int_equal(status_of(path).st_nlink, 1);
    }
}

static int refuse_skipped(UNUSED void *context, const char *path, UNUSED enum omission omission,
                          struct tt_error *error)
{
    return error_set(error, TT_INVALID, "%s is still there", path);
}

/* On a scan of its own, so that the next round starts from the stamps that refreshing left. */
static void assert_scan_is_true(struct fixture *f, struct snapshot snapshot)
{
    scan_save(&f->scan, "cache");
    CLEANUP(scan_free) struct scan scan = {0};
    scan_load(&scan, "cache");
    struct snapshot found = capture_with(f, "work", &scan, (struct capture_options){0});
    assert_same_id(found.tree, snapshot.tree);
    assert_same_id(found.times, snapshot.times);
    OK(scan_each_skipped(&scan, refuse_skipped, NULL, &f->error));
}

/* Stamps that are too young vouch for nothing, and then every file would be made again anyway. */
static void trust_work(struct fixture *f)
{
    let_stamps_settle();
    (void)capture_work(f);
}

static void a_refreshed_copy_equals_a_new_one(void **state)
{
    struct fixture *f = *state;
    MUST(mkdir("outside", 0755));
    MUST(mkdir("decoy", 0755));
    for (uint64_t round = 0; round < SEEDS; round++) {
        uint64_t seed = round;
        OK(remove_tree(AT_FDCWD, "source", &f->error));
        MUST(mkdir("source", 0755));
        random_tree_edit("source", &seed, FIRST_EDITS);
        copy_to(f, capture_afresh(f, "source"), "work", &f->scan);
        for (int reuse = 0; reuse < REUSES; reuse++) {
            if (reuse % 2 == 0)
                trust_work(f);
            damage_work(&seed);
            random_tree_edit("source", &seed, seeded_below(&seed, LATER_EDITS));
            struct snapshot snapshot = capture_afresh(f, "source");
            OK(recopy_work(f, snapshot));
            assert_work_is_new_copy(f, snapshot);
            assert_scan_is_true(f, snapshot);
        }
    }
    MUST(rmdir("decoy")); /* nothing was written through the links to it */
}

static struct snapshot copy_one_file(struct fixture *f)
{
    MUST(mkdir("source", 0755));
    MUST(mkdir("source/folder", 0755));
    write_text("source/folder/file", "old");
    struct snapshot snapshot = capture_afresh(f, "source");
    copy_to(f, snapshot, "work", &f->scan);
    trust_work(f);
    return snapshot;
}

static void an_untouched_file_stays(void **state)
{
    struct fixture *f = *state;
    struct statfs filesystem;
    MUST(statfs(".", &filesystem));
    if (filesystem.f_type == TMPFS_MAGIC)
        skip();
    struct snapshot snapshot = copy_one_file(f);
    struct stat before = status_of("work/folder/file");
    write_text("work/folder/stranger", "");
    OK(recopy_work(f, snapshot));
    struct stat after = status_of("work/folder/file");
    assert_true(stamp_matches(stamp_of(&before), &after));
    assert_false(exists("work/folder/stranger"));
}

static void an_untouched_folder_stays_and_vouches_for_its_names(void **state)
{
    struct fixture *f = *state;
    struct snapshot snapshot = copy_one_file(f);
    OK(recopy_work(f, snapshot)); /* on tmpfs, this writes the file again */
    let_stamps_settle();
    struct stat before = status_of("work/folder");
    OK(recopy_work(f, snapshot));
    struct stamp stamp = scan_find(f->scan.root, "folder")->folder->stamp;
    struct stat after = status_of("work/folder");
    assert_int_equal(stamp_matches(stamp, &after), stamp_matches(stamp_of(&before), &after));

    write_text("work/folder/stranger", "");
    MUST(utimensat(AT_FDCWD, "work/folder", (struct timespec[]){before.st_atim, before.st_mtim}, 0));
    OK(recopy_work(f, snapshot));
    assert_false(exists("work/folder/stranger"));
}

/* On tmpfs, a page that was read first takes a write without a fault, and so without a new time. */
static void a_write_through_a_mapping_is_undone(void **state)
{
    struct fixture *f = *state;
    struct snapshot snapshot = copy_one_file(f);
    AUTO_CLOSE int fd = open("work/folder/file", O_RDWR | O_CLOEXEC);
    char *bytes = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    assert_int_equal(bytes[0], 'o');
    bytes[0] = 'O';
    MUST(munmap(bytes, 3));
    OK(recopy_work(f, snapshot));
    assert_file_holds("work/folder/file", "old");
}

static void a_folder_loses_its_flags(void **state)
{
    struct fixture *f = *state;
    struct snapshot snapshot = copy_one_file(f);
    AUTO_CLOSE int before_fd = fs_open_folder(AT_FDCWD, "work/folder");
    int flags = 0;
    if (ioctl(before_fd, FS_IOC_GETFLAGS, &flags) < 0 || (flags & FS_NODUMP_FL) ||
        ioctl(before_fd, FS_IOC_SETFLAGS, &(int){flags | FS_NODUMP_FL}) < 0)
        skip();
    OK(recopy_work(f, snapshot));
    AUTO_CLOSE int after_fd = fs_open_folder(AT_FDCWD, "work/folder");
    MUST(ioctl(after_fd, FS_IOC_GETFLAGS, &flags));
    assert_false(flags & FS_NODUMP_FL);
}

static void a_root_with_attributes_is_refused(void **state)
{
    struct fixture *f = *state;
    struct snapshot snapshot = copy_one_file(f);
    if (setxattr("work", MARK, "1", 1, 0) < 0)
        skip();
    FAILS(TT_UNSUPPORTED, recopy_work(f, snapshot));
    assert_null(f->scan.root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARCHIVE_TEST(a_refreshed_copy_equals_a_new_one),
        ARCHIVE_TEST(an_untouched_file_stays),
        ARCHIVE_TEST(a_write_through_a_mapping_is_undone),
        ARCHIVE_TEST(a_folder_loses_its_flags),
        ARCHIVE_TEST(a_root_with_attributes_is_refused),
        ARCHIVE_TEST(an_untouched_folder_stays_and_vouches_for_its_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
