/* What the files that implement database.h share. */
#pragma once

#include <time.h>

#include "base/database.h"

enum {
    DATABASE_CACHED_MAX = 96
};

struct cached_statement {
    sqlite3_stmt *statement;
    bool in_use;
};

struct database {
    sqlite3 *handle;
    sqlite3_stmt *rollback;
    char *path;
    int64_t version; /* 0 until it is up to date */
    int commits_to_checkpoint;
    int64_t busy_since_ns;
    struct timespec log_changed; /* as last seen while waiting */
    struct database_precondition precondition;
    int64_t checked_version; /* SQLite's data version when that last held, or -1 */
    struct cached_statement cached[DATABASE_CACHED_MAX];
    size_t cached_count;
};
