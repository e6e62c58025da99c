#include "audit/notes.h"

int audit_last_note(struct database *trail, int64_t chain, int64_t *out, struct tt_error *error)
{
    AUTO_JSON json_t *row = NULL;
    TRY(database_row(trail, "SELECT max(number) AS last FROM trail_notes WHERE chain = ?1",
                     ARGS(ARG_INT(chain)), &row, error));
    *out = json_get_integer(row, "last");
    return 0;
}

int audit_note_after(struct database *trail, int64_t chain, int64_t number, json_t **out,
                     struct tt_error *error)
{
    return database_row(trail,
                        "SELECT number AS note, n, branch, text FROM trail_notes WHERE chain = ?1"
                        " AND number > ?2 ORDER BY number",
                        ARGS(ARG_INT(chain), ARG_INT(number)), out, error);
}
