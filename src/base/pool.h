/* Runs tasks, which may add more tasks, on all cores. Threads start only once the work has lasted long enough
 * to repay them, and are gone when pool_run returns. */
#pragma once

#include <pthread.h>

#include "base/error.h"

struct pool;

/* Embed it as the first member of the task's own struct. `run` is called exactly once, even after another
 * task has failed, so that it can release what it holds: see pool_has_failed. */
struct pool_task {
    int (*run)(struct pool *pool, struct pool_task *task, struct tt_error *error);
    struct pool_task *next;
};

/* Returns when no task is left, with the first failure. The calling thread works too. */
int pool_run(struct pool_task *first, struct tt_error *error);
/* The same on up to so many threads, whatever the cores. The caller works alone for the first `alone_ns`. */
int pool_run_on(int threads, int64_t alone_ns, struct pool_task *first, struct tt_error *error);
/* The newest task runs first, which makes a walk of a tree depth-first and keeps few folders open. */
void pool_add(struct pool *pool, struct pool_task *task);
bool pool_has_failed(struct pool *pool);

/* Starts a thread with every signal blocked, so that the program's handlers stay on its own threads. */
int thread_start(pthread_t *thread_out, void *(*run)(void *), void *context, struct tt_error *error);

/* Keeps pthread_cancel from acting, and returns what thread_resume_cancel needs. */
static inline int thread_suspend_cancel(void)
{
    int state = PTHREAD_CANCEL_ENABLE;
    (void)pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return state;
}

static inline void thread_resume_cancel(const int *state)
{
    (void)pthread_setcancelstate(*state, NULL);
}

/* The same, to the end of the scope. */
#define SUSPEND_CANCEL                   \
    UNUSED CLEANUP(thread_resume_cancel) \
    int cancel_state = thread_suspend_cancel()

static inline void mutex_unlock_p(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex to the end of the scope. */
#define HOLD(mutex)                \
    UNUSED CLEANUP(mutex_unlock_p) \
    pthread_mutex_t *held = (pthread_mutex_lock(mutex), (mutex))
