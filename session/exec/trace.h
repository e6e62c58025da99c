/* A command's trace, from the init's records to the lists of its step. */
#pragma once

#include "mounts/guest/trace_protocol.h"
#include "session/step/step.h"

struct trace {
    int fd; /* for the init; -1 if the command is not traced */
    struct trace_head head;
    struct buffer records;
};

#define TRACE_INIT ((struct trace){.fd = -1})

/* For a step that has started. Declare it CLEANUP(trace_free). */
int trace_open(const struct step *step, struct trace *out, struct tt_error *error);
void trace_free(struct trace *trace);
/* What the init has to turn on: `enum guest_feature`. */
uint32_t trace_features(const struct policy *policy);

/* Once the command has ended. `head.is_recording` then says whether there is a trace. After the command's own
 * records, it takes those of processes that earlier steps left in the pod; `pod_fd` is -1 without one. */
int trace_collect(struct trace *trace, int pod_fd, struct tt_error *error);

/* Gives a list's next record, and its bytes; NULL after the last. `offset` starts at 0. */
const char *trace_next(const struct trace *trace, enum trace_list list, size_t *offset,
                       struct trace_record *out);

/* Writes a list into the archive, which must be held, as lines of JSON. */
struct trace_writer {
    struct step *step;
    enum step_field field; /* a FIELD_CONTENT */
    struct content_writer content;
    int64_t count;
};

struct trace_writer trace_writer_for(struct step *step, enum step_field field);
/* Takes over the item, and masks the secrets in it; for the second, that has been done. */
int trace_writer_add(struct trace_writer *writer, json_t *item, struct tt_error *error);
int trace_writer_add_masked(struct trace_writer *writer, json_t *item, struct tt_error *error);
/* Sets the step's field, and the list's counts in its `trace`. */
int trace_writer_finish(struct trace_writer *writer, uint64_t left_out, struct tt_error *error);
void trace_writer_free(struct trace_writer *writer);
