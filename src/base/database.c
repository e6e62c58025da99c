/* Opening, migrating and closing. */
#include "base/database.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/cancel.h"
#include "base/clock.h"
#include "base/database_internal.h"

#define BUSY_LIMIT_NS (600 * NS_PER_SECOND)

enum {
    LOG_KEPT_PAGES = 128,
    LOG_FULL_PAGES = 480,
    CHECKPOINT_COMMITS = 16,
    CANCEL_CHECK_INSTRUCTIONS = 1000,
    /* In the header of a database file. */
    USER_VERSION_OFFSET = 60,
    APPLICATION_ID_OFFSET = 68,
    HEADER_BYTES = 100,
};

sqlite3 *database_handle(struct database *database)
{
    return database->handle;
}

static const char *log_path(const struct database *database)
{
    return sqlite3_filename_wal(sqlite3_db_filename(database->handle, "main"));
}

static bool log_has_changed(struct database *database)
{
    struct stat status;
    if (!database->path[0] || stat(log_path(database), &status) < 0)
        return false;
    struct timespec before = database->log_changed;
    database->log_changed = status.st_mtim;
    return before.tv_sec != status.st_mtim.tv_sec || before.tv_nsec != status.st_mtim.tv_nsec;
}

/* SQLite's own handler soon sleeps 100 ms at a time, during which busier writers starve this one. The limit
 * is for a holder that has stopped: a long transaction keeps spilling pages into the log,
 * and is waited out. */
static int wait_while_busy(void *context, int tries)
{
    struct database *database = context;
    if (log_has_changed(database) || tries == 0)
        database->busy_since_ns = clock_monotonic_ns();
    struct timespec pause = clock_to_timespec(100 * NS_PER_US * LESSER(tries + 1, 40));
    (void)nanosleep(&pause, NULL);
    return clock_monotonic_ns() - database->busy_since_ns < BUSY_LIMIT_NS && cancel_check(NULL) == 0;
}

static int is_cancelled(UNUSED void *context)
{
    return cancel_check(NULL) < 0;
}

static int run_script(struct database *database, const char *sql, struct tt_error *error)
{
    /* A change of journal mode reports a busy database without asking the handler. */
    int result = SQLITE_OK;
    for (int tries = 0;; tries++) {
        errno = 0;
        result = sqlite3_exec(database->handle, sql, NULL, NULL, NULL);
        if ((result & 0xff) != SQLITE_BUSY || !wait_while_busy(database, tries))
            break;
    }
    return result == SQLITE_OK ? 0 : database_error(database, error);
}

/* SQLite settles for reading a file that it could not open to write, and the connection would stay so. */
static int check_opened(const struct database *database, struct tt_error *error)
{
    return errno == EMFILE || errno == ENFILE ? error_errno(error, "cannot open %s", database->path) : 0;
}

static int read_pragma(struct database *database, const char *sql, int64_t *out, struct tt_error *error)
{
    AUTO_CURSOR struct cursor cursor = {0};
    TRY(database_query(database, sql, NULL, &cursor, error));
    TRY(cursor_next(&cursor, error));
    TRY(check_opened(database, error));
    *out = cursor_integer(&cursor, 0);
    return 0;
}

static int64_t latest_version(const struct database_schema *schema)
{
    int64_t latest = 0;
    while (schema->migrations[latest].name)
        latest++;
    return latest;
}

static int refuse_newer(const struct database *database, int64_t version, int64_t latest,
                        struct tt_error *error)
{
    if (version <= latest)
        return 0;
    return error_set(error, TT_UNSUPPORTED,
                     "%s has format %lld, from a newer version, and this one reads up to %lld; upgrade, or "
                     "use another store",
                     database->path, (long long)version, (long long)latest);
}

/* Unlike a query, this leaves the write-ahead log and its index alone. It reads through SQLite's descriptor,
 * since closing another would drop this process's locks on the file. Other faults are left to queries. */
static int refuse_newer_header(struct database *database, const struct database_schema *schema,
                               struct tt_error *error)
{
    sqlite3_file *file = NULL;
    unsigned char header[HEADER_BYTES];
    if (sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_FILE_POINTER, &file) != SQLITE_OK ||
        !file->pMethods || file->pMethods->xRead(file, header, sizeof header, 0) != SQLITE_OK ||
        (int32_t)bytes_get(header + APPLICATION_ID_OFFSET, 4) != schema->application_id)
        return 0;
    return refuse_newer(database, (int32_t)bytes_get(header + USER_VERSION_OFFSET, 4), latest_version(schema),
                        error);
}

static int read_version(struct database *database, const struct database_schema *schema, int64_t *version_out,
                        struct tt_error *error)
{
    int64_t id = 0;
    TRY(read_pragma(database, "PRAGMA user_version", version_out, error));
    TRY(read_pragma(database, "PRAGMA application_id", &id, error));
    if (*version_out < 0 || (id != schema->application_id && (id != 0 || *version_out != 0)))
        return error_set(error, TT_DAMAGED, "%s is another program's database; move it away", database->path);
    return refuse_newer(database, *version_out, latest_version(schema), error);
}

static int migrate(struct database *database, const struct database_schema *schema, struct tt_error *error)
{
    int64_t latest = latest_version(schema);
    int64_t version = 0;
    TRY(read_version(database, schema, &version, error));
    TRY(run_script(database, database->path[0] ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = OFF",
                   error));
    if (version == latest)
        return 0;

    if (database->path[0])
        TRY(run_script(database, "PRAGMA journal_mode = WAL", error));
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(database, &transaction, error));
    /* Another process may have got there first. */
    TRY(read_version(database, schema, &version, error));
    bool is_upgrade = version > 0 && version < latest;
    for (; version < latest; version++)
        TRY(run_script(database, schema->migrations[version].data, error));
    char stamp[96];
    (void)snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                   schema->application_id, (int)latest);
    TRY(run_script(database, stamp, error));
    TRY(transaction_commit(&transaction, error));
    /* Older versions look for the new number in the file's header. This mode turns into the passive one if it
     * stops waiting for a writer. */
    ALLOW_CANCEL(false);
    return is_upgrade ? run_script(database, "PRAGMA wal_checkpoint(FULL)", error) : 0;
}

/* Whether closing, if this is the last connection, empties the write-ahead log into the file
 * and deletes it. */
static void set_tidy_on_close(sqlite3 *handle, bool tidy)
{
    sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !tidy, NULL);
}

static int connect_to(const char *path, int flags, struct database **out, struct tt_error *error)
{
    CLEANUP(database_close_p) struct database *database = calloc(1, sizeof *database);
    TRY(allocated(database, error));
    database->path = strdup(path);
    TRY(allocated(database->path, error));
    errno = 0;
    if (sqlite3_open_v2(path, &database->handle, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        return error_negative(database_error(database, error));
    TRY(check_opened(database, error));
    sqlite3_busy_handler(database->handle, wait_while_busy, database);
    sqlite3_progress_handler(database->handle, CANCEL_CHECK_INSTRUCTIONS, is_cancelled, NULL);
    sqlite3_wal_autocheckpoint(database->handle, 0);
    sqlite3_db_config(database->handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    *out = TAKE(database);
    return 0;
}

/* SQLite from 3.7.0 to 3.51.2 loses commits if a writer restarts the log after a passive checkpoint has read
 * the log's header ("The WAL-Reset Bug" in its wal.html). A reader that lasts as long as the checkpoint rules
 * that out, and delays no writer: if it uses the log, no one can restart the log; if it does not, it holds
 * the lock without which a checkpoint copies nothing. The other modes keep writers out by themselves, and the
 * checkpoint at a close happens only when no other connection is open. */
static void checkpoint(const struct database *database)
{
    CLEANUP(database_close_p) struct database *reader = NULL;
    if (!database->path[0] || connect_to(database->path, SQLITE_OPEN_READONLY, &reader, NULL) < 0)
        return;
    set_tidy_on_close(reader->handle, false);
    AUTO_CURSOR struct cursor snapshot = {0};
    if (database_query(reader, "PRAGMA user_version", NULL, &snapshot, NULL) == 0 &&
        cursor_next(&snapshot, NULL) > 0)
        (void)sqlite3_wal_checkpoint_v2(database->handle, "main", SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
}

/* The log stays between runs, which spares each short one four syncs. The next run must read it all again,
 * and a sync that makes it longer is slower, so it is kept short: once checkpointed, it starts again at this
 * connection's next commit, or goes when it closes. Large commits may fill more of it, so that they do not
 * each pay for a checkpoint. */
static int after_commit(void *context, sqlite3 *handle, UNUSED const char *name, int pages)
{
    struct database *database = context;
    database->commits_to_checkpoint -= database->commits_to_checkpoint > 0;
    if (pages >= (database->commits_to_checkpoint > 0 ? LOG_FULL_PAGES : LOG_KEPT_PAGES)) {
        checkpoint(database);
        database->commits_to_checkpoint = CHECKPOINT_COMMITS;
    }
    set_tidy_on_close(handle, pages >= LOG_KEPT_PAGES);
    return SQLITE_OK;
}

int database_open(const char *path, const struct database_schema *schema, struct database **out,
                  struct tt_error *error)
{
    CLEANUP(database_close_p) struct database *database = NULL;
    TRY(connect_to(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, &database, error));
    TRY(refuse_newer_header(database, schema, error));
    /* If the file is refused, a log that was there stays as it is, and one that was not goes again. */
    if (path[0] && access(log_path(database), F_OK) == 0)
        set_tidy_on_close(database->handle, false);
    TRY(migrate(database, schema, error));
    database->version = latest_version(schema);
    set_tidy_on_close(database->handle, false);
    sqlite3_wal_hook(database->handle, after_commit, database);
    if (path[0])
        TRY(run_script(database, "PRAGMA journal_size_limit = 2097152", error));
    *out = TAKE(database);
    return 0;
}

int database_open_read_only(const char *path, struct database **out, struct tt_error *error)
{
    return connect_to(path, SQLITE_OPEN_READONLY, out, error);
}

int database_refuse_newer(const char *path, const struct database_schema *schema, struct tt_error *error)
{
    CLEANUP(database_close_p) struct database *database = NULL;
    struct tt_error failure = {0};
    int code = connect_to(path, SQLITE_OPEN_READONLY, &database, &failure);
    if (code < 0)
        return code == TT_NO_MEMORY ? error_no_memory(error) : 0;
    return refuse_newer_header(database, schema, error);
}

int database_refuse_upgraded(struct database *database, struct tt_error *error)
{
    int64_t version = 0;
    if (database->version > 0)
        TRY(read_pragma(database, "PRAGMA user_version", &version, error));
    return refuse_newer(database, version, database->version, error);
}

void database_close(struct database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < database->cached_count; i++)
        sqlite3_finalize(database->cached[i].statement);
    sqlite3_finalize(database->rollback);
    sqlite3_close(database->handle);
    free(database->path);
    free(database);
}

void database_checkpoint(struct database *database)
{
    set_tidy_on_close(database->handle, true);
    checkpoint(database);
}

int database_shrink(struct database *database, uint64_t *freed_bytes, struct tt_error *error)
{
    int64_t unused = 0;
    int64_t pages = 0;
    int64_t page_bytes = 0;
    TRY(read_pragma(database, "PRAGMA freelist_count", &unused, error));
    TRY(read_pragma(database, "PRAGMA page_count", &pages, error));
    TRY(read_pragma(database, "PRAGMA page_size", &page_bytes, error));
    /* It rewrites the whole file, and writers wait meanwhile. */
    if (unused * 5 >= pages) {
        TRY(run_script(database, "VACUUM", error));
        *freed_bytes += (uint64_t)(unused * page_bytes);
    }
    database_checkpoint(database);
    return 0;
}
