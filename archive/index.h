/* index.db: which pack holds each object. */
#pragma once

#include "archive/pack.h"
#include "base/database.h"

/* Opens the index of the archive at `path`. If the index is absent, the packs rebuild it first. */
int index_open(const char *path, int dir_fd, struct database **out, struct tt_error *error);
/* Fails if the archive at `path` has an index from a newer version. It changes nothing. */
int index_refuse_newer(const char *path, struct tt_error *error);

/* Returns 1 if the object is there. */
int index_find(struct database *index, struct digest id, struct location *out, struct tt_error *error);
/* An object that is listed already stays where it is. */
int index_add(struct database *index, struct digest id, struct location location, struct tt_error *error);
int index_move(struct database *index, struct digest id, struct location location, struct tt_error *error);
int index_remove(struct database *index, struct digest id, struct tt_error *error);
int index_set_pack(struct database *index, int64_t pack, uint64_t size, struct tt_error *error);
/* The packs smaller than `size`, as [{id}], fullest first. */
int index_packs_below(struct database *index, uint64_t size, json_t **out, struct tt_error *error);

int index_add_share(struct database *index, const char *owner, uint64_t bytes, struct tt_error *error);
int index_share(struct database *index, const char *owner, uint64_t *bytes_out, struct tt_error *error);
