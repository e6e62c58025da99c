#include "audit/leases.h"

#include "audit/events.h"

int audit_lease_find(struct database *trail, int64_t chain, const char *name, json_t **out,
                     struct tt_error *error)
{
    AUTO_JSON json_t *row = NULL;
    TRY(database_row(trail, "SELECT n, calls, revoked_at FROM trail_leases WHERE chain = ?1 AND name = ?2",
                     ARGS(ARG_INT(chain), ARG_TEXT(name)), &row, error));
    if (row) {
        json_t *grant = NULL;
        TRY(audit_event_body(trail, chain, json_get_integer(row, "n"), &grant, error));
        TRY(json_merge(row, grant, error));
        TRY(json_set(row, "revoked", json_boolean(json_has(row, "revoked_at")), error));
    }
    *out = TAKE(row);
    return 0;
}

int audit_lease_names(struct database *trail, int64_t chain, json_t **out, struct tt_error *error)
{
    return database_rows(trail, "SELECT name FROM trail_leases WHERE chain = ?1 ORDER BY n",
                         ARGS(ARG_INT(chain)), out, error);
}

int audit_lease_calls(struct database *trail, int64_t chain, int64_t seq, json_t **out,
                      struct tt_error *error)
{
    AUTO_JSON json_t *calls = NULL;
    TRY(database_rows(trail,
                      "SELECT argv, allowed, reason, returncode FROM trail_lease_calls"
                      " WHERE chain = ?1 AND seq = ?2 ORDER BY n",
                      ARGS(ARG_INT(chain), ARG_INT(seq)), &calls, error));
    JSON_EACH(call, calls) {
        const char *text = json_get_text(call, "argv");
        json_t *argv = json_null();
        if (text)
            TRY(json_parse(text, strlen(text), "a lease call's argv", &argv, error));
        TRY(json_set(call, "argv", argv, error));
        TRY(json_set(call, "allowed", json_boolean(json_get_integer(call, "allowed")), error));
    }
    *out = TAKE(calls);
    return 0;
}

int audit_lease_call_twin(struct database *trail, int64_t chain, int64_t seq, int64_t n, int64_t other_chain,
                          int64_t other_seq, json_t **out, struct tt_error *error)
{
    return database_row(
        trail,
        "WITH own AS (SELECT n, argv FROM trail_lease_calls WHERE chain = ?1 AND seq = ?2),"
        " wanted AS (SELECT argv FROM own WHERE n = ?3)"
        " SELECT reason, returncode, reply_n FROM trail_lease_calls"
        " WHERE chain = ?4 AND seq = ?5 AND argv IN wanted ORDER BY n"
        " LIMIT 1 OFFSET (SELECT count(*) FROM own WHERE n < ?3 AND argv IN wanted)",
        ARGS(ARG_INT(chain), ARG_INT(seq), ARG_INT(n), ARG_INT(other_chain), ARG_INT(other_seq)), out, error);
}
