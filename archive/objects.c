/* Putting and getting objects. */
#include "archive/archive.h"
#include "archive/split.h"
#include "archive/writer.h"
#include "base/fs.h"
#include "base/pool.h"

enum {
    JOINED_MAX_BYTES = 8 << 20
};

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

/* This and the next need the mutex. */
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
    return writer_commit(archive, error);
}

int archive_find(struct archive *archive, struct digest id, struct object *out, struct tt_error *error)
{
    *out = (struct object){id};
    if (digest_equal(id, digest_of("", 0)))
        return 1;
    HOLD(&archive->mutex);
    if (writer_has(archive, id))
        TRY(writer_commit(archive, error));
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
        if (writer_has(archive, id))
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
    int is_full = writer_append(archive, *id_out, &borrowed.codec->record, presence == UNREADABLE, error);
    pthread_mutex_unlock(&archive->mutex);
    TRY(is_full > 0 ? writer_write_full_block(archive, error) : is_full);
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
