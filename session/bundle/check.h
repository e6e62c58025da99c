/* What a bundle's events must satisfy beyond their hashes and projections. Exporting and importing use the
 * same check, so nothing is exported that could not be imported. */
#pragma once

#include "archive/extent.h"
#include "archive/walk.h"
#include "audit/events.h"

struct bundle_check {
    struct walk *walk;
    struct extents extents;
    walk_object_fn on_object;
    void *context;
    json_t *opening;
    json_t *branches; /* a set of names */
    bool closed;
    int64_t steps;
    int64_t running;
    int64_t commands;
    int64_t edits;
    int64_t steps_with_secrets;
};

/* `on_object`, which may be NULL, gets each object that the events refer to, once. Do not move the check. */
int bundle_check_start(struct bundle_check *check, struct archive *archive, walk_object_fn on_object,
                       void *context, struct tt_error *error);
/* An event_fn, whose context is the check. Give it the events in order. */
int bundle_check_event(void *context, const struct event *event, struct tt_error *error);
int bundle_check_finish(const struct bundle_check *check, struct tt_error *error);
void bundle_check_free(struct bundle_check *check);
