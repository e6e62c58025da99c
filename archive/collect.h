/* Removing the objects that nothing refers to. */
#pragma once

#include "archive/walk.h"

struct collection;

/* Waits until no one else holds the archive, and keeps everyone out until it is freed. */
int collection_start(struct archive *archive, struct progress_listener listener, struct collection **out,
                     struct tt_error *error);
void collection_free(struct collection *collection);
DEFINE_CLEANUP(struct collection *, collection_free)

/* Whatever this walk meets is kept. What it meets first counts towards `owner`. TT_DAMAGED from the walk
 * means that nothing may be removed. */
int collection_walk_for(struct collection *collection, const char *owner, struct walk **out,
                        struct tt_error *error);

struct collected {
    uint64_t objects;
    uint64_t bytes;
};

/* Rewrites each pack that holds anything else. A kill at any point leaves at most a pack that the next run
 * removes. */
int collection_sweep(struct collection *collection, struct collected *out, struct tt_error *error);
