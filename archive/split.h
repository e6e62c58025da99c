/* Objects that are stored in parts, so that versions which differ little share most of their bytes. The id is
 * still the hash of the whole object, so nothing above the archive can tell. Its record names the list of
 * the parts' ids. The parts and the list are objects themselves, and a long list is split again. */
#pragma once

#include "archive/pack.h"

enum {
    SPLIT_PART_BYTES = 2048, /* on average */
    SPLIT_LIST_PART_BYTES = 512,
};

/* No part is longer than this, and no object up to this size is split. */
static inline size_t split_part_max(size_t average)
{
    return 4 * average;
}

/* The length of the first part. The bytes just before a cut decide where it falls, so an insertion moves no
 * distant cut. `average` is a power of two. */
size_t split_first_part(const unsigned char *bytes, size_t size, size_t average);

struct record_source {
    /* Reads an object's record into codec->record; TT_DAMAGED if there is none. */
    int (*read)(void *context, struct digest id, struct codec *codec, struct tt_error *error);
    void *context;
};

/* As pack_decode, for a record of either kind. */
int split_decode(struct record_source source, struct codec *codec, struct digest id, struct buffer *out,
                 struct tt_error *error);
