#include "archive/walk.h"

#include "base/bytes.h"
#include "base/database.h"

/* The same bytes can serve in several roles, and each role has its own checks. */
enum role {
    ROLE_OBJECT,
    ROLE_SNAPSHOT,
    ROLE_TREE,
    ROLE_CONTENT,
    ROLE_WITHHELD,
};

enum {
    RECENT_SLOTS = 1 << 16
};

struct walk {
    struct archive *archive;
    struct walk_options options;
    struct database *seen;
    uint64_t objects;
    uint64_t withheld;
    /* Some of the contents in `seen`. Most files of a changed folder were in its last version too. */
    struct content recent[RECENT_SLOTS];
};

int walk_new(struct archive *archive, struct walk_options options, struct walk **out, struct tt_error *error)
{
    /* Objects are met much in the order in which they were written. So ordering them by place keeps the work
     * on a few pages, where their ids would scatter it over more than fit in memory. */
    static const struct embedded tables[] = {
        {"seen", 0,
         "CREATE TABLE seen (role INTEGER, pack INTEGER, offset INTEGER, key BLOB,"
         " PRIMARY KEY (role, pack, offset, key)) STRICT, WITHOUT ROWID"},
        {0}};
    CLEANUP(walk_free_p) struct walk *walk = calloc(1, sizeof *walk);
    TRY(allocated(walk, error));
    walk->archive = archive;
    walk->options = options;
    TRY(database_open("", &(struct database_schema){0, tables}, &walk->seen, error));
    TRY(database_run(walk->seen, "BEGIN", NULL, error));
    *out = TAKE(walk);
    return 0;
}

void walk_free(struct walk *walk)
{
    if (walk)
        database_close(walk->seen);
    free(walk);
}

uint64_t walk_object_count(const struct walk *walk)
{
    return walk->objects;
}

uint64_t walk_withheld_count(const struct walk *walk)
{
    return walk->withheld;
}

int walk_revisit_withheld(struct walk *walk, struct tt_error *error)
{
    if (walk->withheld == 0)
        return 0;
    walk->withheld = 0;
    return database_run(walk->seen, "DELETE FROM seen WHERE role IN (?1, ?2, ?3)",
                        ARGS(ARG_INT(ROLE_SNAPSHOT), ARG_INT(ROLE_TREE), ARG_INT(ROLE_WITHHELD)), error);
}

int walk_has(struct walk *walk, struct object object, struct tt_error *error)
{
    AUTO_CURSOR struct cursor cursor = {0};
    TRY(database_query(walk->seen,
                       "SELECT 1 FROM seen WHERE role = ?1 AND pack = ?2 AND offset = ?3 AND key = ?4",
                       ARGS(ARG_INT(ROLE_OBJECT), ARG_INT(object.location.pack),
                            ARG_INT(object.location.offset), ARG_BLOB(&object.id, sizeof object.id)),
                       &cursor, error));
    return cursor_next(&cursor, error);
}

/* Returns 1 the first time. */
static int mark(struct walk *walk, enum role role, struct location place, const void *key, size_t size,
                struct tt_error *error)
{
    TRY(database_run(walk->seen, "INSERT OR IGNORE INTO seen VALUES (?1, ?2, ?3, ?4)",
                     ARGS(ARG_INT(role), ARG_INT(place.pack), ARG_INT(place.offset), ARG_BLOB(key, size)),
                     error));
    return sqlite3_changes(database_handle(walk->seen)) > 0;
}

static int report(struct walk *walk, struct object object, const struct buffer *bytes, struct tt_error *error)
{
    int first = mark(walk, ROLE_OBJECT, object.location, &object.id, sizeof object.id, error);
    if (first <= 0)
        return first;
    walk->objects++;
    if (walk->options.on_found)
        TRY(walk->options.on_found(walk->options.context, object, error));
    return bytes && walk->options.on_object
               ? walk->options.on_object(walk->options.context, object.id, bytes, error)
               : 0;
}

int walk_note(struct walk *walk, struct digest id, struct tt_error *error)
{
    struct object object;
    TRY(archive_find(walk->archive, id, &object, error));
    return report(walk, object, NULL, error);
}

static int walk_chunk(struct walk *walk, struct object chunk, uint64_t size, struct tt_error *error)
{
    progress_add(walk->options.progress, 0, size);
    if (walk->options.skip_chunks)
        return size > 0 ? report(walk, chunk, NULL, error) : 0;
    AUTO_BUFFER struct buffer bytes = {0};
    TRY(archive_read(walk->archive, chunk, &bytes, error));
    if (bytes.size != size)
        return error_set(error, TT_DAMAGED, "object %s does not have the recorded size",
                         digest_hex(chunk.id).text);
    return size > 0 ? report(walk, chunk, &bytes, error) : 0;
}

/* Returns 1 the first time, and finds its object. */
static int mark_content(struct walk *walk, struct content content, struct object *out, struct tt_error *error)
{
    struct content *slot = &walk->recent[bytes_get(content.id.bytes, 4) % RECENT_SLOTS];
    if (content.size > 0 ? content_equal(*slot, content) : digest_equal(content.id, digest_of("", 0)))
        return 0;
    TRY(archive_find(walk->archive, content.id, out, error));
    *slot = content;
    return mark(walk, ROLE_CONTENT, out->location, &content, sizeof content, error);
}

/* Returns 1 the first time. */
static int walk_bytes(struct walk *walk, struct content content, struct tt_error *error)
{
    struct object object = {0};
    int first = mark_content(walk, content, &object, error);
    if (first <= 0)
        return first;
    if (content.size <= CHUNK_BYTES) {
        TRY(walk_chunk(walk, object, content.size, error));
        return 1;
    }

    AUTO_BUFFER struct buffer ids = {0};
    TRY(content_chunk_ids(walk->archive, content, &ids, error));
    TRY(report(walk, object, &ids, error));
    for (uint64_t offset = 0; offset < content.size; offset += CHUNK_BYTES) {
        struct content chunk = {.size = LESSER(content.size - offset, CHUNK_BYTES)};
        memcpy(&chunk.id, ids.data + offset / CHUNK_BYTES * DIGEST_SIZE, DIGEST_SIZE);
        TRY(walk_bytes(walk, chunk, error));
    }
    return 1;
}

static int walk_file(struct walk *walk, struct content content, struct tt_error *error)
{
    if (content.size == 0 || !archive_withholds(walk->archive, content.id)) {
        int first = walk_bytes(walk, content, error);
        if (first > 0)
            progress_add(walk->options.progress, 1, 0);
        return LESSER(first, 0);
    }
    int first = mark(walk, ROLE_WITHHELD, (struct location){0}, &content.id, sizeof content.id, error);
    walk->withheld += first > 0;
    return LESSER(first, 0);
}

int walk_content(struct walk *walk, struct content content, struct tt_error *error)
{
    int answer =
        walk->options.on_content ? walk->options.on_content(walk->options.context, content, error) : 0;
    return answer == 0 ? walk_file(walk, content, error) : LESSER(answer, 0);
}

static int walk_folder(struct walk *walk, struct snapshot snapshot, int depth, struct tt_error *error)
{
    struct object listing;
    struct object times;
    TRY(archive_find(walk->archive, snapshot.times, &times, error));
    int first = mark(walk, ROLE_SNAPSHOT, times.location, &snapshot, sizeof snapshot, error);
    if (first <= 0)
        return first;
    CLEANUP(tree_free) struct tree tree = {0};
    AUTO_BUFFER struct buffer times_bytes = {0};
    TRY(tree_load(walk->archive, snapshot, depth, &tree, error));
    TRY(archive_find(walk->archive, snapshot.tree, &listing, error));
    TRY(report(walk, listing, &tree.bytes, error));
    if (walk->options.on_object)
        TRY(archive_read(walk->archive, times, &times_bytes, error));
    TRY(report(walk, times, &times_bytes, error));

    int new_tree = mark(walk, ROLE_TREE, listing.location, &snapshot.tree, sizeof snapshot.tree, error);
    TRY(new_tree);
    for (size_t i = 0; i < tree.count; i++) {
        const struct tree_entry *entry = &tree.entries[i];
        int code = 0;
        if (entry->type == ENTRY_FOLDER)
            code = walk_folder(walk, entry_snapshot(entry), depth + 1, error);
        else if (new_tree)
            code = walk_file(walk, entry->content, error);
        if (code < 0)
            return code == TT_DAMAGED && depth < 16 ? error_prefix(error, code, "%s", entry->name) : code;
    }
    return 0;
}

int walk_snapshot(struct walk *walk, struct snapshot snapshot, struct tt_error *error)
{
    int answer =
        walk->options.on_snapshot ? walk->options.on_snapshot(walk->options.context, snapshot, error) : 0;
    return answer == 0 ? walk_folder(walk, snapshot, 0, error) : LESSER(answer, 0);
}
