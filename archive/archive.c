#include "archive/archive.h"

#include "archive/writer.h"
#include "base/bytes.h"
#include "base/fs.h"
#include "base/lock.h"

int archive_open(const char *path, struct archive **out, struct tt_error *error)
{
    CLEANUP(archive_close_p) struct archive *archive = malloc(sizeof *archive);
    TRY(allocated(archive, error));
    *archive = (struct archive){.path = strdup(path),
                                .dir_fd = -1,
                                .lock_fd = -1,
                                .full_block.mutex = PTHREAD_MUTEX_INITIALIZER,
                                .mutex = PTHREAD_MUTEX_INITIALIZER,
                                .writer.fd = -1};
    TRY(allocated(archive->path, error));

    /* The index is opened at its first use, which may come after the caller has written elsewhere. */
    TRY(index_refuse_newer(path, error));
    TRY(fs_make_folders(AT_FDCWD, path, 0700, error));
    archive->dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (archive->dir_fd < 0)
        return error_errno(error, "cannot open %s", path);
    TRY(fs_make_folders(archive->dir_fd, "packs", 0700, error));
    archive->lock_fd = lock_open(archive->dir_fd, "gc.lock", error);
    TRY(archive->lock_fd);
    *out = TAKE(archive);
    return 0;
}

void archive_close(struct archive *archive)
{
    if (!archive)
        return;
    database_close(archive->index);
    cleanup_close(&archive->lock_fd);
    cleanup_close(&archive->dir_fd);
    while (archive->spare_codecs) {
        struct codec *codec = archive->spare_codecs;
        archive->spare_codecs = codec->next;
        codec_clear(codec);
        free(codec);
    }
    buffer_free(&archive->withheld);
    free(archive->path);
    free(archive);
}

/* A stat cache can reach another store, beside its image. So the count of collections in the lock file is
 * mixed with that file's identity, which no other archive has, not even a copy of this one. */
static int read_generation(struct archive *archive, struct tt_error *error)
{
    unsigned char count[8] = {0};
    struct statx status;
    if (fs_read_at(archive->lock_fd, count, sizeof count, 0) < 0 ||
        statx(archive->lock_fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME | STATX_MTIME, &status) < 0)
        return error_errno(error, "cannot read %s/gc.lock", archive->path);
    struct statx_timestamp made = status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_mtime;
    archive->collections = bytes_get(count, sizeof count);
    const uint64_t parts[] = {archive->collections, status.stx_ino, (uint64_t)made.tv_sec, made.tv_nsec};
    archive->generation = bytes_get(digest_of(parts, sizeof parts).bytes, sizeof archive->generation);
    return 0;
}

static int hold_in_mode(struct archive *archive, enum lock_mode mode, struct archive_hold *out,
                        struct tt_error *error)
{
    if (archive->holds == 0)
        TRY(lock_wait(archive->lock_fd, 0, mode, NULL, error));
    out->archive = archive;
    return archive->holds++ > 0 ? 0 : read_generation(archive, error);
}

int archive_hold(struct archive *archive, struct archive_hold *out, struct tt_error *error)
{
    return hold_in_mode(archive, LOCK_SHARED, out, error);
}

int archive_hold_alone(struct archive *archive, struct archive_hold *out, struct tt_error *error)
{
    return hold_in_mode(archive, LOCK_EXCLUSIVE, out, error);
}

void archive_release(struct archive_hold *hold)
{
    struct archive *archive = TAKE(hold->archive);
    if (!archive || --archive->holds > 0)
        return;
    writer_drop(archive);
    buffer_free(&archive->full_block.bytes);
    while (archive->reader_count > 0)
        close(archive->readers[--archive->reader_count].fd);
    for (size_t i = 0; i < JOINED_SLOTS; i++)
        buffer_free(&archive->joined[i].bytes);
    lock_release(archive->lock_fd, 0);
}

uint64_t archive_generation(const struct archive *archive)
{
    return archive->generation;
}

int archive_next_generation(struct archive *archive, struct tt_error *error)
{
    unsigned char stamp[8];
    bytes_put(stamp, archive->collections + 1, sizeof stamp);
    if (fs_write_at(archive->lock_fd, stamp, sizeof stamp, 0) < 0 || fdatasync(archive->lock_fd) < 0)
        return error_errno(error, "cannot write %s/gc.lock", archive->path);
    return read_generation(archive, error);
}

const char *archive_path(const struct archive *archive)
{
    return archive->path;
}

void archive_set_owner(struct archive *archive, const char *owner)
{
    archive->owner = owner;
}

void archive_set_verifying(struct archive *archive, bool verifying)
{
    archive->verifying = verifying;
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, DIGEST_SIZE);
}

int archive_withhold(struct archive *archive, const struct buffer *ids, struct tt_error *error)
{
    if (ids->size == 0)
        return 0;
    struct buffer *withheld = &archive->withheld;
    buffer_add(withheld, ids->data, ids->size);
    TRY(buffer_check(withheld, error));
    qsort(withheld->data, withheld->size / DIGEST_SIZE, DIGEST_SIZE, compare_ids);
    return 0;
}

void archive_withhold_none(struct archive *archive)
{
    buffer_free(&archive->withheld);
}

bool archive_withholds(const struct archive *archive, struct digest id)
{
    const struct buffer *withheld = &archive->withheld;
    return bsearch(&id, buffer_text(withheld), withheld->size / DIGEST_SIZE, DIGEST_SIZE, compare_ids) !=
           NULL;
}

const struct buffer *archive_withheld(const struct archive *archive)
{
    return &archive->withheld;
}

int archive_share(struct archive *archive, const char *owner, uint64_t *bytes_out, struct tt_error *error)
{
    if (!archive->index)
        TRY(index_open(archive->path, archive->dir_fd, &archive->index, error));
    return index_share(archive->index, owner, bytes_out, error);
}
