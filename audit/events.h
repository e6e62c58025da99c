/* Appending to the trail's chains. Every function that appends needs the caller's write transaction, unless
 * it says otherwise. */
#pragma once

#include "audit/chain.h"

/* A `path` of "" gives an empty, temporary trail. */
int audit_open(const char *path, struct database **out, struct tt_error *error);
/* A trail to try events on and then throw away: it keeps no log, and is in a transaction from the start. */
int audit_open_draft(const char *path, struct database **out, struct tt_error *error);

/* Appends an event and its projection. TT_CLOSED if the chain is sealed. */
int audit_append(struct database *trail, int64_t chain, const char *type, const json_t *body,
                 struct tt_error *error);
/* The same, adding the time as `at`. */
int audit_append_timed(struct database *trail, int64_t chain, const char *type, json_t *body,
                       struct tt_error *error);
/* That, in a transaction of its own. */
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
