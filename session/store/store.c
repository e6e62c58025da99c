#include "session/store/store.h"

#include "archive/image/manifest.h"
#include "audit/events.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"
#include "session/common/api.h"
#include "session/common/names.h"
#include "session/store/branch_cache.h"
#include "session/store/early_start.h"
#include "session/store/locality.h"

#define CHOOSE_ANOTHER "; choose another with --store or $TASKTRAIL_STORE"

enum {
    IDLE_MAX = 8
};

const char *tt_version(void)
{
    return TASKTRAIL_VERSION;
}

static int default_path(char **out, struct tt_error *error)
{
    const char *named = getenv("TASKTRAIL_STORE");
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (named && named[0])
        *out = strdup(named);
    else if (state && state[0] == '/')
        *out = path_join(state, "tasktrail");
    else if (home && home[0])
        *out = path_join(home, ".local/state/tasktrail");
    else
        return error_set(error, TT_INVALID, "$HOME is not set, so there is no default store" CHOOSE_ANOTHER);
    return allocated(*out, error);
}

static int unusable(int code, struct tt_error *error)
{
    error_append(error, CHOOSE_ANOTHER);
    return error_prefix(error, code, "cannot use the store");
}

int tt_store_open(const tt_store_options *options, tt_store **out, tt_error *error)
{
    TRY(REQUIRE(out, error));
    tt_store_options own;
    TRY(COPY_OPTIONS(own, options, error));
    if (own.path && !own.path[0])
        return error_set(error, TT_INVALID, "--store: the path is empty; name a directory");
    AUTO_FREE char *fallback = NULL;
    if (!own.path)
        TRY(default_path(&fallback, error));

    CLEANUP(tt_store_free_p) struct tt_store *store = malloc(sizeof *store);
    TRY(allocated(store, error));
    *store =
        (struct tt_store){.listener = {own.on_progress, own.context}, .mutex = PTHREAD_MUTEX_INITIALIZER};
    int code = path_resolve(fallback ? fallback : own.path, &store->path, error);
    if (code < 0)
        return unusable(code, error);
    store->trail_path = path_join(store->path, "audit.db");
    store->lock_path = path_join(store->path, "locks");
    store->program = own.program ? strdup(own.program) : NULL;
    if (!store->trail_path || !store->lock_path || (own.program && !store->program))
        return error_no_memory(error);
    if (own.warm_branches > 0)
        TRY(branch_cache_new(own.warm_branches, &store->branch_cache, error));
    else if (own.exec_session)
        store->early_start = early_start_begin(store->path, store->lock_path, own.exec_session,
                                               own.exec_branch ? own.exec_branch : MAIN_BRANCH);
    *out = TAKE(store);
    return 0;
}

static void connection_free(struct connection *connection)
{
    archive_close(connection->archive);
    database_close(connection->trail);
    free(connection);
}
DEFINE_CLEANUP(struct connection *, connection_free)

void tt_store_free(tt_store *store)
{
    if (!store)
        return;
    branch_cache_free(store->branch_cache);
    early_start_free(store->early_start);
    while (store->idle) {
        struct connection *connection = store->idle;
        store->idle = connection->next;
        connection_free(connection);
    }
    free(store->path);
    free(store->trail_path);
    free(store->lock_path);
    free(store->program);
    free(store);
}

const char *tt_store_path(const tt_store *store)
{
    return store ? store->path : NULL;
}

/* A directory that holds someone's other files is not taken over, since its mode is about to change. */
static int refuse_foreign_folder(int fd, const char *path, struct tt_error *error)
{
    AUTO_STRLIST struct strlist names = {0};
    if (fs_list(fd, &names) < 0)
        return error_errno(error, "cannot list %s", path);
    for (size_t i = 0; i < names.count; i++)
        if (!text_equal(names.items[i], "lost+found") && faccessat(fd, "audit.db", F_OK, 0) < 0)
            return error_set(error, TT_INVALID, "%s is not a store and is not empty (it holds '%s')", path,
                             names.items[i]);
    return 0;
}

/* Any of them may be new, also if an earlier attempt made it. One that is someone else's may be unreadable.
 */
static int sync_folders_above(const char *path, struct tt_error *error)
{
    AUTO_FREE char *parent = path_parent(path);
    TRY(allocated(parent, error));
    if (text_equal(parent, path))
        return 0;
    (void)fs_sync_folder(AT_FDCWD, parent, NULL);
    return sync_folders_above(parent, error);
}

static int prepare_folder(const struct tt_store *store, struct tt_error *error)
{
    const char *path = store->path;
    TRY(locality_require(path, error));
    TRY(fs_make_folders(AT_FDCWD, path, 0700, error));
    struct stat status;
    AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, path);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot open %s", path);
    if (faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
        return error_errno(error, "cannot write in %s", path);
    if (faccessat(fd, "audit.db", F_OK, 0) < 0) {
        TRY(refuse_foreign_folder(fd, path, error));
        TRY(sync_folders_above(path, error));
    }
    if ((status.st_mode & 077) && fchmod(fd, 0700) < 0)
        return error_errno(error, "cannot make %s private", path);
    return 0;
}

static int connection_new(struct tt_store *store, struct connection **out, struct tt_error *error)
{
    int code = prepare_folder(store, error);
    if (code < 0)
        return unusable(code, error);
    CLEANUP(connection_free_p) struct connection *connection = calloc(1, sizeof *connection);
    TRY(allocated(connection, error));
    connection->store = store;
    TRY(audit_open(store->trail_path, &connection->trail, error));
    AUTO_FREE char *archive_path = path_join(store->path, "archive");
    TRY(allocated(archive_path, error));
    TRY(archive_open(archive_path, &connection->archive, error));
    *out = TAKE(connection);
    return 0;
}

static struct connection *take_idle(struct tt_store *store)
{
    HOLD(&store->mutex);
    struct connection *connection = store->idle;
    if (connection) {
        store->idle = connection->next;
        store->idle_count--;
    }
    return connection;
}

int store_connect(struct tt_store *store, struct connection **out, struct tt_error *error)
{
    CLEANUP(connection_free_p) struct connection *connection = take_idle(store);
    if (!connection)
        return connection_new(store, out, error);
    TRY(database_refuse_upgraded(connection->trail, error));
    *out = TAKE(connection);
    return 0;
}

void store_disconnect(struct connection *connection)
{
    archive_set_owner(connection->archive, NULL);
    archive_withhold_none(connection->archive);
    struct tt_store *store = connection->store;
    HOLD(&store->mutex);
    if (store->idle_count == IDLE_MAX) {
        connection_free(connection);
        return;
    }
    connection->next = store->idle;
    store->idle = connection;
    store->idle_count++;
}

char *store_image_root(const struct tt_store *store, const char *digest)
{
    struct digest parsed;
    if (image_digest_parse(digest, &parsed, NULL) < 0)
        return NULL;
    return text_format("%s/" IMAGES_FOLDER "/" IMAGE_ROOTS "/%s/root", store->path, digest_hex(parsed).text);
}
