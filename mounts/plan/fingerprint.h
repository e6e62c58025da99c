/* Telling whether a sandbox that was started earlier still shows exactly what a new one would. */
#pragma once

#include "base/digest.h"
#include "mounts/plan/etc_watch.h"
#include "mounts/plan/plan.h"

/* False if the plan is for one command only, or depends on more than a fingerprint can show. */
bool fingerprint_covers(const struct sandbox_plan *plan);

/* Of the plan and of all that it binds, and with a `watch` of the host's mounts and /etc. False if it cannot
 * be taken. */
bool fingerprint_take(const struct sandbox_plan *plan, struct etc_watch *watch, struct digest *out);

/* Whether a running command could move or replace something on the way to a mount's source or target. */
bool fingerprint_is_within_reach(const struct sandbox_plan *plan);
