/* The file is a header, the first half of the cap, and a ring for the rest. Its writer holds a lock on it. */
#include "mounts/run/spool.h"

#include <endian.h>
#include <inttypes.h>

#include "base/fs.h"
#include "base/lock.h"
#include "base/text.h"

#define SPOOL_MAGIC "ttspool1"

enum {
    DATA_OFFSET = 4096,
    WRITER_LOCK_BYTE = 0,
    READ_CHUNK_BYTES = 256 * 1024,
    UTF8_PART_MAX_BYTES = 3,
};

/* Little-endian. */
struct header {
    char magic[8];
    uint64_t cap;
    uint64_t bytes;
    uint64_t claimed;
};

struct spool {
    int dir_fd;
    int fd; /* -1 while there is no file */
    char *name;
    bool is_writer;
    uint64_t cap;
    uint64_t bytes;   /* of the stream, written in full */
    uint64_t claimed; /* where the latest write would end: the ring may be overwritten up to there */
    struct hasher hasher;
};

static uint64_t head_size(const struct spool *spool)
{
    return spool->cap / 2;
}

static uint64_t ring_size(const struct spool *spool)
{
    return spool->cap - head_size(spool);
}

/* Where this position of the stream is kept, after DATA_OFFSET. */
static uint64_t place_of(const struct spool *spool, uint64_t position)
{
    if (position < spool->cap)
        return position;
    return head_size(spool) + (position - head_size(spool)) % ring_size(spool);
}

/* The first position after the head that the ring still holds, if the stream reaches `end`. */
static uint64_t tail_start(const struct spool *spool, uint64_t end)
{
    return end > spool->cap ? end - ring_size(spool) : head_size(spool);
}

int spool_create(int dir_fd, const char *name, uint64_t cap, struct spool **out, struct tt_error *error)
{
    CLEANUP(spool_free_p) struct spool *spool = malloc(sizeof *spool);
    TRY(allocated(spool, error));
    *spool = (struct spool){.dir_fd = dir_fd, .fd = -1, .name = strdup(name), .is_writer = true, .cap = cap};
    TRY(allocated(spool->name, error));
    hasher_start(&spool->hasher);
    *out = TAKE(spool);
    return 0;
}

int spool_open(int dir_fd, const char *name, uint64_t cap, struct spool **out, struct tt_error *error)
{
    CLEANUP(spool_free_p) struct spool *spool = NULL;
    TRY(spool_create(dir_fd, name, cap, &spool, error));
    spool->is_writer = false;
    spool->fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (spool->fd < 0 && errno != ENOENT)
        return error_errno(error, "cannot open the output file %s", name);
    *out = TAKE(spool);
    return 0;
}

static int write_header(const struct spool *spool)
{
    struct header header = {
        .cap = htole64(spool->cap), .bytes = htole64(spool->bytes), .claimed = htole64(spool->claimed)};
    memcpy(header.magic, SPOOL_MAGIC, sizeof header.magic);
    return fs_write_at(spool->fd, &header, sizeof header, 0);
}

static int read_header(struct spool *spool, struct tt_error *error)
{
    struct header header = {0};
    struct stat status;
    if (fs_read_at(spool->fd, &header, sizeof header, 0) < 0 || fstat(spool->fd, &status) < 0)
        return error_errno(error, "cannot read the output file %s", spool->name);
    if (header.bytes == 0)
        return 0;
    if (memcmp(header.magic, SPOOL_MAGIC, sizeof header.magic) != 0)
        return error_set(error, TT_DAMAGED, "the output file %s is damaged", spool->name);
    spool->cap = le64toh(header.cap);
    spool->bytes = le64toh(header.bytes);
    spool->claimed = GREATER(le64toh(header.claimed), spool->bytes);

    /* After a power cut, the header may tell of bytes that never reached the disk. */
    uint64_t stored = status.st_size > DATA_OFFSET ? (uint64_t)status.st_size - DATA_OFFSET : 0;
    if (stored < LESSER(spool->bytes, spool->cap))
        spool->bytes = LESSER(stored, tail_start(spool, spool->claimed));
    return 0;
}

static int write_data(const struct spool *spool, const char *bytes, uint64_t end)
{
    uint64_t position = spool->bytes;
    while (position < end && spool->cap > 0) {
        uint64_t place = place_of(spool, position);
        uint64_t size = LESSER(end - position, spool->cap - place);
        if (fs_write_at(spool->fd, bytes + (position - spool->bytes), size, DATA_OFFSET + place) < 0)
            return -1;
        /* Past the head, only the last turn of the ring is worth writing. */
        position = GREATER(position + size, tail_start(spool, end));
    }
    return 0;
}

static int create_file(struct spool *spool, struct tt_error *error)
{
    spool->fd = openat(spool->dir_fd, spool->name, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
                       S_IRUSR | S_IWUSR);
    if (spool->fd < 0)
        return error_errno(error, "cannot create the output file %s", spool->name);
    return lock_try(spool->fd, WRITER_LOCK_BYTE, LOCK_EXCLUSIVE, error);
}

int spool_write(struct spool *spool, const void *bytes, size_t size, struct tt_error *error)
{
    if (!spool->is_writer)
        return error_set(error, TT_INVALID, "the output file %s is open for reading only", spool->name);
    if (size == 0)
        return 0;
    if (spool->fd < 0)
        TRY(create_file(spool, error));

    /* Readers must learn that old bytes are going before they go. */
    uint64_t end = spool->bytes + size;
    spool->claimed = GREATER(spool->claimed, end);
    if ((end > spool->cap && write_header(spool) < 0) || write_data(spool, bytes, end) < 0)
        return error_errno(error, "cannot write the output file %s", spool->name);
    hasher_add(&spool->hasher, bytes, size);
    spool->bytes = end;
    return write_header(spool) < 0 ? error_errno(error, "cannot write the output file %s", spool->name) : 0;
}

/* Sends the stream's positions from `start` to `end`, and hashes them unless `hasher` is NULL. */
static int send_range(const struct spool *spool, uint64_t start, uint64_t end, struct sink sink,
                      struct hasher *hasher, struct tt_error *error)
{
    if (start >= end || spool->cap == 0)
        return 0;
    size_t chunk_size = LESSER(end - start, READ_CHUNK_BYTES);
    AUTO_FREE char *chunk = fs_new_block(chunk_size);
    TRY(allocated(chunk, error));
    while (start < end) {
        uint64_t place = place_of(spool, start);
        uint64_t unbroken = LESSER(end - start, spool->cap - place);
        size_t size = LESSER(unbroken, chunk_size);
        ssize_t got = fs_read_at(spool->fd, chunk, size, DATA_OFFSET + place);
        if (got < 0)
            return error_errno(error, "cannot read the output file %s", spool->name);
        if ((size_t)got < size)
            return error_set(error, TT_DAMAGED, "the output file %s is cut short", spool->name);
        if (hasher)
            hasher_add(hasher, chunk, size);
        TRY(sink_write(sink, chunk, size, error));
        start += size;
    }
    return 0;
}

/* A live writer could overtake a slow reader, so the ring is read from a copy. This makes one, in a file with
 * no name, and notes how far the writer got meanwhile. Returns the copy or a negative code. */
static int copy_ring(struct spool *spool, struct tt_error *error)
{
    struct digest_hex suffix;
    TRY(random_hex(16, &suffix, error));
    AUTO_FREE char *name = text_format("%s.%s", spool->name, suffix.text);
    TRY(allocated(name, error));
    AUTO_CLOSE int copy =
        openat(spool->dir_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (copy < 0 || unlinkat(spool->dir_fd, name, 0) < 0)
        return error_errno(error, "cannot copy the output file %s", spool->name);

    AUTO_FREE char *chunk = fs_new_block(READ_CHUNK_BYTES);
    TRY(allocated(chunk, error));
    uint64_t end = DATA_OFFSET + LESSER(spool->bytes, spool->cap);
    for (uint64_t at = DATA_OFFSET + head_size(spool); at < end; at += READ_CHUNK_BYTES) {
        ssize_t got = fs_read_at(spool->fd, chunk, LESSER(end - at, READ_CHUNK_BYTES), at);
        if (got < 0 || fs_write_at(copy, chunk, (size_t)got, at) < 0)
            return error_errno(error, "cannot copy the output file %s", spool->name);
    }
    struct spool later = *spool;
    TRY(read_header(&later, error));
    spool->claimed = later.claimed;
    return take_fd(&copy);
}

void spool_add_marker(struct buffer *out, uint64_t omitted)
{
    buffer_printf(out, "\n[... %" PRIu64 " bytes omitted ...]\n", omitted);
}

static int send_marker(uint64_t omitted, struct sink sink, struct tt_error *error)
{
    AUTO_BUFFER struct buffer marker = {0};
    spool_add_marker(&marker, omitted);
    TRY(buffer_check(&marker, error));
    return sink_write(sink, marker.data, marker.size, error);
}

/* Widens the gap between `*head` and `*tail`, so that it cuts no UTF-8 character in two. */
static int widen_gap(const struct spool *spool, const struct spool *ring, uint64_t *head, uint64_t *tail,
                     struct tt_error *error)
{
    AUTO_BUFFER struct buffer before = {0};
    AUTO_BUFFER struct buffer after = {0};
    TRY(send_range(spool, *head - LESSER(*head, UTF8_PART_MAX_BYTES), *head, buffer_sink(&before), NULL,
                   error));
    TRY(send_range(ring, *tail, *tail + LESSER(spool->bytes - *tail, UTF8_PART_MAX_BYTES),
                   buffer_sink(&after), NULL, error));
    *head -= utf8_unfinished_end(buffer_text(&before), before.size);
    *tail += utf8_orphaned_start(buffer_text(&after), after.size);
    return 0;
}

int spool_read(struct spool *spool, struct sink sink, struct spool_summary *summary_out,
               struct tt_error *error)
{
    AUTO_CLOSE int copy = -1;
    if (!spool->is_writer && spool->fd >= 0) {
        bool is_live = lock_is_held(spool->fd, WRITER_LOCK_BYTE);
        TRY(read_header(spool, error));
        if (is_live && spool->bytes > head_size(spool)) {
            copy = copy_ring(spool, error);
            TRY(copy);
        }
    }
    struct spool ring = *spool;
    ring.fd = copy >= 0 ? copy : spool->fd;
    uint64_t head = LESSER(spool->bytes, head_size(spool));
    uint64_t tail = LESSER(spool->bytes, tail_start(spool, spool->claimed));
    if (tail > head)
        TRY(widen_gap(spool, &ring, &head, &tail, error));
    uint64_t omitted = tail - head;

    /* The writer has hashed it all; a reader's hasher is still at its start. */
    struct hasher hasher = spool->hasher;
    struct hasher *rehash = spool->is_writer || omitted > 0 ? NULL : &hasher;
    TRY(send_range(spool, 0, head, sink, rehash, error));
    if (omitted > 0)
        TRY(send_marker(omitted, sink, error));
    TRY(send_range(&ring, tail, spool->bytes, sink, rehash, error));

    *summary_out = (struct spool_summary){.bytes = spool->bytes,
                                          .head = omitted > 0 ? head : spool->bytes,
                                          .omitted = omitted,
                                          .sha256_known = spool->is_writer || omitted == 0};
    if (summary_out->sha256_known)
        summary_out->sha256 = hasher_finish(&hasher);
    return 0;
}

void spool_remove(struct spool *spool)
{
    if (spool->fd >= 0)
        (void)unlinkat(spool->dir_fd, spool->name, 0);
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    cleanup_close(&spool->fd);
    free(spool->name);
    free(spool);
}
