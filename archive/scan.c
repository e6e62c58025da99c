#include "archive/scan.h"

#include "base/cache_file.h"
#include "base/clock.h"
#include "base/fs.h"

/* The file never leaves this machine, so it holds the structs as they are in memory. */
struct saved_header {
    char tag[16];
    uint64_t generation;
};

#define COLLAPSED_BIT (UINT64_C(1) << 63)

struct saved_folder {
    uint64_t count; /* or COLLAPSED_BIT, with its offset */
    struct stamp stamp;
    struct snapshot snapshot;
};

/* Followed by the name with its NUL and, for a folder, by that folder. */
struct saved_entry {
    struct content content;
    struct stamp stamp;
    int64_t mtime_ns;
    int64_t birth_ns;
    uint64_t other_names;
    uint32_t name_size;
    uint16_t mode;
    uint8_t type;
    uint8_t omission;
};

static const char tag[16] = "stat cache 2\n";

const char *omission_reason(enum omission omission)
{
    switch (omission) {
    case OMITTED_SOCKET:
        return "socket";
    case OMITTED_FIFO:
        return "FIFO";
    case OMITTED_DEVICE:
        return "device";
    case OMITTED_UNREADABLE:
        return "unreadable";
    case OMITTED_UNSTEADY:
        return "kept changing type while being read";
    case OMITTED_TOO_LARGE:
        return "larger than 1 TiB";
    case OMITTED_TOO_DEEP:
        return "more than 512 folders deep";
    case OMITTED_TOO_MANY:
        return "more than 500,000 entries in the folder, or 5,000,000 in the tree";
    case OMITTED_LONG_NAME:
        return "a name of more than 255 bytes";
    case OMITTED_TREE_FULL:
        return "the tree would be larger than 4 TiB";
    case OMITTED_DISK_ERROR:
        return "unreadable (Input/output error)";
    case OMITTED_EXCLUDED:
        return "excluded";
    default:
        return "gone";
    }
}

int64_t stamp_horizon_now(void)
{
    /* The kernel stamps files with this clock, or a later one. */
    return clock_read_ns(CLOCK_REALTIME_COARSE);
}

struct stamp stamp_settled(struct stamp stamp, int64_t horizon_ns)
{
    /* Round numbers suggest a filesystem that counts in hundredths, or in steps of up to two seconds. */
    int64_t tick_ns = 0;
    if (stamp.ctime_ns % (10 * NS_PER_MS) == 0)
        tick_ns = stamp.ctime_ns % NS_PER_SECOND == 0 ? 2 * NS_PER_SECOND : 10 * NS_PER_MS;
    if (stamp.ctime_ns >= horizon_ns - tick_ns)
        stamp.ctime_ns = 0;
    return stamp;
}

struct stamp stamp_of(const struct stat *status)
{
    return (struct stamp){status->st_ino, clock_from_timespec(status->st_ctim)};
}

bool stamp_matches(struct stamp stamp, const struct stat *status)
{
    return stamp.ctime_ns != 0 && stamp.inode == status->st_ino &&
           stamp.ctime_ns == clock_from_timespec(status->st_ctim);
}

int64_t birth_time_ns(int fd)
{
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) < 0 || !(status.stx_mask & STATX_BTIME))
        return 0;
    return clock_from_timespec((struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec});
}

void scan_folder_free(struct scan_folder *folder)
{
    if (!folder)
        return;
    for (size_t i = 0; i < folder->count; i++)
        scan_folder_free(folder->entries[i].folder);
    free(folder->entries);
    free(folder->names);
    free(folder);
}

void scan_free(struct scan *scan)
{
    scan_folder_free(TAKE(scan->root));
    buffer_free(&scan->file);
    watcher_free(TAKE(scan->watcher));
    scan->unsaved = false;
    scan->unsaved_cost = 0;
}

static void forget_watched(struct scan_folder *folder)
{
    for (size_t i = 0; folder && i < folder->count; i++) {
        folder->entries[i].watched = NULL;
        forget_watched(folder->entries[i].folder);
    }
}

void scan_stop_watching(struct scan *scan)
{
    forget_watched(scan->root);
    watcher_free(TAKE(scan->watcher));
}

struct scan_totals scan_sum(struct scan_folder *folder)
{
    if (!folder || folder->totals.are_known)
        return folder ? folder->totals : (struct scan_totals){0};
    struct scan_totals totals = {true, .entries = folder->count};
    for (const struct scan_entry *item = folder->entries; item < folder->entries + folder->count; item++) {
        struct scan_totals inner = scan_sum(item->folder);
        totals.has_linked_files |= inner.has_linked_files || item->other_names > 0;
        totals.omissions |= item->entry.type == ENTRY_NONE ? 1U << item->omission : inner.omissions;
        totals.entries += inner.entries;
        totals.large_bytes += inner.large_bytes + scan_large_bytes(item->entry.content.size);
    }
    return folder->totals = totals;
}

static int compare_name(const void *name, const void *item)
{
    return strcmp(name, ((const struct scan_entry *)item)->entry.name);
}

struct scan_entry *scan_find(const struct scan_folder *folder, const char *name)
{
    if (!folder || folder->count == 0)
        return NULL;
    return bsearch(name, folder->entries, folder->count, sizeof *folder->entries, compare_name);
}

int scan_folder_from_tree(struct archive *archive, struct snapshot snapshot, int depth,
                          struct scan_folder **out, struct tt_error *error)
{
    CLEANUP(tree_free) struct tree tree = {0};
    TRY(tree_load(archive, snapshot, depth, &tree, error));
    struct scan_folder *folder = *out = calloc(1, sizeof *folder);
    TRY(allocated(folder, error));
    folder->entries = calloc(tree.count + 1, sizeof *folder->entries);
    TRY(allocated(folder->entries, error));
    for (; folder->count < tree.count; folder->count++)
        folder->entries[folder->count].entry = tree.entries[folder->count];
    folder->names = TAKE(tree.bytes.data);
    folder->snapshot = snapshot;
    return 0;
}

static void settle_stamps(struct scan_folder *folder, int64_t horizon_ns)
{
    for (size_t i = 0; i < folder->count; i++) {
        struct scan_entry *item = &folder->entries[i];
        item->stamp = stamp_settled(item->stamp, horizon_ns);
        if (item->folder)
            settle_stamps(item->folder, horizon_ns);
    }
}

void scan_settle(struct scan *scan, uint64_t generation, bool shows_writes)
{
    settle_stamps(scan->root, shows_writes ? stamp_horizon_now() : 0);
    scan->generation = generation;
    scan->unsaved = true;
}

static bool load_folder(struct cache_reader *reader, int depth, struct scan_folder **out)
{
    struct saved_folder saved;
    if (depth > TREE_DEPTH_MAX || !cache_read(reader, &saved, sizeof saved))
        return false;
    uint64_t collapsed_at = saved.count > COLLAPSED_BIT && depth > 0 ? saved.count - COLLAPSED_BIT : 0;
    saved.count = collapsed_at ? 0 : saved.count;
    if (saved.count > reader->left)
        return false;
    struct scan_folder *folder = *out = calloc(1, sizeof *folder);
    if (!folder || !(folder->entries = reallocarray(NULL, saved.count + 1, sizeof *folder->entries)))
        return false;
    folder->collapsed_at = collapsed_at;
    folder->stamp = saved.stamp;
    folder->snapshot = saved.snapshot;

    while (folder->count < saved.count) {
        struct saved_entry from;
        const char *name = cache_read(reader, &from, sizeof from) ? cache_skip(reader, from.name_size) : NULL;
        if (!name || from.name_size == 0 || name[from.name_size - 1] != '\0')
            return false;
        struct scan_entry *to = &folder->entries[folder->count++];
        *to = (struct scan_entry){.entry = {.name = name,
                                            .content = from.content,
                                            .mtime_ns = from.mtime_ns,
                                            .mode = from.mode,
                                            .type = from.type},
                                  .stamp = from.stamp,
                                  .birth_ns = from.birth_ns,
                                  .other_names = (uint32_t)from.other_names,
                                  .omission = from.omission};
        if (from.type != ENTRY_FOLDER)
            continue;
        if (!load_folder(reader, depth + 1, &to->folder))
            return false;
        to->entry.times = to->folder->snapshot.times;
    }
    return true;
}

bool scan_decode(struct scan *scan)
{
    struct cache_reader reader = {scan->file.data, scan->file.size};
    struct saved_header header;
    if (!cache_read(&reader, &header, sizeof header) || memcmp(header.tag, tag, sizeof tag) != 0)
        return false;
    scan->generation = header.generation;
    return load_folder(&reader, 0, &scan->root);
}

void scan_load(struct scan *scan, const char *path)
{
    scan_free(scan);
    if (!cache_file_load(path, &scan->file) || !scan_decode(scan))
        scan_free(scan);
}

static void save_folder(struct buffer *out, const struct scan_folder *folder)
{
    uint64_t count = folder->collapsed_at ? COLLAPSED_BIT | folder->collapsed_at : folder->count;
    struct saved_folder saved = {count, folder->stamp, folder->snapshot};
    buffer_add(out, &saved, sizeof saved);
    for (size_t i = 0; i < folder->count; i++) {
        const struct scan_entry *from = &folder->entries[i];
        const struct tree_entry *entry = &from->entry;
        struct saved_entry to = {entry->content, from->stamp,       entry->mtime_ns,
                                 from->birth_ns, from->other_names, (uint32_t)strlen(entry->name) + 1,
                                 entry->mode,    entry->type,       from->omission};
        buffer_add(out, &to, sizeof to);
        buffer_add(out, entry->name, to.name_size);
        if (entry->type == ENTRY_FOLDER)
            save_folder(out, from->folder);
    }
}

void scan_encode(const struct scan *scan, struct buffer *out)
{
    struct saved_header header = {.generation = scan->generation};
    memcpy(header.tag, tag, sizeof tag);
    buffer_add(out, &header, sizeof header);
    save_folder(out, scan->root);
}

void scan_save(struct scan *scan, const char *path)
{
    if (!scan->root || !scan->unsaved)
        return;
    AUTO_BUFFER struct buffer bytes = {0};
    scan_encode(scan, &bytes);
    if (!cache_file_save(path, &bytes))
        return;
    scan->unsaved = false;
    scan->unsaved_cost = 0;
}

bool scan_is_worth_saving(const struct scan *scan)
{
    return scan->unsaved_cost > 2 * sizeof(struct saved_entry) * scan_sum(scan->root).entries;
}

bool scan_has_omission(const struct scan *scan, enum omission omission)
{
    return scan_sum(scan->root).omissions >> omission & 1;
}

bool scan_has_omissions_from(const struct scan *scan, enum omission first)
{
    return scan_sum(scan->root).omissions >> first != 0;
}

struct skipped_walk {
    struct buffer path;
    scan_skipped_fn on_skipped;
    void *context;
};

static int walk_skipped(struct skipped_walk *walk, const struct scan_folder *folder, struct tt_error *error)
{
    size_t above = walk->path.size;
    for (size_t i = 0; i < folder->count; i++) {
        const struct scan_entry *item = &folder->entries[i];
        bool skipped = item->entry.type == ENTRY_NONE && item->omission > OMITTED_EXCLUDED;
        if (!skipped && scan_sum(item->folder).omissions >> OMITTED_SOCKET == 0)
            continue;
        buffer_add_text(&walk->path, item->entry.name);
        buffer_add_text(&walk->path, skipped ? "" : "/");
        TRY(buffer_check(&walk->path, error));
        TRY(skipped ? walk->on_skipped(walk->context, walk->path.data, item->omission, error)
                    : walk_skipped(walk, item->folder, error));
        buffer_truncate(&walk->path, above);
    }
    return 0;
}

int scan_each_skipped(const struct scan *scan, scan_skipped_fn on_skipped, void *context,
                      struct tt_error *error)
{
    struct skipped_walk walk = {{0}, on_skipped, context};
    int code = scan->root ? walk_skipped(&walk, scan->root, error) : 0;
    buffer_free(&walk.path);
    return code;
}
