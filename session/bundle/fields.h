/* The shapes that the rest of the program relies on in events. A right hash says nothing of them: anyone can
 * hash anything. */
#pragma once

#include "base/json.h"

enum {
    BUNDLE_EVENT_MAX_BYTES = 128 << 20
};

/* TT_LIMIT if JSON text is too long, too deeply nested or of too many values to be parsed safely. */
int bundle_check_json_size(const char *text, size_t size, struct tt_error *error);

/* TT_DAMAGED unless each member that is known has its type, and those that are needed are there. */
int bundle_check_fields(const char *type, const json_t *body, struct tt_error *error);
