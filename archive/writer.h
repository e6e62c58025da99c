/* Appending records to a pack, and committing them. All but the last need the archive's mutex. */
#pragma once

#include "archive/state.h"

/* Whether the object was appended, and is not yet in the index. */
bool writer_has(struct archive *archive, struct digest id);
/* `repairs` says that the index lists a damaged copy. Returns 1 if there is now a full block to write. */
int writer_append(struct archive *archive, struct digest id, const struct buffer *record, bool repairs,
                  struct tt_error *error);
int writer_commit(struct archive *archive, struct tt_error *error);
/* Lets go of the pack, and forgets what is not committed. */
void writer_drop(struct archive *archive);

/* After a failure it stays, for the next attempt. */
int writer_write_full_block(struct archive *archive, struct tt_error *error);
