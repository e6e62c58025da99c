#include "archive/linked_files.h"

#include "base/beneath.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"

void linked_files_free(struct linked_files *files)
{
    buffer_free(&files->names);
    buffer_free(&files->paths);
}

size_t linked_files_count(const struct linked_files *files)
{
    return files->names.size / sizeof(struct linked_name);
}

const struct linked_name *linked_files_at(const struct linked_files *files, size_t index)
{
    return (const struct linked_name *)buffer_text(&files->names) + index;
}

const char *linked_files_path(const struct linked_files *files, size_t index)
{
    return buffer_text(&files->paths) + linked_files_at(files, index)->path_at;
}

static void add_folder(const struct scan_folder *folder, struct buffer *path, struct linked_files *out)
{
    size_t above = path->size;
    for (const struct scan_entry *item = folder->entries; item < folder->entries + folder->count; item++) {
        if (scan_sum(item->folder).has_linked_files) {
            buffer_add_text(path, item->entry.name);
            buffer_add_char(path, '/');
            add_folder(item->folder, path, out);
            buffer_truncate(path, above);
        } else if (item->entry.type == ENTRY_FILE && item->other_names > 0) {
            struct linked_name name = {{item->stamp.inode, item->birth_ns},
                                       {item->entry.content, item->entry.mode},
                                       item->other_names,
                                       out->paths.size};
            buffer_add(&out->names, &name, sizeof name);
            buffer_add_text(&out->paths, buffer_text(path));
            buffer_add(&out->paths, item->entry.name, strlen(item->entry.name) + 1);
        }
    }
}

static int compare_inodes(const void *a, const void *b)
{
    struct inode_id first = ((const struct linked_name *)a)->inode;
    struct inode_id second = ((const struct linked_name *)b)->inode;
    if (first.number != second.number)
        return first.number < second.number ? -1 : 1;
    return (first.birth_ns > second.birth_ns) - (first.birth_ns < second.birth_ns);
}

size_t linked_files_next_inode(const struct linked_files *files, size_t index)
{
    size_t end = index + 1;
    while (end < linked_files_count(files) &&
           compare_inodes(linked_files_at(files, index), linked_files_at(files, end)) == 0)
        end++;
    return end;
}

/* Drops the files whose names are all in the list. */
static void keep_those_that_lead_out(struct linked_files *files)
{
    struct linked_name *names = (struct linked_name *)files->names.data;
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < linked_files_count(files); first = end) {
        end = linked_files_next_inode(files, first);
        if (end - first > names[first].other_names)
            continue;
        memmove(names + kept, names + first, (end - first) * sizeof *names);
        kept += end - first;
    }
    buffer_truncate(&files->names, kept * sizeof *names);
}

int linked_files_list(const struct scan *scan, struct linked_files *out, struct tt_error *error)
{
    AUTO_BUFFER struct buffer path = {0};
    if (scan->root)
        add_folder(scan->root, &path, out);
    TRY(buffer_check(&path, error));
    TRY(buffer_check(&out->names, error));
    TRY(buffer_check(&out->paths, error));
    if (!out->names.data)
        return 0;
    qsort(out->names.data, linked_files_count(out), sizeof(struct linked_name), compare_inodes);
    keep_those_that_lead_out(out);
    return 0;
}

const struct linked_name *linked_files_find(const struct linked_files *files, struct inode_id inode)
{
    return bsearch(&(struct linked_name){inode}, linked_files_at(files, 0), linked_files_count(files),
                   sizeof(struct linked_name), compare_inodes);
}

/* The command that wrote a read-only file had to change its mode too. */
static int open_to_write(int dir_fd, const char *name, mode_t mode)
{
    const int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = openat(dir_fd, name, flags);
    if (fd >= 0 || errno != EACCES || fs_chmod(dir_fd, name, mode | S_IRUSR | S_IWUSR) < 0)
        return fd;
    fd = openat(dir_fd, name, flags);
    int saved = errno;
    (void)fs_chmod(dir_fd, name, mode);
    errno = saved;
    return fd;
}

static int check_as_captured(int fd, const struct linked_name *name, struct tt_error *error)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_errno(error, "cannot examine it");
    struct content content = {0};
    if (S_ISREG(status.st_mode) && status.st_ino == name->inode.number &&
        birth_time_ns(fd) == name->inode.birth_ns)
        TRY(content_store_file(NULL, &(struct content_source){fd, &status}, &content, error));
    if (content_equal(content, name->state.content))
        return 0;
    return error_set(error, TT_CONFLICT, "it changed during the restore, and was left alone; try again");
}

static int discard(UNUSED void *context, UNUSED const void *bytes, UNUSED size_t size,
                   UNUSED struct tt_error *error)
{
    return 0;
}

static int write_in_place(struct archive *archive, int fd, struct content content, struct tt_error *error)
{
    /* Damage in the archive must show before the file is emptied. */
    TRY(content_read(archive, content, 0, content.size, (struct sink){discard}, error));
    if (ftruncate(fd, 0) < 0)
        return error_errno(error, "cannot write it");
    return content_write_file(archive, content, fd, -1, NULL, error);
}

static int rewrite(struct archive *archive, int root_fd, const char *path, const struct linked_name *name,
                   struct file_state state, struct stat *status_out, struct tt_error *error)
{
    AUTO_CLOSE int dir_fd = beneath_open_parent(root_fd, path, false, error);
    TRY(dir_fd);
    AUTO_CLOSE int fd = open_to_write(dir_fd, path_name(path), name->state.mode);
    if (fd < 0) {
        int code = error_errno(error, "cannot open it");
        error_append(error, "; delete it to restore it without its other links");
        return code;
    }
    TRY(check_as_captured(fd, name, error));
    if (!content_equal(state.content, name->state.content))
        TRY(write_in_place(archive, fd, state.content, error));
    if ((state.mode != name->state.mode && fchmod(fd, state.mode) < 0) || fstat(fd, status_out) < 0)
        return error_errno(error, "cannot set its mode");
    return close(take_fd(&fd)) < 0 ? error_errno(error, "cannot write it") : 0;
}

/* `status` is NULL if the file has not changed. */
static int update_scan(struct scan *scan, const char *path, struct file_state state,
                       const struct stat *status, struct tt_error *error)
{
    AUTO_FREE char *names = strdup(path);
    TRY(allocated(names, error));
    struct scan_folder *folder = scan->root;
    char *rest = names;
    struct scan_entry *item = scan_find(folder, strsep(&rest, "/"));
    for (; rest; item = scan_find(folder, strsep(&rest, "/")))
        folder = item->folder;
    item->time_in_place = true;
    if (!status)
        return 0;
    folder->stale = true;
    item->entry.content = state.content;
    item->entry.mode = state.mode;
    item->entry.mtime_ns = clock_from_timespec(status->st_mtim);
    item->stamp.ctime_ns = 0;
    return 0;
}

int linked_files_rewrite(struct archive *archive, int root_fd, struct scan *scan,
                         const struct linked_files *files, size_t index, struct file_state state,
                         struct tt_error *error)
{
    const struct linked_name *name = linked_files_at(files, index);
    const char *path = linked_files_path(files, index);
    struct stat status;
    bool differs = !file_state_equal(state, name->state);
    int code = differs ? rewrite(archive, root_fd, path, name, state, &status, error) : 0;
    if (code < 0)
        return error_prefix(error, code, "cannot undo the write through the hard link %s", path);
    for (size_t end = linked_files_next_inode(files, index); index < end; index++)
        TRY(update_scan(scan, linked_files_path(files, index), state, differs ? &status : NULL, error));
    return 0;
}
