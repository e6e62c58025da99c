/* Making a captured directory equal to another tree, touching only what differs. What was not captured stays,
 * and so does its folder. */
#pragma once

#include "archive/alias.h"
#include "archive/new_times.h"
#include "base/new_file.h"

/* Makes the next capture re-read and store again every file and folder that a restore would replace or
 * delete, since an object can be damaged. With no target,
 * that is all of them. */
int restore_distrust(struct archive *archive, struct scan *scan, const struct snapshot *target,
                     struct tt_error *error);

/* TT_CONFLICT if the target needs a name that holds something which was not captured. */
int restore_check(struct archive *archive, struct scan *scan, struct snapshot target, struct tt_error *error);

struct restore_options {
    const struct temporary_name
        *temporary; /* each file's name until it is renamed; by default a random one */
    struct progress_listener listener;
    struct time_rules times;
    const struct aliases *aliases; /* those of the capture */
};

/* `scan` must be a fresh capture of the folder, and needs another afterwards, for which what it touched is
 * marked as by restore_distrust. What is written gets the present time, in the recorded order of age, and
 * keeps the attributes of the file that it replaces. It stops with TT_CONFLICT at a file that has changed
 * since the capture. */
int restore_apply(struct archive *archive, int root_fd, struct scan *scan, struct snapshot target,
                  struct restore_options options, struct tt_error *error);
