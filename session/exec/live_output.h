/* Passes a command's output to the caller as it is written. The step is supervised and recorded whether or
 * not the caller keeps up, and the callbacks still run on the caller's thread. */
#pragma once

#include "base/progress.h"

struct reader_queue;

struct live_output {
    const tt_exec_options *options; /* it has on_output */
    int64_t seq;
    struct progress_listener listener;
    /* Runs and records the step, on another thread. */
    int (*perform)(void *context, struct live_output *live, struct tt_error *error);
    void *context;
    struct reader_queue *queue; /* set meanwhile */
};

/* Returns once `perform` has, and the callbacks have had everything.
 * What waits for them is kept in `folder`. */
int live_output_run(struct live_output *live, const char *folder, struct tt_error *error);

/* The rest is for `perform`. */

int live_output_write(struct live_output *live, enum tt_stream stream, const void *bytes, size_t size,
                      struct tt_error *error);
/* Stands in for `listener`. */
struct progress_listener live_output_listener(struct live_output *live);
/* Waits up to 50 ms, and says whether there is room for more output. */
bool live_output_await_room(struct live_output *live);
bool live_output_is_abandoned(const struct live_output *live);
