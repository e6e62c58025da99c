/* How large a tree is once written out. Trees share subtrees, and files share chunks, so a few objects can
 * stand for billions of entries and for exabytes; each is measured once, and remembered in a temporary
 * database. */
#pragma once

#include "archive/tree.h"

enum {
    EXTENT_ENTRIES_MAX = 10 * 1000 * 1000
};

#define EXTENT_MAX_BYTES (INT64_C(1) << 40)

struct extents {
    struct archive *archive;
    struct database *known; /* opened at its first use */
    int64_t most_bytes;     /* of any tree so far, holes aside */
};

/* TT_LIMIT if the tree has more than EXTENT_ENTRIES_MAX entries or EXTENT_MAX_BYTES, or is deeper than
 * TREE_DEPTH_MAX. */
int extents_check(struct extents *extents, struct digest tree, struct tt_error *error);
void extents_free(struct extents *extents);
