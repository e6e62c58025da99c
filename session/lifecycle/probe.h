/* Finding out whether a sandbox works, by running an empty command in it. */
#pragma once

#include "mounts/backend/backend.h"
#include "mounts/limits/limit_set.h"

/* Where bubblewrap does not start, the error of either names the landlock backend, if that one does. */
int probe_plan(struct sandbox_plan *plan, const struct limit_set *limits, struct tt_error *error);
/* With the default policy, in a temporary folder. `limits` may be NULL. */
int probe_backend(const struct backend *backend, const struct limit_set *limits, struct tt_error *error);
