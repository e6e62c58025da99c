#include "audit/check.h"

#include <inttypes.h>

#include "audit/events.h"
#include "audit/projection.h"
#include "audit/queries.h"
#include "base/text.h"

struct check {
    struct database *trail;
    struct database *rebuilt; /* temporary */
    const struct check_listener *listener;
    const char *session; /* that problems are put down to */
    int64_t chain;
    struct chain_head head;
    int64_t seq;  /* where the problem in hand is */
    int64_t rows; /* how many the latest comparison found equal */
};

/* Turns damage into a report, and passes other failures on. Returns 1 if there was damage. */
static int report(struct check *check, int code, struct tt_error *error)
{
    int64_t seq = check->seq;
    check->seq = 0;
    if (code != TT_DAMAGED)
        return code;
    struct tt_error problem = *error;
    TRY(check->listener->on_problem(check->listener->context, check->session, seq, problem.message, error));
    return 1;
}

/* The step that event `n` belongs to: its row says, or else the body of `event`, which may be NULL. */
static void find_step(struct check *check, int64_t n, const struct event *event)
{
    AUTO_JSON json_t *row = NULL;
    (void)database_row(check->trail,
                       "SELECT seq FROM trail_steps WHERE chain = ?1 AND ?2 IN (start_n, end_n)",
                       ARGS(ARG_INT(check->chain), ARG_INT(n)), &row, NULL);
    if (!row && event)
        (void)event_parse(event, &row, NULL);
    check->seq = json_get_integer(row, "seq");
}

static int replay_event(void *context, const struct event *event, struct tt_error *error)
{
    struct check *check = context;
    int code = audit_append_exact(check->rebuilt, check->chain, &check->head, event, error);
    if (code == TT_DAMAGED)
        find_step(check, check->head.n + 1, event);
    return code;
}

static bool cells_equal(sqlite3_stmt *a, sqlite3_stmt *b, int column)
{
    int type = sqlite3_column_type(a, column);
    if (type != sqlite3_column_type(b, column))
        return false;
    if (type == SQLITE_INTEGER)
        return sqlite3_column_int64(a, column) == sqlite3_column_int64(b, column);
    if (type == SQLITE_FLOAT)
        return sqlite3_column_double(a, column) == sqlite3_column_double(b, column);
    const void *first = sqlite3_column_blob(a, column);
    const void *second = sqlite3_column_blob(b, column);
    int size = sqlite3_column_bytes(a, column);
    return size == sqlite3_column_bytes(b, column) &&
           (size == 0 || (first && second && memcmp(first, second, (size_t)size) == 0));
}

/* Whether the second column, which says what a row is about, has this name. */
static bool is_keyed_by(const struct cursor *cursor, const char *column)
{
    return text_equal(sqlite3_column_name(cursor->statement, 1), column);
}

/* Of two rows that differ, the one that comes first is the one that the other side lacks or has changed. */
static bool comes_first(const struct cursor *row, const struct cursor *other)
{
    if (!is_keyed_by(row, "name"))
        return cursor_integer(row, 1) < cursor_integer(other, 1);
    const char *name = cursor_text(row, 1);
    const char *other_name = cursor_text(other, 1);
    return name && other_name && strcmp(name, other_name) < 0;
}

/* Puts the damage that `error` describes down to a row of `what`. */
static int blame_row(struct check *check, const char *what, const struct cursor *row, struct tt_error *error)
{
    check->seq = is_keyed_by(row, "seq") ? cursor_integer(row, 1) : 0;
    const char *name = is_keyed_by(row, "name") ? cursor_text(row, 1) : NULL;
    return name ? error_prefix(error, TT_DAMAGED, "%s, at '%.200s'", what, name)
                : error_prefix(error, TT_DAMAGED, "%s", what);
}

/* The first column in which two rows differ; NULL if there is none. */
static const char *first_difference(const struct cursor *found, const struct cursor *expected)
{
    for (int column = 0; column < sqlite3_column_count(expected->statement); column++) {
        if (!cells_equal(found->statement, expected->statement, column)) {
            const char *name = sqlite3_column_name(expected->statement, column);
            return name ? name : "?";
        }
    }
    return NULL;
}

/* Runs the same query on both databases. */
static int compare(struct check *check, const char *what, const char *sql, struct tt_error *error)
{
    AUTO_CURSOR struct cursor found = {0};
    AUTO_CURSOR struct cursor expected = {0};
    TRY(database_query(check->rebuilt, sql, ARGS(ARG_INT(check->chain)), &expected, error));
    int code = database_query(check->trail, sql, ARGS(ARG_INT(check->chain)), &found, error);
    if (code < 0 || sqlite3_column_count(found.statement) != sqlite3_column_count(expected.statement))
        return code == TT_NO_MEMORY ? code
                                    : error_set(error, TT_DAMAGED, "%s cannot be read as it should", what);
    for (check->rows = 0;; check->rows++) {
        int has_found = cursor_next(&found, error);
        TRY(has_found);
        int has_expected = cursor_next(&expected, error);
        TRY(has_expected);
        if (!has_found && !has_expected)
            return 0;
        if (has_found != has_expected) {
            error_format(error, TT_DAMAGED, "a row %s", has_found ? "was never recorded" : "is missing");
            return blame_row(check, what, has_found ? &found : &expected, error);
        }
        const char *column = first_difference(&found, &expected);
        if (column) {
            error_format(error, TT_DAMAGED, "a row's '%s' is not what was recorded", column);
            return blame_row(check, what, comes_first(&found, &expected) ? &found : &expected, error);
        }
    }
}

static int compare_table(struct check *check, const struct projected_table *table, struct tt_error *error)
{
    AUTO_FREE char *sql = text_format("SELECT * FROM %s %s ORDER BY chain, %s", table->name,
                                      table->of_ledger ? "" : "WHERE chain = ?1", table->order);
    TRY(allocated(sql, error));
    return report(check, compare(check, table->name, sql, error), error);
}

/* Rebuilds the chain's rows and compares them. Returns 1 if the chain itself is broken. */
static int check_chain(struct check *check, int64_t chain, struct tt_error *error)
{
    check->chain = chain;
    check->head = (struct chain_head){0};
    int code = audit_each_event(check->trail, chain, INT64_MIN, replay_event, check, error);
    if (code == TT_DAMAGED && chain == LEDGER_CHAIN)
        code = error_prefix(error, code, "the store's ledger");
    if (code < 0)
        return report(check, code, error);

    /* The hash stops at a NUL; a query would not. */
    static const char sizes[] =
        "SELECT chain, n, bytes_through, length(CAST(type || body || hash AS BLOB)) AS body"
        " FROM trail_events WHERE chain = ?1 ORDER BY n";
    code = compare(check, "trail_events", sizes, error);
    if (code == TT_DAMAGED)
        find_step(check, check->rows + 1, NULL);
    TRY(report(check, code, error));
    for (const struct projected_table *table = projected_tables; table->name; table++)
        if (table->of_ledger == (chain == LEDGER_CHAIN))
            TRY(compare_table(check, table, error));
    return 0;
}

static int check_ends(struct check *check, const json_t *session, struct tt_error *error)
{
    AUTO_JSON json_t *opening = NULL;
    TRY(audit_event_body(check->rebuilt, check->chain, 1, &opening, error));
    if (!text_equal(json_get_text(opening, "id"), json_get_text(session, "id")))
        return error_set(error, TT_DAMAGED, "its events are those of another session");
    const char *sealed = json_get_text(session, "sealed_head");
    if (sealed && !text_equal(sealed, check->head.hash.text))
        return error_set(error, TT_DAMAGED,
                         "its chain was sealed at %s, but now ends at event %" PRId64 ", %s", sealed,
                         check->head.n, check->head.hash.text);

    /* It may have been closed since the ledger was read, so the present row is asked. */
    AUTO_JSON json_t *reopened = NULL;
    TRY(database_row(check->trail,
                     "SELECT 1 FROM trail_sessions JOIN trail_events USING (chain)"
                     " WHERE chain = ?1 AND n = ?2 AND type = 'close' AND sealed_head IS NULL",
                     ARGS(ARG_INT(check->chain), ARG_INT(check->head.n)), &reopened, error));
    return reopened ? error_set(error, TT_DAMAGED, "it was closed, but its seal is gone from the ledger") : 0;
}

static int check_session(struct check *check, const json_t *session, struct tt_error *error)
{
    check->session = json_get_text(session, "name");
    AUTO_JSON json_t *deleted_meanwhile = NULL;
    TRY(database_run(check->rebuilt, "SAVEPOINT session", NULL, error));
    {
        CLEANUP(transaction_end) struct transaction view = {0};
        TRY(transaction_begin_read(check->trail, &view, error));
        TRY(database_row(check->trail, "SELECT 1 FROM trail_deletions WHERE chain = ?1",
                         ARGS(ARG_INT(json_get_integer(session, "chain"))), &deleted_meanwhile, error));
        int broken = deleted_meanwhile ? 1 : check_chain(check, json_get_integer(session, "chain"), error);
        TRY(broken);
        if (!broken)
            TRY(report(check, check_ends(check, session, error), error));
    }
    TRY(database_run(check->rebuilt, "ROLLBACK TO session", NULL, error));
    TRY(database_run(check->rebuilt, "RELEASE session", NULL, error));
    if (deleted_meanwhile)
        return 0;
    return check->listener->on_session(check->listener->context, session, check->head.n, error);
}

static int check_file(struct check *check, struct tt_error *error)
{
    AUTO_CURSOR struct cursor cursor = {0};
    TRY(database_query(check->trail, "PRAGMA integrity_check(1)", NULL, &cursor, error));
    TRY(cursor_next(&cursor, error));
    const char *verdict = cursor_text(&cursor, 0);
    if (text_equal(verdict, "ok"))
        return 0;
    TRY(database_check_machine(check->trail, error));
    return error_set(error, TT_DAMAGED, "audit.db: %s", verdict ? verdict : "unreadable");
}

static int check_strays(struct check *check, const char *table, struct tt_error *error)
{
    AUTO_FREE char *sql =
        text_format("SELECT chain FROM %s WHERE chain NOT IN (SELECT chain FROM trail_sessions) %s", table,
                    text_equal(table, "trail_events") ? "AND chain <> 0" : "");
    TRY(allocated(sql, error));
    AUTO_JSON json_t *row = NULL;
    TRY(database_row(check->trail, sql, NULL, &row, error));
    return row ? error_set(error, TT_DAMAGED, "%s has rows that belong to no session", table) : 0;
}

/* Returns 1 if the schema is so changed that nothing else can be relied on. */
static int check_store(struct check *check, bool *ledger_broken_out, struct tt_error *error)
{
    CLEANUP(transaction_end) struct transaction view = {0};
    TRY(transaction_begin_read(check->trail, &view, error));
    TRY(report(check, check_file(check, error), error));
    /* ANALYZE's tables are harmless. */
    static const char schema[] = "SELECT type, name, tbl_name, sql FROM sqlite_schema"
                                 " WHERE name NOT GLOB 'sqlite_stat[0-9]' ORDER BY name";
    int changed = report(check, compare(check, "the schema", schema, error), error);
    if (changed != 0)
        return changed;

    int broken = check_chain(check, LEDGER_CHAIN, error);
    TRY(broken);
    *ledger_broken_out = broken;
    TRY(report(check, check_strays(check, "trail_events", error), error));
    for (const struct projected_table *table = projected_tables; table->name; table++)
        if (!table->of_ledger)
            TRY(report(check, check_strays(check, table->name, error), error));
    return 0;
}

int audit_check(struct database *trail, const char *session, const struct check_listener *listener,
                struct tt_error *error)
{
    CLEANUP(database_close_p) struct database *rebuilt = NULL;
    TRY(audit_open("", &rebuilt, error));
    TRY(database_run(rebuilt, "BEGIN", NULL, error));
    struct check check = {trail, rebuilt, listener, session};
    bool ledger_broken = false;
    int hopeless = check_store(&check, &ledger_broken, error);
    if (hopeless != 0)
        return LESSER(hopeless, 0);

    /* The ledger, not the table, says what sessions there should be. */
    for (int64_t after = 0;;) {
        AUTO_JSON json_t *row = NULL;
        TRY(database_row(
            ledger_broken ? trail : rebuilt,
            "SELECT * FROM trail_sessions WHERE chain > ?1 AND (?2 IS NULL OR name = ?2) ORDER BY chain",
            ARGS(ARG_INT(after), ARG_TEXT(session)), &row, error));
        if (!row)
            return session && after == 0 ? error_set(error, TT_NOT_FOUND, "no session is named '%s'", session)
                                         : 0;
        after = json_get_integer(row, "chain");
        TRY(check_session(&check, row, error));
    }
}

int audit_check_listing(struct database *trail, struct tt_error *error)
{
    AUTO_JSON json_t *row = NULL;
    TRY(database_row(trail,
                     "SELECT n FROM trail_events WHERE chain = 0 AND type = 'session_add' AND n NOT IN"
                     " (SELECT chain FROM trail_sessions UNION ALL SELECT chain FROM trail_deletions)",
                     NULL, &row, error));
    return row ? error_set(error, TT_DAMAGED, "a session that the ledger lists is missing; run 'verify'") : 0;
}
