/* The caller's own SQL, which can only read. */
#pragma once

#include <stdatomic.h>

#include "base/database.h"

typedef int (*sql_row_fn)(void *context, json_t *row, struct tt_error *error);

/* Runs one statement on a connection of its own to the trail at `path`. The first row is the column names.
 * Setting `stop`, which may be NULL, makes it fail soon. */
int audit_sql(const char *path, const char *query, const atomic_bool *stop, sql_row_fn on_row, void *context,
              struct tt_error *error);
