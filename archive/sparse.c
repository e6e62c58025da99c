/* The file is the offset of the root's record, and then records. Each is a size, and an encoded scan in which
 * the subfolders are collapsed. */
#include "archive/sparse.h"

#include "base/bytes.h"
#include "base/cache_file.h"
#include "base/fs.h"
#include "base/new_file.h"

enum {
    NUMBER_BYTES = 8
};

/* Returns its offset. */
static uint64_t add_record(struct buffer *out, const struct scan *scan)
{
    size_t at = out->size;
    AUTO_BUFFER struct buffer record = {0};
    scan_encode(scan, &record);
    cache_seal(&record);
    bytes_add(out, record.size, NUMBER_BYTES);
    buffer_add(out, record.data, record.size);
    out->failed |= record.failed;
    return at;
}

static void collapse(struct scan_folder *folder, struct buffer *out)
{
    uint64_t at = add_record(out, &(struct scan){folder});
    for (size_t i = 0; i < folder->count; i++)
        scan_folder_free(folder->entries[i].folder);
    folder->count = 0;
    folder->stamp = (struct stamp){0};
    folder->collapsed_at = at;
}

/* Returns whether the folder itself has to stay expanded. */
static bool collapse_subfolders(struct scan_folder *folder, const char *const *names, struct buffer *out)
{
    bool stays = false;
    for (const char *const *name = names; *name; name++)
        stays |= scan_find(folder, *name) != NULL;
    for (struct scan_entry *item = folder->entries; item < folder->entries + folder->count; item++) {
        if (item->entry.type == ENTRY_NONE || (item->folder && collapse_subfolders(item->folder, names, out)))
            stays = true;
        else if (item->folder)
            collapse(item->folder, out);
    }
    return stays;
}

/* The file is replaced, since other processes may be reading it. */
static int write_file(const struct buffer *bytes, const char *path, struct tt_error *error)
{
    CLEANUP(new_file_drop) struct new_file file = NEW_FILE_INIT;
    TRY(new_file_start(&file, AT_FDCWD, path, 0600, error));
    TRY(sink_write(new_file_sink(&file), bytes->data, bytes->size, error));
    return new_file_finish(&file, false, error);
}

void sparse_save(struct scan *scan, const char *const *names, const char *path)
{
    AUTO_BUFFER struct buffer bytes = {0};
    bytes_add(&bytes, 0, NUMBER_BYTES);
    (void)collapse_subfolders(scan->root, names, &bytes);
    uint64_t root_at = add_record(&bytes, scan);
    scan_free(scan);
    if (bytes.failed)
        return;
    bytes_put(bytes.data, root_at, NUMBER_BYTES);
    (void)write_file(&bytes, path, NULL);
}

/* 0 if there is none. */
static uint64_t read_number(int fd, uint64_t at)
{
    char bytes[NUMBER_BYTES];
    return fs_read_at(fd, bytes, sizeof bytes, at) == sizeof bytes ? bytes_get(bytes, sizeof bytes) : 0;
}

/* An offset of 0 means the root's record. */
static bool load_record(struct scan *scan, const char *path, uint64_t at)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return false;
    at = at ? at : read_number(fd, 0);
    uint64_t size = read_number(fd, at);
    char *bytes = size < (uint64_t)status.st_size ? buffer_extend(&scan->file, size) : NULL;
    return bytes && fs_read_at(fd, bytes, size, at + NUMBER_BYTES) == (ssize_t)size &&
           cache_unseal(&scan->file) && scan_decode(scan);
}

void sparse_load(struct scan *scan, const char *path)
{
    scan_free(scan);
    if (!load_record(scan, path, 0))
        scan_free(scan);
}

bool sparse_expand(struct scan_folder *folder, const char *path)
{
    if (!folder || !folder->collapsed_at)
        return true;
    CLEANUP(scan_free) struct scan part = {0};
    if (!path || !load_record(&part, path, folder->collapsed_at) ||
        !digest_equal(part.root->snapshot.tree, folder->snapshot.tree) ||
        !digest_equal(part.root->snapshot.times, folder->snapshot.times))
        return false;
    free(folder->entries);
    folder->entries = TAKE(part.root->entries);
    folder->names = TAKE(part.file.data);
    folder->count = part.root->count;
    part.root->count = 0;
    folder->stamp = part.root->stamp;
    folder->collapsed_at = 0;
    folder->totals.are_known = false;
    return true;
}

bool sparse_expand_all(struct scan_folder *folder, const char *path)
{
    if (!folder)
        return true;
    bool is_whole = sparse_expand(folder, path);
    for (size_t i = 0; i < folder->count; i++)
        is_whole &= sparse_expand_all(folder->entries[i].folder, path);
    if (!is_whole)
        folder->stale = true;
    return is_whole;
}
