/* The names in the folders that root's search of /etc goes through, kept between runs. A folder that has the
 * same ctime has the same names. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"

struct listings {
    char *path; /* NULL if they are not kept */
    struct buffer old;
    struct buffer now;
};

/* `store` may be NULL. */
void listings_load(struct listings *out, const char *store);
/* Saves them, if they have changed. */
void listings_close(struct listings *listings);

/* Gives the names in the folder, but for links, each with its NUL. Returns -1 and errno if it cannot. */
int listings_get(struct listings *listings, int dir_fd, const char *path, const struct stat *status,
                 struct buffer *out);
