#include "base/fs.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

enum {
    CACHE_LINE_BYTES = 64,
    STREAM_BLOCK_BYTES = 128 * 1024
};

void *fs_new_block(size_t size)
{
    void *block = NULL;
    return posix_memalign(&block, CACHE_LINE_BYTES, size) == 0 ? block : NULL;
}

/* A negative `offset` means the descriptor's own position. */
static ssize_t read_until_full(int fd, char *bytes, size_t size, off_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = offset < 0 ? read(fd, bytes + done, size - done)
                                 : pread(fd, bytes + done, size - done, offset + (off_t)done);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            return -1;
        done += (size_t)GREATER(got, 0);
    }
    return (ssize_t)done;
}

static int write_until_done(int fd, const char *bytes, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = offset < 0 ? write(fd, bytes + done, size - done)
                                 : pwrite(fd, bytes + done, size - done, offset + (off_t)done);
        if (put < 0 && errno != EINTR)
            return -1;
        done += (size_t)GREATER(put, 0);
    }
    return 0;
}

ssize_t fs_read_full(int fd, void *bytes, size_t size)
{
    return read_until_full(fd, bytes, size, -1);
}

ssize_t fs_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    return offset > INT64_MAX - size ? 0 : read_until_full(fd, bytes, size, (off_t)offset);
}

int fs_write_all(int fd, const void *bytes, size_t size)
{
    return write_until_done(fd, bytes, size, -1);
}

int fs_write_at(int fd, const void *bytes, size_t size, uint64_t offset)
{
    return write_until_done(fd, bytes, size, (off_t)offset);
}

int fs_stream(int fd, const char *name, struct sink sink, struct tt_error *error)
{
    AUTO_FREE char *block = fs_new_block(STREAM_BLOCK_BYTES);
    TRY(allocated(block, error));
    for (;;) {
        ssize_t got = fs_read_full(fd, block, STREAM_BLOCK_BYTES);
        if (got < 0)
            return error_errno(error, "cannot read %s", name);
        TRY(sink_write(sink, block, (size_t)got, error));
        if (got < STREAM_BLOCK_BYTES)
            return 0;
    }
}

struct bounded_read {
    struct buffer *out;
    const char *name;
    size_t most;
    size_t done;
};

static int add_bounded(void *context, const void *bytes, size_t size, struct tt_error *error)
{
    struct bounded_read *reading = context;
    reading->done += size;
    if (reading->done > reading->most)
        return error_set(error, TT_LIMIT, "%s is larger than the limit of %s", reading->name,
                         units_format_size(reading->most).text);
    buffer_add(reading->out, bytes, size);
    return buffer_check(reading->out, error);
}

int fs_read_fd(int fd, const char *name, size_t most, struct buffer *out, struct tt_error *error)
{
    struct bounded_read reading = {out, name, most, 0};
    return fs_stream(fd, name, (struct sink){add_bounded, &reading}, error);
}

int fs_read_file(int dir_fd, const char *path, size_t most, struct buffer *out, struct tt_error *error)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return error_errno(error, "cannot open %s", path);
    return fs_read_fd(fd, path, most, out, error);
}

int fs_open_folder(int dir_fd, const char *name)
{
    return openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int fs_open_without_links(const char *path)
{
    return fs_open_without_links_at(AT_FDCWD, path);
}

int fs_open_without_links_at(int dir_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
}

int fs_chmod(int dir_fd, const char *name, mode_t mode)
{
    return fchmodat(dir_fd, name, mode, AT_SYMLINK_NOFOLLOW);
}

int fs_make_folders(int dir_fd, const char *path, mode_t mode, struct tt_error *error)
{
    if (mkdirat(dir_fd, path, mode) == 0)
        return 0;
    if (errno == ENOENT && path[0] && strchr(path + 1, '/')) {
        AUTO_FREE char *parent = path_parent(path);
        TRY(allocated(parent, error));
        TRY(fs_make_folders(dir_fd, parent, mode, error));
        if (mkdirat(dir_fd, path, mode) == 0)
            return 0;
    }
    if (errno == EEXIST) {
        struct stat status;
        if (fstatat(dir_fd, path, &status, 0) == 0 && S_ISDIR(status.st_mode))
            return 0;
        errno = ENOTDIR;
    }
    return error_errno(error, "cannot create the folder %s", path);
}

int fs_sync_folder(int dir_fd, const char *path, struct tt_error *error)
{
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) < 0)
        return error_errno(error, "cannot sync the folder %s", path);
    return 0;
}

int fs_list(int dir_fd, struct strlist *names)
{
    _Alignas(struct dirent64) char block[16 * 1024];
    if (lseek(dir_fd, 0, SEEK_SET) < 0)
        return -1;
    ssize_t got = 0;
    while ((got = getdents64(dir_fd, block, sizeof block)) > 0) {
        for (ssize_t at = 0; at < got;) {
            const struct dirent64 *entry = (const struct dirent64 *)(block + at);
            if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
                strlist_add(names, entry->d_name);
            at += entry->d_reclen;
        }
    }
    if (names->failed)
        errno = ENOMEM;
    return got < 0 || names->failed ? -1 : 0;
}

int fs_stream_window(int fd, struct window window, struct tt_error *error)
{
    enum {
        BLOCK_BYTES = 1 << 20
    };
    AUTO_FREE char *block = fs_new_block(BLOCK_BYTES);
    TRY(allocated(block, error));
    while (window.left > 0) {
        ssize_t got = fs_read_at(fd, block, LESSER(window.left, BLOCK_BYTES), window.skip);
        if (got <= 0)
            return got < 0 ? error_errno(error, "cannot read it") : 0;
        TRY(sink_write(window.sink, block, (size_t)got, error));
        window.skip += (size_t)got;
        window.left -= (size_t)got;
    }
    return 0;
}
