/* The trail's chains of events. Every function that appends needs the caller's write transaction, unless it
 * says otherwise. */
#pragma once

#include "base/database.h"

enum {
    LEDGER_CHAIN = 0
};

/* A `path` of "" gives an empty, temporary trail. */
int audit_open(const char *path, struct database **out, struct tt_error *error);
/* A trail to try events on and then throw away: it keeps no log, and is in a transaction from the start. */
int audit_open_draft(const char *path, struct database **out, struct tt_error *error);

struct event {
    int64_t n;
    const char *type;
    const char *body; /* JSON, exactly as it was hashed */
    const char *hash;
};

/* The last event of a chain; n is 0 and the hash is "" if it has none. */
struct chain_head {
    int64_t n;
    struct digest_hex hash;
};

struct digest_hex audit_event_hash(const char *previous_hash, int64_t n, const char *type, const char *body);

/* Moves `head` on to the event. TT_DAMAGED unless the event follows it. */
int chain_head_advance(struct chain_head *head, const struct event *event, struct tt_error *error);

int audit_head(struct database *trail, int64_t chain, struct chain_head *out, struct tt_error *error);

/* Appends an event and its projection. TT_CLOSED if the chain is sealed. */
int audit_append(struct database *trail, int64_t chain, const char *type, const json_t *body,
                 struct tt_error *error);
/* The same in a transaction of its own, adding the time as `at`. */
int audit_record(struct database *trail, int64_t chain, const char *type, json_t *body,
                 struct tt_error *error);

/* Appends an event that was made elsewhere, and moves `head` on. TT_DAMAGED unless it follows `head`. */
int audit_append_exact(struct database *trail, int64_t chain, struct chain_head *head,
                       const struct event *event, struct tt_error *error);

/* Adds a session to the ledger and gives its chain. TT_EXISTS if the name is taken. */
int audit_session_add(struct database *trail, const char *id, const char *name, const char *origin,
                      int64_t *chain_out, struct tt_error *error);
/* Notes the chain's head in the ledger; it takes no event after that. */
int audit_session_seal(struct database *trail, int64_t chain, struct tt_error *error);

/* Removes a sealed session's events and rows, and notes that in the ledger. `session` is of
 * audit_session_find. */
int audit_session_delete(struct database *trail, const json_t *session, struct tt_error *error);

/* The body of one event. */
int audit_event_body(struct database *trail, int64_t chain, int64_t n, json_t **out, struct tt_error *error);

typedef int (*event_fn)(void *context, const struct event *event, struct tt_error *error);

/* Gives the events after `after_n`, in order. Unless the caller has a transaction, none is open while
 * `on_event` runs, so it may be slow. */
int audit_each_event(struct database *trail, int64_t chain, int64_t after_n, event_fn on_event, void *context,
                     struct tt_error *error);

/* TT_DAMAGED unless the body is a JSON object. */
int event_parse(const struct event *event, json_t **out, struct tt_error *error);
