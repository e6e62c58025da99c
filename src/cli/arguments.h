/* Turns a command line into an op and its params. Checking the values is left to ops. */
#pragma once

#include "ops/ops.h"

struct arguments {
    const struct op *op; /* NULL if no known verb was given */
    json_t *params;
    const char *store;
    bool json;
    bool help;
    bool version;
    /* Where the line stops, for completing it. */
    bool options_ended;
    struct op_param awaited; /* the option that lacks its value, if this has a name */
};

/* `words` follows the program's name, and ends in NULL. On failure `out` still holds all that could be
 * understood, since --json and the verb decide how the failure is reported. */
int arguments_parse(char *const *words, struct arguments *out, struct tt_error *error);
void arguments_free(struct arguments *arguments);

/* The options that every verb takes, by index from 0; NULL past the last. */
const struct op_param *arguments_common_option_at(size_t index);
