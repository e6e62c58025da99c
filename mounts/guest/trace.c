#include "mounts/guest/trace.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

static int trace_fd = -1;
static int64_t step;
static char *paths;
static bool is_shared;

static bool read_head(struct trace_head *out)
{
    return trace_fd >= 0 && pread(trace_fd, out, sizeof *out, 0) == sizeof *out;
}

static void write_head(const struct trace_head *head)
{
    if (pwrite(trace_fd, head, sizeof *head, 0) != sizeof *head)
        guest_die("cannot write the trace");
}

void trace_begin(const struct job *job)
{
    struct trace_head head;
    trace_fd = job->listener_fd < 0 ? -1 : job->fds[GUEST_SLOT_TRACE];
    if (!read_head(&head))
        return;
    step = head.step;
    paths = calloc(head.paths_size + 1, 1);
    if (!paths || pread(trace_fd, paths, head.paths_size, sizeof head) < 0)
        guest_die("cannot read the trace's paths");
    head.is_recording = true;
    write_head(&head);
}

void trace_outlast(const struct job *job)
{
    trace_fd = job->fds[GUEST_SLOT_POD_TRACE];
    is_shared = true;
}

void trace_clear(void *table, size_t size)
{
    if (madvise(table, size, MADV_DONTNEED) < 0)
        memset(table, 0, size);
}

void trace_reset(void)
{
    trace_fd = -1;
    free(TAKE(paths));
    trace_reset_programs();
    trace_reset_files();
}

const char *trace_paths(void)
{
    return paths;
}

static bool append(const struct trace_head *head, struct trace_record *record, const void *bytes)
{
    const struct iovec parts[] = {{record, sizeof *record}, {(void *)bytes, record->size}};
    size_t size = sizeof *record + record->size;
    off_t end = (off_t)(sizeof *head + head->paths_size + trace_records_size(head));
    return head->sizes[record->list] + size <= TRACE_LIST_MAX_BYTES &&
           pwritev(trace_fd, parts, COUNT_OF(parts), end) == (ssize_t)size;
}

static bool add(struct trace_record record, const void *bytes)
{
    struct trace_head head;
    if (!read_head(&head))
        return false;
    bool fits = bytes && append(&head, &record, bytes);
    if (fits)
        head.sizes[record.list] += sizeof record + record.size;
    else
        head.left_out[record.list]++;
    write_head(&head);
    return fits;
}

bool trace_send(struct trace_record record, const void *bytes, size_t size)
{
    record.step = step;
    record.size = (uint32_t)size;
    if (is_shared && lockf(trace_fd, F_LOCK, 0) < 0)
        return false;
    bool fits = add(record, bytes);
    if (is_shared && lockf(trace_fd, F_ULOCK, 0) < 0)
        guest_die("cannot unlock the trace");
    return fits;
}

void trace_leave_out(enum trace_list list)
{
    (void)trace_send((struct trace_record){.list = list}, NULL, 0);
}
