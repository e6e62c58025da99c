#include "tests/archive/fixture.h"

#include <dirent.h>
#include <limits.h>

#include "archive/copy.h"
#include "archive/restore.h"
#include "base/clock.h"
#include "base/path.h"

void expect_code(const struct fixture *f, const char *call, int code, int expected)
{
    if (code != expected)
        fail_msg("%s gave %d, not %d: %s", call, code, expected, code < 0 ? f->error.message : "");
}

void fixture_open(struct fixture *f)
{
    OK(archive_open("archive", &f->archive, &f->error));
    OK(archive_hold(f->archive, &f->hold, &f->error));
}

void fixture_close(struct fixture *f)
{
    archive_release(&f->hold);
    archive_close(TAKE(f->archive));
}

int fixture_set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    if (!f || enter_new_folder(&f->folder) < 0)
        return -1;
    umask(022);
    fixture_open(f);
    return mkdir("work", 0755);
}

int fixture_tear_down(void **state)
{
    AUTO_FREE struct fixture *f = *state;
    scan_free(&f->scan);
    fixture_close(f);
    return remove_entered_folder(&f->folder);
}

struct snapshot capture_with(struct fixture *f, const char *path, struct scan *scan,
                             struct capture_options options)
{
    AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, path);
    struct snapshot snapshot = {0};
    OK(capture_tree(f->archive, fd, &options, scan, &snapshot, &f->error));
    return snapshot;
}

struct snapshot capture_work(struct fixture *f)
{
    return capture_with(f, "work", &f->scan, (struct capture_options){0});
}

struct snapshot capture_afresh(struct fixture *f, const char *path)
{
    CLEANUP(scan_free) struct scan scan = {0};
    return capture_with(f, path, &scan, (struct capture_options){0});
}

void copy_to(struct fixture *f, struct snapshot snapshot, const char *path, struct scan *scan_out)
{
    OK(remove_tree(AT_FDCWD, path, &f->error));
    MUST(mkdir(path, 0755));
    AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, path);
    CLEANUP(scan_free) struct scan own = {0};
    OK(copy_tree(f->archive, snapshot, fd, (struct progress_listener){0}, scan_out ? scan_out : &own,
                 &f->error));
}

int apply_to_work(struct fixture *f, struct snapshot target)
{
    AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, "work");
    struct restore_options options = {.times = {.order_unchanged = true}};
    return restore_apply(f->archive, fd, &f->scan, target, options, &f->error);
}

struct snapshot restore_work(struct fixture *f, struct snapshot target)
{
    capture_work(f);
    OK(restore_distrust(f->archive, &f->scan, &target, &f->error));
    const struct capture_options only_marked = {.only_marked = true};
    struct snapshot before = capture_with(f, "work", &f->scan, only_marked);
    OK(restore_check(f->archive, &f->scan, target, &f->error));
    OK(apply_to_work(f, target));
    struct snapshot after = capture_with(f, "work", &f->scan, only_marked);
    struct snapshot whole = capture_work(f);
    assert_same_id(after.tree, whole.tree);
    assert_same_id(after.times, whole.times);
    return before;
}

void let_stamps_settle(void)
{
    int64_t now_ns = clock_read_ns(CLOCK_REALTIME);
    while (stamp_horizon_now() <= now_ns)
        usleep(1000);
}

void set_mtime(const char *path, int64_t mtime_ns)
{
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, clock_to_timespec(mtime_ns)};
    MUST(utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW));
}

int64_t mtime_of(const char *path)
{
    struct stat status = {0};
    MUST(lstat(path, &status));
    return clock_from_timespec(status.st_mtim);
}

unsigned mode_of(const char *path)
{
    struct stat status = {0};
    MUST(lstat(path, &status));
    return status.st_mode & ALLPERMS;
}

void flip_byte(const char *path, off_t offset)
{
    int64_t mtime_ns = mtime_of(path);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    unsigned char byte = 0;
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    set_mtime(path, mtime_ns);
}

void assert_file_holds(const char *path, const char *text)
{
    AUTO_BUFFER struct buffer bytes = {0};
    assert_int_equal(fs_read_file(AT_FDCWD, path, 1 << 20, &bytes, NULL), 0);
    assert_string_equal(buffer_text(&bytes), text);
}

void assert_same_id(struct digest a, struct digest b)
{
    struct digest_hex first = digest_hex(a);
    struct digest_hex second = digest_hex(b);
    assert_string_equal(first.text, second.text);
}

static struct item describe(const char *full_path)
{
    struct stat status = {0};
    MUST(lstat(full_path, &status));
    struct item item = {NULL, 'd', status.st_mode & ALLPERMS, clock_from_timespec(status.st_mtim)};
    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX];
        ssize_t size = readlink(full_path, target, sizeof target);
        MUST(size);
        item.type = 'l';
        item.bytes = digest_of(target, (size_t)size);
    } else if (!S_ISDIR(status.st_mode)) {
        assert_true(S_ISREG(status.st_mode));
        AUTO_BUFFER struct buffer bytes = {0};
        assert_int_equal(fs_read_file(AT_FDCWD, full_path, 16 << 20, &bytes, NULL), 0);
        item.type = 'f';
        item.bytes = digest_of(buffer_text(&bytes), bytes.size);
    }
    return item;
}

static void list_into(struct listing *listing, const char *folder, size_t root_size)
{
    struct dirent **names = NULL;
    int count = scandir(folder, &names, NULL, NULL);
    MUST(count);
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *name = names[i];
        if (TEXT_IN(name->d_name, ".", ".."))
            continue;
        AUTO_FREE char *path = path_join(folder, name->d_name);
        struct item item = describe(path);
        item.path = strdup(path + root_size + 1);
        assert_true(listing->count < COUNT_OF(listing->items));
        listing->items[listing->count++] = item;
        if (item.type == 'd')
            list_into(listing, path, root_size);
    }
    free(names);
}

static int compare_items(const void *a, const void *b)
{
    return strcmp(((const struct item *)a)->path, ((const struct item *)b)->path);
}

struct listing *listing_of(const char *root)
{
    struct listing *listing = calloc(1, sizeof *listing);
    if (!listing)
        abort();
    list_into(listing, root, strlen(root));
    qsort(listing->items, listing->count, sizeof *listing->items, compare_items);
    return listing;
}

void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->items[i].path);
    free(listing);
}

const struct item *listing_find(const struct listing *listing, const char *path)
{
    struct item key = {(char *)path};
    return bsearch(&key, listing->items, listing->count, sizeof key, compare_items);
}

bool item_equal(const struct item *a, const struct item *b)
{
    return a && b && a->type == b->type && a->mode == b->mode && digest_equal(a->bytes, b->bytes);
}

void assert_folder_is(const char *root, const struct listing *expected, bool with_times)
{
    AUTO_LISTING struct listing *actual = listing_of(root);
    for (size_t i = 0; i < expected->count; i++) {
        const struct item *wanted = &expected->items[i];
        const struct item *found = listing_find(actual, wanted->path);
        if (!item_equal(found, wanted) || (with_times && found->mtime_ns != wanted->mtime_ns))
            fail_msg("%s/%s is %s", root, wanted->path, found ? "different" : "missing");
    }
    assert_int_equal(actual->count, expected->count);
}
