/* Bytes of any length in the archive. Up to CHUNK_BYTES they are one object, and the id is their SHA-256.
 * Longer ones are cut into chunks of that size, and the id names the list of the chunks' ids. */
#pragma once

#include <sys/stat.h>

#include "archive/archive.h"
#include "base/progress.h"

enum {
    CHUNK_BYTES = 1 << 20
};

#define CONTENT_MAX_BYTES (UINT64_C(1) << 40)

struct content {
    struct digest id;
    uint64_t size;
};

static inline bool content_equal(struct content a, struct content b)
{
    return a.size == b.size && digest_equal(a.id, b.id);
}

/* Set `archive`, write to its sink, then finish. */
struct content_writer {
    struct archive *archive;
    struct buffer gathered; /* not yet stored */
    struct buffer ids;
    uint64_t size;
};

struct sink content_writer_sink(struct content_writer *writer);
int content_writer_finish(struct content_writer *writer, struct content *out, struct tt_error *error);
void content_writer_free(struct content_writer *writer);

int content_store(struct archive *archive, const void *bytes, size_t size, struct content *out,
                  struct tt_error *error);

struct content_source {
    int fd;
    const struct stat *status;
    struct progress *progress; /* may be NULL */
    int read_errno;            /* set if it is the file that failed, and not the archive */
};

/* Stores a regular file up to the size in its status, without reading its holes. With a NULL archive, it only
 * computes the id. */
int content_store_file(struct archive *archive, struct content_source *source, struct content *out,
                       struct tt_error *error);

/* Appends the ids of its chunks: its own id, if it has only one. */
int content_chunk_ids(struct archive *archive, struct content content, struct buffer *out,
                      struct tt_error *error);
/* What writing it out costs: its size, with each chunk of zeros, which becomes a hole, counted as its id. */
int content_weight(struct archive *archive, struct content content, uint64_t *bytes_out,
                   struct tt_error *error);
/* Returns 1 if two of its chunks are the same. */
int content_repeats(struct archive *archive, struct content content, struct tt_error *error);
/* Sends a range to the sink; less of it, if the content ends first. */
int content_read(struct archive *archive, struct content content, uint64_t offset, uint64_t length,
                 struct sink sink, struct tt_error *error);
int content_load(struct archive *archive, struct content content, struct buffer *out, struct tt_error *error);
/* Fills an empty file that is open for reading too, leaving holes for chunks of zeros. `twin_fd`, unless it
 * is -1, is a regular file that probably has the same bytes: a chunk that it really has is taken from there,
 * which is cheaper than unpacking it. */
int content_write_file(struct archive *archive, struct content content, int fd, int twin_fd,
                       struct progress *progress, struct tt_error *error);
