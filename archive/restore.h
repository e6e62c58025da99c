/* Making a captured directory equal to another tree, touching only what differs. What was not captured stays,
 * and so does its folder. */
#pragma once

#include "archive/scan.h"
#include "base/new_file.h"

/* Makes the next capture re-read and store again every file and folder that a restore would replace or
 * delete: a write through mmap can leave the times unchanged, and an object can be damaged. With no target,
 * that is all of them. */
int restore_distrust(struct archive *archive, struct scan *scan, const struct snapshot *target,
                     struct tt_error *error);

/* TT_CONFLICT if the target needs a name that holds something which was not captured. */
int restore_check(struct archive *archive, struct scan *scan, struct snapshot target, struct tt_error *error);

/* `scan` must be a fresh capture of the folder, and needs another afterwards. What is written gets the
 * present time, in the recorded order of age. It stops with TT_CONFLICT at a file that has changed since the
 * capture. Each file is written as `temporary`, by default a random name, and then renamed. */
int restore_apply(struct archive *archive, int root_fd, struct scan *scan, struct snapshot target,
                  const struct temporary_name *temporary, struct progress_listener listener,
                  struct tt_error *error);
