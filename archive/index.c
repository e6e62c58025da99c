#include "archive/index.h"

#include <stdio.h>

#include "archive/split.h"
#include "base/fs.h"
#include "base/lock.h"
#include "base/path.h"

extern const struct embedded index_migrations[];

static const struct database_schema schema = {0x54544958 /* "TTIX" */, index_migrations};

int index_find(struct database *index, struct digest id, struct location *out, struct tt_error *error)
{
    AUTO_CURSOR struct cursor cursor = {0};
    TRY(database_query(index, "SELECT pack, offset, length FROM objects WHERE id = ?1",
                       ARGS(ARG_BLOB(id.bytes, DIGEST_SIZE)), &cursor, error));
    int found = cursor_next(&cursor, error);
    if (found > 0)
        *out = (struct location){cursor_integer(&cursor, 0), (uint64_t)cursor_integer(&cursor, 1),
                                 (uint64_t)cursor_integer(&cursor, 2)};
    return found;
}

static int write_row(struct database *index, const char *sql, struct digest id, struct location location,
                     struct tt_error *error)
{
    return database_run(index, sql,
                        ARGS(ARG_BLOB(id.bytes, DIGEST_SIZE), ARG_INT(location.pack),
                             ARG_INT(location.offset), ARG_INT(location.length)),
                        error);
}

int index_add(struct database *index, struct digest id, struct location location, struct tt_error *error)
{
    return write_row(index, "INSERT OR IGNORE INTO objects VALUES (?1, ?2, ?3, ?4)", id, location, error);
}

int index_move(struct database *index, struct digest id, struct location location, struct tt_error *error)
{
    return write_row(index, "INSERT OR REPLACE INTO objects VALUES (?1, ?2, ?3, ?4)", id, location, error);
}

int index_remove(struct database *index, struct digest id, struct tt_error *error)
{
    return database_run(index, "DELETE FROM objects WHERE id = ?1", ARGS(ARG_BLOB(id.bytes, DIGEST_SIZE)),
                        error);
}

int index_set_pack(struct database *index, int64_t pack, uint64_t size, struct tt_error *error)
{
    return database_run(index, "INSERT OR REPLACE INTO packs VALUES (?1, ?2)",
                        ARGS(ARG_INT(pack), ARG_INT(size)), error);
}

int index_packs_below(struct database *index, uint64_t size, json_t **out, struct tt_error *error)
{
    return database_rows(index, "SELECT id FROM packs WHERE size < ?1 ORDER BY size DESC",
                         ARGS(ARG_INT(size)), out, error);
}

int index_add_share(struct database *index, const char *owner, uint64_t bytes, struct tt_error *error)
{
    return database_run(index,
                        "INSERT INTO shares VALUES (?1, ?2) ON CONFLICT DO UPDATE SET bytes = bytes + ?2",
                        ARGS(ARG_TEXT(owner), ARG_INT(bytes)), error);
}

int index_share(struct database *index, const char *owner, uint64_t *bytes_out, struct tt_error *error)
{
    AUTO_JSON json_t *row = NULL;
    TRY(database_row(index, "SELECT bytes FROM shares WHERE owner = ?1", ARGS(ARG_TEXT(owner)), &row, error));
    *bytes_out = (uint64_t)json_get_integer(row, "bytes");
    return 0;
}

struct candidate {
    struct digest id;
    struct location location;
    size_t size;
};

struct rebuild {
    struct database *index;
    int dir_fd;
    struct buffer splits; /* candidates: they are checked once all their parts can be found */
    struct codec codec;
};

static void rebuild_free(struct rebuild *rebuild)
{
    buffer_free(&rebuild->splits);
    codec_clear(&rebuild->codec);
}

static int read_at(const struct rebuild *rebuild, struct location location, struct codec *codec,
                   struct tt_error *error)
{
    AUTO_CLOSE int fd = openat(rebuild->dir_fd, pack_name(location.pack).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(error, "cannot read the archive's %s", pack_name(location.pack).text);
    return pack_read(codec, fd, location, error);
}

static int read_part(void *context, struct digest id, struct codec *codec, struct tt_error *error)
{
    const struct rebuild *rebuild = context;
    struct location location = {0};
    int found = index_find(rebuild->index, id, &location, error);
    TRY(found);
    return found ? read_at(rebuild, location, codec, error)
                 : error_set(error, TT_DAMAGED, "a part is missing");
}

static int add_record(void *context, struct digest id, struct location location, struct tt_error *error)
{
    return index_add(((struct rebuild *)context)->index, id, location, error);
}

static int note_split(void *context, struct digest id, struct location location, struct tt_error *error)
{
    struct rebuild *rebuild = context;
    struct split split;
    TRY(read_at(rebuild, location, &rebuild->codec, error));
    if (pack_decode_split(&rebuild->codec, id, &split))
        buffer_add(&rebuild->splits, &(struct candidate){id, location, split.size}, sizeof(struct candidate));
    return buffer_check(&rebuild->splits, error);
}

static int compare_sizes(const void *a, const void *b)
{
    size_t first = ((const struct candidate *)a)->size;
    size_t second = ((const struct candidate *)b)->size;
    return (first > second) - (first < second);
}

/* The smallest first, since one may be a part of another. */
static int add_splits(struct rebuild *rebuild, struct tt_error *error)
{
    struct candidate *all = (struct candidate *)rebuild->splits.data;
    size_t count = rebuild->splits.size / sizeof *all;
    if (count > 0)
        qsort(all, count, sizeof *all, compare_sizes);
    for (size_t i = 0; i < count; i++) {
        AUTO_BUFFER struct buffer object = {0};
        TRY(read_at(rebuild, all[i].location, &rebuild->codec, error));
        int code = split_decode((struct record_source){read_part, rebuild}, &rebuild->codec, all[i].id,
                                &object, error);
        if (code != TT_DAMAGED)
            TRY(code < 0 ? code : index_add(rebuild->index, all[i].id, all[i].location, error));
    }
    return 0;
}

static int add_pack(struct rebuild *rebuild, int64_t pack, struct tt_error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = openat(rebuild->dir_fd, pack_name(pack).text, O_RDONLY | O_CLOEXEC);
    /* A writer that was killed may have left records that were never synced. */
    if (fd < 0 || fstat(fd, &status) < 0 || fdatasync(fd) < 0)
        return error_errno(error, "cannot read the archive's %s", pack_name(pack).text);
    TRY(pack_scan(fd, pack, add_record, note_split, rebuild, error));
    return index_set_pack(rebuild->index, pack, (uint64_t)status.st_size, error);
}

static int fill_from_packs(const char *file, int dir_fd, struct tt_error *error)
{
    AUTO_STRLIST struct strlist names = {0};
    AUTO_CLOSE int packs_fd = fs_open_folder(dir_fd, "packs");
    if (packs_fd < 0 || fs_list(packs_fd, &names) < 0)
        return error_errno(error, "cannot list the archive's packs");

    CLEANUP(database_close_p) struct database *index = NULL;
    TRY(database_open(file, &schema, &index, error));
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(index, &transaction, error));
    CLEANUP(rebuild_free) struct rebuild rebuild = {index, dir_fd};
    for (size_t i = 0; i < names.count; i++) {
        int64_t pack = 0;
        if (pack_parse_name(names.items[i], &pack))
            TRY(add_pack(&rebuild, pack, error));
    }
    TRY(add_splits(&rebuild, error));
    TRY(transaction_commit(&transaction, error));
    /* The file is about to be renamed, and must not leave anything behind in its log. */
    return database_run(index, "PRAGMA wal_checkpoint(TRUNCATE)", NULL, error);
}

/* Builds it under another name, so that no one ever takes a part of it for the whole. */
static int build(const char *path, int dir_fd, struct tt_error *error)
{
    CLEANUP(lock_close) int lock_fd = lock_open(dir_fd, "index.lock", error);
    TRY(lock_fd);
    TRY(lock_wait(lock_fd, 0, LOCK_EXCLUSIVE, NULL, error));
    if (faccessat(dir_fd, "index.db", F_OK, 0) == 0)
        return 0;

    static const char *const stale[] = {"index.db-wal", "index.db-shm", "new.db", "new.db-wal", "new.db-shm"};
    for (size_t i = 0; i < COUNT_OF(stale); i++)
        (void)unlinkat(dir_fd, stale[i], 0);
    AUTO_FREE char *file = path_join(path, "new.db");
    TRY(allocated(file, error));
    TRY(fill_from_packs(file, dir_fd, error));
    (void)unlinkat(dir_fd, "new.db-wal", 0);
    (void)unlinkat(dir_fd, "new.db-shm", 0);
    /* Nothing else makes these names durable: the archive's own,
     * and that of a pack whose writer was killed. */
    TRY(fs_sync_folder(dir_fd, "..", error));
    TRY(fs_sync_folder(dir_fd, "packs", error));
    if (renameat(dir_fd, "new.db", dir_fd, "index.db") < 0)
        return error_errno(error, "cannot create the index in %s", path);
    return fs_sync_folder(dir_fd, ".", error);
}

int index_refuse_newer(const char *path, struct tt_error *error)
{
    AUTO_FREE char *file = path_join(path, "index.db");
    TRY(allocated(file, error));
    return database_refuse_newer(file, &schema, error);
}

int index_open(const char *path, int dir_fd, struct database **out, struct tt_error *error)
{
    if (faccessat(dir_fd, "index.db", F_OK, 0) < 0)
        TRY(build(path, dir_fd, error));
    AUTO_FREE char *file = path_join(path, "index.db");
    TRY(allocated(file, error));
    int code = database_open(file, &schema, out, error);
    if (code == TT_DAMAGED)
        error_append(error, ", or delete it: the packs will rebuild it");
    return code;
}
