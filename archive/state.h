/* An open archive, as archive.c, objects.c and writer.c share it. */
#pragma once

#include <pthread.h>

#include "archive/index.h"

enum {
    READERS_MAX = 64,
    JOINED_SLOTS = 4,
};

/* The pack that this writer holds. */
struct writer {
    int fd;
    int64_t pack;
    uint64_t size; /* with what is still in `block` */
    bool is_new;
    int sync_errno; /* sticks: after a failed sync the kernel drops the pages, and the next sync succeeds */
    struct buffer block;
};

/* A split object that was read or written in this hold. A step reads a changed folder several times. */
struct joined {
    struct digest id;
    struct buffer bytes;
};

/* Records on their way to the pack. They have a mutex of their own, so that other threads go on meanwhile. */
struct full_block {
    pthread_mutex_t mutex;
    int fd; /* the writer's */
    int64_t pack;
    uint64_t offset;
    struct buffer bytes;
};

struct archive {
    char *path;
    int dir_fd;
    int lock_fd; /* byte 0 is gc's lock; the contents are `collections` */
    int holds;
    uint64_t collections;
    uint64_t generation;
    const char *owner;
    bool verifying;
    struct buffer withheld; /* sorted digests */
    struct full_block full_block;

    pthread_mutex_t mutex;  /* guards the rest */
    struct database *index; /* opened at its first use: a command that changes nothing has none */
    struct writer writer;
    struct pending *pending;
    struct codec *spare_codecs;
    struct {
        int64_t pack;
        int fd;
    } readers[READERS_MAX];
    size_t reader_count;
    struct joined joined[JOINED_SLOTS];
    size_t joined_count; /* ever: the oldest is replaced */
};
