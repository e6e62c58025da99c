/* The format of a pack: records, one after another, each an object with a header that describes it. */
#pragma once

#include <zstd.h>

#include "base/buffer.h"
#include "base/digest.h"

enum {
    PACK_HEADER_BYTES = 44,
    PACK_SPLIT_BYTES = PACK_HEADER_BYTES + DIGEST_SIZE, /* the length of every split record */
    OBJECT_MAX_BYTES = 256 << 20,
};

/* Where a record is. */
struct location {
    int64_t pack;
    uint64_t offset;
    uint64_t length;
};

struct pack_name {
    char text[32];
};

/* Relative to the archive's folder. */
struct pack_name pack_name(int64_t pack);
int pack_new_id(int64_t *pack_out, struct tt_error *error);
bool pack_parse_name(const char *file_name, int64_t *pack_out);

/* What one thread needs to encode and decode records. */
struct codec {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct buffer record;
    struct codec *next;
};

void codec_clear(struct codec *codec);

/* Leaves the object's record in codec->record. */
int pack_encode(struct codec *codec, struct digest id, const void *bytes, size_t size, bool is_listing,
                struct tt_error *error);
/* Appends the object in codec->record to `out`. TT_DAMAGED unless the record is sound and its
 * hash is `id`. */
int pack_decode(struct codec *codec, struct digest id, struct buffer *out, struct tt_error *error);

/* A record that stands for an object which is stored in parts; see split.h. */
struct split {
    size_t size;
    struct digest list;
};

int pack_encode_split(struct codec *codec, struct digest id, struct split split, struct tt_error *error);
/* Whether codec->record is a split record for `id`. Only its parts can show that it is sound. */
bool pack_decode_split(const struct codec *codec, struct digest id, struct split *out);

/* Reads a record into codec->record. */
int pack_read(struct codec *codec, int fd, struct location location, struct tt_error *error);

typedef int (*pack_record_fn)(void *context, struct digest id, struct location location,
                              struct tt_error *error);

/* Reports each sound record, passing over what a crash or damage left between them. What looks like a split
 * record goes to `on_split`, unless that is NULL. */
int pack_scan(int fd, int64_t pack, pack_record_fn on_record, pack_record_fn on_split, void *context,
              struct tt_error *error);
