/* Files that only save time. Their SHA-256 follows the bytes, and one that is absent or torn reads as empty.
 */
#pragma once

#include "base/buffer.h"

/* Appends the SHA-256. */
void cache_seal(struct buffer *bytes);
/* Takes it off again. If it is wrong, frees the buffer and returns false. */
bool cache_unseal(struct buffer *bytes);

/* Into an empty buffer. */
bool cache_file_load(const char *path, struct buffer *out);
/* Seals the bytes. */
bool cache_file_save(const char *path, struct buffer *bytes);

/* Reading what was loaded. */
struct cache_reader {
    const char *at;
    size_t left;
};

/* NULL if there are not so many bytes. */
const char *cache_skip(struct cache_reader *reader, size_t size);
bool cache_read(struct cache_reader *reader, void *out, size_t size);
