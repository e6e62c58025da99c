#include "archive/index.h"

#include <stdio.h>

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

int index_add(struct database *index, struct digest id, struct location location, struct tt_error *error)
{
    return database_run(index, "INSERT OR REPLACE INTO objects VALUES (?1, ?2, ?3, ?4)",
                        ARGS(ARG_BLOB(id.bytes, DIGEST_SIZE), ARG_INT(location.pack),
                             ARG_INT(location.offset), ARG_INT(location.length)),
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

static int add_record(void *context, struct digest id, struct location location, struct tt_error *error)
{
    return index_add(context, id, location, error);
}

static int add_pack(struct database *index, int dir_fd, int64_t pack, struct tt_error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = openat(dir_fd, pack_name(pack).text, O_RDONLY | O_CLOEXEC);
    /* A writer that was killed may have left records that were never synced. */
    if (fd < 0 || fstat(fd, &status) < 0 || fdatasync(fd) < 0)
        return error_errno(error, "cannot read the archive's %s", pack_name(pack).text);
    TRY(pack_scan(fd, pack, add_record, index, error));
    return index_set_pack(index, pack, (uint64_t)status.st_size, error);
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
    for (size_t i = 0; i < names.count; i++) {
        int64_t pack = 0;
        if (pack_parse_name(names.items[i], &pack))
            TRY(add_pack(index, dir_fd, pack, error));
    }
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
