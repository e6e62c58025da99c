/* Removing a folder whose contents are hostile. */
#pragma once

#include "base/error.h"
#include "base/progress.h"

/* Removes `path` and all that is in it, at any depth and whatever the modes, following no link. It is no
 * error if `path` is absent. */
int remove_tree(int dir_fd, const char *path, struct tt_error *error);
int remove_tree_counting(int dir_fd, const char *path, struct progress *progress, struct tt_error *error);
