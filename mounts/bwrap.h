/* The bubblewrap backend: getting the init started. All that follows is between the init and sandbox.c. */
#pragma once

#include "base/process.h"
#include "mounts/view.h"

/* The init gets `socket_fd`. What it or bubblewrap has to complain of goes to `complaints_fd`. */
int bwrap_start(const struct view *view, int socket_fd, int complaints_fd, struct process *out,
                struct tt_error *error);
