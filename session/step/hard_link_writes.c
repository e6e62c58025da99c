#include "session/step/hard_link_writes.h"

#include <inttypes.h>
#include <stdio.h>

#include "audit/events.h"
#include "audit/steps.h"
#include "session/common/record.h"
#include "session/common/step_fields.h"

/* With the changes, a step's end must stay within what SQLite and a bundle take. */
enum {
    LISTED_MAX = 100000,
    LISTED_MAX_BYTES = 16 << 20,
};

struct inode_text {
    char text[48];
};

static struct inode_text inode_text(struct inode_id inode)
{
    struct inode_text out;
    (void)snprintf(out.text, sizeof out.text, "%" PRIu64 ":%" PRId64, inode.number, inode.birth_ns);
    return out;
}

static json_t *state_to_json(struct file_state state)
{
    return json_pack("{so sI si}", "id", json_digest(state.content.id), "size",
                     (json_int_t)state.content.size, "mode", state.mode);
}

static struct file_state state_from_json(const json_t *object)
{
    struct file_state state = {.mode = (uint16_t)(json_get_integer(object, "mode") & TREE_MODE_BITS)};
    (void)record_get_content(object, &state.content);
    return state;
}

static int list_if_at(const struct scan *scan, struct snapshot snapshot, struct linked_files *out,
                      struct tt_error *error)
{
    bool is_there = scan->root && digest_equal(scan->root->snapshot.tree, snapshot.tree);
    return is_there ? linked_files_list(scan, out, error) : 0;
}

int hard_link_writes_begin(struct branch *branch, struct snapshot before, struct linked_files *out,
                           struct tt_error *error)
{
    TRY(list_if_at(&branch->scan, before, out, error));
    if (linked_files_count(out) > 0)
        scan_save(&branch->scan, branch->paths.cache);
    return 0;
}

int hard_link_writes_recall(const struct branch *branch, struct snapshot before, struct linked_files *out,
                            struct tt_error *error)
{
    CLEANUP(scan_free) struct scan scan = {0};
    scan_load(&scan, branch->paths.cache);
    return list_if_at(&scan, before, out, error);
}

static int compare_paths(const void *a, const void *b, void *files)
{
    return strcmp(linked_files_path(files, *(const size_t *)a), linked_files_path(files, *(const size_t *)b));
}

/* The indexes in `after` of the names whose files differ from `before`, sorted by path. */
static int find_written(const struct linked_files *before, struct linked_files *after, struct buffer *out,
                        struct tt_error *error)
{
    for (size_t i = 0; i < linked_files_count(after); i++) {
        const struct linked_name *name = linked_files_at(after, i);
        const struct linked_name *old = linked_files_find(before, name->inode);
        if (old && !file_state_equal(old->state, name->state))
            buffer_add(out, &i, sizeof i);
    }
    if (out->data)
        qsort_r(out->data, out->size / sizeof(size_t), sizeof(size_t), compare_paths, after);
    return buffer_check(out, error);
}

static int append_write(json_t *writes, const char *path, const struct linked_name *before,
                        const struct linked_name *after, struct tt_error *error)
{
    AUTO_JSON json_t *item = json_pack("{ss so so}", "inode", inode_text(after->inode).text, "before",
                                       state_to_json(before->state), "after", state_to_json(after->state));
    TRY(allocated(item, error));
    TRY(json_set_exact(item, "path", path, error));
    return json_append(writes, TAKE(item), error);
}

int hard_link_writes_record(const struct branch *branch, const struct linked_files *before, json_t *end,
                            struct tt_error *error)
{
    if (linked_files_count(before) == 0)
        return 0;
    CLEANUP(linked_files_free) struct linked_files after = {0};
    TRY(linked_files_list(&branch->scan, &after, error));
    AUTO_BUFFER struct buffer written = {0};
    TRY(find_written(before, &after, &written, error));
    if (written.size == 0)
        return 0;
    const size_t *indexes = (const size_t *)written.data;
    AUTO_JSON json_t *writes = json_array();
    size_t bytes = 0;
    for (size_t i = 0; i < LESSER(written.size / sizeof *indexes, LISTED_MAX) && bytes < LISTED_MAX_BYTES;
         i++) {
        const struct linked_name *name = linked_files_at(&after, indexes[i]);
        const char *path = linked_files_path(&after, indexes[i]);
        bytes += strlen(path);
        TRY(append_write(writes, path, linked_files_find(before, name->inode), name, error));
    }
    return step_set(end, STEP_HARD_LINK_WRITES, TAKE(writes), error);
}

int hard_link_writes_describe(json_t *step, struct tt_error *error)
{
    if (!step_has(step, STEP_HARD_LINK_WRITES))
        return 0;
    AUTO_JSON json_t *paths = json_array();
    JSON_EACH(item, step_get(step, STEP_HARD_LINK_WRITES))
        TRY(json_append(paths,
                        json_has(item, "path_base64") ? json_pick(item, "path", "path_base64")
                                                      : json_pick(item, "path"),
                        error));
    return step_set(step, STEP_HARD_LINK_WRITES, TAKE(paths), error);
}

static bool has_state(const json_t *states, struct file_state state)
{
    JSON_EACH(item, states)
        if (file_state_equal(state_from_json(item), state))
            return true;
    return false;
}

/* `history` maps each inode to the states that it has had, oldest first. An edit by someone else starts the
 * list again, since it is not a restore's to undo outside the workspace. */
static int add_to_history(json_t *history, const json_t *write, struct tt_error *error)
{
    const char *inode = json_get_text(write, "inode");
    json_t *before = json_object_get(write, "before");
    if (!has_state(json_object_get(history, inode), state_from_json(before)))
        TRY(json_set(history, inode, json_pack("[O]", before), error));
    return json_append(json_object_get(history, inode), json_incref(json_object_get(write, "after")), error);
}

static int read_history(const struct branch *branch, json_t *history, struct tt_error *error)
{
    const struct call *call = branch->call;
    AUTO_JSON json_t *rows = NULL;
    TRY(audit_steps_with_hard_link_writes(call->trail, call->chain, branch->name, &rows, error));
    JSON_EACH(row, rows) {
        AUTO_JSON json_t *end = NULL;
        TRY(audit_event_body(call->trail, call->chain, json_get_integer(row, "end_n"), &end, error));
        JSON_EACH(write, step_get(end, STEP_HARD_LINK_WRITES))
            TRY(add_to_history(history, write, error));
    }
    return 0;
}

/* If the names of one inode are to differ, the first decides, unless one is right as it is. */
static int choose_state(struct archive *archive, const struct linked_files *files, size_t first,
                        const json_t *states, struct snapshot target, struct file_state *out,
                        struct tt_error *error)
{
    struct file_state now = linked_files_at(files, first)->state;
    *out = state_from_json(json_array_get(states, 0));
    for (size_t i = linked_files_next_inode(files, first); i-- > first;) {
        struct tree_entry entry;
        struct tt_error failure;
        int code = tree_lookup(archive, target.tree, linked_files_path(files, i), &entry, &failure);
        if (code == TT_NOT_FOUND || code == TT_DENIED || code == TT_INVALID)
            continue;
        if (code < 0)
            return error_copy(error, code, &failure);
        struct file_state wanted = {entry.content, entry.mode};
        if (entry.type != ENTRY_FILE || !has_state(states, wanted))
            continue;
        *out = wanted;
        if (file_state_equal(wanted, now))
            break;
    }
    return 0;
}

int hard_link_writes_undo(struct branch *branch, int root_fd, struct snapshot target, struct tt_error *error)
{
    struct archive *archive = branch->call->archive;
    CLEANUP(linked_files_free) struct linked_files files = {0};
    TRY(linked_files_list(&branch->scan, &files, error));
    if (linked_files_count(&files) == 0)
        return 0;
    AUTO_JSON json_t *history = json_object();
    TRY(allocated(history, error));
    TRY(read_history(branch, history, error));
    bool rewrote = false;
    for (size_t i = 0; i < linked_files_count(&files); i = linked_files_next_inode(&files, i)) {
        const struct linked_name *name = linked_files_at(&files, i);
        const json_t *states = json_object_get(history, inode_text(name->inode).text);
        if (!has_state(states, name->state))
            continue;
        struct file_state state;
        TRY(choose_state(archive, &files, i, states, target, &state, error));
        TRY(linked_files_rewrite(archive, root_fd, &branch->scan, &files, i, state, error));
        rewrote = true;
    }
    return rewrote;
}
