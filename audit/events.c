#include "audit/events.h"

#include <inttypes.h>

#include "audit/projection.h"
#include "audit/queries.h"
#include "base/clock.h"
#include "base/text.h"

extern const struct embedded trail_migrations[];

int audit_open(const char *path, struct database **out, struct tt_error *error)
{
    static const struct database_schema schema = {0x54545452 /* "TTTR" */, trail_migrations};
    return database_open(path, &schema, out, error);
}

int audit_open_draft(const char *path, struct database **out, struct tt_error *error)
{
    CLEANUP(database_close_p) struct database *trail = NULL;
    TRY(audit_open(path, &trail, error));
    TRY(database_run(trail, "PRAGMA synchronous = OFF", NULL, error));
    TRY(database_run(trail, "PRAGMA journal_mode = MEMORY", NULL, error));
    TRY(database_run(trail, "BEGIN", NULL, error));
    *out = TAKE(trail);
    return 0;
}

static int insert(struct database *trail, int64_t chain, const struct event *event, const json_t *body,
                  struct tt_error *error)
{
    TRY(database_run(
        trail,
        "INSERT INTO trail_events (chain, n, type, body, hash, bytes_through) VALUES (?1, ?2, ?3, ?4, ?5,"
        " ?6 + coalesce((SELECT bytes_through FROM trail_events WHERE chain = ?1 AND n = ?2 - 1), 0))",
        ARGS(ARG_INT(chain), ARG_INT(event->n), ARG_TEXT(event->type), ARG_TEXT(event->body),
             ARG_TEXT(event->hash), ARG_INT(strlen(event->body) + strlen(event->hash))),
        error));
    return projection_apply(trail, chain, event->n, event->type, body, error);
}

int audit_append(struct database *trail, int64_t chain, const char *type, const json_t *body,
                 struct tt_error *error)
{
    if (chain != LEDGER_CHAIN)
        TRY(audit_require_open(trail, chain, error));
    AUTO_BUFFER struct buffer text = {0};
    json_add_to_buffer(&text, body, 0);
    TRY(buffer_check(&text, error));

    struct chain_head head;
    TRY(audit_head(trail, chain, &head, error));
    struct digest_hex hash = audit_event_hash(head.hash.text, head.n + 1, type, text.data);
    return insert(trail, chain, &(struct event){head.n + 1, type, text.data, hash.text}, body, error);
}

int audit_append_timed(struct database *trail, int64_t chain, const char *type, json_t *body,
                       struct tt_error *error)
{
    TRY(json_set(body, "at", json_string(clock_timestamp_now().text), error));
    return audit_append(trail, chain, type, body, error);
}

int audit_record(struct database *trail, int64_t chain, const char *type, json_t *body,
                 struct tt_error *error)
{
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(trail, &transaction, error));
    TRY(audit_append_timed(trail, chain, type, body, error));
    return transaction_commit(&transaction, error);
}

int audit_append_exact(struct database *trail, int64_t chain, struct chain_head *head,
                       const struct event *event, struct tt_error *error)
{
    struct chain_head next = *head;
    TRY(chain_head_advance(&next, event, error));
    AUTO_JSON json_t *body = NULL;
    TRY(event_parse(event, &body, error));
    int code = insert(trail, chain, event, body, error);
    if (code == TT_INVALID) {
        if (error)
            error->code = TT_DAMAGED;
        return error_prefix(error, TT_DAMAGED, "event %" PRId64 " contradicts the events before it",
                            event->n);
    }
    TRY(code);
    *head = next;
    return 0;
}

int audit_session_add(struct database *trail, const char *id, const char *name, const char *origin,
                      int64_t *chain_out, struct tt_error *error)
{
    TRY(audit_require_free_name(trail, name, error));
    AUTO_JSON json_t *body = json_pack("{ss ss ss}", "id", id, "name", name, "origin", origin);
    TRY(audit_append_timed(trail, LEDGER_CHAIN, "session_add", body, error));
    struct chain_head head;
    TRY(audit_head(trail, LEDGER_CHAIN, &head, error));
    *chain_out = head.n;
    return 0;
}

int audit_session_seal(struct database *trail, int64_t chain, struct tt_error *error)
{
    struct chain_head head;
    TRY(audit_head(trail, chain, &head, error));
    AUTO_JSON json_t *body = json_pack("{sI ss}", "session", (json_int_t)chain, "head", head.hash.text);
    return audit_append_timed(trail, LEDGER_CHAIN, "session_seal", body, error);
}

static int delete_rows(struct database *trail, const char *table, int64_t chain, struct tt_error *error)
{
    AUTO_FREE char *sql = text_format("DELETE FROM %s WHERE chain = ?1", table);
    TRY(allocated(sql, error));
    return database_run(trail, sql, ARGS(ARG_INT(chain)), error);
}

int audit_session_delete(struct database *trail, const json_t *session, struct tt_error *error)
{
    int64_t chain = json_get_integer(session, "chain");
    AUTO_JSON json_t *body =
        json_pack("{sI ss ss ss}", "session", (json_int_t)chain, "id", json_get_text(session, "id"), "name",
                  json_get_text(session, "name"), "head", json_get_text(session, "sealed_head"));
    TRY(audit_append_timed(trail, LEDGER_CHAIN, "session_delete", body, error));
    /* What is deleted should not linger in the file's unused pages. */
    TRY(database_run(trail, "PRAGMA secure_delete = ON", NULL, error));
    for (const struct projected_table *table = projected_tables; table->name; table++)
        if (!table->of_ledger)
            TRY(delete_rows(trail, table->name, chain, error));
    return delete_rows(trail, "trail_events", chain, error);
}
