#include "archive/tree.h"

#include <limits.h>

#include "base/attributes.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

/* A tree: its tag, then for each entry the type, the mode, the size, the id, and the name with a NUL.
 * Times: their tag, then for each entry the time and, for a folder, the id of its own times. */
static const char tree_tag[] = "tree 1\n";
static const char times_tag[] = "times 1\n";

enum {
    AT_MODE = 1,
    AT_SIZE = 3,
    AT_ID = 11,
    AT_NAME = AT_ID + DIGEST_SIZE,
    LINKS_MAX = 40,
};

void tree_free(struct tree *tree)
{
    free(tree->entries);
    buffer_free(&tree->bytes);
    *tree = (struct tree){0};
}

static bool entry_is_valid(const struct tree_entry *entry)
{
    size_t length = strlen(entry->name);
    if (length == 0 || length > NAME_MAX || strchr(entry->name, '/') || TEXT_IN(entry->name, ".", "..") ||
        (entry->mode & ~TREE_MODE_BITS))
        return false;
    if (entry->type == ENTRY_LINK)
        return entry->mode == 0777 && entry->content.size > 0 && entry->content.size < PATH_MAX;
    if (entry->type == ENTRY_FOLDER)
        return entry->content.size == 0;
    return entry->type == ENTRY_FILE && entry->content.size <= CONTENT_MAX_BYTES;
}

bool tree_parse(struct tree *tree, bool *out_of_memory)
{
    if (!text_starts_with(buffer_text(&tree->bytes), tree_tag))
        return false;
    const char *end = tree->bytes.data + tree->bytes.size;
    tree->entries = reallocarray(NULL, tree->bytes.size / (AT_NAME + 2) + 1, sizeof *tree->entries);
    *out_of_memory = !tree->entries;
    if (!tree->entries)
        return false;

    for (const char *at = tree->bytes.data + strlen(tree_tag); at < end;) {
        const char *name_end =
            end - at > AT_NAME ? memchr(at + AT_NAME, '\0', (size_t)(end - at - AT_NAME)) : NULL;
        if (!name_end)
            return false;
        struct tree_entry entry = {.name = at + AT_NAME,
                                   .type = (uint8_t)at[0],
                                   .mode = (uint16_t)bytes_get(at + AT_MODE, 2),
                                   .content.size = bytes_get(at + AT_SIZE, 8)};
        memcpy(&entry.content.id, at + AT_ID, DIGEST_SIZE);
        if (!entry_is_valid(&entry) ||
            (tree->count > 0 && strcmp(tree->entries[tree->count - 1].name, entry.name) >= 0))
            return false;
        tree->entries[tree->count++] = entry;
        at = name_end + 1;
    }
    return true;
}

static bool parse_times(struct tree *tree, const struct buffer *times)
{
    if (!text_starts_with(buffer_text(times), times_tag))
        return false;
    size_t at = strlen(times_tag);
    for (size_t i = 0; i < tree->count; i++) {
        struct tree_entry *entry = &tree->entries[i];
        size_t size = 8 + (entry->type == ENTRY_FOLDER ? DIGEST_SIZE : 0);
        if (times->size - at < size)
            return false;
        entry->mtime_ns = (int64_t)bytes_get(times->data + at, 8);
        memcpy(&entry->times, times->data + at + 8, size - 8);
        at += size;
    }
    return at == times->size;
}

int tree_load_without_times(struct archive *archive, struct digest id, int depth, struct tree *out,
                            struct tt_error *error)
{
    if (depth > TREE_DEPTH_MAX)
        return error_set(error, TT_DAMAGED, "a tree is more than %d folders deep", TREE_DEPTH_MAX);
    TRY(archive_get(archive, id, &out->bytes, error));
    bool out_of_memory = false;
    if (tree_parse(out, &out_of_memory))
        return 0;
    return out_of_memory ? error_no_memory(error)
                         : error_set(error, TT_DAMAGED, "object %s is not a sound tree", digest_hex(id).text);
}

int tree_load(struct archive *archive, struct snapshot snapshot, int depth, struct tree *out,
              struct tt_error *error)
{
    TRY(tree_load_without_times(archive, snapshot.tree, depth, out, error));
    AUTO_BUFFER struct buffer times = {0};
    TRY(archive_get(archive, snapshot.times, &times, error));
    if (!parse_times(out, &times))
        return error_set(error, TT_DAMAGED, "object %s does not hold the times of its tree",
                         digest_hex(snapshot.times).text);
    return 0;
}

static int compare_name(const void *name, const void *entry)
{
    return strcmp(name, ((const struct tree_entry *)entry)->name);
}

const struct tree_entry *tree_find(const struct tree *tree, const char *name)
{
    return tree->count ? bsearch(name, tree->entries, tree->count, sizeof *tree->entries, compare_name)
                       : NULL;
}

static void add_tags(struct tree_builder *builder)
{
    if (builder->tree.size > 0)
        return;
    buffer_add_text(&builder->tree, tree_tag);
    buffer_add_text(&builder->times, times_tag);
}

void tree_builder_add(struct tree_builder *builder, const struct tree_entry *entry)
{
    add_tags(builder);
    bytes_add(&builder->tree, entry->type, 1);
    bytes_add(&builder->tree, entry->mode, 2);
    bytes_add(&builder->tree, entry->content.size, 8);
    buffer_add(&builder->tree, &entry->content.id, DIGEST_SIZE);
    buffer_add(&builder->tree, entry->name, strlen(entry->name) + 1);
    bytes_add(&builder->times, (uint64_t)entry->mtime_ns, 8);
    if (entry->type == ENTRY_FOLDER)
        buffer_add(&builder->times, &entry->times, DIGEST_SIZE);
}

int tree_builder_finish(struct tree_builder *builder, struct archive *archive, struct snapshot *out,
                        struct tt_error *error)
{
    add_tags(builder);
    TRY(buffer_check(&builder->tree, error));
    TRY(buffer_check(&builder->times, error));
    TRY(archive_put_in_parts(archive, builder->tree.data, builder->tree.size, &out->tree, error));
    return archive_put_in_parts(archive, builder->times.data, builder->times.size, &out->times, error);
}

bool tree_is_tagged(const struct buffer *object)
{
    return text_starts_with(buffer_text(object), tree_tag) ||
           text_starts_with(buffer_text(object), times_tag);
}

void tree_builder_free(struct tree_builder *builder)
{
    buffer_free(&builder->tree);
    buffer_free(&builder->times);
}

int tree_replace(struct archive *archive, struct snapshot folder, const char *name,
                 const struct tree_entry *entry, struct snapshot *out, struct tt_error *error)
{
    CLEANUP(tree_free) struct tree tree = {0};
    TRY(tree_load(archive, folder, 0, &tree, error));
    CLEANUP(tree_builder_free) struct tree_builder builder = {0};
    size_t i = 0;
    for (; i < tree.count && strcmp(tree.entries[i].name, name) < 0; i++)
        tree_builder_add(&builder, &tree.entries[i]);
    if (entry)
        tree_builder_add(&builder, entry);
    for (; i < tree.count; i++)
        if (!text_equal(tree.entries[i].name, name))
            tree_builder_add(&builder, &tree.entries[i]);
    return tree_builder_finish(&builder, archive, out, error);
}

/* Walks a normalised path. At a link it stops, and gives the path to try instead. */
static int lookup_until_link(struct archive *archive, struct digest root, const char *path,
                             struct tree_entry *out, char **next_out, struct tt_error *error)
{
    *out = (struct tree_entry){.type = ENTRY_FOLDER, .content.id = root};
    int depth = 0;
    for (const char *at = path; *at; depth++) {
        size_t size = strcspn(at, "/");
        AUTO_FREE char *name = strndup(at, size);
        TRY(allocated(name, error));
        CLEANUP(tree_free) struct tree tree = {0};
        if (out->type == ENTRY_FOLDER)
            TRY(tree_load_without_times(archive, out->content.id, depth, &tree, error));
        const struct tree_entry *entry = tree_find(&tree, name);
        if (!entry)
            return error_set(error, TT_NOT_FOUND, "no such file");
        *out = *entry;
        out->name = NULL;
        if (entry->type == ENTRY_LINK) {
            AUTO_BUFFER struct buffer target = {0};
            TRY(content_load(archive, entry->content, &target, error));
            int kept = buffer_text(&target)[0] == '/' ? 0 : (int)(at - path);
            *next_out = text_format("%.*s%s%s", kept, path, buffer_text(&target), at + size);
            return allocated(*next_out, error);
        }
        at += size + (at[size] == '/');
    }
    return 0;
}

int tree_lookup(struct archive *archive, struct digest root, const char *path, struct tree_entry *out,
                struct tt_error *error)
{
    AUTO_FREE char *next = strdup(path);
    TRY(allocated(next, error));
    for (int links = 0; next; links++) {
        AUTO_FREE char *normal = path_normalise(next);
        TRY(allocated(normal, error));
        free(TAKE(next));
        if (normal[0] == '/' || path_within(normal, ".."))
            return error_set(error, TT_DENIED, "a link on the way leads out of the workspace");
        if (links > LINKS_MAX)
            return error_set(error, TT_INVALID, "its links form a loop");
        TRY(lookup_until_link(archive, root, normal, out, &next, error));
    }
    return 0;
}

static int create_link(struct archive *archive, const struct tree_entry *entry, int dir_fd, const char *name,
                       const struct timespec times[2], struct stat *status_out, struct tt_error *error)
{
    AUTO_BUFFER struct buffer target = {0};
    TRY(content_load(archive, entry->content, &target, error));
    if (symlinkat(buffer_text(&target), dir_fd, name) < 0 ||
        utimensat(dir_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0 ||
        (status_out && fstatat(dir_fd, name, status_out, AT_SYMLINK_NOFOLLOW) < 0))
        return error_errno(error, "cannot create the link");
    return 0;
}

/* -1 unless the folder has a regular file of the entry's name and size. */
static int open_twin(int twin_dir_fd, const struct tree_entry *entry)
{
    /* O_NONBLOCK: it may be a FIFO by now. */
    struct stat status;
    AUTO_CLOSE int fd =
        twin_dir_fd < 0 || entry->content.size == 0
            ? -1
            : openat(twin_dir_fd, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    bool likely = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                  (uint64_t)status.st_size == entry->content.size;
    return likely ? take_fd(&fd) : -1;
}

int entry_create(struct archive *archive, const struct tree_entry *entry, int dir_fd, const char *name,
                 int64_t mtime_ns, struct progress *progress, struct stat *status_out, struct tt_error *error)
{
    return entry_create_like(archive, entry, dir_fd, name, -1, mtime_ns, progress, status_out, error);
}

static int finish_file(int fd, const struct tree_entry *entry, const struct timespec times[2],
                       struct stat *status_out, struct tt_error *error)
{
    struct stat own;
    struct stat *status = status_out ? status_out : &own;
    if (futimens(fd, times) < 0 || fstat(fd, status) < 0)
        return error_errno(error, "cannot set its time");
    /* The umask has had its say. */
    if ((status->st_mode & ALLPERMS) != entry->mode && (fchmod(fd, entry->mode) < 0 || fstat(fd, status) < 0))
        return error_errno(error, "cannot set its mode");
    return 0;
}

int entry_create_like(struct archive *archive, const struct tree_entry *entry, int dir_fd, const char *name,
                      int twin_dir_fd, int64_t mtime_ns, struct progress *progress, struct stat *status_out,
                      struct tt_error *error)
{
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, clock_to_timespec(mtime_ns)};
    progress_add(progress, 1, 0);
    if (entry->type == ENTRY_LINK)
        return create_link(archive, entry, dir_fd, name, times, status_out, error);

    AUTO_CLOSE int fd = openat(dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, entry->mode);
    if (fd < 0)
        return error_errno(error, "cannot create it");
    AUTO_CLOSE int twin_fd = open_twin(twin_dir_fd, entry);
    TRY(content_write_file(archive, entry->content, fd, twin_fd, progress, error));
    TRY(finish_file(fd, entry, times, status_out, error));
    return close(take_fd(&fd)) < 0 ? error_errno(error, "cannot write it") : 0;
}

int entry_create_replacement(struct archive *archive, const struct tree_entry *entry, int dir_fd,
                             const char *name, int64_t mtime_ns, struct progress *progress,
                             struct tt_error *error)
{
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, clock_to_timespec(mtime_ns)};
    progress_add(progress, 1, 0);
    if (entry->type == ENTRY_LINK) {
        TRY(create_link(archive, entry, dir_fd, name, times, NULL, error));
        return attributes_inherit_link(name, dir_fd, entry->name) < 0
                   ? error_errno(error, "cannot keep its owner")
                   : 0;
    }
    AUTO_CLOSE int fd = openat(dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(error, "cannot create it");
    TRY(content_write_file(archive, entry->content, fd, -1, progress, error));
    if (attributes_inherit(fd, dir_fd, entry->name) < 0)
        return error_errno(error, "cannot keep its owner and extended attributes");
    TRY(finish_file(fd, entry, times, NULL, error));
    return close(take_fd(&fd)) < 0 ? error_errno(error, "cannot write it") : 0;
}
