/* Capturing a directory into the archive, on all cores. */
#pragma once

#include "archive/alias.h"
#include "archive/scan.h"

struct capture_options {
    const char *const *exclude; /* globs; always the same for one scan */
    struct progress_listener listener;
    /* Also read what its owner has made unreadable, by changing its mode for a moment. */
    bool unlock;
    const struct aliases *aliases; /* may be NULL */
    const char *sparse_cache;      /* what the scan's collapsed folders are in; may be NULL */
    /* If the folder is an overlay whose lower directory never changes, the path of its upper one. A subfolder
     * that is not there has never been touched, so what the scan knows of it stands. */
    const char *upper;
    bool watch; /* the scan will stay in memory for later captures; see watcher.h */
    /* Look only at new names and at what a restore has marked; see restore.h. It is for a scan that a capture
     * without `unlock` has just brought up to date, and leaves other changes since then to the next one. */
    bool only_marked;
};

/* Brings `scan` (which may be empty) up to date with the folder, and commits the archive. It follows no link,
 * and what it cannot capture stops nothing: see scan_each_skipped. After a failure the scan is empty. */
int capture_tree(struct archive *archive, int root_fd, const struct capture_options *options,
                 struct scan *scan, struct snapshot *out, struct tt_error *error);
