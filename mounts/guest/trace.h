/* Sending the supervisor records of what the command does. Another thread of the caller can change an
 * argument after it was read, so nothing is enforced here. */
#pragma once

#include "mounts/guest/calls.h"
#include "mounts/guest/trace_protocol.h"

/* Once the command's first process is there. Until then, and for a job with no trace, records are dropped. */
void trace_begin(const struct job *job);
/* Before the report: what happens from now on goes into the pod's file, for a later step. */
void trace_outlast(const struct job *job);
/* Forgets the command, before the init runs another. */
void trace_reset(void);
void trace_reset_programs(void);
void trace_reset_files(void);

/* A table of whole pages, which trace_clear zeroes without touching those that were never used. */
#define TRACE_TABLE _Alignas(1 << 16)
void trace_clear(void *table, size_t size);

/* Takes `list`, `program` and `detail` from the record. False if it is left out, which is counted. */
bool trace_send(struct trace_record record, const void *bytes, size_t size);
void trace_leave_out(enum trace_list list);
/* The paths that follow the head, and then an empty one. */
const char *trace_paths(void);

/* The number of the caller's program, or 0. A new one is recorded. */
uint32_t trace_program_of(struct call *call);

/* These give -EPERM if the caller may not be read. The second returns the text's length. */
int trace_read_memory(const struct call *call, uint64_t address, void *out, size_t size);
long trace_read_text(const struct call *call, uint64_t address, char *out, size_t room);
/* Empty if `fd` is an error. */
void trace_name_fd(int fd, char out[PATH_MAX]);
bool trace_is_within(const char *path, const char *folder);
/* Whether it is in /proc, /sys or /dev. */
bool trace_is_virtual(const char *path);
uint64_t trace_hash(const void *bytes, size_t size);
