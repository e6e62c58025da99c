/* Checking the trail against itself: each chain's hashes, and every other row against a rebuild from the
 * events. */
#pragma once

#include "base/database.h"

struct check_listener {
    /* `session` is NULL for the store as a whole, and `seq` is 0 if no step is known. */
    int (*on_problem)(void *context, const char *session, int64_t seq, const char *message,
                      struct tt_error *error);
    /* Called for each session that was checked, with its row of audit_session_find and its
     * number of events. */
    int (*on_session)(void *context, const json_t *session, int64_t events, struct tt_error *error);
    void *context;
};

/* Checks the database file, its schema, the ledger, and one session or (for NULL) all. Damage is reported to
 * the listener and is no failure. TT_NOT_FOUND if nothing knows of the session. `error` must not be NULL: the
 * reports are made in it. */
int audit_check(struct database *trail, const char *session, const struct check_listener *listener,
                struct tt_error *error);

/* A quick part of that: TT_DAMAGED unless every session of the ledger is listed, or was deleted. */
int audit_check_listing(struct database *trail, struct tt_error *error);
