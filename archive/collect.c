#include "archive/collect.h"

#include "archive/index.h"
#include "base/fs.h"

struct collection {
    struct archive_hold hold;
    int dir_fd;
    struct database *index;
    struct walk *walk;
    json_t *shares; /* by owner: bytes */
    json_t *share;  /* the owner's, borrowed from those */
    struct codec codec;
    struct progress progress;
};

void collection_free(struct collection *collection)
{
    if (!collection)
        return;
    progress_end(&collection->progress);
    codec_clear(&collection->codec);
    json_decref(collection->shares);
    walk_free(collection->walk);
    database_close(collection->index);
    cleanup_close(&collection->dir_fd);
    archive_release(&collection->hold);
    free(collection);
}

/* An object that the index lacks may be in a pack that would look like waste. */
static int keep(void *context, struct object object, struct tt_error *error)
{
    struct collection *collection = context;
    if (object.location.length == 0 && !digest_equal(object.id, digest_of("", 0)))
        return error_set(error, TT_DAMAGED, "object %s is missing from the archive's index",
                         digest_hex(object.id).text);
    (void)json_integer_set(collection->share,
                           json_integer_value(collection->share) + (json_int_t)object.location.length);
    AUTO_BUFFER struct buffer parts = {0};
    TRY(archive_parts(collection->hold.archive, object, &parts, error));
    for (size_t i = 0; i < parts.size / DIGEST_SIZE; i++)
        TRY(walk_note(collection->walk, ((const struct digest *)parts.data)[i], error));
    return 0;
}

int collection_start(struct archive *archive, struct progress_listener listener, struct collection **out,
                     struct tt_error *error)
{
    CLEANUP(collection_free_p) struct collection *collection = malloc(sizeof *collection);
    TRY(allocated(collection, error));
    *collection = (struct collection){.dir_fd = fs_open_folder(AT_FDCWD, archive_path(archive)),
                                      .shares = json_object()};
    if (collection->dir_fd < 0)
        return error_errno(error, "cannot open %s", archive_path(archive));
    TRY(archive_hold_alone(archive, &collection->hold, error));
    TRY(index_open(archive_path(archive), collection->dir_fd, &collection->index, error));
    progress_start(&collection->progress, listener, "checking");
    struct walk_options options = {
        .on_found = keep, .context = collection, .skip_chunks = true, .progress = &collection->progress};
    TRY(walk_new(archive, options, &collection->walk, error));
    *out = TAKE(collection);
    return 0;
}

int collection_walk_for(struct collection *collection, const char *owner, struct walk **out,
                        struct tt_error *error)
{
    *out = collection->walk;
    TRY(json_set(collection->shares, owner, json_integer(0), error));
    collection->share = json_object_get(collection->shares, owner);
    return 0;
}

/* One pack being rewritten. */
struct rewrite {
    struct collection *collection;
    int64_t pack;
    int from_fd;
    int to_fd;
    struct location to; /* the end of the new pack */
    struct sink records;
    uint64_t kept_bytes;
    uint64_t dropped;
};

/* From a row of id, pack, offset and length. Returns 0 at the end. */
static int next_object(struct cursor *cursor, struct object *out, struct tt_error *error)
{
    int found = cursor_next(cursor, error);
    if (found <= 0)
        return found;
    const void *bytes = sqlite3_column_blob(cursor->statement, 0);
    if (!bytes || sqlite3_column_bytes(cursor->statement, 0) != DIGEST_SIZE)
        return error_set(error, TT_DAMAGED,
                         "the archive's index.db is damaged; delete it, and the packs will rebuild it");
    memcpy(&out->id, bytes, sizeof out->id);
    out->location = (struct location){cursor_integer(cursor, 1), (uint64_t)cursor_integer(cursor, 2),
                                      (uint64_t)cursor_integer(cursor, 3)};
    return 1;
}

typedef int (*listed_fn)(struct rewrite *rewrite, struct object object, bool kept, struct tt_error *error);

static int each_object(struct rewrite *rewrite, listed_fn on_object, struct tt_error *error)
{
    struct collection *collection = rewrite->collection;
    AUTO_CURSOR struct cursor cursor = {0};
    TRY(database_query(collection->index,
                       "SELECT id, pack, offset, length FROM temp.listed WHERE pack = ?1 ORDER BY offset",
                       ARGS(ARG_INT(rewrite->pack)), &cursor, error));
    struct object object = {0};
    int found = 0;
    while ((found = next_object(&cursor, &object, error)) > 0) {
        int kept = walk_has(collection->walk, object, error);
        TRY(kept);
        TRY(on_object(rewrite, object, kept, error));
    }
    return found;
}

static int measure(struct rewrite *rewrite, struct object object, bool kept, UNUSED struct tt_error *error)
{
    rewrite->kept_bytes += kept ? object.location.length : 0;
    rewrite->dropped += !kept;
    return 0;
}

static int write_records(void *context, const void *bytes, size_t size, struct tt_error *error)
{
    const struct rewrite *rewrite = context;
    if (fs_write_all(rewrite->to_fd, bytes, size) < 0)
        return error_errno(error, "cannot write the archive's %s", pack_name(rewrite->to.pack).text);
    return 0;
}

/* Each record is checked on its way: the old pack may be the last chance to repair a wrong index. The walk
 * has checked the split ones. */
static int copy_record(struct rewrite *rewrite, struct object object, struct tt_error *error)
{
    struct codec *codec = &rewrite->collection->codec;
    AUTO_BUFFER struct buffer bytes = {0};
    TRY(pack_read(codec, rewrite->from_fd, object.location, error));
    if (!pack_decode_split(codec, object.id, &(struct split){0}))
        TRY(pack_decode(codec, object.id, &bytes, error));
    progress_add(&rewrite->collection->progress, 1, codec->record.size);
    return sink_write(rewrite->records, codec->record.data, codec->record.size, error);
}

/* A length of 0 stands for a removal. */
static int move(struct rewrite *rewrite, struct object object, bool kept, struct tt_error *error)
{
    if (kept)
        TRY(copy_record(rewrite, object, error));
    uint64_t length = kept ? object.location.length : 0;
    TRY(database_run(rewrite->collection->index, "INSERT INTO temp.moves VALUES (?1, ?2, ?3, ?4)",
                     ARGS(ARG_BLOB(&object.id, sizeof object.id), ARG_INT(rewrite->to.pack),
                          ARG_INT(rewrite->to.offset), ARG_INT(length)),
                     error));
    rewrite->to.offset += length;
    return 0;
}

/* In the index's order, so that each of its pages is written once. */
static int apply_moves(struct database *index, struct tt_error *error)
{
    AUTO_CURSOR struct cursor cursor = {0};
    TRY(database_query(index, "SELECT * FROM temp.moves ORDER BY id", NULL, &cursor, error));
    struct object object = {0};
    int found = 0;
    while ((found = next_object(&cursor, &object, error)) > 0)
        TRY(object.location.length > 0 ? index_move(index, object.id, object.location, error)
                                       : index_remove(index, object.id, error));
    TRY(found);
    return database_run(index, "DELETE FROM temp.moves", NULL, error);
}

static int move_all(struct rewrite *rewrite, struct tt_error *error)
{
    CLEANUP(batch_free) struct batch batch = {{write_records, rewrite}};
    rewrite->records = batch_sink(&batch);
    TRY(each_object(rewrite, move, error));
    TRY(batch_flush(&batch, error));
    return apply_moves(rewrite->collection->index, error);
}

static int replace_pack(struct rewrite *rewrite, struct tt_error *error)
{
    struct collection *collection = rewrite->collection;
    TRY(pack_new_id(&rewrite->to.pack, error));
    struct pack_name name = pack_name(rewrite->to.pack);
    AUTO_CLOSE int to_fd = -1;
    if (rewrite->kept_bytes > 0 &&
        (to_fd = openat(collection->dir_fd, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
        return error_errno(error, "cannot create the archive's %s", name.text);
    rewrite->to_fd = to_fd;

    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(collection->index, &transaction, error));
    int code = move_all(rewrite, error);
    if (code < 0) {
        /* On a full disk, above all, gc must not take more room than it found. */
        if (to_fd >= 0)
            (void)unlinkat(collection->dir_fd, name.text, 0);
        return code;
    }
    if (to_fd >= 0) {
        if (fdatasync(to_fd) < 0)
            return error_errno(error, "cannot sync the archive's %s", name.text);
        TRY(fs_sync_folder(collection->dir_fd, "packs", error));
        TRY(index_set_pack(collection->index, rewrite->to.pack, rewrite->to.offset, error));
    }
    TRY(database_run(collection->index, "DELETE FROM packs WHERE id = ?1", ARGS(ARG_INT(rewrite->pack)),
                     error));
    return transaction_commit(&transaction, error);
}

static int sweep_pack(struct collection *collection, int64_t pack, struct collected *collected,
                      struct tt_error *error)
{
    struct stat status;
    AUTO_CLOSE int fd = openat(collection->dir_fd, pack_name(pack).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot read the archive's %s", pack_name(pack).text);
    struct rewrite rewrite = {collection, pack, fd};
    TRY(each_object(&rewrite, measure, error));
    if (rewrite.dropped == 0 && rewrite.kept_bytes > 0 && rewrite.kept_bytes >= (uint64_t)status.st_size)
        return 0;

    if (rewrite.dropped > 0)
        TRY(archive_next_generation(collection->hold.archive, error));
    TRY(replace_pack(&rewrite, error));
    if (unlinkat(collection->dir_fd, pack_name(pack).text, 0) < 0)
        return error_errno(error, "cannot remove the archive's %s", pack_name(pack).text);
    collected->objects += rewrite.dropped;
    collected->bytes += (uint64_t)status.st_size - rewrite.kept_bytes;
    return 0;
}

/* While the index lists the objects of a pack that is gone, no one would store them again. */
static int forget_if_lost(struct collection *collection, int64_t pack, struct collected *collected,
                          struct tt_error *error)
{
    if (faccessat(collection->dir_fd, pack_name(pack).text, F_OK, 0) == 0 || errno != ENOENT)
        return 0;
    struct rewrite rewrite = {collection, pack, -1};
    TRY(each_object(&rewrite, measure, error));
    if (rewrite.kept_bytes > 0)
        return error_set(error, TT_DAMAGED, "%s is missing from the archive", pack_name(pack).text);
    TRY(archive_next_generation(collection->hold.archive, error));
    collected->objects += rewrite.dropped;
    return replace_pack(&rewrite, error);
}

static int record_shares(struct collection *collection, struct tt_error *error)
{
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(collection->index, &transaction, error));
    TRY(database_run(collection->index, "DELETE FROM shares", NULL, error));
    const char *owner = NULL;
    const json_t *bytes = NULL;
    json_object_foreach(collection->shares, owner, bytes)
        TRY(index_add_share(collection->index, owner, (uint64_t)json_integer_value(bytes), error));
    return transaction_commit(&transaction, error);
}

/* Whoever finds a split object in the index relies on its parts, which may be in any pack. So the unused ones
 * leave the index before any pack is touched. Their length tells them, along with a few others. */
static int forget_unused_splits(struct collection *collection, struct tt_error *error)
{
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(collection->index, &transaction, error));
    AUTO_CURSOR struct cursor cursor = {0};
    TRY(database_query(collection->index,
                       "SELECT id, pack, offset, length FROM temp.listed WHERE length = ?1",
                       ARGS(ARG_INT(PACK_SPLIT_BYTES)), &cursor, error));
    struct object object = {0};
    int found = 0;
    size_t removed = 0;
    while ((found = next_object(&cursor, &object, error)) > 0) {
        int kept = walk_has(collection->walk, object, error);
        TRY(kept);
        if (!kept && removed++ == 0)
            TRY(archive_next_generation(collection->hold.archive, error));
        if (!kept)
            TRY(index_remove(collection->index, object.id, error));
    }
    TRY(found);
    return transaction_commit(&transaction, error);
}

static int list_by_place(struct database *index, struct tt_error *error)
{
    static const char *const statements[] = {
        "CREATE TEMP TABLE listed (pack, offset, id, length, PRIMARY KEY (pack, offset, id)) WITHOUT ROWID",
        "INSERT INTO temp.listed SELECT pack, offset, id, length FROM objects ORDER BY pack, offset",
        "CREATE TEMP TABLE moves (id, pack, offset, length)",
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        TRY(database_run(index, statements[i], NULL, error));
    return 0;
}

int collection_sweep(struct collection *collection, struct collected *out, struct tt_error *error)
{
    progress_end(&collection->progress);
    progress_start(&collection->progress, collection->progress.listener, "repacking");
    TRY(list_by_place(collection->index, error));
    TRY(forget_unused_splits(collection, error));
    AUTO_JSON json_t *indexed = NULL;
    TRY(database_rows(collection->index, "SELECT DISTINCT pack FROM temp.listed", NULL, &indexed, error));
    JSON_EACH(row, indexed)
        TRY(forget_if_lost(collection, json_get_integer(row, "pack"), out, error));

    AUTO_STRLIST struct strlist names = {0};
    AUTO_CLOSE int packs_fd = fs_open_folder(collection->dir_fd, "packs");
    if (packs_fd < 0 || fs_list(packs_fd, &names) < 0)
        return error_errno(error, "cannot list the archive's packs");
    for (size_t i = 0; i < names.count; i++) {
        int64_t pack = 0;
        if (pack_parse_name(names.items[i], &pack))
            TRY(sweep_pack(collection, pack, out, error));
    }
    TRY(record_shares(collection, error));
    return database_shrink(collection->index, &out->bytes, error);
}
