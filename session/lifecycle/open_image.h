/* What `open` does for an image. */
#pragma once

#include "archive/tree.h"
#include "session/image/image.h"
#include "session/policy/policy.h"

/* Gets the policy's image, or else that of `pinned`, which may be NULL: the {ref, digest} of another session.
 * Does nothing if there is neither. Fills in the policy's `workdir`. */
int open_image_acquire(struct tt_store *store, struct policy *policy, const json_t *pinned, struct image *out,
                       struct tt_error *error);

/* Archives what the image has in the policy's `workdir`, which may be nothing. Returns 1 if there is such
 * a folder, and the tree has all that is in it. Needs the archive held. */
int open_image_capture(struct connection *connection, const struct image *image, const struct policy *policy,
                       struct snapshot *out, struct tt_error *error);

/* An image never changes, so its sandbox needs trying only once for the same policy, user and boot. The key
 * stands for those, as a first event has them, and the image remembers that of the last success. */
int open_image_probe_key(const json_t *opening, struct digest *out, struct tt_error *error);
bool open_image_was_probed(const struct image *image, struct digest key);
void open_image_mark_probed(const struct image *image, struct digest key);
