/* Finding every object that trees and contents refer to, each once. What has been seen is kept in a temporary
 * database, so memory stays flat. */
#pragma once

#include "archive/tree.h"

struct walk;

/* Gets each object's checked bytes. */
typedef int (*walk_object_fn)(void *context, struct digest id, const struct buffer *bytes,
                              struct tt_error *error);

enum {
    WALK_SKIP = 1
};

struct walk_options {
    walk_object_fn on_object; /* may be NULL */
    void *context;
    bool skip_chunks; /* only note the chunks of files, without reading or reporting them */
    /* Asked before each walk_snapshot or walk_content, which they can refuse, or answer with WALK_SKIP. Each
     * may be NULL. */
    int (*on_snapshot)(void *context, struct snapshot snapshot, struct tt_error *error);
    int (*on_content)(void *context, struct content content, struct tt_error *error);
    /* Gets every object, also the chunks that are only noted. It may be NULL, as may `progress`. */
    int (*on_found)(void *context, struct object object, struct tt_error *error);
    struct progress *progress;
};

int walk_new(struct archive *archive, struct walk_options options, struct walk **out, struct tt_error *error);
void walk_free(struct walk *walk);
DEFINE_CLEANUP(struct walk *, walk_free)

/* TT_DAMAGED at the first object that is absent, altered or malformed. The folders above it count as seen all
 * the same, so after a failure the walk no longer finds everything. A content that the archive withholds is
 * only counted; no tree or chunk of another content may be withheld. */
int walk_snapshot(struct walk *walk, struct snapshot snapshot, struct tt_error *error);
int walk_content(struct walk *walk, struct content content, struct tt_error *error);
/* Counts an object as met, without reading it. */
int walk_note(struct walk *walk, struct digest id, struct tt_error *error);

/* Call this when the archive withholds other contents than before, so that the walk goes back into the trees
 * where it passed some over. */
int walk_revisit_withheld(struct walk *walk, struct tt_error *error);

uint64_t walk_object_count(const struct walk *walk);
uint64_t walk_withheld_count(const struct walk *walk);
/* Returns 1 if the walk has met the object. */
int walk_has(struct walk *walk, struct object object, struct tt_error *error);
