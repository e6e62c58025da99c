/* Bytes that a caller hands to an operation. */
#include <fcntl.h>
#include <poll.h>

#include "base/cancel.h"
#include "base/text.h"
#include "base/units.h"
#include "ops/handler.h"

enum {
    CHUNK_BYTES = 16 << 10
};

static int standard_input(const struct op_job *job, const char *name, int *fd_out, struct tt_error *error)
{
    if (job->call->input_fd < 0)
        return error_set(error, TT_INVALID, "%s: there is no standard input to read here; name a file",
                         job_spell(job, name).text);
    *fd_out = job->call->input_fd;
    return 0;
}

int job_input_find(const struct op_job *job, struct job_input_names names, struct job_input *out,
                   struct tt_error *error)
{
    const char *file = job_text(job, names.file);
    const json_t *text = job_param(job, names.text);
    const char *base64 = job_text(job, names.base64);
    out->input = (tt_input){.fd = -1};
    out->given = file || text || base64;

    if (text) {
        out->input.bytes = json_string_value(text);
        out->input.size = json_string_length(text);
    } else if (base64) {
        if (!text_decode_base64(&out->decoded, base64))
            return error_set(error, TT_INVALID, "%s: not base64; use the standard alphabet, with padding",
                             job_spell(job, names.base64).text);
        TRY(buffer_check(&out->decoded, error));
        out->input.bytes = buffer_text(&out->decoded);
        out->input.size = out->decoded.size;
    } else if (text_equal(file, "-")) {
        return standard_input(job, names.file, &out->input.fd, error);
    } else {
        out->input.path = file;
    }
    return 0;
}

void job_input_free(struct job_input *input)
{
    buffer_free(&input->decoded);
}

static int read_until_cancelled(int fd, const char *path, const tt_cancel *cancel, size_t most,
                                struct buffer *out, struct tt_error *error)
{
    while (out->size <= most) {
        struct pollfd waits[] = {{fd, POLLIN, 0}, {cancel_fd(cancel), POLLIN, 0}};
        int ready = poll(waits, COUNT_OF(waits), -1);
        if (cancel_is_requested(cancel))
            return error_set(error, TT_CANCELLED, "cancelled while reading %s", path);
        char chunk[CHUNK_BYTES];
        ssize_t size = ready < 0 ? -1 : read(fd, chunk, sizeof chunk);
        if (size == 0)
            return 0;
        if (size > 0)
            buffer_add(out, chunk, (size_t)size);
        else if (errno != EINTR && errno != EAGAIN)
            return error_errno(error, "cannot read %s", path);
        TRY(buffer_check(out, error));
    }
    return error_set(error, TT_LIMIT, "%s holds more than %s; shorten it", path,
                     units_format_size(most).text);
}

int job_read_file(const struct op_job *job, const char *name, size_t most, struct buffer *out,
                  struct tt_error *error)
{
    const char *path = job_text(job, name);
    AUTO_CLOSE int opened = -1;
    int fd = -1;
    if (text_equal(path, "-")) {
        TRY(standard_input(job, name, &fd, error));
        path = "standard input";
    } else {
        /* Opening a FIFO would otherwise wait for its writer where no cancel is seen. */
        fd = opened = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
        if (opened < 0)
            return error_errno(error, "%s: cannot open %s", job_spell(job, name).text, path);
    }
    int code = read_until_cancelled(fd, path, job->call->cancel, most, out, error);
    return code < 0 ? error_prefix(error, code, "%s", job_spell(job, name).text) : 0;
}
