#include "base/pool.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/cancel.h"
#include "base/clock.h"

#define ALONE_NS (300 * NS_PER_US)

enum {
    THREADS_MAX = 31
};

struct pool {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct pool_task *waiting;
    size_t unfinished;
    size_t idle;
    int64_t alone_until_ns;
    pthread_t threads[THREADS_MAX];
    size_t thread_count;
    size_t threads_wanted;
    atomic_int code;
    struct tt_error *error;
    struct tt_cancel *cancel;
};

int thread_start(pthread_t *thread_out, void *(*run)(void *), void *context, struct tt_error *error)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread_out, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = failure;
    return failure ? error_errno(error, "cannot start a thread (out of memory, or of processes)") : 0;
}

static void work(struct pool *pool);

static void *run_thread(void *context)
{
    struct pool *pool = context;
    cancel_inherit(pool->cancel);
    work(pool);
    return NULL;
}

/* Called with the mutex held. If no thread can be had, those that exist do the work. */
static void recruit(struct pool *pool)
{
    if (!pool->waiting || pool->idle > 0 || pool->thread_count == pool->threads_wanted ||
        clock_monotonic_ns() < pool->alone_until_ns)
        return;
    if (thread_start(&pool->threads[pool->thread_count], run_thread, pool, NULL) == 0)
        pool->thread_count++;
    else
        pool->threads_wanted = pool->thread_count;
}

static void work(struct pool *pool)
{
    HOLD(&pool->mutex);
    while (pool->unfinished > 0) {
        struct pool_task *task = pool->waiting;
        if (!task) {
            pool->idle++;
            pthread_cond_wait(&pool->changed, &pool->mutex);
            pool->idle--;
            continue;
        }
        pool->waiting = task->next;
        recruit(pool);

        pthread_mutex_unlock(&pool->mutex);
        struct tt_error error;
        int code = task->run(pool, task, &error);
        if (code >= 0)
            code = cancel_check(&error);
        pthread_mutex_lock(&pool->mutex);

        if (code < 0 && pool->code == 0) {
            pool->code = code;
            if (pool->error)
                *pool->error = error;
        }
        if (--pool->unfinished == 0)
            pthread_cond_broadcast(&pool->changed);
    }
}

void pool_add(struct pool *pool, struct pool_task *task)
{
    HOLD(&pool->mutex);
    task->next = pool->waiting;
    pool->waiting = task;
    pool->unfinished++;
    pthread_cond_signal(&pool->changed);
}

bool pool_has_failed(struct pool *pool)
{
    return pool->code < 0;
}

int pool_run_on(int threads, int64_t alone_ns, struct pool_task *first, struct tt_error *error)
{
    struct pool pool = {.mutex = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER,
                        .alone_until_ns = clock_monotonic_ns() + alone_ns,
                        .threads_wanted = (size_t)LESSER(threads - 1, THREADS_MAX),
                        .error = error,
                        .cancel = cancel_current()};
    pool_add(&pool, first);
    work(&pool);
    for (size_t i = 0; i < pool.thread_count; i++)
        pthread_join(pool.threads[i], NULL);
    return pool.code;
}

int pool_run(struct pool_task *first, struct tt_error *error)
{
    cpu_set_t cores;
    int core_count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
    return pool_run_on(core_count, ALONE_NS, first, error);
}
