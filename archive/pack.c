#include "archive/pack.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/fs.h"
#include "base/text.h"

/* A header: the magic, the object's size, the size as stored, the id. What is stored is a zstd frame if that
 * is smaller than the object, else the object itself. */
static const char magic[4] = {'\x89', 'T', 'T', '1'};
/* Here, what is stored is the id of the list of parts. */
static const char split_magic[4] = {'\x89', 'T', 'T', '2'};

enum {
    AT_SIZE = 4,
    AT_STORED = 8,
    AT_ID = 12,
    COMPRESSION_LEVEL = 1,
    COMPRESS_FROM_BYTES = 64,
    COMPRESS_LISTINGS_FROM_BYTES = 2048, /* they are mostly hashes */
};

struct pack_name pack_name(int64_t pack)
{
    struct pack_name name;
    (void)snprintf(name.text, sizeof name.text, "packs/%016" PRIx64 ".pack", (uint64_t)pack);
    return name;
}

int pack_new_id(int64_t *pack_out, struct tt_error *error)
{
    struct digest_hex random;
    TRY(random_hex(15, &random, error));
    *pack_out = strtoll(random.text, NULL, 16);
    return 0;
}

bool pack_parse_name(const char *file_name, int64_t *pack_out)
{
    if (strspn(file_name, "0123456789abcdef") != 16 || !text_equal(file_name + 16, ".pack"))
        return false;
    *pack_out = (int64_t)strtoull(file_name, NULL, 16);
    return true;
}

void codec_clear(struct codec *codec)
{
    ZSTD_freeCCtx(TAKE(codec->compressor));
    ZSTD_freeDCtx(TAKE(codec->decompressor));
    buffer_free(&codec->record);
}

static char *reset_record(struct codec *codec, size_t size)
{
    if (codec->record.failed)
        buffer_free(&codec->record);
    buffer_truncate(&codec->record, 0);
    return buffer_extend(&codec->record, size);
}

int pack_encode(struct codec *codec, struct digest id, const void *bytes, size_t size, bool is_listing,
                struct tt_error *error)
{
    if (size > OBJECT_MAX_BYTES)
        return error_set(error, TT_LIMIT, "an object of %zu bytes is too large for the archive", size);
    char *record = reset_record(codec, PACK_HEADER_BYTES + ZSTD_compressBound(size));
    TRY(allocated(record, error));

    size_t stored = size;
    if (size >= (is_listing ? COMPRESS_LISTINGS_FROM_BYTES : COMPRESS_FROM_BYTES)) {
        if (!codec->compressor)
            codec->compressor = ZSTD_createCCtx();
        TRY(allocated(codec->compressor, error));
        stored = ZSTD_compressCCtx(codec->compressor, record + PACK_HEADER_BYTES, ZSTD_compressBound(size),
                                   bytes, size, COMPRESSION_LEVEL);
    }
    if (ZSTD_isError(stored) || stored >= size) {
        stored = size;
        memcpy(record + PACK_HEADER_BYTES, bytes, size);
    }
    memcpy(record, magic, sizeof magic);
    bytes_put(record + AT_SIZE, size, 4);
    bytes_put(record + AT_STORED, stored, 4);
    memcpy(record + AT_ID, id.bytes, DIGEST_SIZE);
    buffer_truncate(&codec->record, PACK_HEADER_BYTES + stored);
    return 0;
}

/* The length of the record that starts with this header, or 0 if it is none. */
static uint64_t record_length(const char *header)
{
    uint64_t size = bytes_get(header + AT_SIZE, 4);
    uint64_t stored = bytes_get(header + AT_STORED, 4);
    bool is_known = memcmp(header, magic, sizeof magic) == 0 ||
                    (memcmp(header, split_magic, sizeof split_magic) == 0 && stored == DIGEST_SIZE);
    return is_known && size <= OBJECT_MAX_BYTES && stored <= size ? PACK_HEADER_BYTES + stored : 0;
}

static bool is_record_of(const struct codec *codec, const char *kind, struct digest id)
{
    const char *record = codec->record.data;
    return codec->record.size >= PACK_HEADER_BYTES && record_length(record) == codec->record.size &&
           memcmp(record, kind, sizeof magic) == 0 && memcmp(record + AT_ID, id.bytes, DIGEST_SIZE) == 0;
}

int pack_encode_split(struct codec *codec, struct digest id, struct split split, struct tt_error *error)
{
    char *record = reset_record(codec, PACK_SPLIT_BYTES);
    TRY(allocated(record, error));
    memcpy(record, split_magic, sizeof split_magic);
    bytes_put(record + AT_SIZE, split.size, 4);
    bytes_put(record + AT_STORED, DIGEST_SIZE, 4);
    memcpy(record + AT_ID, id.bytes, DIGEST_SIZE);
    memcpy(record + PACK_HEADER_BYTES, split.list.bytes, DIGEST_SIZE);
    return 0;
}

bool pack_decode_split(const struct codec *codec, struct digest id, struct split *out)
{
    if (!is_record_of(codec, split_magic, id))
        return false;
    out->size = bytes_get(codec->record.data + AT_SIZE, 4);
    memcpy(out->list.bytes, codec->record.data + PACK_HEADER_BYTES, DIGEST_SIZE);
    return true;
}

static int damaged(struct digest id, struct tt_error *error)
{
    return error_set(error, TT_DAMAGED, "object %s is damaged in the archive", digest_hex(id).text);
}

int pack_decode(struct codec *codec, struct digest id, struct buffer *out, struct tt_error *error)
{
    const char *record = codec->record.data;
    if (!is_record_of(codec, magic, id))
        return damaged(id, error);

    size_t size = bytes_get(record + AT_SIZE, 4);
    size_t stored = codec->record.size - PACK_HEADER_BYTES;
    char *bytes = buffer_extend(out, size);
    TRY(allocated(bytes, error));
    if (stored == size) {
        memcpy(bytes, record + PACK_HEADER_BYTES, size);
    } else {
        if (!codec->decompressor)
            codec->decompressor = ZSTD_createDCtx();
        TRY(allocated(codec->decompressor, error));
        if (ZSTD_decompressDCtx(codec->decompressor, bytes, size, record + PACK_HEADER_BYTES, stored) != size)
            return damaged(id, error);
    }
    return digest_equal(digest_of(bytes, size), id) ? 0 : damaged(id, error);
}

int pack_read(struct codec *codec, int fd, struct location location, struct tt_error *error)
{
    size_t length = LESSER(location.length, PACK_HEADER_BYTES + (uint64_t)OBJECT_MAX_BYTES);
    char *record = reset_record(codec, length);
    TRY(allocated(record, error));
    ssize_t got = fs_read_at(fd, record, length, location.offset);
    if (got < 0)
        return error_errno(error, "cannot read the archive's %s", pack_name(location.pack).text);
    buffer_truncate(&codec->record, (size_t)got);
    return 0;
}

/* Moves to the next header at or after location->offset. Returns 0 at the end of the pack. */
static int find_header(int fd, struct location *location, struct digest *id_out, struct tt_error *error)
{
    for (;;) {
        char block[4096];
        ssize_t got = fs_read_at(fd, block, sizeof block, location->offset);
        if (got < 0)
            return error_errno(error, "cannot read the archive's %s", pack_name(location->pack).text);
        if (got < PACK_HEADER_BYTES)
            return 0;
        for (ssize_t at = 0; at + PACK_HEADER_BYTES <= got; at++, location->offset++) {
            location->length = record_length(block + at);
            if (location->length > 0) {
                memcpy(id_out->bytes, block + at + AT_ID, DIGEST_SIZE);
                return 1;
            }
        }
    }
}

int pack_scan(int fd, int64_t pack, pack_record_fn on_record, pack_record_fn on_split, void *context,
              struct tt_error *error)
{
    CLEANUP(codec_clear) struct codec codec = {0};
    AUTO_BUFFER struct buffer object = {0};
    struct location location = {.pack = pack};
    struct digest id;
    int found = 0;
    while ((found = find_header(fd, &location, &id, error)) > 0) {
        TRY(pack_read(&codec, fd, location, error));
        if (on_split && pack_decode_split(&codec, id, &(struct split){0}))
            TRY(on_split(context, id, location, error));
        buffer_truncate(&object, 0);
        int code = pack_decode(&codec, id, &object, error);
        if (code == TT_DAMAGED) {
            location.offset++;
            continue;
        }
        TRY(code);
        TRY(on_record(context, id, location, error));
        location.offset += location.length;
    }
    return found;
}
