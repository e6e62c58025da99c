#include "session/exec/trace.h"

#include <poll.h>
#include <sys/mman.h>

#include "base/fs.h"
#include "mounts/guest/protocol.h"
#include "session/common/record.h"

enum {
    LOCK_TRIES = 100
};

uint32_t trace_features(const struct policy *policy)
{
    return (policy->trace >= TRACE_PROGRAMS ? GUEST_TRACE_PROGRAMS | GUEST_GATEWAY : 0) |
           (policy->trace == TRACE_FILES ? GUEST_TRACE_FILES : 0) |
           (policy->allow_host.count > 0 ? GUEST_GATEWAY : 0);
}

static void list_paths(const struct branch *branch, struct buffer *out)
{
    const char *workdir = branch_workdir(branch);
    buffer_add(out, workdir, strlen(workdir) + 1);
    STRLIST_EACH(path, &branch->call->session->policy.hide) {
        if (path[0] != '/')
            buffer_printf(out, "%s/", workdir);
        buffer_add(out, path, strlen(path) + 1);
    }
}

/* The records have secrets in them, so they stay off the disk. */
int trace_open(const struct step *step, struct trace *out, struct tt_error *error)
{
    if (step->branch->call->session->policy.trace < TRACE_PROGRAMS)
        return 0;
    AUTO_BUFFER struct buffer paths = {0};
    list_paths(step->branch, &paths);
    TRY(buffer_check(&paths, error));
    const struct trace_head head = {.step = step->seq, .paths_size = paths.size};
    out->fd = memfd_create("trace", MFD_CLOEXEC);
    if (out->fd < 0 || fs_write_at(out->fd, &head, sizeof head, 0) < 0 ||
        fs_write_at(out->fd, paths.data, paths.size, sizeof head) < 0)
        return error_errno(error, "cannot make room for the command's trace");
    return 0;
}

void trace_free(struct trace *trace)
{
    cleanup_close(&trace->fd);
    buffer_free(&trace->records);
}

static int read_records(int fd, struct trace_head *head, struct buffer *records, struct tt_error *error)
{
    if (fs_read_at(fd, head, sizeof *head, 0) < 0)
        return error_errno(error, "cannot read the command's trace");
    struct window window = {buffer_sink(records), sizeof *head + head->paths_size, trace_records_size(head)};
    return fs_stream_window(fd, window, error);
}

static int take_pod_records(struct trace *trace, int fd, struct tt_error *error)
{
    struct trace_head head = {0};
    TRY(read_records(fd, &head, &trace->records, error));
    for (int list = 0; list < TRACE_LIST_COUNT; list++)
        trace->head.left_out[list] += head.left_out[list];
    if (ftruncate(fd, 0) < 0 || ftruncate(fd, sizeof head) < 0)
        return error_errno(error, "cannot empty the sandbox's trace");
    return 0;
}

int trace_collect(struct trace *trace, int pod_fd, struct tt_error *error)
{
    if (trace->fd < 0)
        return 0;
    TRY(read_records(trace->fd, &trace->head, &trace->records, error));
    /* A process of the pod can stop an init that has the lock, so the records may have to wait for a later
     * step. */
    for (int tries = 0; pod_fd >= 0 && trace->head.is_recording && tries < LOCK_TRIES; tries++) {
        if (lockf(pod_fd, F_TLOCK, 0) == 0) {
            int code = take_pod_records(trace, pod_fd, error);
            return lockf(pod_fd, F_ULOCK, 0) < 0 ? error_errno(error, "cannot unlock the sandbox's trace")
                                                 : code;
        }
        (void)poll(NULL, 0, 1);
    }
    return 0;
}

const char *trace_next(const struct trace *trace, enum trace_list list, size_t *offset,
                       struct trace_record *out)
{
    while (*offset + sizeof *out <= trace->records.size) {
        memcpy(out, trace->records.data + *offset, sizeof *out);
        const char *bytes = trace->records.data + *offset + sizeof *out;
        *offset += sizeof *out + out->size;
        if (out->list == list && *offset <= trace->records.size)
            return bytes;
    }
    return NULL;
}

struct trace_writer trace_writer_for(struct step *step, enum step_field field)
{
    return (struct trace_writer){step, field, {step->branch->call->archive}};
}

int trace_writer_add(struct trace_writer *writer, json_t *item, struct tt_error *error)
{
    AUTO_JSON json_t *owned = item;
    TRY(redact_json(writer->step->secrets, owned, error));
    return trace_writer_add_masked(writer, TAKE(owned), error);
}

int trace_writer_add_masked(struct trace_writer *writer, json_t *item, struct tt_error *error)
{
    AUTO_JSON json_t *owned = item;
    writer->count++;
    return json_write(content_writer_sink(&writer->content), owned, 0, "\n", error);
}

int trace_writer_finish(struct trace_writer *writer, uint64_t left_out, struct tt_error *error)
{
    json_t *end = writer->step->end;
    struct content content;
    TRY(content_writer_finish(&writer->content, &content, error));
    TRY(step_set(end, writer->field, record_content(content), error));
    if (!step_has(end, STEP_TRACE))
        TRY(step_set(end, STEP_TRACE, json_object(), error));
    return json_set(
        step_get(end, STEP_TRACE), step_key(writer->field),
        json_pack("{sI sI}", "count", (json_int_t)writer->count, "left_out", (json_int_t)left_out), error);
}

void trace_writer_free(struct trace_writer *writer)
{
    content_writer_free(&writer->content);
}
