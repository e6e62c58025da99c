/* Looking up leases and their calls. */
#pragma once

#include "base/database.h"

/* Its `lease_grant` event, with `revoked` and `calls` (how many were allowed); NULL if there is none. */
int audit_lease_find(struct database *trail, int64_t chain, const char *name, json_t **out,
                     struct tt_error *error);
/* [{name}], oldest first. */
int audit_lease_names(struct database *trail, int64_t chain, json_t **out, struct tt_error *error);
/* [{argv, allowed, reason, returncode}] of one step, in order. */
int audit_lease_calls(struct database *trail, int64_t chain, int64_t seq, json_t **out,
                      struct tt_error *error);

/* {reason, returncode, reply_n}: the call of another step that has the same arguments as call `n` of this
 * one, and as many such calls before it. NULL if there is none. */
int audit_lease_call_twin(struct database *trail, int64_t chain, int64_t seq, int64_t n, int64_t other_chain,
                          int64_t other_seq, json_t **out, struct tt_error *error);
