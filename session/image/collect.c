#include "session/image/collect.h"

#include <stdio.h>

#include "archive/image/manifest.h"
#include "audit/chain.h"
#include "audit/check.h"
#include "audit/queries.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"
#include "session/image/cache.h"

struct census {
    struct database *trail;
    json_t *used; /* keyed by digest */
};

static int note_use(void *context, json_t *session, struct tt_error *error)
{
    const struct census *census = context;
    if (!text_equal(json_get_text(session, "state"), "open"))
        return 0;
    AUTO_JSON json_t *opened = NULL;
    TRY(audit_event_body(census->trail, json_get_integer(session, "chain"), 1, &opened, error));
    const char *digest = json_get_text(json_object_get(opened, "image"), "digest");
    return digest ? json_set(census->used, digest, json_true(), error) : 0;
}

/* Moves an entry to the temporary folder, so that a kill leaves none of it under its name. */
static int discard(const struct image_cache *cache, const char *folder, struct digest name,
                   struct tt_error *error)
{
    TRY(fs_make_folders(cache->fd, IMAGE_TMP, 0700, error));
    struct image_path path = image_path(folder, name);
    if (renameat(cache->fd, path.text, cache->fd, image_path(IMAGE_TMP, name).text) < 0)
        return error_errno(error, "cannot remove %s/%s", cache->path, path.text);
    return fs_sync_folder(cache->fd, folder, error);
}

static int empty_tmp(const struct image_cache *cache, struct progress *progress, uint64_t *count,
                     struct tt_error *error)
{
    AUTO_STRLIST struct strlist names = {0};
    TRY(image_cache_list(cache, IMAGE_TMP, &names, error));
    *count += names.count;
    return names.count > 0 ? remove_tree_counting(cache->fd, IMAGE_TMP, progress, error) : 0;
}

/* The images are locked before the sessions are read: `open` holds its image until its event is recorded. */
static int discard_unused(const struct image_cache *cache, struct database *trail, uint64_t *count,
                          struct tt_error *error)
{
    AUTO_STRLIST struct strlist names = {0};
    AUTO_STRLIST struct strlist locked = {0};
    TRY(image_cache_list(cache, IMAGE_ROOTS, &names, error));
    CLEANUP(lock_close) int lock_fd = lock_open(cache->fd, "lock", error);
    TRY(lock_fd);
    struct digest digest;
    STRLIST_EACH(name, &names) {
        int taken = digest_parse(name, &digest)
                        ? lock_try(lock_fd, image_lock_byte(IMAGE_LOCK_USE, digest), LOCK_EXCLUSIVE, error)
                        : 0;
        TRY(taken);
        if (taken)
            TRY(allocated(strlist_keep(&locked, name), error));
    }
    AUTO_JSON json_t *used = json_object();
    TRY(database_refuse_upgraded(trail, error));
    TRY(audit_check_listing(trail, error));
    TRY(audit_each_session(trail, note_use, &(struct census){trail, used}, error));
    STRLIST_EACH(name, &locked) {
        if (!digest_parse(name, &digest) || json_has(used, image_digest_format(digest).text))
            continue;
        TRY(discard(cache, IMAGE_ROOTS, digest, error));
        ++*count;
    }
    return 0;
}

static int find_needed_layers(const struct image_cache *cache, json_t *needed, struct tt_error *error)
{
    AUTO_STRLIST struct strlist names = {0};
    TRY(image_cache_list(cache, IMAGE_ROOTS, &names, error));
    STRLIST_EACH(name, &names) {
        struct digest digest;
        AUTO_JSON json_t *record = NULL;
        if (digest_parse(name, &digest))
            TRY(image_cache_read(cache, image_record_path(digest), &record, error));
        JSON_EACH(layer, json_object_get(record, "layers"))
            if (json_is_string(layer))
                TRY(json_set(needed, json_string_value(layer), json_true(), error));
    }
    return 0;
}

static int measure_layer(const struct image_cache *cache, struct digest layer, uint64_t *bytes,
                         struct tt_error *error)
{
    AUTO_STRLIST struct strlist names = {0};
    AUTO_CLOSE int fd = fs_open_folder(cache->fd, image_path(IMAGE_LAYERS, layer).text);
    if (fd < 0 || fs_list(fd, &names) < 0)
        return error_errno(error, "cannot list %s/%s", cache->path, image_path(IMAGE_LAYERS, layer).text);
    struct stat status;
    STRLIST_EACH(name, &names)
        if (fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            *bytes += (uint64_t)status.st_size;
    return 0;
}

static int discard_layers(const struct image_cache *cache, uint64_t *bytes, struct tt_error *error)
{
    AUTO_JSON json_t *needed = json_object();
    TRY(find_needed_layers(cache, needed, error));
    AUTO_STRLIST struct strlist names = {0};
    TRY(image_cache_list(cache, IMAGE_LAYERS, &names, error));
    STRLIST_EACH(name, &names) {
        struct digest layer;
        if (json_has(needed, name) || !digest_parse(name, &layer))
            continue;
        TRY(measure_layer(cache, layer, bytes, error));
        TRY(discard(cache, IMAGE_LAYERS, layer, error));
    }
    return 0;
}

/* Each of these returns 1 if an entry leads to something that the store still has. */
typedef int (*is_live_fn)(const struct image_cache *cache, struct image_path path, struct tt_error *error);

static int is_live_ref(const struct image_cache *cache, struct image_path path, struct tt_error *error)
{
    AUTO_JSON json_t *record = NULL;
    TRY(image_cache_read(cache, path, &record, error));
    struct digest digest;
    if (image_digest_parse(json_get_text(record, "digest"), &digest, NULL) < 0)
        return 0;
    return image_cache_has(cache, image_path(IMAGE_ROOTS, digest), error);
}

static int remove_dangling(const struct image_cache *cache, const char *folder, is_live_fn is_live,
                           struct tt_error *error)
{
    AUTO_STRLIST struct strlist names = {0};
    TRY(image_cache_list(cache, folder, &names, error));
    STRLIST_EACH(name, &names) {
        struct digest id;
        int live = digest_parse(name, &id) ? is_live(cache, image_path(folder, id), error) : 0;
        TRY(live);
        AUTO_FREE char *path = path_join(folder, name);
        TRY(allocated(path, error));
        if (!live)
            TRY(remove_tree(cache->fd, path, error));
    }
    return 0;
}

int images_collect(struct connection *connection, bool unused, struct images_collected *out,
                   struct tt_error *error)
{
    CLEANUP(image_cache_close) struct image_cache cache = IMAGE_CACHE_INIT;
    int code = image_cache_open(connection->store, false, &cache, error);
    if (code < 0)
        return code == TT_NOT_FOUND ? 0 : code;
    int64_t pulls = image_lock_byte(IMAGE_LOCK_PULLS, (struct digest){0});
    if (unused)
        TRY(image_cache_lock(&cache, pulls, LOCK_EXCLUSIVE, NULL, error));
    int alone = lock_try(cache.lock_fd, pulls, LOCK_EXCLUSIVE, error);
    if (alone <= 0)
        return alone;
    CLEANUP(progress_end) struct progress progress;
    progress_start(&progress, connection->store->listener, "removing");
    TRY(empty_tmp(&cache, &progress, &out->folders, error));
    if (unused)
        TRY(discard_unused(&cache, connection->trail, &out->images, error));
    TRY(discard_layers(&cache, &out->bytes, error));
    TRY(remove_dangling(&cache, IMAGE_BLOBS, image_cache_has, error));
    TRY(remove_dangling(&cache, IMAGE_REFS, is_live_ref, error));
    return empty_tmp(&cache, &progress, &(uint64_t){0}, error);
}
