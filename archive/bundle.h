/* The container of a bundle: plain files in a ustar archive, in one zstd frame with a checksum. Members pass
 * through memory one at a time, and their names never reach the filesystem. */
#pragma once

#include "base/buffer.h"

#define BUNDLE_MANIFEST "manifest.json" /* the first member */

struct bundle_writer;

int bundle_writer_new(struct sink target, struct bundle_writer **out, struct tt_error *error);
int bundle_writer_add(struct bundle_writer *writer, const char *name, const struct buffer *bytes,
                      struct tt_error *error);
int bundle_writer_finish(struct bundle_writer *writer, struct tt_error *error);
void bundle_writer_free(struct bundle_writer *writer);
DEFINE_CLEANUP(struct bundle_writer *, bundle_writer_free)

/* Returns 1 if the file starts with a zstd frame, as every bundle does. */
int bundle_is_likely(int fd, struct tt_error *error);

struct bundle_reader;

struct bundle_member {
    const char *name; /* borrowed until the next member */
    size_t size;
};

/* Reads a regular file from its start. `fd` is borrowed. */
int bundle_reader_new(int fd, struct bundle_reader **out, struct tt_error *error);
/* Returns 1 at a member; 0 at the end, once the checksum is right and nothing is found to follow. */
int bundle_reader_next(struct bundle_reader *reader, struct bundle_member *out, struct tt_error *error);
/* Replaces `out` with the member's bytes; TT_LIMIT, before any is read, if they are more than `most`. */
int bundle_reader_load(struct bundle_reader *reader, size_t most, struct buffer *out, struct tt_error *error);
void bundle_reader_free(struct bundle_reader *reader);
DEFINE_CLEANUP(struct bundle_reader *, bundle_reader_free)
