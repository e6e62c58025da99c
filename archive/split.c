#include "archive/split.h"

enum {
    DEPTH_MAX = 16 /* twice what the largest object needs */
};

size_t split_first_part(const unsigned char *bytes, size_t size, size_t average)
{
    size_t least = average / 2;
    size_t most = LESSER(size, split_part_max(average));
    uint64_t limit = UINT64_MAX / least;
    /* Each byte is shifted out after 64 more. */
    uint64_t window = 0;
    for (size_t at = least - 64; at < most; at++) {
        window = (window << 1) + bytes[at] + 1;
        if (at >= least && window * UINT64_C(0x9e3779b97f4a7c15) < limit)
            return at + 1;
    }
    return most;
}

struct assembly {
    struct record_source source;
    struct codec *codec;
    struct digest id;
};

static int damaged(const struct assembly *assembly, struct tt_error *error)
{
    return error_set(error, TT_DAMAGED, "object %s is damaged in the archive", digest_hex(assembly->id).text);
}

static int decode(const struct assembly *assembly, struct digest id, int depth, struct buffer *out,
                  struct tt_error *error);

/* Appends an object that must be no longer than `room`, and not empty. */
static int add_part(const struct assembly *assembly, struct digest id, size_t room, int depth,
                    struct buffer *out, struct tt_error *error)
{
    size_t before = out->size;
    TRY(assembly->source.read(assembly->source.context, id, assembly->codec, error));
    TRY(decode(assembly, id, depth + 1, out, error));
    return out->size > before && out->size - before <= room ? 0 : damaged(assembly, error);
}

static int decode(const struct assembly *assembly, struct digest id, int depth, struct buffer *out,
                  struct tt_error *error)
{
    struct split split;
    if (!pack_decode_split(assembly->codec, id, &split))
        return pack_decode(assembly->codec, id, out, error);
    if (depth == DEPTH_MAX)
        return damaged(assembly, error);
    AUTO_BUFFER struct buffer list = {0};
    TRY(add_part(assembly, split.list, split.size, depth, &list, error));
    size_t start = out->size;
    for (size_t at = 0; at + DIGEST_SIZE <= list.size; at += DIGEST_SIZE) {
        struct digest part;
        memcpy(&part, list.data + at, sizeof part);
        TRY(add_part(assembly, part, start + split.size - out->size, depth, out, error));
    }
    bool is_sound = list.size % DIGEST_SIZE == 0 && out->size - start == split.size &&
                    digest_equal(digest_of(out->data + start, split.size), id);
    return is_sound ? 0 : damaged(assembly, error);
}

int split_decode(struct record_source source, struct codec *codec, struct digest id, struct buffer *out,
                 struct tt_error *error)
{
    return decode(&(struct assembly){source, codec, id}, id, 0, out, error);
}
