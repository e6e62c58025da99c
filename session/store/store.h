/* The store's directory, and the connections to it that calls borrow. */
#pragma once

#include <pthread.h>

#include "archive/archive.h"
#include "base/database.h"
#include "base/progress.h"

/* What one call needs of the store. */
struct connection {
    struct tt_store *store;
    struct database *trail;
    struct archive *archive;
    struct connection *next;
};

struct tt_store {
    char *path;
    char *trail_path;
    char *lock_path;
    char *program; /* may be NULL */
    struct progress_listener listener;
    struct branch_cache *branch_cache; /* may be NULL */
    struct early_start *early_start;   /* likewise */
    pthread_mutex_t mutex;             /* guards `idle` */
    struct connection *idle;
    size_t idle_count;
};

DEFINE_CLEANUP(struct tt_store *, tt_store_free)

/* Creates the store if need be. Declare the result CLEANUP(store_disconnect_p). */
int store_connect(struct tt_store *store, struct connection **out, struct tt_error *error);
void store_disconnect(struct connection *connection);
DEFINE_CLEANUP(struct connection *, store_disconnect)

#define IMAGES_FOLDER "images"
#define IMAGE_ROOTS "roots"

/* Where the files of an image are, once it is pulled. NULL if memory ran out, or `digest` is not one. */
char *store_image_root(const struct tt_store *store, const char *digest);
