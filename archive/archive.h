/* The archive's objects: runs of bytes, named by their SHA-256.
 *
 * An archive is used inside a hold, which keeps gc away. A writer keeps its hold from its first lookup until
 * the trail refers to what it wrote. Within a hold, archive_put and archive_get may be called from many
 * threads. */
#pragma once

#include "archive/pack.h"

struct archive;

/* `path` is created if need be. */
int archive_open(const char *path, struct archive **out, struct tt_error *error);
void archive_close(struct archive *archive);
DEFINE_CLEANUP(struct archive *, archive_close)

/* Holds nest. Declare one CLEANUP(archive_release); the last release forgets what was not committed. */
struct archive_hold {
    struct archive *archive;
};

int archive_hold(struct archive *archive, struct archive_hold *out, struct tt_error *error);
void archive_release(struct archive_hold *hold);

/* Differs between archives, and changes whenever objects are removed: what was known to exist under another
 * generation may be absent. */
uint64_t archive_generation(const struct archive *archive);

/* Stores an object unless it is there. The empty one always is. */
int archive_put(struct archive *archive, const void *bytes, size_t size, struct digest *id_out,
                struct tt_error *error);
/* The same, for an object whose next version will differ little: a large one is split; see split.h. */
int archive_put_in_parts(struct archive *archive, const void *bytes, size_t size, struct digest *id_out,
                         struct tt_error *error);
/* While it is set, archive_put reads back an object that is there, and stores it anew if that fails. */
void archive_set_verifying(struct archive *archive, bool verifying);
/* Appends an object to `out`, having checked its hash. TT_DAMAGED if it is absent or altered, and TT_WITHHELD
 * if it is withheld. */
int archive_get(struct archive *archive, struct digest id, struct buffer *out, struct tt_error *error);

/* Within a hold, an object stays where it is unless it is damaged and stored anew. */
struct object {
    struct digest id;
    struct location location; /* zeroed if it is empty or absent */
};

/* The two halves of archive_get. The first returns 1 if the object is there. */
int archive_find(struct archive *archive, struct digest id, struct object *out, struct tt_error *error);
int archive_read(struct archive *archive, struct object object, struct buffer *out, struct tt_error *error);
/* If it is split, appends the ids of the objects that it is made of, each of which may be split again. */
int archive_parts(struct archive *archive, struct object object, struct buffer *ids_out,
                  struct tt_error *error);

/* Does now what the first lookup would have to. That one reports a failure. */
void archive_prepare(struct archive *archive);

/* Makes all that was put durable: syncs the pack, then commits the index. */
int archive_commit(struct archive *archive, struct tt_error *error);

/* Withholds contents from whoever uses this handle, even if the archive has their bytes for someone else.
 * `ids` is an array of digests, which are added to those withheld already. */
int archive_withhold(struct archive *archive, const struct buffer *ids, struct tt_error *error);
void archive_withhold_none(struct archive *archive);
bool archive_withholds(const struct archive *archive, struct digest id);
/* All of them, in order. */
const struct buffer *archive_withheld(const struct archive *archive);

/* What is committed from now on counts towards `owner`, which is borrowed and may be NULL. */
void archive_set_owner(struct archive *archive, const char *owner);
/* How many bytes of the packs count towards it. */
int archive_share(struct archive *archive, const char *owner, uint64_t *bytes_out, struct tt_error *error);

/* For collect.c: a hold that waits for all others to end and keeps new ones out, and what it may do then. */
int archive_hold_alone(struct archive *archive, struct archive_hold *out, struct tt_error *error);
int archive_next_generation(struct archive *archive, struct tt_error *error);
const char *archive_path(const struct archive *archive);
