/* A command's standard streams. All are pipes: given a file itself, a command could open it again for
 * writing through /proc, and given a terminal it would have one. */
#pragma once

#include <poll.h>

#include "mounts/run/command.h"

enum {
    STREAMS_COUNT = 3
};

struct streams {
    int ours[STREAMS_COUNT];   /* by standard number; -1 if unused or ended */
    int theirs[STREAMS_COUNT]; /* the command's ends */
    bool enlarged[STREAMS_COUNT];
    int transit[2]; /* a pipe that busy output passes through; -1 until there is any */
    int source_fd;  /* borrowed: what stdin is fed from */
    char *output;
    char *input;
    size_t input_sent;
    size_t input_size;
};

#define STREAMS_INIT \
    ((struct streams){.ours = {-1, -1, -1}, .theirs = {-1, -1, -1}, .transit = {-1, -1}, .source_fd = -1})

int streams_open(struct streams *streams, const struct sandbox_command *command, struct tt_error *error);
/* Call once the command's ends have been sent. */
void streams_handed_over(struct streams *streams);
/* Fills in what to poll for. */
void streams_watch(const struct streams *streams, struct pollfd watched[STREAMS_COUNT]);
/* Moves what poll found ready. With a NULL `watch`, output is thrown away and no input is fed. */
int streams_pump(struct streams *streams, const struct pollfd watched[STREAMS_COUNT],
                 const struct sandbox_watch *watch, struct tt_error *error);
/* Delivers what the pipes still hold. */
int streams_drain(struct streams *streams, const struct sandbox_watch *watch, struct tt_error *error);
/* Leaves the streams as STREAMS_INIT, ready to be opened again. */
void streams_close(struct streams *streams);
