/* Deleting sessions, and freeing what is left over. */
#include "archive/collect.h"
#include "audit/check.h"
#include "audit/events.h"
#include "audit/queries.h"
#include "audit/withheld.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"
#include "session/common/api.h"
#include "session/common/names.h"
#include "session/common/record.h"
#include "session/image/collect.h"
#include "session/store/secrets.h"
#include "session/store/session.h"
#include "session/store/withheld.h"

/* Its handle is not needed, so a session whose events are damaged can be deleted too. */
int tt_store_delete(tt_store *store, const char *name, tt_value **out, tt_error *error)
{
    TRY(REQUIRE(store, error));
    TRY(name_check("session", name, error));
    CLEANUP(store_disconnect_p) struct connection *connection = NULL;
    TRY(store_connect(store, &connection, error));
    /* To gc, a chain that vanished half-way through its walk would look damaged. */
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(connection->archive, &hold, error));
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(connection->trail, &transaction, error));
    AUTO_JSON json_t *row = NULL;
    TRY(session_find_row(connection, name, &row, error));
    if (!json_has(row, "sealed_head"))
        return error_set(error, TT_CONFLICT, "session '%s' is still open; close it first", name);
    TRY(audit_session_delete(connection->trail, row, error));
    /* While the name is still taken, so that these cannot be a new session's. They can be written again. */
    AUTO_FREE char *reports = text_format("%s/reports/%s", store->path, name);
    TRY(allocated(reports, error));
    TRY(remove_tree(AT_FDCWD, reports, error));
    TRY(transaction_commit(&transaction, error));
    /* Only now, or a failure could leave a session that exports its secrets. What is left, gc removes. */
    AUTO_FREE char *fingerprints =
        text_format("%s/" SECRETS_FOLDER "/%s", store->path, json_get_text(row, "id"));
    if (fingerprints && name_check("id", json_get_text(row, "id"), NULL) == 0)
        (void)remove_tree(AT_FDCWD, fingerprints, NULL);
    return api_give(json_pack("{ss sO}", "session", name, "head", json_object_get(row, "sealed_head")), out,
                    error);
}

struct marking {
    struct walk *walk;
    struct chain_head head;
};

static int mark_event(void *context, const struct event *event, struct tt_error *error)
{
    struct marking *marking = context;
    TRY(chain_head_advance(&marking->head, event, error));
    AUTO_JSON json_t *body = NULL;
    TRY(event_parse(event, &body, error));
    return record_walk(marking->walk, body, error);
}

/* The chain is checked on the way: what a damaged one has lost may be all that refers to some evidence. */
static int mark_session(struct connection *connection, struct collection *collection, const json_t *listed,
                        struct tt_error *error)
{
    AUTO_JSON json_t *row = NULL;
    TRY(session_find_row(connection, json_get_text(listed, "session"), &row, error));
    struct marking marking = {0};
    TRY(collection_walk_for(collection, json_get_text(listed, "id"), &marking.walk, error));
    TRY(withheld_load(connection, json_get_integer(row, "chain"), error));
    TRY(walk_revisit_withheld(marking.walk, error));
    TRY(audit_each_event(connection->trail, json_get_integer(row, "chain"), 0, mark_event, &marking, error));
    const char *sealed = json_get_text(row, "sealed_head");
    if (marking.head.n == 0 || (sealed && !text_equal(sealed, marking.head.hash.text)))
        return error_set(error, TT_DAMAGED, "its chain does not end where it should");
    return 0;
}

struct census {
    struct connection *connection;
    struct collection *collection;
    json_t *ids;
    json_t *open_ids;
};

/* Walks what a session needs, and notes its id. */
static int mark(void *context, json_t *row, struct tt_error *error)
{
    const struct census *census = context;
    TRY(json_set(census->ids, json_get_text(row, "id"), json_true(), error));
    if (text_equal(json_get_text(row, "state"), "open"))
        TRY(json_set(census->open_ids, json_get_text(row, "id"), json_true(), error));
    int code = mark_session(census->connection, census->collection, row, error);
    if (code == TT_DAMAGED)
        error_append(error, "; nothing was removed: see 'verify', and repair or delete that session");
    return code < 0 ? error_prefix(error, code, "session '%s'", json_get_text(row, "session")) : 0;
}

/* Adds the paths of what is in one of the store's folders, but for the names in `keep`. Whoever makes such an
 * entry holds the archive until the trail knows of it. */
static int find_orphans(const struct tt_store *store, const char *folder, const json_t *keep,
                        struct strlist *out, struct tt_error *error)
{
    AUTO_FREE char *path = path_join(store->path, folder);
    TRY(allocated(path, error));
    AUTO_STRLIST struct strlist names = {0};
    AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, path);
    if (fd < 0 || fs_list(fd, &names) < 0)
        return errno == ENOENT ? 0 : error_errno(error, "cannot list %s", path);
    STRLIST_EACH(name, &names)
        if (!json_has(keep, name))
            strlist_take(out, path_join(path, name));
    return strlist_check(out, error);
}

static int remove_orphans(const struct tt_store *store, const struct strlist *paths, json_int_t *count,
                          struct tt_error *error)
{
    CLEANUP(progress_end) struct progress progress;
    progress_start(&progress, store->listener, "removing");
    STRLIST_EACH(path, paths) {
        TRY(remove_tree_counting(AT_FDCWD, path, &progress, error));
        ++*count;
    }
    return 0;
}

/* Keeps every other call out of the store meanwhile. So it leaves the folders that can be large, whose names
 * are never used again, in `orphans`. */
static int sweep(struct connection *connection, struct collected *collected, json_int_t *folders,
                 struct strlist *orphans, struct tt_error *error)
{
    const struct tt_store *store = connection->store;
    CLEANUP(collection_free_p) struct collection *collection = NULL;
    TRY(collection_start(connection->archive, store->listener, &collection, error));
    /* The wait may have been long, and a newer version's events can refer to objects in ways unknown here. */
    TRY(database_refuse_upgraded(connection->trail, error));
    TRY(audit_check_listing(connection->trail, error));
    TRY(audit_check_withheld(connection->trail, error));
    AUTO_JSON json_t *ids = json_object();
    AUTO_JSON json_t *open_ids = json_object();
    TRY(audit_each_session(connection->trail, mark, &(struct census){connection, collection, ids, open_ids},
                           error));
    AUTO_STRLIST struct strlist secrets = {0};
    TRY(find_orphans(store, SECRETS_FOLDER, ids, &secrets, error));
    TRY(remove_orphans(store, &secrets, folders, error));
    TRY(find_orphans(store, "sessions", open_ids, orphans, error));
    TRY(find_orphans(store, "tmp", NULL, orphans, error));
    int code = collection_sweep(collection, collected, error);
    if (code == TT_DAMAGED)
        error_append(error, "; see 'verify', and repair or delete the sessions that it names");
    return code;
}

static int collect(struct connection *connection, struct collected *collected, json_int_t *folders,
                   struct tt_error *error)
{
    AUTO_STRLIST struct strlist orphans = {0};
    int code = sweep(connection, collected, folders, &orphans, error);
    if (orphans.failed)
        return code;
    TRY(remove_orphans(connection->store, &orphans, folders, error));
    /* If the disk was too full to rewrite a pack, there may be room now. */
    if (code != TT_SYSTEM || orphans.count == 0)
        return code;
    strlist_free(&orphans);
    return sweep(connection, collected, folders, &orphans, error);
}

int tt_store_gc_with(tt_store *store, const tt_gc_options *options, tt_value **out, tt_error *error)
{
    TRY(REQUIRE(store, error));
    tt_gc_options own;
    TRY(COPY_OPTIONS(own, options, error));
    CLEANUP(store_disconnect_p) struct connection *connection = NULL;
    TRY(store_connect(store, &connection, error));
    struct collected collected = {0};
    json_int_t folders = 0;
    TRY(collect(connection, &collected, &folders, error));
    struct images_collected images = {0};
    TRY(images_collect(connection, own.images, &images, error));
    TRY(database_shrink(connection->trail, &collected.bytes, error));
    return api_give(json_pack("{sI sI sI sI}", "objects_removed", (json_int_t)collected.objects,
                              "folders_removed", folders + (json_int_t)images.folders, "images_removed",
                              (json_int_t)images.images, "bytes_freed",
                              (json_int_t)(collected.bytes + images.bytes)),
                    out, error);
}

int tt_store_gc(tt_store *store, tt_value **out, tt_error *error)
{
    TRY(REQUIRE(store, error));
    return tt_store_gc_with(store, NULL, out, error);
}
