#include "archive/content.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include "base/fs.h"
#include "base/pool.h"

enum {
    BATCH_CHUNKS = 8
};

/* The SHA-256 of CHUNK_BYTES zeros. */
static const struct digest zero_chunk = {{0x30, 0xe1, 0x49, 0x55, 0xeb, 0xf1, 0x35, 0x22, 0x66, 0xdc, 0x2f,
                                          0xf8, 0x06, 0x7e, 0x68, 0x10, 0x46, 0x07, 0xe7, 0x50, 0xab, 0xb9,
                                          0xd3, 0xb3, 0x65, 0x82, 0xb8, 0xaf, 0x90, 0x9f, 0xcb, 0x58}};

static int add_id(struct content_writer *writer, struct digest id, size_t size, struct tt_error *error)
{
    writer->size += size;
    if (writer->size > CONTENT_MAX_BYTES)
        return error_set(error, TT_LIMIT, "more than 1 TiB cannot be stored as one file");
    buffer_add(&writer->ids, &id, sizeof id);
    return buffer_check(&writer->ids, error);
}

static int put(struct archive *archive, const char *bytes, size_t size, struct digest *id_out,
               struct tt_error *error)
{
    if (archive)
        return archive_put(archive, bytes, size, id_out, error);
    *id_out = digest_of(bytes, size);
    return 0;
}

/* Stores one chunk of those that a writer has gathered. */
struct chunk_task {
    struct pool_task base;
    const struct content_writer *writer;
    size_t offset;
    struct content chunk;
};

static int run_chunk_task(struct pool *pool, struct pool_task *base, struct tt_error *error)
{
    struct chunk_task *task = (struct chunk_task *)base;
    const struct buffer *gathered = &task->writer->gathered;
    task->chunk.size = LESSER(gathered->size - task->offset, CHUNK_BYTES);
    for (size_t i = 1; task->offset == 0 && i * CHUNK_BYTES < gathered->size; i++) {
        task[i] = (struct chunk_task){{run_chunk_task}, task->writer, i * CHUNK_BYTES};
        pool_add(pool, &task[i].base);
    }
    return put(task->writer->archive, buffer_text(gathered) + task->offset, task->chunk.size, &task->chunk.id,
               error);
}

/* Several chunks are stored on all cores. */
static int store_gathered(struct content_writer *writer, struct tt_error *error)
{
    struct chunk_task tasks[BATCH_CHUNKS] = {{{run_chunk_task}, writer}};
    TRY(writer->gathered.size > CHUNK_BYTES ? pool_run(&tasks->base, error)
                                            : run_chunk_task(NULL, &tasks->base, error));
    buffer_truncate(&writer->gathered, 0);
    for (size_t i = 0; i < BATCH_CHUNKS && tasks[i].writer; i++)
        TRY(add_id(writer, tasks[i].chunk.id, tasks[i].chunk.size, error));
    return 0;
}

static int write_to_content(void *context, const void *bytes, size_t size, struct tt_error *error)
{
    struct content_writer *writer = context;
    const size_t batch_bytes = (size_t)BATCH_CHUNKS * CHUNK_BYTES;
    for (size_t done = 0; done < size;) {
        size_t part = LESSER(size - done, batch_bytes - writer->gathered.size);
        buffer_add(&writer->gathered, (const char *)bytes + done, part);
        TRY(buffer_check(&writer->gathered, error));
        done += part;
        if (writer->gathered.size == batch_bytes)
            TRY(store_gathered(writer, error));
    }
    return 0;
}

struct sink content_writer_sink(struct content_writer *writer)
{
    return (struct sink){write_to_content, writer};
}

int content_writer_finish(struct content_writer *writer, struct content *out, struct tt_error *error)
{
    if (writer->gathered.size > 0 || writer->ids.size == 0)
        TRY(store_gathered(writer, error));
    out->size = writer->size;
    if (writer->size > CHUNK_BYTES)
        return put(writer->archive, writer->ids.data, writer->ids.size, &out->id, error);
    memcpy(&out->id, buffer_text(&writer->ids), sizeof out->id);
    return 0;
}

void content_writer_free(struct content_writer *writer)
{
    buffer_free(&writer->gathered);
    buffer_free(&writer->ids);
}

int content_store(struct archive *archive, const void *bytes, size_t size, struct content *out,
                  struct tt_error *error)
{
    CLEANUP(content_writer_free) struct content_writer writer = {archive};
    TRY(write_to_content(&writer, bytes, size, error));
    return content_writer_finish(&writer, out, error);
}

/* Where the hole at `offset` ends; `offset` if there is none. */
static uint64_t find_data(int fd, uint64_t offset)
{
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? UINT64_MAX : offset;
    return (uint64_t)data;
}

int content_store_file(struct archive *archive, struct content_source *source, struct content *out,
                       struct tt_error *error)
{
    CLEANUP(content_writer_free) struct content_writer writer = {archive};
    uint64_t size = (uint64_t)source->status->st_size;
    bool sparse = (uint64_t)source->status->st_blocks * 512 < size;
    uint64_t hole_end = 0;
    bool zeros_stored = false;
    AUTO_FREE char *chunk = fs_new_block(LESSER(size + 1, CHUNK_BYTES));
    TRY(allocated(chunk, error));
    while (writer.size < size) {
        size_t wanted = LESSER(size - writer.size, CHUNK_BYTES);
        progress_add(source->progress, 0, wanted);
        if (sparse && wanted == CHUNK_BYTES && hole_end <= writer.size)
            hole_end = find_data(source->fd, writer.size);
        bool hole = wanted == CHUNK_BYTES && hole_end >= writer.size + CHUNK_BYTES;
        if (hole && zeros_stored) {
            TRY(add_id(&writer, zero_chunk, CHUNK_BYTES, error));
            continue;
        }
        ssize_t got = fs_read_at(source->fd, chunk, wanted, writer.size);
        if (got < 0) {
            source->read_errno = errno;
            return error_errno(error, "cannot read it");
        }
        if (got == 0)
            break;
        struct digest id;
        TRY(put(archive, chunk, (size_t)got, &id, error));
        TRY(add_id(&writer, id, (size_t)got, error));
        if ((size_t)got < CHUNK_BYTES)
            break;
        zeros_stored |= digest_equal(id, zero_chunk);
    }
    return content_writer_finish(&writer, out, error);
}

static int wrong_size(struct digest id, struct tt_error *error)
{
    return error_set(error, TT_DAMAGED, "object %s does not have the recorded size", digest_hex(id).text);
}

int content_chunk_ids(struct archive *archive, struct content content, struct buffer *out,
                      struct tt_error *error)
{
    if (content.size <= CHUNK_BYTES) {
        buffer_add(out, &content.id, sizeof content.id);
        return buffer_check(out, error);
    }
    size_t before = out->size;
    TRY(archive_get(archive, content.id, out, error));
    if (content.size > CONTENT_MAX_BYTES ||
        out->size - before != (content.size + CHUNK_BYTES - 1) / CHUNK_BYTES * DIGEST_SIZE)
        return wrong_size(content.id, error);
    return 0;
}

static struct digest id_at(const struct buffer *ids, uint64_t offset)
{
    struct digest id;
    memcpy(&id, buffer_text(ids) + offset / CHUNK_BYTES * DIGEST_SIZE, sizeof id);
    return id;
}

int content_weight(struct archive *archive, struct content content, uint64_t *bytes_out,
                   struct tt_error *error)
{
    AUTO_BUFFER struct buffer ids = {0};
    TRY(content_chunk_ids(archive, content, &ids, error));
    *bytes_out = 0;
    for (uint64_t offset = 0; offset < content.size; offset += CHUNK_BYTES)
        *bytes_out += digest_equal(id_at(&ids, offset), zero_chunk)
                          ? DIGEST_SIZE
                          : LESSER(content.size - offset, CHUNK_BYTES);
    return 0;
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, DIGEST_SIZE);
}

int content_repeats(struct archive *archive, struct content content, struct tt_error *error)
{
    AUTO_BUFFER struct buffer ids = {0};
    TRY(content_chunk_ids(archive, content, &ids, error));
    qsort(ids.data, ids.size / DIGEST_SIZE, DIGEST_SIZE, compare_ids);
    for (size_t at = DIGEST_SIZE; at < ids.size; at += DIGEST_SIZE)
        if (compare_ids(ids.data + at - DIGEST_SIZE, ids.data + at) == 0)
            return 1;
    return 0;
}

/* Replaces `out` with the chunk that starts at `offset`. */
static int load_chunk(struct archive *archive, struct content content, struct digest id, uint64_t offset,
                      struct buffer *out, struct tt_error *error)
{
    buffer_truncate(out, 0);
    TRY(archive_get(archive, id, out, error));
    return out->size == LESSER(content.size - offset, CHUNK_BYTES) ? 0 : wrong_size(id, error);
}

int content_read(struct archive *archive, struct content content, uint64_t offset, uint64_t length,
                 struct sink sink, struct tt_error *error)
{
    if (offset >= content.size)
        return 0;
    uint64_t end = offset + LESSER(length, content.size - offset);
    AUTO_BUFFER struct buffer ids = {0};
    AUTO_BUFFER struct buffer chunk = {0};
    TRY(content_chunk_ids(archive, content, &ids, error));
    while (offset < end) {
        size_t skip = offset % CHUNK_BYTES;
        TRY(load_chunk(archive, content, id_at(&ids, offset), offset - skip, &chunk, error));
        size_t part = LESSER(chunk.size - skip, end - offset);
        TRY(sink_write(sink, chunk.data + skip, part, error));
        offset += part;
    }
    return 0;
}

int content_load(struct archive *archive, struct content content, struct buffer *out, struct tt_error *error)
{
    return content_read(archive, content, 0, content.size, buffer_sink(out), error);
}

/* Whether the file has that chunk at `offset`; if so, it is in `out`. */
static bool read_if_same(int fd, struct content chunk, uint64_t offset, struct buffer *out)
{
    buffer_truncate(out, 0);
    char *bytes = fd < 0 ? NULL : buffer_extend(out, chunk.size);
    return bytes && fs_read_at(fd, bytes, chunk.size, offset) == (ssize_t)chunk.size &&
           digest_equal(digest_of(bytes, chunk.size), chunk.id);
}

/* Shares the twin's blocks, where the filesystem can. What that gives is not yet known to be right. */
static bool clone_twin(int fd, int twin_fd, const struct buffer *ids)
{
    return twin_fd >= 0 && !memmem(ids->data, ids->size, &zero_chunk, sizeof zero_chunk) &&
           ioctl(fd, FICLONE, twin_fd) == 0;
}

int content_write_file(struct archive *archive, struct content content, int fd, int twin_fd,
                       struct progress *progress, struct tt_error *error)
{
    AUTO_BUFFER struct buffer ids = {0};
    AUTO_BUFFER struct buffer bytes = {0};
    TRY(content_chunk_ids(archive, content, &ids, error));
    bool cloned = clone_twin(fd, twin_fd, &ids);
    bool ends_in_hole = false;
    for (uint64_t offset = 0; offset < content.size; offset += CHUNK_BYTES) {
        struct content chunk = {id_at(&ids, offset), LESSER(content.size - offset, CHUNK_BYTES)};
        progress_add(progress, 0, chunk.size);
        ends_in_hole = digest_equal(chunk.id, zero_chunk);
        if (ends_in_hole)
            continue;
        bool found = read_if_same(cloned ? fd : twin_fd, chunk, offset, &bytes);
        if (!found)
            TRY(load_chunk(archive, content, chunk.id, offset, &bytes, error));
        if (!(found && cloned) && fs_write_at(fd, bytes.data, bytes.size, offset) < 0)
            return error_errno(error, "cannot write it");
    }
    if ((ends_in_hole || cloned) && ftruncate(fd, (off_t)content.size) < 0)
        return error_errno(error, "cannot write it");
    return 0;
}
