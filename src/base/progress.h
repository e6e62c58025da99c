/* Counts the work of many threads, and reports it on the one that began it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "tasktrail.h"

struct progress_listener {
    tt_progress_fn on_progress; /* may be NULL */
    void *context;
};

struct progress {
    struct progress_listener listener;
    const char *activity;
    pthread_t thread;
    int64_t next_ns;
    bool reported;
    _Atomic uint64_t files;
    _Atomic uint64_t bytes;
};

void progress_start(struct progress *progress, struct progress_listener listener, const char *activity);
/* `progress` may be NULL. */
void progress_add(struct progress *progress, uint64_t files, uint64_t bytes);
void progress_end(struct progress *progress);
