/* The contents of large files with several names, so that one capture reads each file once. Safe to use from
 * many threads. */
#pragma once

#include <pthread.h>

#include "archive/content.h"

struct hard_links {
    pthread_mutex_t mutex;
    struct linked_file *files;
};

#define HARD_LINKS_INIT                 \
    {                                   \
        PTHREAD_MUTEX_INITIALIZER, NULL \
    }

void hard_links_free(struct hard_links *links);

bool hard_links_find(struct hard_links *links, const struct stat *status, struct content *out);
/* Without memory it does nothing, which only costs time. */
void hard_links_add(struct hard_links *links, const struct stat *status, struct content content);
