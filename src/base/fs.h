/* Files and folders. Functions with no `error` argument return -1 and set errno, as system calls do. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "base/strlist.h"

/* Memory to read into; free() releases it. A large block from malloc starts 16 bytes into a page, and on
 * AMD's Zen cores the kernel copies to such an address nine times more slowly. */
void *fs_new_block(size_t size);

/* Short only at the end of the file. */
ssize_t fs_read_full(int fd, void *bytes, size_t size);
ssize_t fs_read_at(int fd, void *bytes, size_t size, uint64_t offset);
int fs_write_all(int fd, const void *bytes, size_t size);
int fs_write_at(int fd, const void *bytes, size_t size, uint64_t offset);

/* Sends the rest of `fd` to the sink. `name` is for messages. */
int fs_stream(int fd, const char *name, struct sink sink, struct tt_error *error);
/* Sends the window's range of a file to its sink. */
int fs_stream_window(int fd, struct window window, struct tt_error *error);
/* Appends the rest of `fd`; TT_LIMIT if that is more than `most` bytes. */
int fs_read_fd(int fd, const char *name, size_t most, struct buffer *out, struct tt_error *error);
int fs_read_file(int dir_fd, const char *path, size_t most, struct buffer *out, struct tt_error *error);

/* Opens one folder by name, never through a link in its last part. */
int fs_open_folder(int dir_fd, const char *name);
/* Opens a path with O_PATH; a link anywhere in it gives ELOOP. */
int fs_open_without_links(const char *path);
int fs_open_without_links_at(int dir_fd, const char *path);

/* chmod that never follows a link. */
int fs_chmod(int dir_fd, const char *name, mode_t mode);

/* Like `mkdir -p`, for paths that no command can have written. New folders get `mode`. */
int fs_make_folders(int dir_fd, const char *path, mode_t mode, struct tt_error *error);
/* Makes a folder's entries durable. */
int fs_sync_folder(int dir_fd, const char *path, struct tt_error *error);
/* Appends the names in an open folder, unsorted, without "." and "..". */
int fs_list(int dir_fd, struct strlist *names);
