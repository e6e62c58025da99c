#include "archive/capture_entry.h"

#include <limits.h>

#include "archive/mappings.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"

#define TREE_MAX_BYTES (4 * CONTENT_MAX_BYTES)

enum {
    OPEN_COST_BYTES = 8192 /* opening a file takes as long as reading so much */
};

void place_mark_changed(struct place *place)
{
    place->folder->stale = true;
    place->capture->scan->unsaved = true;
}

void place_omit(struct place *place, struct scan_entry *item, enum omission omission)
{
    if (item->entry.type != ENTRY_NONE || item->omission != omission)
        place_mark_changed(place);
    scan_folder_free(item->folder);
    *item = (struct scan_entry){.entry.name = item->entry.name, .omission = (uint8_t)omission};
}

void place_record(struct place *place, struct scan_entry *item, enum entry_type type,
                  const struct stat *status, struct content content)
{
    struct tree_entry entry = item->entry;
    entry.type = (uint8_t)type;
    entry.mode = type == ENTRY_LINK ? 0777 : status->st_mode & TREE_MODE_BITS;
    entry.mtime_ns = clock_from_timespec(status->st_mtim);
    entry.content = content;
    if (!entry_same(&entry, &item->entry) || entry.mtime_ns != item->entry.mtime_ns)
        place_mark_changed(place);
    item->entry = entry;
    if (type != ENTRY_FOLDER)
        scan_folder_free(TAKE(item->folder));
}

/* Of a file or a link. Unless `trusted`, the next capture reads it again. */
static void record_identity(struct place *place, struct scan_entry *item, const struct stat *status,
                            int64_t birth_ns, bool trusted)
{
    struct stamp stamp = stamp_settled(stamp_of(status), trusted ? place->capture->horizon_ns : 0);
    uint32_t other_names =
        S_ISREG(status->st_mode) && status->st_nlink > 1 ? (uint32_t)status->st_nlink - 1 : 0;
    if (stamp.ctime_ns != 0 || stamp.inode != item->stamp.inode || other_names != item->other_names)
        place->capture->scan->unsaved = true;
    place->capture->scan->unsaved_cost += stamp.ctime_ns ? OPEN_COST_BYTES + (uint64_t)status->st_size : 0;
    watched_reset(item->watched);
    item->stamp = stamp;
    item->birth_ns = birth_ns;
    item->other_names = other_names;
}

static int fail_at(const struct place *place, const struct scan_entry *item, int code, struct tt_error *error)
{
    return error_prefix(error, code, "%s%s%s", place->path, place->path[0] ? "/" : "", item->entry.name);
}

int place_omit_or_retry(struct place *place, struct scan_entry *item, enum omission omission)
{
    if (omission == OMITTED_DISK_ERROR)
        return DISK_FAILED;
    place_omit(place, item, omission);
    return 0;
}

enum omission omission_of_errno(void)
{
    return errno == EIO ? OMITTED_DISK_ERROR : OMITTED_UNREADABLE;
}

int place_handle_errno(struct place *place, struct scan_entry *item, struct tt_error *error)
{
    if (errno == ELOOP || errno == ENOTDIR || errno == EINVAL || errno == ENXIO)
        return CHANGED_TYPE;
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return fail_at(place, item, error_errno(error, "cannot open it"), error);
    return place_omit_or_retry(place, item, errno == ENOENT ? OMITTED_GONE : omission_of_errno());
}

bool place_unlock(const struct place *place, const char *name, const struct stat *status, mode_t needed)
{
    return place->capture->unlock && (status->st_mode & needed) != needed &&
           fs_chmod(place->fd, name, (status->st_mode & ALLPERMS) | needed) == 0;
}

void place_relock(const struct place *place, const char *name, const struct stat *status, bool unlocked)
{
    int saved = errno;
    if (unlocked)
        (void)fs_chmod(place->fd, name, status->st_mode & ALLPERMS);
    errno = saved;
}

/* The count starts at what the last capture had, so the files that got in then keep their places. */
static bool has_room_for(struct capture *capture, const struct scan_entry *item, uint64_t size)
{
    uint64_t large = scan_large_bytes(size);
    uint64_t growth = large - LESSER(large, scan_large_bytes(item->entry.content.size));
    uint64_t bytes = capture->bytes;
    do {
        if (growth > 0 && bytes + growth > TREE_MAX_BYTES)
            return false;
    } while (!atomic_compare_exchange_weak(&capture->bytes, &bytes, bytes + growth));
    return true;
}

/* A file whose stamp is not trusted, as on tmpfs, is mostly unchanged, and hashing alone needs no turn at the
 * archive's index. One with several names goes through `links` instead. */
static bool has_same_bytes(const struct scan_entry *item, struct content_source source)
{
    const struct stat *status = source.status;
    struct content content;
    return item->entry.type == ENTRY_FILE && item->stamp.inode == status->st_ino && status->st_nlink == 1 &&
           item->entry.content.size == (uint64_t)status->st_size &&
           item->entry.mtime_ns == clock_from_timespec(status->st_mtim) &&
           content_store_file(NULL, &source, &content, NULL) == 0 &&
           content_equal(content, item->entry.content);
}

/* Returns 0, or the omission that keeps the file out of the tree. */
static int store_file(struct capture *capture, const struct scan_entry *item, int fd,
                      const struct stat *status, struct content *out, struct tt_error *error)
{
    if ((uint64_t)status->st_size > CONTENT_MAX_BYTES)
        return OMITTED_TOO_LARGE;
    if (!has_room_for(capture, item, (uint64_t)status->st_size))
        return OMITTED_TREE_FULL;
    if (hard_links_find(&capture->links, status, out))
        return 0;
    struct content_source source = {fd, status, &capture->progress};
    if (has_same_bytes(item, source)) {
        *out = item->entry.content;
        return 0;
    }
    int code = content_store_file(capture->archive, &source, out, error);
    if (code == 0)
        hard_links_add(&capture->links, status, *out);
    errno = source.read_errno;
    return errno && errno != ENOMEM ? (int)omission_of_errno() : code;
}

/* Returns 1 if the file has the bytes of an alias, and gives the recorded ones. */
static int resolve_alias(const struct place *place, const struct scan_entry *item, int fd,
                         const struct stat *status, struct content *out, struct tt_error *error)
{
    const struct aliases *aliases = place->capture->aliases;
    if (!aliases_have_size(aliases, (uint64_t)status->st_size))
        return 0;
    AUTO_FREE char *path = path_join(place->path, item->entry.name);
    TRY(allocated(path, error));
    return aliases_resolve(aliases, path, fd, status, out);
}

int place_read_file(struct place *place, struct scan_entry *item, const struct stat *seen,
                    struct tt_error *error)
{
    bool unlocked = place_unlock(place, item->entry.name, seen, S_IRUSR);
    /* O_NONBLOCK: it may have become a FIFO. */
    AUTO_CLOSE int fd =
        openat(place->fd, item->entry.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    place_relock(place, item->entry.name, seen, unlocked);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return place_handle_errno(place, item, error);
    if (!S_ISREG(status.st_mode))
        return CHANGED_TYPE;

    bool trusted = (status.st_size == 0 || mappings_prepare_read(fd)) && !unlocked;
    struct content content = {0};
    int is_alias = resolve_alias(place, item, fd, &status, &content, error);
    TRY(is_alias);
    int result = is_alias ? 0 : store_file(place->capture, item, fd, &status, &content, error);
    if (result < 0)
        return fail_at(place, item, result, error);
    if (result > 0)
        return place_omit_or_retry(place, item, result);
    place_record(place, item, ENTRY_FILE, &status, content);
    record_identity(place, item, &status, status.st_nlink > 1 ? birth_time_ns(fd) : 0, trusted);
    return 0;
}

int place_read_link(struct place *place, struct scan_entry *item, const struct stat *status,
                    struct tt_error *error)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(place->fd, item->entry.name, target, sizeof target - 1);
    if (size <= 0)
        return size < 0 ? place_handle_errno(place, item, error) : CHANGED_TYPE;
    struct content content;
    TRY(content_store(place->capture->archive, target, (size_t)size, &content, error));
    place_record(place, item, ENTRY_LINK, status, content);
    record_identity(place, item, status, 0, true);
    return 0;
}
