#include "base/database.h"
#include "base/pool.h"
#include "support.h"

static const char first_sql[] = "CREATE TABLE notes(text TEXT) STRICT";
static const char second_sql[] = "ALTER TABLE notes ADD COLUMN rank INTEGER DEFAULT 7";
static const char broken_sql[] = "DELETE FROM notes; DROP TABLE absent";

static const struct database_schema version_1 = {42, (const struct embedded[]){{"1", 0, first_sql}, {0}}};
static const struct database_schema version_2 = {
    42, (const struct embedded[]){{"1", 0, first_sql}, {"2", 0, second_sql}, {0}}};
static const struct database_schema broken = {
    42, (const struct embedded[]){{"1", 0, first_sql}, {"2", 0, second_sql}, {"3", 0, broken_sql}, {0}}};
static const struct database_schema foreign = {43, (const struct embedded[]){{"1", 0, first_sql}, {0}}};

static struct database *open_as(const struct database_schema *schema)
{
    struct database *database = NULL;
    assert_int_equal(database_open("test.db", schema, &database, NULL), 0);
    return database;
}

static int try_opening(const struct database_schema *schema, struct tt_error *error)
{
    CLEANUP(database_close_p) struct database *database = NULL;
    return database_open("test.db", schema, &database, error);
}

static int add_note(struct database *database, const char *text)
{
    return database_run(database, "INSERT INTO notes(text) VALUES (?1)", ARGS(ARG_TEXT(text)), NULL);
}

static void create_with_a_note(void)
{
    CLEANUP(database_close_p) struct database *database = open_as(&version_1);
    assert_int_equal(add_note(database, "it's kept"), 0);
}

static void assert_rows(struct database *database, const char *sql, const char *expected)
{
    AUTO_JSON json_t *rows = NULL;
    assert_int_equal(database_rows(database, sql, NULL, &rows, NULL), 0);
    assert_new_string(tt_value_to_json(json_to_value(rows)), expected);
}

static void a_new_database_is_durable(UNUSED void **state)
{
    CLEANUP(database_close_p) struct database *database = open_as(&version_2);
    assert_rows(database, "PRAGMA journal_mode", "[{\"journal_mode\":\"wal\"}]");
    assert_rows(database, "PRAGMA synchronous", "[{\"synchronous\":2}]");
    assert_rows(database, "PRAGMA user_version", "[{\"user_version\":2}]");
}

static void a_migration_keeps_the_rows(UNUSED void **state)
{
    create_with_a_note();
    CLEANUP(database_close_p) struct database *database = open_as(&version_2);
    assert_rows(database, "SELECT * FROM notes", "[{\"text\":\"it's kept\",\"rank\":7}]");
}

static void a_failed_migration_changes_nothing(UNUSED void **state)
{
    create_with_a_note();
    assert_true(try_opening(&broken, NULL) < 0);
    CLEANUP(database_close_p) struct database *database = open_as(&version_1);
    assert_rows(database, "SELECT * FROM notes", "[{\"text\":\"it's kept\"}]");
}

static void newer_foreign_and_damaged_files_are_refused(UNUSED void **state)
{
    struct tt_error error = {0};
    assert_int_equal(try_opening(&version_2, NULL), 0);
    assert_int_equal(try_opening(&version_1, &error), TT_UNSUPPORTED);
    assert_mentions(&error, "newer version");
    assert_int_equal(try_opening(&foreign, NULL), TT_DAMAGED);
    /* A refusal leaves the log, which would stand in for the header. */
    assert_int_equal(unlink("test.db-wal"), 0);
    write_text("test.db", "These are words, and they are not the header of a database.");
    assert_int_equal(try_opening(&version_1, &error), TT_DAMAGED);
    assert_mentions(&error, "test.db");
}

static void an_upgrade_stops_those_who_opened_it_before(UNUSED void **state)
{
    CLEANUP(database_close_p) struct database *older = open_as(&version_1);
    assert_int_equal(database_refuse_upgraded(older, NULL), 0);
    assert_int_equal(database_refuse_newer("test.db", &version_1, NULL), 0);
    CLEANUP(database_close_p) struct database *newer = open_as(&version_2);
    assert_int_equal(database_refuse_newer("test.db", &version_1, NULL), TT_UNSUPPORTED);
    CLEANUP(transaction_end) struct transaction transaction = {0};
    assert_int_equal(transaction_begin(older, &transaction, NULL), TT_UNSUPPORTED);
    assert_int_equal(add_note(newer, "the write lock is free again"), 0);
}

static void *open_and_add(void *code_out)
{
    CLEANUP(database_close_p) struct database *database = NULL;
    int code = database_open("test.db", &version_2, &database, NULL);
    *(int *)code_out = code < 0 ? code : add_note(database, "mine");
    return NULL;
}

static void many_can_be_the_first_to_open(UNUSED void **state)
{
    pthread_t threads[6] = {0};
    int codes[COUNT_OF(threads)] = {0};
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(thread_start(&threads[i], open_and_add, &codes[i], NULL), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(codes[i], 0);
    CLEANUP(database_close_p) struct database *database = open_as(&version_2);
    assert_rows(database, "SELECT count(*) AS n FROM notes", "[{\"n\":6}]");
}

static void a_transaction_that_is_left_rolls_back(UNUSED void **state)
{
    CLEANUP(database_close_p) struct database *database = open_as(&version_1);
    for (int commit = 0; commit <= 1; commit++) {
        CLEANUP(transaction_end) struct transaction transaction = {0};
        assert_int_equal(transaction_begin(database, &transaction, NULL), 0);
        assert_int_equal(add_note(database, commit ? "committed" : "left"), 0);
        if (commit)
            assert_int_equal(transaction_commit(&transaction, NULL), 0);
    }
    assert_rows(database, "SELECT * FROM notes", "[{\"text\":\"committed\"}]");
}

static void one_statement_can_run_twice_at_once(UNUSED void **state)
{
    CLEANUP(database_close_p) struct database *database = open_as(&version_1);
    AUTO_CURSOR struct cursor outer = {0};
    AUTO_CURSOR struct cursor inner = {0};
    assert_int_equal(database_query(database, "SELECT ?1", ARGS(ARG_INT(1)), &outer, NULL), 0);
    assert_int_equal(database_query(database, "SELECT ?1", ARGS(ARG_INT(2)), &inner, NULL), 0);
    assert_int_equal(cursor_next(&outer, NULL) + cursor_next(&inner, NULL), 2);
    assert_int_equal(cursor_integer(&outer, 0), 1);
    assert_int_equal(cursor_integer(&inner, 0), 2);
}

static void a_read_only_connection_cannot_write(UNUSED void **state)
{
    create_with_a_note();
    CLEANUP(database_close_p) struct database *database = NULL;
    assert_int_equal(database_open_read_only("test.db", &database, NULL), 0);
    assert_int_equal(add_note(database, "more"), TT_DENIED);
}

/* A checkpoint calls xUnfetch just after it has read the log's header, if another connection changed that. */
static struct {
    sqlite3_io_methods methods;
    struct database *writer;
} intruder; // NOLINT(*-avoid-non-const-global-variables)

static int commit_meanwhile(UNUSED sqlite3_file *file, UNUSED sqlite3_int64 offset, UNUSED void *page)
{
    struct database *writer = TAKE(intruder.writer);
    return writer && add_note(writer, "meanwhile") < 0 ? SQLITE_IOERR : SQLITE_OK;
}

static void add_long_notes(struct database *database, int count)
{
    for (int i = 0; i < count; i++)
        assert_int_equal(database_run(database, "INSERT INTO notes VALUES (hex(zeroblob(1500)))", NULL, NULL),
                         0);
}

static void a_commit_during_a_checkpoint_is_not_lost(UNUSED void **state)
{
    {
        CLEANUP(database_close_p) struct database *database = open_as(&version_1);
        CLEANUP(database_close_p) struct database *writer = open_as(&version_1);
        add_long_notes(writer, 5);
        database_checkpoint(writer);

        sqlite3_file *file = NULL;
        assert_int_equal(
            sqlite3_file_control(database_handle(database), "main", SQLITE_FCNTL_FILE_POINTER, &file), 0);
        const sqlite3_io_methods *own = file->pMethods;
        intruder.methods = *own;
        intruder.methods.xUnfetch = commit_meanwhile;
        intruder.writer = writer;
        file->pMethods = &intruder.methods;
        database_checkpoint(database);
        file->pMethods = own;
        assert_null(intruder.writer);

        add_long_notes(writer, 10);
        database_checkpoint(writer);
    }
    assert_int_equal(access("test.db-wal", F_OK), -1);
    CLEANUP(database_close_p) struct database *database = open_as(&version_1);
    assert_rows(database, "SELECT count(*) AS n FROM notes", "[{\"n\":16}]");
    assert_rows(database, "PRAGMA integrity_check", "[{\"integrity_check\":\"ok\"}]");
}

static void checkpoints_keep_the_log_short(UNUSED void **state)
{
    CLEANUP(database_close_p) struct database *database = open_as(&version_1);
    assert_int_equal(database_run(database, "PRAGMA synchronous = OFF", NULL, NULL), 0);
    add_long_notes(database, 300);
    struct stat log;
    assert_int_equal(stat("test.db-wal", &log), 0);
    assert_in_range(log.st_size, 1, 140 * 4096);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(a_new_database_is_durable),
        TEST_IN_FOLDER(a_migration_keeps_the_rows),
        TEST_IN_FOLDER(a_failed_migration_changes_nothing),
        TEST_IN_FOLDER(newer_foreign_and_damaged_files_are_refused),
        TEST_IN_FOLDER(an_upgrade_stops_those_who_opened_it_before),
        TEST_IN_FOLDER(many_can_be_the_first_to_open),
        TEST_IN_FOLDER(a_transaction_that_is_left_rolls_back),
        TEST_IN_FOLDER(one_statement_can_run_twice_at_once),
        TEST_IN_FOLDER(a_read_only_connection_cannot_write),
        TEST_IN_FOLDER(a_commit_during_a_checkpoint_is_not_lost),
        TEST_IN_FOLDER(checkpoints_keep_the_log_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
