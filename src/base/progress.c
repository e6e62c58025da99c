#include "base/progress.h"

#include "base/clock.h"

#define QUIET_NS (300 * NS_PER_MS)
#define INTERVAL_NS (100 * NS_PER_MS)

void progress_start(struct progress *progress, struct progress_listener listener, const char *activity)
{
    *progress = (struct progress){listener, activity, pthread_self(), clock_monotonic_ns() + QUIET_NS};
}

void progress_add(struct progress *progress, uint64_t files, uint64_t bytes)
{
    if (!progress || !progress->listener.on_progress)
        return;
    progress->files += files;
    progress->bytes += bytes;
    if (!pthread_equal(pthread_self(), progress->thread) || clock_monotonic_ns() < progress->next_ns)
        return;
    progress->listener.on_progress(progress->listener.context, progress->activity, progress->files,
                                   progress->bytes);
    progress->reported = true;
    progress->next_ns = clock_monotonic_ns() + INTERVAL_NS;
}

void progress_end(struct progress *progress)
{
    if (progress->reported)
        progress->listener.on_progress(progress->listener.context, NULL, progress->files, progress->bytes);
    progress->reported = false;
}
