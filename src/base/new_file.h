/* A file that appears under its name whole or not at all. Where the filesystem allows, it has no name at all
 * while it is written, so a process that is killed leaves nothing. */
#pragma once

#include <fcntl.h>

#include "base/buffer.h"
#include "base/digest.h"

/* ".tasktrail-" and 16 hex digits: what a file is called just before it replaces another. */
struct temporary_name {
    char text[32];
};

struct temporary_name temporary_name_from(struct digest_hex digits);
int temporary_name_random(struct temporary_name *out, struct tt_error *error);

struct new_file {
    int fd;
    int dir_fd; /* borrowed */
    const char *name;
    char *temporary;
    bool is_linked; /* as `temporary` */
};

#define NEW_FILE_INIT ((struct new_file){.fd = -1})

/* `name` is borrowed, and may be a path. */
int new_file_start(struct new_file *file, int dir_fd, const char *name, mode_t mode, struct tt_error *error);
/* The same, for a caller that must know what a crash can leave. */
int new_file_start_as(struct new_file *file, int dir_fd, const char *name, struct temporary_name temporary,
                      mode_t mode, struct tt_error *error);
struct sink new_file_sink(struct new_file *file);
/* Puts it in place; if `durable`, syncs it and its folder. */
int new_file_finish(struct new_file *file, bool durable, struct tt_error *error);
/* Removes it, unless it was finished. */
void new_file_drop(struct new_file *file);
