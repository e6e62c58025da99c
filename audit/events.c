#include "audit/events.h"

#include <inttypes.h>
#include <stdio.h>

#include "audit/projection.h"
#include "audit/queries.h"
#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"

extern const struct embedded trail_migrations[];

enum {
    PAGE_EVENTS = 256,
    PAGE_BYTES = 1 << 20,
};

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

struct digest_hex audit_event_hash(const char *previous_hash, int64_t n, const char *type, const char *body)
{
    char number[24];
    (void)snprintf(number, sizeof number, "%" PRId64, n);
    const char *const fields[] = {"tasktrail-event-1", previous_hash, number, type, body};

    struct hasher hasher;
    hasher_start(&hasher);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        unsigned char length[8];
        size_t size = strlen(fields[i]);
        bytes_put(length, size, sizeof length);
        hasher_add(&hasher, length, sizeof length);
        hasher_add(&hasher, fields[i], size);
    }
    return digest_hex(hasher_finish(&hasher));
}

int audit_head(struct database *trail, int64_t chain, struct chain_head *out, struct tt_error *error)
{
    AUTO_CURSOR struct cursor cursor = {0};
    TRY(database_query(trail, "SELECT n, hash FROM trail_events WHERE chain = ?1 ORDER BY n DESC LIMIT 1",
                       ARGS(ARG_INT(chain)), &cursor, error));
    *out = (struct chain_head){0};
    int found = cursor_next(&cursor, error);
    if (found <= 0)
        return found;
    out->n = cursor_integer(&cursor, 0);
    const char *hash = cursor_text(&cursor, 1);
    TRY(allocated(hash, error));
    (void)snprintf(out->hash.text, sizeof out->hash.text, "%s", hash);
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

static int append_with_time(struct database *trail, int64_t chain, const char *type, json_t *body,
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
    TRY(append_with_time(trail, chain, type, body, error));
    return transaction_commit(&transaction, error);
}

int event_parse(const struct event *event, json_t **out, struct tt_error *error)
{
    AUTO_JSON json_t *body = NULL;
    int code = json_parse(event->body, strlen(event->body), "event", &body, error);
    if (code == TT_NO_MEMORY)
        return code;
    if (!json_is_object(body))
        return error_set(error, TT_DAMAGED, "event %" PRId64 " of the trail is not a JSON object", event->n);
    *out = TAKE(body);
    return 0;
}

int chain_head_advance(struct chain_head *head, const struct event *event, struct tt_error *error)
{
    if (event->n != head->n + 1)
        return error_set(error, TT_DAMAGED, "event %" PRId64 " is missing or out of place", head->n + 1);
    struct digest_hex hash = audit_event_hash(head->hash.text, event->n, event->type, event->body);
    if (!text_equal(hash.text, event->hash))
        return error_set(error, TT_DAMAGED, "event %" PRId64 " does not match its hash", event->n);
    *head = (struct chain_head){event->n, hash};
    return 0;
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
    TRY(append_with_time(trail, LEDGER_CHAIN, "session_add", body, error));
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
    return append_with_time(trail, LEDGER_CHAIN, "session_seal", body, error);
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
    TRY(append_with_time(trail, LEDGER_CHAIN, "session_delete", body, error));
    /* What is deleted should not linger in the file's unused pages. */
    TRY(database_run(trail, "PRAGMA secure_delete = ON", NULL, error));
    for (const struct projected_table *table = projected_tables; table->name; table++)
        if (!table->of_ledger)
            TRY(delete_rows(trail, table->name, chain, error));
    return delete_rows(trail, "trail_events", chain, error);
}

int audit_event_body(struct database *trail, int64_t chain, int64_t n, json_t **out, struct tt_error *error)
{
    AUTO_CURSOR struct cursor cursor = {0};
    TRY(database_query(trail, "SELECT body FROM trail_events WHERE chain = ?1 AND n = ?2",
                       ARGS(ARG_INT(chain), ARG_INT(n)), &cursor, error));
    int found = cursor_next(&cursor, error);
    TRY(found);
    if (!found)
        return error_set(error, TT_DAMAGED, "event %" PRId64 " is missing from the trail; run 'verify'", n);
    struct event event = {.n = n, .body = cursor_text(&cursor, 0)};
    TRY(allocated(event.body, error));
    return event_parse(&event, out, error);
}

/* Copies some events as runs of: n, then type, body and hash, each with its NUL. */
static int read_page(struct database *trail, int64_t chain, int64_t after_n, struct buffer *page,
                     struct tt_error *error)
{
    AUTO_CURSOR struct cursor cursor = {0};
    TRY(database_query(trail,
                       "SELECT n, type, body, hash FROM trail_events WHERE chain = ?1 AND n > ?2 ORDER BY n",
                       ARGS(ARG_INT(chain), ARG_INT(after_n)), &cursor, error));
    int found = 0;
    for (int count = 0;
         count < PAGE_EVENTS && page->size < PAGE_BYTES && (found = cursor_next(&cursor, error)) > 0;
         count++) {
        bytes_add(page, (uint64_t)cursor_integer(&cursor, 0), 8);
        for (int column = 1; column <= 3; column++) {
            const char *text = cursor_text(&cursor, column);
            buffer_add_text(page, text ? text : "");
            buffer_add_char(page, '\0');
        }
    }
    TRY(found);
    return buffer_check(page, error);
}

int audit_each_event(struct database *trail, int64_t chain, int64_t after_n, event_fn on_event, void *context,
                     struct tt_error *error)
{
    AUTO_BUFFER struct buffer page = {0};
    do {
        buffer_truncate(&page, 0);
        TRY(read_page(trail, chain, after_n, &page, error));
        for (size_t at = 0; at < page.size;) {
            struct event event = {(int64_t)bytes_get(page.data + at, 8), page.data + at + 8};
            event.body = strchr(event.type, '\0') + 1;
            event.hash = strchr(event.body, '\0') + 1;
            at = (size_t)(strchr(event.hash, '\0') + 1 - page.data);
            after_n = event.n;
            TRY(on_event(context, &event, error));
        }
    } while (page.size > 0);
    return 0;
}
