/* A file as UTF-8 text, a piece at a time: unpacked if it is gzip,
 * and converted if it is UTF-16 or UTF-32. */
#pragma once

#include "base/buffer.h"
#include "base/digest.h"
#include "base/encoding.h"

#define LOG_MAX_BYTES (UINT64_C(1) << 30)

struct text_source {
    int fd;               /* borrowed; read from its start, whatever its offset */
    uint64_t *bytes_used; /* counts towards LOG_MAX_BYTES, and is shared by the files of a folder */
    struct hasher hasher; /* of the file's own bytes */
    bool cut;             /* the gzip data ended early */

    uint64_t offset;
    struct gunzip *gunzip;
    struct buffer units; /* not yet converted */
    struct encoding encoding;
};

/* Set the first two members before. Declare it CLEANUP(text_source_free). */
int text_source_start(struct text_source *source, struct tt_error *error);
void text_source_free(struct text_source *source);

/* Appends some more text and returns 1, or returns 0 at the end. */
int text_source_read(struct text_source *source, struct buffer *out, struct tt_error *error);
