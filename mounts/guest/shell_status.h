/* Exit statuses as shells report them. */
#pragma once

#include <sys/wait.h>

enum {
    SHELL_CANNOT_RUN = 126,
    SHELL_NOT_FOUND = 127,
    SHELL_SIGNAL_BASE = 128,
};

static inline int shell_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? SHELL_SIGNAL_BASE + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
