#include "mounts/spare.h"

#include <semaphore.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/pool.h"
#include "base/text.h"
#include "mounts/builder.h"
#include "mounts/mask.h"
#include "mounts/repair.h"

/* A spare that is wanted so soon after its start was hardly ready. */
#define HURRY_NS (15 * NS_PER_MS)

struct spare {
    struct view view;
    struct strlist builder;
    struct strlist strings;
    struct view_mount *mounts; /* the view's mounts, then its paths */
    struct etc_watch *watch;
    pthread_t thread;
    bool started;
    int64_t started_ns;

    sem_t ready;
    /* The thread's, until it is joined: */
    struct sandbox *used;
    struct spare *previous;
    /* The thread's, until it posts `ready`: */

    struct sandbox *sandbox;
    struct digest fingerprint;
    struct buffer masks; /* root's, as of that fingerprint */
};

static bool is_free_of_links(const char *path)
{
    AUTO_CLOSE int fd = fs_open_without_links(path);
    return fd >= 0 || errno != ELOOP;
}

/* Root's masks are watched only in the host's own /etc. */
static bool shows_foreign_etc(const struct view *view)
{
    BUILDER_EACH(option, view->builder)
        if (option.source && (path_within(option.target, "/etc") || text_equal(option.target, "/")) &&
            !(text_equal(option.source, option.target) && is_free_of_links(option.source)))
            return true;
    for (size_t i = 0; i < view->path_count; i++)
        if (path_within(view->paths[i].target, "/etc") || path_within(view->paths[i].source, "/etc"))
            return true;
    return false;
}

static bool is_plain_path(const char *path)
{
    AUTO_FREE char *normal = path_normalise(path);
    return path[0] == '/' && text_equal(normal, path);
}

/* With --die-with-parent it would end with the thread that starts it, and with --lock-file seem to be busy.
 */
static bool builder_suits(const char *const *builder)
{
    BUILDER_EACH(option, builder) {
        bool has_odd_source =
            option.source && option.source[0] != '/' && !text_equal(option.source, BUILDER_WORKSPACE);
        if (TEXT_IN(option.words[0], "--die-with-parent", "--lock-file") || has_odd_source ||
            (option.target && !is_plain_path(option.target)))
            return false;
    }
    return true;
}

static bool suits(const struct view *view)
{
    for (int kind = 0; view->limits && kind < LIMIT_KIND_COUNT; kind++)
        if (view->limits->amounts[kind] != 0)
            return false;
    return !view->direct && !view->is_trial && !view->network_fd && view->stand_in_count == 0 &&
           !(view->hide && *view->hide) && !(view->protect && *view->protect) &&
           builder_suits(view->builder) && !(geteuid() == 0 && shows_foreign_etc(view));
}

static void add_text(struct hasher *hasher, const char *text)
{
    hasher_add(hasher, text ? text : "", text ? strlen(text) + 1 : 1);
}

/* A new file often gets the number of one just removed, so its birth counts too. Where that is not kept, the
 * last change stands in for it, unless the file is `held`: a mount keeps its source's number in use. */
static void add_place(struct hasher *hasher, const char *path, bool held)
{
    add_text(hasher, path);
    if (!path)
        return;
    struct statx status = {0};
    AUTO_CLOSE int fd = fs_open_without_links(path);
    (void)statx(fd < 0 ? AT_FDCWD : fd, fd < 0 ? path : "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME,
                &status);
    struct statx_timestamp age = {0};
    if (status.stx_mask & STATX_BTIME)
        age = status.stx_btime;
    else if (!held)
        age = status.stx_ctime;
    const uint64_t identity[] = {fd < 0,          status.stx_dev_major, status.stx_dev_minor, status.stx_ino,
                                 status.stx_mode, (uint64_t)age.tv_sec, age.tv_nsec};
    hasher_add(hasher, identity, sizeof identity);
}

static void list_mount(struct buffer *list, struct view_mount mount)
{
    buffer_add(list, &mount, sizeof mount);
}

/* Every place that the sandbox prepares. One that shows nothing of the host has no source. */
static void list_mounts(const struct view *view, struct buffer *list)
{
    BUILDER_EACH(option, view->builder) {
        const char *source = text_equal(option.source, BUILDER_WORKSPACE) ? view->workspace : option.source;
        if (option.target)
            list_mount(list, (struct view_mount){source, option.target, option.writable});
    }
    list_mount(list, (struct view_mount){view->tmp, "/tmp", true});
    list_mount(list, (struct view_mount){NULL, VIEW_HOME, true});
    list_mount(list, (struct view_mount){view->scratch, VIEW_SCRATCH, true});
    for (size_t i = 0; i < view->path_count; i++)
        list_mount(list, view->paths[i]);
    for (size_t i = 0; i < view->mount_count; i++)
        list_mount(list, view->mounts[i]);
}

/* A mount point inside another bind, such as a lasting /tmp, is a file of the host. Whoever removes it there
 * takes the mount away with it. */
static bool add_mount_point(struct hasher *hasher, const char *target, struct view_mount outer)
{
    const char *rest = outer.source ? path_within(target, outer.target) : NULL;
    if (!rest || !*rest)
        return true;
    AUTO_FREE char *path = path_join(outer.source, rest);
    add_place(hasher, path, false);
    return path != NULL;
}

static bool add_mounts(struct hasher *hasher, const struct view *view)
{
    AUTO_BUFFER struct buffer list = {0};
    list_mounts(view, &list);
    const struct view_mount *mounts = (const struct view_mount *)(void *)list.data;
    size_t count = list.size / sizeof *mounts;
    for (size_t i = 0; i < count; i++) {
        add_place(hasher, mounts[i].source, true);
        add_text(hasher, mounts[i].target);
        hasher_add(hasher, &mounts[i].writable, sizeof mounts[i].writable);
        for (size_t outer = 0; outer < count; outer++)
            if (!add_mount_point(hasher, mounts[i].target, mounts[outer]))
                return false;
    }
    return !list.failed;
}

/* Whether a running command could move or replace something on the way to a mount's source or target. */
static bool is_within_reach(const struct view *view)
{
    AUTO_BUFFER struct buffer list = {0};
    list_mounts(view, &list);
    const struct view_mount *mounts = (const struct view_mount *)(void *)list.data;
    size_t count = list.size / sizeof *mounts;
    for (const struct view_mount *outer = mounts; outer < mounts + count; outer++) {
        if (!outer->source || !outer->writable)
            continue;
        if (!TEXT_IN(outer->source, view->workspace, view->scratch) ||
            path_within(view->store, outer->source))
            return true;
        for (const struct view_mount *inner = mounts; inner < mounts + count; inner++)
            if (inner != outer && (path_within(inner->target, outer->target) ||
                                   (inner->source && (path_within(inner->source, outer->source) ||
                                                      !is_free_of_links(inner->source)))))
                return true;
    }
    return list.failed;
}

/* Of the view and of all that it binds. False if it cannot be taken. */
static bool take_fingerprint(const struct view *view, struct etc_watch *watch, struct digest *out)
{
    uint64_t epoch = etc_watch_epoch(watch);
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, &epoch, sizeof epoch);
    hasher_add(&hasher, &view->offline, sizeof view->offline);
    for (const char *const *word = view->builder; *word; word++)
        add_text(&hasher, *word);
    add_text(&hasher, view->workdir);
    add_place(&hasher, view->store, true);
    bool whole = add_mounts(&hasher, view);
    *out = hasher_finish(&hasher);
    return whole && epoch != 0;
}

static const char *keep(struct spare *spare, const char *text)
{
    if (!text)
        return NULL;
    strlist_add(&spare->strings, text);
    return spare->strings.failed ? NULL : spare->strings.items[spare->strings.count - 1];
}

DEFINE_CLEANUP(struct spare *, spare_free)

struct spare *spare_plan(const struct view *view, struct etc_watch *watch)
{
    CLEANUP(spare_free_p) struct spare *spare = suits(view) ? calloc(1, sizeof *spare) : NULL;
    size_t count = view->mount_count + view->path_count;
    if (!spare || sem_init(&spare->ready, 0, 0) < 0 ||
        !(spare->mounts = calloc(count + 1, sizeof *spare->mounts)))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const struct view_mount *mount =
            i < view->mount_count ? &view->mounts[i] : &view->paths[i - view->mount_count];
        spare->mounts[i] =
            (struct view_mount){keep(spare, mount->source), keep(spare, mount->target), mount->writable};
    }
    strlist_add_all(&spare->builder, view->builder);
    spare->watch = watch;
    spare->view = (struct view){.builder = strlist_items(&spare->builder),
                                .workspace = keep(spare, view->workspace),
                                .scratch = keep(spare, view->scratch),
                                .tmp = keep(spare, view->tmp),
                                .store = keep(spare, view->store),
                                .mounts = spare->mounts,
                                .mount_count = view->mount_count,
                                .workdir = keep(spare, view->workdir),
                                .paths = spare->mounts + view->mount_count,
                                .path_count = view->path_count,
                                .offline = view->offline};
    return spare->builder.failed || spare->strings.failed ? NULL : TAKE(spare);
}

/* Searching /etc is a third of the work of a start, and gives the same while the fingerprint is the same. */
static bool survey(struct spare *spare)
{
    struct digest inherited = spare->fingerprint;
    if (!take_fingerprint(&spare->view, spare->watch, &spare->fingerprint))
        return false;
    spare->view.masks = &spare->masks;
    if (geteuid() != 0 || digest_equal(inherited, spare->fingerprint))
        return true;
    buffer_free(&spare->masks);
    return mask_list_paths(&spare->view, &spare->masks, NULL) == 0;
}

static void *retire(void *context)
{
    struct spare *spare = context;
    sandbox_free(TAKE(spare->used));
    spare_free(TAKE(spare->previous));
    return NULL;
}

/* The fingerprint comes first, so that a change during the start makes it wrong. If anything fails, the next
 * command starts a sandbox itself, and meets the failure there. */
static void *prepare(void *context)
{
    struct spare *spare = context;
    if (repair_mount_points(&spare->view, NULL) == 0 && survey(spare))
        (void)sandbox_start(&spare->view, &spare->sandbox, NULL);
    (void)sem_post(&spare->ready);
    return retire(spare);
}

static void join(struct spare *spare)
{
    if (spare->started)
        pthread_join(spare->thread, NULL);
    spare->started = false;
}

void spare_start(struct spare *spare, struct sandbox *used)
{
    if (spare->started) {
        join(spare);
        spare->used = used;
        spare->started = thread_start(&spare->thread, retire, spare, NULL) == 0;
        return;
    }
    spare->used = used;
    spare->started_ns = clock_monotonic_ns();
    spare->started = thread_start(&spare->thread, prepare, spare, NULL) == 0;
}

/* The thread goes on to wait for the used sandbox's end, which no command should wait for. */
static void await_start(struct spare *spare)
{
    if (spare->started && TEMP_FAILURE_RETRY(sem_wait(&spare->ready)) == 0)
        (void)sem_post(&spare->ready);
}

struct sandbox *spare_take(struct spare *spare, const struct view *view, struct spare *next)
{
    CLEANUP(spare_free_p) struct spare *owned = spare;
    await_start(owned);
    struct digest now;
    bool right = owned->sandbox && suits(view) && take_fingerprint(view, owned->watch, &now) &&
                 digest_equal(now, owned->fingerprint) && sandbox_is_waiting(owned->sandbox);
    struct sandbox *sandbox = right ? TAKE(owned->sandbox) : NULL;
    if (right && next) {
        next->fingerprint = owned->fingerprint;
        next->masks = owned->masks;
        owned->masks = (struct buffer){0};
        bool hurried = clock_monotonic_ns() - owned->started_ns < HURRY_NS;
        next->previous = TAKE(owned);
        /* Its repairs are done before the command starts; only bubblewrap's work runs beside it. */
        if (hurried && !is_within_reach(view)) {
            spare_start(next, NULL);
            await_start(next);
        }
    }
    return sandbox;
}

bool spare_is_orphaned(const struct spare *spare)
{
    return spare->view.scratch && access(spare->view.scratch, F_OK) < 0;
}

void spare_free(struct spare *spare)
{
    if (!spare)
        return;
    join(spare);
    (void)sem_destroy(&spare->ready);
    spare_free(spare->previous);
    sandbox_free(spare->sandbox);
    sandbox_free(spare->used);
    strlist_free(&spare->builder);
    strlist_free(&spare->strings);
    free(spare->mounts);
    buffer_free(&spare->masks);
    free(spare);
}
