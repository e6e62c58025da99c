/* Layered branches. Each is an overlay of its own changes on the session's lower directory, which holds
 * `base` and never changes. That is the image's working directory, or else is written out when first needed.
 */
#pragma once

#include "session/branch/branch.h"

/* TT_SANDBOX if no overlay can be mounted in this folder of the store. */
int lower_probe(const char *folder, struct tt_error *error);

/* Whether these are the files of the lower directory, with their times. */
bool lower_holds(const struct tt_session *session, struct snapshot files);

/* Saves a scan as the stat cache of a lower directory, and frees it. */
void lower_save_scan(struct scan *scan, const char *path);
/* Gives the stat cache of the lower directory, which suits any layered branch at any time. It may be empty.
 * Its folders are collapsed (see archive/sparse.h), except those that lead to a git repository. */
void lower_load_scan(const struct call *call, struct scan *out);

/* Creates a layered candidate or trial with that tree. See copy_tree_like for `twin`. Needs the archive held.
 */
int lower_fill_branch(struct branch *branch, struct snapshot tree, const char *twin, struct tt_error *error);
