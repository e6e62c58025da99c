#include "archive/diff.h"

#include "base/glob.h"

struct diff {
    struct archive *archive;
    struct diff_options options;
    struct buffer path;
    struct changes *out;
    size_t listed_bytes;
};

enum {
    CHANGE_COST_BYTES = 32
};

void changes_free(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        free(changes->items[i].path);
    free(changes->items);
    *changes = (struct changes){0};
}

const char *change_name(const struct change *change)
{
    if (change->before.type == ENTRY_NONE)
        return "added";
    return change->after.type == ENTRY_NONE ? "deleted" : "modified";
}

static struct change_side side_of(const struct tree_entry *entry)
{
    return entry ? (struct change_side){entry->content, entry->mode, entry->type} : (struct change_side){0};
}

static int add_change(struct diff *diff, const struct tree_entry *before, const struct tree_entry *after,
                      struct tt_error *error)
{
    struct changes *out = diff->out;
    diff->listed_bytes += diff->path.size + CHANGE_COST_BYTES;
    if (diff->options.listed_max_bytes > 0 && diff->listed_bytes > diff->options.listed_max_bytes) {
        out->unlisted++;
        return 0;
    }
    if (out->count == out->capacity) {
        struct change *items = reallocarray(out->items, out->capacity * 2 + 16, sizeof *items);
        TRY(allocated(items, error));
        out->items = items;
        out->capacity = out->capacity * 2 + 16;
    }
    char *path = strdup(buffer_text(&diff->path));
    TRY(allocated(path, error));
    out->items[out->count++] = (struct change){path, side_of(before), side_of(after)};
    return 0;
}

static const struct tree_entry *if_folder(const struct tree_entry *entry, bool folder)
{
    return entry && (entry->type == ENTRY_FOLDER) == folder ? entry : NULL;
}

static int diff_folders(struct diff *diff, const struct digest *before, const struct digest *after, int depth,
                        struct tt_error *error);

/* A name can be a file on one side and a folder on the other, so it is compared as each. */
static int diff_entries(struct diff *diff, const struct tree_entry *before, const struct tree_entry *after,
                        int depth, struct tt_error *error)
{
    const struct tree_entry *old = if_folder(before, false);
    const struct tree_entry *new = if_folder(after, false);
    if ((old || new) && !glob_match_entry(diff->options.ignore, diff->path.data, false))
        TRY(add_change(diff, old, new, error));

    old = if_folder(before, true);
    new = if_folder(after, true);
    if ((!old && !new) || glob_match_entry(diff->options.ignore, diff->path.data, true))
        return 0;
    if (diff->options.folders && (!old || !new || old->mode != new->mode))
        TRY(add_change(diff, old, new, error));
    buffer_add_char(&diff->path, '/');
    return diff_folders(diff, old ? &old->content.id : NULL, new ? &new->content.id : NULL, depth + 1, error);
}

static int diff_folders(struct diff *diff, const struct digest *before, const struct digest *after, int depth,
                        struct tt_error *error)
{
    if (before && after && digest_equal(*before, *after))
        return 0;
    CLEANUP(tree_free) struct tree old = {0};
    CLEANUP(tree_free) struct tree new = {0};
    if (before)
        TRY(tree_load_without_times(diff->archive, *before, depth, &old, error));
    if (after)
        TRY(tree_load_without_times(diff->archive, *after, depth, &new, error));

    size_t above = diff->path.size;
    for (size_t i = 0, j = 0;;) {
        const struct tree_entry *from = i < old.count ? &old.entries[i] : NULL;
        const struct tree_entry *to = j < new.count ? &new.entries[j] : NULL;
        if (!from && !to)
            return 0;
        int order = from && to ? strcmp(from->name, to->name) : 0;
        if (order < 0)
            to = NULL;
        else if (order > 0)
            from = NULL;
        i += from != NULL;
        j += to != NULL;
        if (from && to && entry_same(from, to))
            continue;
        buffer_add_text(&diff->path, from ? from->name : to->name);
        TRY(buffer_check(&diff->path, error));
        TRY(diff_entries(diff, from, to, depth, error));
        buffer_truncate(&diff->path, above);
    }
}

static int compare_changes(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

int diff_trees(struct archive *archive, struct digest before, struct digest after,
               struct diff_options options, struct changes *out, struct tt_error *error)
{
    struct diff diff = {archive, options, {0}, out};
    int code = diff_folders(&diff, &before, &after, 0, error);
    buffer_free(&diff.path);
    /* A walk gives "a/b" before "a.b". */
    if (code == 0 && out->count > 1)
        qsort(out->items, out->count, sizeof *out->items, compare_changes);
    return code;
}
