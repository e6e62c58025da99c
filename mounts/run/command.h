/* The command that a sandbox runs, and the callbacks that watch it. */
#pragma once

#include "base/error.h"

struct sandbox_command {
    const char *text;        /* for bash; or */
    const char *const *argv; /* a program, looked up in the PATH of `env` */
    const char *const *env;  /* the whole environment */
    const char *cwd;         /* absolute, as the command sees it */
    int stdin_fd;            /* -1 for none */
    bool merge_stderr;
    const struct limit_set *limits; /* prepared; may be NULL */

    /* sandbox_load needs none of the rest. */
    int64_t timeout_ns;
    int hold_fd; /* kept open, out of the command's reach, until all its processes are gone; or -1 */
    struct gateway *gateway; /* may be NULL; it serves the command while that runs */
    bool is_traced;          /* the init writes to these, as the plan's features say */
    int trace_fd;
    int pod_trace_fd;
};

/* The callbacks run on the thread of sandbox_run. */
struct sandbox_watch {
    /* A failure ends the command, and becomes the result of sandbox_run. */
    int (*on_output)(void *context, enum tt_stream stream, const void *bytes, size_t size,
                     struct tt_error *error);
    /* Asked every 50 ms or so. May be NULL. */
    bool (*is_cancelled)(void *context);
    void *context;
    const struct tt_cancel *cancel; /* acts at once; may be NULL */
    /* Told that the command has been handed over. May be NULL; a failure is as for on_output. */
    int (*on_start)(void *context, struct tt_error *error);
    /* Says whether on_output can take more, after a short wait if it cannot. Until it can, output stays in
     * the command's pipes, though what they hold at its end is delivered regardless. May be NULL. */
    bool (*await_room)(void *context);
};
