/* What goes on top of the builder's mounts: host paths, the branch's mounts, and what hides and protects. */
#pragma once

#include "mounts/view.h"

/* Appends them to a command line that has the builder and /tmp. */
int layout_add_mounts(const struct view *view, struct strlist *argv, struct tt_error *error);
