/* Making a used copy as good as new, at the cost of what differs. */
#pragma once

#include "archive/scan.h"

/* Makes the folder what copy_tree would make of an empty one, times included, whatever was done to it since
 * `scan` was taken. A file stays only if its stamp vouches that nothing has touched it. No one else may be
 * using the folder. `scan` is set to match; after a failure it is empty. */
int recopy_tree(struct archive *archive, struct snapshot snapshot, int root_fd, struct scan *scan,
                struct tt_error *error);

/* The same, for a folder that is known to be as `scan` has it. Subfolders that are right are not entered,
 * and others that are collapsed are loaded from `sparse_cache`. */
int recopy_untouched_tree(struct archive *archive, struct snapshot snapshot, int root_fd, struct scan *scan,
                          const char *sparse_cache, struct tt_error *error);
