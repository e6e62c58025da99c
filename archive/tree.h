/* Folders in the archive. Each is two objects: its tree (names, types, modes, contents) and, beside that, the
 * times of the same entries, so that a tree's id does not depend on them. */
#pragma once

#include "archive/content.h"

enum {
    TREE_DEPTH_MAX = 512,
    TREE_MODE_BITS = 01777, /* never the set-id bits */
};

struct snapshot {
    struct digest tree;
    struct digest times;
};

enum entry_type {
    ENTRY_NONE = 0,
    ENTRY_FILE = 'f',
    ENTRY_LINK = 'l',
    ENTRY_FOLDER = 'd',
};

struct tree_entry {
    const char *name;
    struct content content; /* a file's bytes, a link's target, or a folder's tree with a size of 0 */
    struct digest times;    /* of a folder */
    int64_t mtime_ns;
    uint16_t mode; /* 0777 for a link */
    uint8_t type;  /* an entry_type */
};

static inline struct snapshot entry_snapshot(const struct tree_entry *entry)
{
    return (struct snapshot){entry->content.id, entry->times};
}

/* Whether both count the same towards a tree's id, names aside. */
static inline bool entry_same(const struct tree_entry *a, const struct tree_entry *b)
{
    return a->type == b->type && a->mode == b->mode && content_equal(a->content, b->content);
}

struct tree {
    struct tree_entry *entries; /* sorted by the bytes of their names */
    size_t count;
    struct buffer bytes; /* holds the names */
};

void tree_free(struct tree *tree);

/* `depth` counts the folders above it, so that every walk is bounded. TT_DAMAGED unless it is well formed. */
int tree_load(struct archive *archive, struct snapshot snapshot, int depth, struct tree *out,
              struct tt_error *error);
int tree_load_without_times(struct archive *archive, struct digest id, int depth, struct tree *out,
                            struct tt_error *error);
/* Parses `tree->bytes`. */
bool tree_parse(struct tree *tree, bool *out_of_memory);
/* Whether an object starts as a tree or its times do. Those are stored with archive_put_in_parts. */
bool tree_is_tagged(const struct buffer *object);

const struct tree_entry *tree_find(const struct tree *tree, const char *name);

/* Add the entries in order, then finish. */
struct tree_builder {
    struct buffer tree;
    struct buffer times;
};

void tree_builder_add(struct tree_builder *builder, const struct tree_entry *entry);
int tree_builder_finish(struct tree_builder *builder, struct archive *archive, struct snapshot *out,
                        struct tt_error *error);
void tree_builder_free(struct tree_builder *builder);

/* The same folder with one entry replaced or added, or removed if `entry` is NULL. */
int tree_replace(struct archive *archive, struct snapshot folder, const char *name,
                 const struct tree_entry *entry, struct snapshot *out, struct tt_error *error);

/* Finds a relative path, following links that stay in the tree. The entry's name is not set. TT_DENIED if the
 * path leads out. */
int tree_lookup(struct archive *archive, struct digest root, const char *path, struct tree_entry *out,
                struct tt_error *error);

/* Creates a file or a link under a name that is free, with the given time. `status_out` may be NULL. */
int entry_create(struct archive *archive, const struct tree_entry *entry, int dir_fd, const char *name,
                 int64_t mtime_ns, struct progress *progress, struct stat *status_out,
                 struct tt_error *error);
/* The same, with the help of a folder that probably has such a file under the entry's name; see
 * content_write_file. */
int entry_create_like(struct archive *archive, const struct tree_entry *entry, int dir_fd, const char *name,
                      int twin_dir_fd, int64_t mtime_ns, struct progress *progress, struct stat *status_out,
                      struct tt_error *error);
/* The same, for a file that is to be renamed to the entry's own name: it gets the owner, group and extended
 * attributes of what is there now. */
int entry_create_replacement(struct archive *archive, const struct tree_entry *entry, int dir_fd,
                             const char *name, int64_t mtime_ns, struct progress *progress,
                             struct tt_error *error);
