#include "archive/archive.h"

#define HASH_NONFATAL_OOM 1
/* The keys are hashes already. */
#define HASH_FUNCTION(key, length, hash) memcpy(&(hash), key, sizeof(hash))
#include <uthash.h>

#include "archive/index.h"
#include "archive/split.h"
#include "base/bytes.h"
#include "base/fs.h"
#include "base/lock.h"
#include "base/pool.h"

enum {
    PACK_FULL_BYTES = 256 << 20,
    WRITE_BLOCK_BYTES = 1 << 20,
    PENDING_MAX = 1 << 16,
    MANY_OBJECTS = 32,
    READERS_MAX = 64,
    JOINED_SLOTS = 4,
    JOINED_MAX_BYTES = 8 << 20,
};

/* Put, but not yet in the index. */
struct pending {
    struct digest id;
    struct location location;
    bool repairs; /* the index lists a damaged copy */
    UT_hash_handle hh;
};

/* The pack that this writer holds. */
struct writer {
    int fd;
    int64_t pack;
    uint64_t size; /* with what is still in `block` */
    bool is_new;
    int sync_errno; /* sticks: after a failed sync the kernel drops the pages, and the next sync succeeds */
    struct buffer block;
};

/* A split object that was read or written in this hold. A step reads a changed folder several times. */
struct joined {
    struct digest id;
    struct buffer bytes;
};

/* Records on their way to the pack. They have a mutex of their own, so that other threads go on meanwhile. */
struct full_block {
    pthread_mutex_t mutex;
    int fd; /* the writer's */
    int64_t pack;
    uint64_t offset;
    struct buffer bytes;
};

struct archive {
    char *path;
    int dir_fd;
    int lock_fd; /* byte 0 is gc's lock; the contents are `collections` */
    int holds;
    uint64_t collections;
    uint64_t generation;
    const char *owner;
    bool verifying;
    struct buffer withheld; /* sorted digests */
    struct full_block full_block;

    pthread_mutex_t mutex;  /* guards the rest */
    struct database *index; /* opened at its first use: a command that changes nothing has none */
    struct writer writer;
    struct pending *pending;
    struct codec *spare_codecs;
    struct {
        int64_t pack;
        int fd;
    } readers[READERS_MAX];
    size_t reader_count;
    struct joined joined[JOINED_SLOTS];
    size_t joined_count; /* ever: the oldest is replaced */
};

int archive_open(const char *path, struct archive **out, struct tt_error *error)
{
    CLEANUP(archive_close_p) struct archive *archive = malloc(sizeof *archive);
    TRY(allocated(archive, error));
    *archive = (struct archive){.path = strdup(path),
                                .dir_fd = -1,
                                .lock_fd = -1,
                                .full_block.mutex = PTHREAD_MUTEX_INITIALIZER,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .writer.fd = -1};
    TRY(allocated(archive->path, error));

    /* The index is opened at its first use, which may come after the caller has written elsewhere. */
    TRY(index_refuse_newer(path, error));
    TRY(fs_make_folders(AT_FDCWD, path, 0700, error));
    archive->dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (archive->dir_fd < 0)
        return error_errno(error, "cannot open %s", path);
    TRY(fs_make_folders(archive->dir_fd, "packs", 0700, error));
    archive->lock_fd = lock_open(archive->dir_fd, "gc.lock", error);
    TRY(archive->lock_fd);
    *out = TAKE(archive);
    return 0;
}

static void drop_writer(struct archive *archive)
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

void archive_close(struct archive *archive)
{
    if (!archive)
        return;
    database_close(archive->index);
    cleanup_close(&archive->lock_fd);
    cleanup_close(&archive->dir_fd);
    while (archive->spare_codecs) {
        struct codec *codec = archive->spare_codecs;
        archive->spare_codecs = codec->next;
        codec_clear(codec);
        free(codec);
    }
    buffer_free(&archive->withheld);
    free(archive->path);
    free(archive);
}

/* A stat cache can reach another store, beside its image. So the count of collections in the lock file is
 * mixed with that file's identity, which no other archive has, not even a copy of this one. */
static int read_generation(struct archive *archive, struct tt_error *error)
{
    unsigned char count[8] = {0};
    struct statx status;
    if (fs_read_at(archive->lock_fd, count, sizeof count, 0) < 0 ||
        statx(archive->lock_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME | STATX_MTIME, &status) < 0)
        return error_errno(error, "cannot read %s/gc.lock", archive->path);
    struct statx_timestamp made = status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_mtime;
    archive->collections = bytes_get(count, sizeof count);
    const uint64_t parts[] = {archive->collections, status.stx_ino, (uint64_t)made.tv_sec, made.tv_nsec};
    archive->generation = bytes_get(digest_of(parts, sizeof parts).bytes, sizeof archive->generation);
    return 0;
}

static int hold_in_mode(struct archive *archive, enum lock_mode mode, struct archive_hold *out,
                        struct tt_error *error)
{
    if (archive->holds == 0)
        TRY(lock_wait(archive->lock_fd, 0, mode, NULL, error));
    out->archive = archive;
    return archive->holds++ > 0 ? 0 : read_generation(archive, error);
}

int archive_hold(struct archive *archive, struct archive_hold *out, struct tt_error *error)
{
    return hold_in_mode(archive, LOCK_SHARED, out, error);
}

int archive_hold_alone(struct archive *archive, struct archive_hold *out, struct tt_error *error)
{
    return hold_in_mode(archive, LOCK_EXCLUSIVE, out, error);
}

void archive_release(struct archive_hold *hold)
{
    struct archive *archive = TAKE(hold->archive);
    if (!archive || --archive->holds > 0)
        return;
    drop_writer(archive);
    buffer_free(&archive->full_block.bytes);
    while (archive->reader_count > 0)
        close(archive->readers[--archive->reader_count].fd);
    for (size_t i = 0; i < JOINED_SLOTS; i++)
        buffer_free(&archive->joined[i].bytes);
    lock_release(archive->lock_fd, 0);
}

uint64_t archive_generation(const struct archive *archive)
{
    return archive->generation;
}

int archive_next_generation(struct archive *archive, struct tt_error *error)
{
    unsigned char stamp[8];
    bytes_put(stamp, archive->collections + 1, sizeof stamp);
    if (fs_write_at(archive->lock_fd, stamp, sizeof stamp, 0) < 0 || fdatasync(archive->lock_fd) < 0)
        return error_errno(error, "cannot write %s/gc.lock", archive->path);
    return read_generation(archive, error);
}

const char *archive_path(const struct archive *archive)
{
    return archive->path;
}

void archive_set_owner(struct archive *archive, const char *owner)
{
    archive->owner = owner;
}

void archive_set_verifying(struct archive *archive, bool verifying)
{
    archive->verifying = verifying;
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, DIGEST_SIZE);
}

int archive_withhold(struct archive *archive, const struct buffer *ids, struct tt_error *error)
{
    if (ids->size == 0)
        return 0;
    struct buffer *withheld = &archive->withheld;
    buffer_add(withheld, ids->data, ids->size);
    TRY(buffer_check(withheld, error));
    qsort(withheld->data, withheld->size / DIGEST_SIZE, DIGEST_SIZE, compare_ids);
    return 0;
}

void archive_withhold_none(struct archive *archive)
{
    buffer_free(&archive->withheld);
}

bool archive_withholds(const struct archive *archive, struct digest id)
{
    const struct buffer *withheld = &archive->withheld;
    return bsearch(&id, buffer_text(withheld), withheld->size / DIGEST_SIZE, DIGEST_SIZE, compare_ids) !=
           NULL;
}

const struct buffer *archive_withheld(const struct archive *archive)
{
    return &archive->withheld;
}

int archive_share(struct archive *archive, const char *owner, uint64_t *bytes_out, struct tt_error *error)
{
    if (!archive->index)
        TRY(index_open(archive->path, archive->dir_fd, &archive->index, error));
    return index_share(archive->index, owner, bytes_out, error);
}

struct borrowed_codec {
    struct archive *archive;
    struct codec *codec;
};

static struct borrowed_codec codec_borrow(struct archive *archive)
{
    HOLD(&archive->mutex);
    struct codec *codec = archive->spare_codecs;
    if (codec)
        archive->spare_codecs = codec->next;
    return (struct borrowed_codec){archive, codec ? codec : calloc(1, sizeof *codec)};
}

static void codec_return(struct borrowed_codec *borrowed)
{
    if (!borrowed->codec)
        return;
    HOLD(&borrowed->archive->mutex);
    borrowed->codec->next = borrowed->archive->spare_codecs;
    borrowed->archive->spare_codecs = borrowed->codec;
}

/* After a failure it stays, for the next attempt. */
static int write_full_block(struct archive *archive, struct tt_error *error)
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

/* The functions from here to archive_commit are called with the mutex held. */

/* Makes the writer's block the full one, once the last of those is written. Returns 1. */
static int start_next_block(struct archive *archive, struct tt_error *error)
{
    TRY(write_full_block(archive, error));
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
    return compare_ids(&a->id, &b->id);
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

static int commit(struct archive *archive, struct tt_error *error)
{
    if (!archive->pending)
        return 0;
    TRY(start_next_block(archive, error));
    TRY(write_full_block(archive, error));
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(sync_and_fill_index(archive, &transaction, error));
    TRY(transaction_commit(&transaction, error));
    drop_writer(archive);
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

static bool is_pending(struct archive *archive, struct digest id)
{
    struct pending *entry = NULL;
    HASH_FIND(hh, archive->pending, &id, sizeof id, entry);
    return entry != NULL;
}

/* Returns 1 if there is now a full block to write. */
static int append(struct archive *archive, struct digest id, const struct buffer *record, bool repairs,
                  struct tt_error *error)
{
    struct writer *writer = &archive->writer;
    if (is_pending(archive, id))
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
        return commit(archive, error);
    return writer->block.size >= WRITE_BLOCK_BYTES ? start_next_block(archive, error) : 0;
}

static int find_committed(struct archive *archive, struct digest id, struct location *out,
                          struct tt_error *error)
{
    if (!archive->index)
        TRY(index_open(archive->path, archive->dir_fd, &archive->index, error));
    return index_find(archive->index, id, out, error);
}

/* Returns the pack's descriptor. If there is no room to keep it, it is also left in `own_fd_out`. */
static int open_reader(struct archive *archive, int64_t pack, int *own_fd_out, struct tt_error *error)
{
    for (size_t i = 0; i < archive->reader_count; i++)
        if (archive->readers[i].pack == pack)
            return archive->readers[i].fd;

    int fd = openat(archive->dir_fd, pack_name(pack).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return error_set(error, TT_DAMAGED, "%s is missing from the archive", pack_name(pack).text);
    if (fd < 0)
        return error_errno(error, "cannot open %s/%s", archive->path, pack_name(pack).text);
    if (archive->reader_count == READERS_MAX) {
        *own_fd_out = fd;
    } else {
        archive->readers[archive->reader_count].pack = pack;
        archive->readers[archive->reader_count++].fd = fd;
    }
    return fd;
}

void archive_prepare(struct archive *archive)
{
    HOLD(&archive->mutex);
    if (!archive->index)
        (void)find_committed(archive, (struct digest){0}, &(struct location){0}, NULL);
}

int archive_commit(struct archive *archive, struct tt_error *error)
{
    HOLD(&archive->mutex);
    return commit(archive, error);
}

int archive_find(struct archive *archive, struct digest id, struct object *out, struct tt_error *error)
{
    *out = (struct object){id};
    if (digest_equal(id, digest_of("", 0)))
        return 1;
    HOLD(&archive->mutex);
    if (is_pending(archive, id))
        TRY(commit(archive, error));
    return find_committed(archive, id, &out->location, error);
}

static int read_record(struct archive *archive, struct object object, struct codec *codec,
                       struct tt_error *error)
{
    if (object.location.length == 0)
        return error_set(error, TT_DAMAGED, "object %s is missing from the archive",
                         digest_hex(object.id).text);
    AUTO_CLOSE int own_fd = -1;
    int fd = -1;
    {
        HOLD(&archive->mutex);
        fd = open_reader(archive, object.location.pack, &own_fd, error);
    }
    return fd < 0 ? fd : pack_read(codec, fd, object.location, error);
}

/* A part is never withheld, even if some file that is has the same bytes. */
static int read_part(void *archive, struct digest id, struct codec *codec, struct tt_error *error)
{
    struct object part;
    TRY(archive_find(archive, id, &part, error));
    return read_record(archive, part, codec, error);
}

static int read_object(struct archive *archive, struct object object, struct buffer *out,
                       struct tt_error *error)
{
    CLEANUP(codec_return) struct borrowed_codec borrowed = codec_borrow(archive);
    TRY(allocated(borrowed.codec, error));
    TRY(read_record(archive, object, borrowed.codec, error));
    return split_decode((struct record_source){read_part, archive}, borrowed.codec, object.id, out, error);
}

static void keep_joined(struct archive *archive, struct digest id, const void *bytes, size_t size)
{
    if (size <= split_part_max(SPLIT_PART_BYTES) || size > JOINED_MAX_BYTES)
        return;
    HOLD(&archive->mutex);
    struct joined *slot = &archive->joined[archive->joined_count++ % JOINED_SLOTS];
    slot->id = id;
    buffer_free(&slot->bytes);
    buffer_add(&slot->bytes, bytes, size);
}

static bool recall_joined(struct archive *archive, struct digest id, struct buffer *out)
{
    HOLD(&archive->mutex);
    for (const struct joined *slot = archive->joined; slot < archive->joined + JOINED_SLOTS; slot++) {
        if (slot->bytes.size > 0 && digest_equal(slot->id, id)) {
            buffer_add(out, slot->bytes.data, slot->bytes.size);
            return true;
        }
    }
    return false;
}

int archive_read(struct archive *archive, struct object object, struct buffer *out, struct tt_error *error)
{
    if (digest_equal(object.id, digest_of("", 0)))
        return 0;
    if (archive_withholds(archive, object.id))
        return error_set(error, TT_WITHHELD,
                         "its bytes were withheld from the bundle; import one that was exported "
                         "with " OPTION("with-secrets"));
    if (object.location.length != PACK_SPLIT_BYTES)
        return read_object(archive, object, out, error);
    if (recall_joined(archive, object.id, out))
        return buffer_check(out, error);
    size_t start = out->size;
    TRY(read_object(archive, object, out, error));
    keep_joined(archive, object.id, out->data + start, out->size - start);
    return 0;
}

int archive_get(struct archive *archive, struct digest id, struct buffer *out, struct tt_error *error)
{
    struct object object;
    TRY(archive_find(archive, id, &object, error));
    return archive_read(archive, object, out, error);
}

int archive_parts(struct archive *archive, struct object object, struct buffer *ids_out,
                  struct tt_error *error)
{
    if (object.location.length != PACK_SPLIT_BYTES)
        return 0;
    CLEANUP(codec_return) struct borrowed_codec borrowed = codec_borrow(archive);
    TRY(allocated(borrowed.codec, error));
    TRY(read_record(archive, object, borrowed.codec, error));
    AUTO_BUFFER struct buffer bytes = {0};
    struct split split;
    /* A split record that is damaged must not pass for one without parts. */
    if (!pack_decode_split(borrowed.codec, object.id, &split))
        return pack_decode(borrowed.codec, object.id, &bytes, error);
    struct object list;
    TRY(archive_find(archive, split.list, &list, error));
    buffer_add(ids_out, &split.list, sizeof split.list);
    return read_object(archive, list, ids_out, error);
}

enum presence {
    ABSENT = 0,
    PRESENT,
    UNREADABLE,
};

static int presence_of(struct archive *archive, struct digest id, struct tt_error *error)
{
    struct object object = {id};
    {
        HOLD(&archive->mutex);
        if (is_pending(archive, id))
            return PRESENT;
        int found = find_committed(archive, id, &object.location, error);
        if (found <= 0 || !archive->verifying)
            return found > 0 ? PRESENT : found;
    }
    AUTO_BUFFER struct buffer bytes = {0};
    struct tt_error failure;
    int code = read_object(archive, object, &bytes, &failure);
    if (code == TT_NO_MEMORY)
        return error_no_memory(error);
    return code == 0 ? PRESENT : UNREADABLE;
}

static int put(struct archive *archive, const void *bytes, size_t size, size_t part_bytes,
               struct digest *id_out, struct tt_error *error);

static int put_parts(struct archive *archive, const unsigned char *bytes, size_t size, size_t part_bytes,
                     struct digest *list_out, struct tt_error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    for (size_t at = 0, length = 0; at < size; at += length) {
        length = split_first_part(bytes + at, size - at, part_bytes);
        struct digest part;
        TRY(put(archive, bytes + at, length, 0, &part, error));
        buffer_add(&list, &part, sizeof part);
    }
    TRY(buffer_check(&list, error));
    return put(archive, list.data, list.size, SPLIT_LIST_PART_BYTES, list_out, error);
}

/* Parts come before the record that names them, so the index never lists an object without its parts.
 * Returns 1 unless it was there. */
static int put(struct archive *archive, const void *bytes, size_t size, size_t part_bytes,
               struct digest *id_out, struct tt_error *error)
{
    *id_out = digest_of(bytes, size);
    int presence = size == 0 ? PRESENT : presence_of(archive, *id_out, error);
    if (presence < 0 || presence == PRESENT)
        return LESSER(presence, 0);

    struct split split = {size};
    bool is_split = part_bytes > 0 && size > split_part_max(part_bytes) && size <= OBJECT_MAX_BYTES;
    if (is_split)
        TRY(put_parts(archive, bytes, size, part_bytes, &split.list, error));
    CLEANUP(codec_return) struct borrowed_codec borrowed = codec_borrow(archive);
    TRY(allocated(borrowed.codec, error));
    TRY(is_split ? pack_encode_split(borrowed.codec, *id_out, split, error)
                 : pack_encode(borrowed.codec, *id_out, bytes, size, part_bytes > 0, error));
    pthread_mutex_lock(&archive->mutex);
    int is_full = append(archive, *id_out, &borrowed.codec->record, presence == UNREADABLE, error);
    pthread_mutex_unlock(&archive->mutex);
    TRY(is_full > 0 ? write_full_block(archive, error) : is_full);
    return 1;
}

int archive_put(struct archive *archive, const void *bytes, size_t size, struct digest *id_out,
                struct tt_error *error)
{
    int stored = put(archive, bytes, size, 0, id_out, error);
    return LESSER(stored, 0);
}

int archive_put_in_parts(struct archive *archive, const void *bytes, size_t size, struct digest *id_out,
                         struct tt_error *error)
{
    int stored = put(archive, bytes, size, SPLIT_PART_BYTES, id_out, error);
    if (stored > 0)
        keep_joined(archive, *id_out, bytes, size);
    return LESSER(stored, 0);
}
