#include "session/lifecycle/open_image.h"

#include "archive/capture.h"
#include "archive/graft.h"
#include "archive/sparse.h"
#include "base/beneath.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "mounts/plan/targets.h"
#include "session/branch/lower.h"
#include "session/store/session.h"

static int find_pinned(struct tt_store *store, struct policy *policy, const json_t *pinned, struct image *out,
                       struct tt_error *error)
{
    const char *ref = json_get_text(pinned, "ref");
    int code = image_find(store, json_get_text(pinned, "digest"), out, error);
    if (code == TT_NOT_FOUND)
        return error_set(
            error, code,
            "the session ran in an image that this store lacks; give " OPTION("image") ", which was '%.300s'",
            ref ? ref : "");
    TRY(code);
    policy->image = strdup(ref ? ref : out->digest);
    return allocated(policy->image, error);
}

/* A WORKDIR that cannot be a mount of its own, such as "/", gives way to the usual one. */
static int choose_workdir(struct policy *policy, const struct image *image, struct tt_error *error)
{
    const char *given = policy->workdir ? policy->workdir : image->workdir;
    if (text_equal(policy->workdir, "same"))
        return 0;
    AUTO_CLOSE int root_fd = fs_open_folder(AT_FDCWD, image->root);
    if (root_fd < 0)
        return error_errno(error, "cannot open %s", image->root);
    AUTO_FREE char *real = NULL;
    TRY(beneath_resolve(root_fd, given ? given + strspn(given, "/") : "", "/", &real, error));
    AUTO_FREE char *workdir = path_join("/", real);
    TRY(allocated(workdir, error));
    bool suits = policy->workdir ||
                 (target_check_place(workdir, NULL) == 0 && !text_equal(system_folder_of(workdir), workdir));
    free(policy->workdir);
    policy->workdir = suits ? TAKE(workdir) : strdup(SANDBOX_WORKDIR);
    return allocated(policy->workdir, error);
}

int open_image_acquire(struct tt_store *store, struct policy *policy, const json_t *pinned, struct image *out,
                       struct tt_error *error)
{
    if (!policy->image && !pinned)
        return 0;
    if (!policy->backend->remaps_paths)
        return error_set(error, TT_UNSUPPORTED,
                         "the session ran in an image, which needs " OPTION("backend") " bwrap");
    if (!policy->image) {
        TRY(find_pinned(store, policy, pinned, out, error));
        return choose_workdir(policy, out, error);
    }
    int code = image_acquire(store, policy->image, NULL, out, error);
    return code < 0 ? error_prefix(error, code, OPTION("image")) : choose_workdir(policy, out, error);
}

/* The stat cache stays with the image, so its files are read once. */
int open_image_capture(struct connection *connection, const struct image *image, const struct policy *policy,
                       struct snapshot *out, struct tt_error *error)
{
    AUTO_FREE char *folder = path_join(image->root, policy->workdir + 1);
    AUTO_FREE char *cache = session_image_cache(image->root, policy->workdir);
    if (!folder || !cache)
        return error_no_memory(error);
    AUTO_CLOSE int fd = fs_open_folder(AT_FDCWD, folder);
    if (fd < 0)
        return errno == ENOENT
                   ? tree_empty(connection->archive, out, error)
                   : error_errno(error, "cannot use the image's %s as the workspace", policy->workdir);
    CLEANUP(scan_free) struct scan scan = {0};
    sparse_load(&scan, cache);
    struct capture_options options = {STRINGS("/" ROOT_LAYER_NAME), connection->store->listener,
                                      .sparse_cache = cache};
    if (scan.root && scan.generation == archive_generation(connection->archive) &&
        !scan_has_omissions_from(&scan, OMITTED_EXCLUDED))
        *out = scan.root->snapshot;
    else
        TRY(capture_tree(connection->archive, fd, &options, &scan, out, error));
    bool is_whole = !scan_has_omissions_from(&scan, OMITTED_EXCLUDED);
    if (scan.unsaved)
        lower_save_scan(&scan, cache);
    return is_whole;
}

int open_image_probe_key(const json_t *opening, struct digest *out, struct tt_error *error)
{
    AUTO_JSON json_t *policy = json_copy(json_object_get(opening, "policy"));
    (void)json_object_del(policy, "label");
    AUTO_JSON json_t *terms =
        json_pack("[O O O O O I]", policy, json_object_get(opening, "env"),
                  json_object_get(opening, "builder"), json_object_get(opening, "version"),
                  json_object_get(json_object_get(opening, "clock"), "boot_id"), (json_int_t)geteuid());
    AUTO_BUFFER struct buffer text = {0};
    TRY(allocated(terms, error));
    TRY(json_write(buffer_sink(&text), terms, 0, "", error));
    *out = digest_of(text.data, text.size);
    return 0;
}

static int open_probe_file(const struct image *image, int flags)
{
    AUTO_FREE char *path = path_join(image->folder, "probed");
    return path ? open(path, flags | O_CLOEXEC, 0600) : -1;
}

bool open_image_was_probed(const struct image *image, struct digest key)
{
    struct digest saved;
    AUTO_CLOSE int fd = open_probe_file(image, O_RDONLY);
    return fd >= 0 && fs_read_full(fd, &saved, sizeof saved) == sizeof saved && digest_equal(key, saved);
}

void open_image_mark_probed(const struct image *image, struct digest key)
{
    AUTO_CLOSE int fd = open_probe_file(image, O_WRONLY | O_CREAT);
    if (fd >= 0)
        (void)fs_write_all(fd, &key, sizeof key);
}
