#include "archive/writer.h"

#define HASH_NONFATAL_OOM 1
/* The keys are hashes already. */
#define HASH_FUNCTION(key, length, hash) memcpy(&(hash), key, sizeof(hash))
#include <uthash.h>

#include "base/fs.h"
#include "base/lock.h"
#include "base/pool.h"

enum {
    PACK_FULL_BYTES = 256 << 20,
    WRITE_BLOCK_BYTES = 1 << 20,
    PENDING_MAX = 1 << 16,
    MANY_OBJECTS = 32,
};

/* Put, but not yet in the index. */
struct pending {
    struct digest id;
    struct location location;
    bool repairs; /* the index lists a damaged copy */
    UT_hash_handle hh;
};

void writer_drop(struct archive *archive)
{
    struct pending *entry = archive->pending;
    HASH_CLEAR(hh, archive->pending);
    while (entry) {
        struct pending *next = entry->hh.next;
        free(entry);
        entry = next;
    }
    lock_close(&archive->writer.fd);
    buffer_free(&archive->writer.block);
}

int writer_write_full_block(struct archive *archive, struct tt_error *error)
{
    struct full_block *block = &archive->full_block;
    HOLD(&block->mutex);
    if (fs_write_at(block->fd, block->bytes.data, block->bytes.size, block->offset) < 0)
        return error_errno(error, "cannot write %s/%s", archive->path, pack_name(block->pack).text);
    /* Lets the disk work while the rest is compressed, so that the sync has little left to do. */
    if (block->bytes.size >= WRITE_BLOCK_BYTES)
        (void)sync_file_range(block->fd, (off_t)block->offset, (off_t)block->bytes.size,
                              SYNC_FILE_RANGE_WRITE);
    buffer_truncate(&block->bytes, 0);
    return 0;
}

/* Makes the writer's block the full one, once the last of those is written. Returns 1. */
static int start_next_block(struct archive *archive, struct tt_error *error)
{
    TRY(writer_write_full_block(archive, error));
    struct writer *writer = &archive->writer;
    struct full_block *block = &archive->full_block;
    HOLD(&block->mutex);
    struct buffer empty = block->bytes;
    block->bytes = writer->block;
    block->fd = writer->fd;
    block->pack = writer->pack;
    block->offset = writer->size - writer->block.size;
    writer->block = empty;
    return 1;
}

static int compare_pending(const struct pending *a, const struct pending *b)
{
    return memcmp(&a->id, &b->id, DIGEST_SIZE);
}

/* In the index's order, so that each of its pages is written once. */
static int list_pending(struct archive *archive, struct tt_error *error)
{
    HASH_SORT(archive->pending, compare_pending);
    uint64_t added = 0;
    for (const struct pending *entry = archive->pending; entry; entry = entry->hh.next) {
        TRY((entry->repairs ? index_move : index_add)(archive->index, entry->id, entry->location, error));
        added += entry->location.length;
    }
    return archive->owner ? index_add_share(archive->index, archive->owner, added, error) : 0;
}

static void *sync_pack(void *context)
{
    struct writer *writer = context;
    if (!writer->sync_errno && fdatasync(writer->fd) < 0)
        writer->sync_errno = errno;
    return NULL;
}

static int fill_index(struct archive *archive, struct transaction *out, struct tt_error *error)
{
    TRY(transaction_begin(archive->index, out, error));
    TRY(list_pending(archive, error));
    return index_set_pack(archive->index, archive->writer.pack, archive->writer.size, error);
}

/* Many objects are listed while the pack is synced. For a few, that would only make other writers wait. */
static int sync_and_fill_index(struct archive *archive, struct transaction *out, struct tt_error *error)
{
    struct writer *writer = &archive->writer;
    if (writer->is_new)
        TRY(fs_sync_folder(archive->dir_fd, "packs", error));
    pthread_t thread;
    bool overlaps =
        HASH_COUNT(archive->pending) >= MANY_OBJECTS && thread_start(&thread, sync_pack, writer, NULL) == 0;
    if (!overlaps)
        (void)sync_pack(writer);
    int code = overlaps || !writer->sync_errno ? fill_index(archive, out, error) : 0;
    if (overlaps)
        pthread_join(thread, NULL);
    errno = writer->sync_errno;
    return errno ? error_errno(error, "cannot sync %s/%s", archive->path, pack_name(writer->pack).text)
                 : code;
}

int writer_commit(struct archive *archive, struct tt_error *error)
{
    if (!archive->pending)
        return 0;
    TRY(start_next_block(archive, error));
    TRY(writer_write_full_block(archive, error));
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(sync_and_fill_index(archive, &transaction, error));
    TRY(transaction_commit(&transaction, error));
    writer_drop(archive);
    return 0;
}

/* Returns 1 if no one else holds the pack. It goes on from the file's end,
 * after whatever a crash left there. */
static int try_pack(struct archive *archive, int64_t pack, bool create, struct tt_error *error)
{
    int flags = O_WRONLY | O_CLOEXEC | (create ? O_CREAT | O_EXCL : 0);
    AUTO_CLOSE int fd = openat(archive->dir_fd, pack_name(pack).text, flags, 0600);
    if (fd < 0 && !create)
        return 0;
    if (fd < 0)
        return error_errno(error, "cannot create %s/%s", archive->path, pack_name(pack).text);
    int taken = lock_try(fd, 0, LOCK_EXCLUSIVE, error);
    if (taken <= 0)
        return taken;
    off_t size = lseek(fd, 0, SEEK_END);
    if (size < 0)
        return error_errno(error, "cannot seek in %s/%s", archive->path, pack_name(pack).text);
    archive->writer = (struct writer){take_fd(&fd), pack, (uint64_t)size, create};
    return 1;
}

static int choose_pack(struct archive *archive, struct tt_error *error)
{
    AUTO_JSON json_t *packs = NULL;
    TRY(index_packs_below(archive->index, PACK_FULL_BYTES, &packs, error));
    JSON_EACH(pack, packs) {
        int taken = try_pack(archive, json_get_integer(pack, "id"), false, error);
        if (taken != 0)
            return LESSER(taken, 0);
    }
    int64_t fresh = 0;
    TRY(pack_new_id(&fresh, error));
    int taken = try_pack(archive, fresh, true, error);
    return taken == 0 ? error_set(error, TT_SYSTEM, "a new pack in %s is locked", archive->path)
                      : LESSER(taken, 0);
}

bool writer_has(struct archive *archive, struct digest id)
{
    struct pending *entry = NULL;
    HASH_FIND(hh, archive->pending, &id, sizeof id, entry);
    return entry != NULL;
}

int writer_append(struct archive *archive, struct digest id, const struct buffer *record, bool repairs,
                  struct tt_error *error)
{
    struct writer *writer = &archive->writer;
    if (writer_has(archive, id))
        return 0;
    if (writer->fd < 0)
        TRY(choose_pack(archive, error));

    struct location location = {writer->pack, writer->size, record->size};
    buffer_add(&writer->block, record->data, record->size);
    TRY(buffer_check(&writer->block, error));
    writer->size += record->size;

    struct pending *entry = malloc(sizeof *entry);
    TRY(allocated(entry, error));
    *entry = (struct pending){id, location, repairs};
    HASH_ADD(hh, archive->pending, id, sizeof id, entry);
    if (!entry->hh.tbl) {
        free(entry);
        return error_no_memory(error);
    }
    if (writer->size >= PACK_FULL_BYTES || HASH_COUNT(archive->pending) >= PENDING_MAX)
        return writer_commit(archive, error);
    return writer->block.size >= WRITE_BLOCK_BYTES ? start_next_block(archive, error) : 0;
}
