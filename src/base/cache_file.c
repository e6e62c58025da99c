#include "base/cache_file.h"

#include "base/digest.h"
#include "base/fs.h"

void cache_seal(struct buffer *bytes)
{
    struct digest checksum = digest_of(buffer_text(bytes), bytes->size);
    buffer_add(bytes, &checksum, sizeof checksum);
}

bool cache_unseal(struct buffer *bytes)
{
    size_t size = bytes->size - DIGEST_SIZE;
    bool is_whole = !bytes->failed && bytes->size >= DIGEST_SIZE &&
                    memcmp(digest_of(bytes->data, size).bytes, bytes->data + size, DIGEST_SIZE) == 0;
    if (is_whole)
        buffer_truncate(bytes, size);
    else
        buffer_free(bytes);
    return is_whole;
}

bool cache_file_load(const char *path, struct buffer *out)
{
    struct stat status;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *bytes = fd >= 0 && fstat(fd, &status) == 0 ? buffer_extend(out, (size_t)status.st_size) : NULL;
    out->failed |= !bytes || fs_read_full(fd, bytes, out->size) != (ssize_t)out->size;
    return cache_unseal(out);
}

/* In place, since the checksum exposes a torn write; replacing the file would make ext4 flush it. */
bool cache_file_save(const char *path, struct buffer *bytes)
{
    cache_seal(bytes);
    AUTO_CLOSE int fd = bytes->failed ? -1 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 && fs_write_all(fd, bytes->data, bytes->size) == 0 &&
           ftruncate(fd, (off_t)bytes->size) == 0;
}

const char *cache_skip(struct cache_reader *reader, size_t size)
{
    if (size > reader->left)
        return NULL;
    reader->at += size;
    reader->left -= size;
    return reader->at - size;
}

bool cache_read(struct cache_reader *reader, void *out, size_t size)
{
    const char *bytes = cache_skip(reader, size);
    if (bytes)
        memcpy(out, bytes, size);
    return bytes != NULL;
}
