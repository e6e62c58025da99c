#include "mounts/plan/fingerprint.h"

#include <sys/stat.h>

#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "mounts/plan/host_path.h"

static bool is_free_of_links(const char *path)
{
    AUTO_CLOSE int fd = fs_open_without_links(path);
    return fd >= 0 || errno != ELOOP;
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* Root's masks are watched only in the host's own /etc. An image's is not the host's secret. */
static bool shows_foreign_etc(const struct sandbox_plan *plan)
{
    SETUP_EACH(op, &plan->root)
        if (op->source && (path_within(op->target, "/etc") || text_equal(op->target, "/")) &&
            !text_equal(op->source, plan->image_root) && is_folder(op->source) &&
            !(text_equal(op->source, op->target) && is_free_of_links(op->source)))
            return true;
    SETUP_EACH(path, &plan->paths)
        if ((path_within(path->target, "/etc") || path_within(path->source, "/etc")) &&
            is_folder(path->source))
            return true;
    return false;
}

static bool is_plain_path(const char *path)
{
    AUTO_FREE char *normal = path_normalise(path);
    return path[0] == '/' && text_equal(normal, path);
}

static bool root_suits(const struct setup_list *root)
{
    SETUP_EACH(op, root)
        if ((op->flags & SETUP_TIED) || (op->source && op->source[0] != '/') ||
            (setup_is_mount(op) && !is_plain_path(op->target)))
            return false;
    return !setup_is_empty(root);
}

bool fingerprint_covers(const struct sandbox_plan *plan)
{
    return !plan->settings.is_trial && root_suits(&plan->root) &&
           !(geteuid() == 0 && shows_foreign_etc(plan));
}

/* A new file often gets the number of one just removed, so its birth counts too. Where that is not kept, the
 * last change stands in for it, unless the file is `held`: a mount keeps its source's number in use. So it
 * does for a mount point that is no folder, which may have lost its name, and its mount, and got the name
 * back. */
static void add_place(struct hasher *hasher, const struct sandbox_plan *plan, const char *path, bool held)
{
    if (!path)
        return;
    struct statx status = {0};
    AUTO_CLOSE int fd = plan_open_source(plan, path);
    (void)statx(fd < 0 ? AT_FDCWD : fd, fd < 0 ? path : "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME,
                &status);
    struct statx_timestamp age = {0};
    if ((status.stx_mask & STATX_BTIME) && (held || S_ISDIR(status.stx_mode)))
        age = status.stx_btime;
    else if (!held)
        age = status.stx_ctime;
    const uint64_t identity[] = {fd < 0,         status.stx_dev_major, status.stx_dev_minor,
                                 status.stx_ino, status.stx_mode,      status.stx_uid,
                                 status.stx_gid, (uint64_t)age.tv_sec, age.tv_nsec};
    hasher_add(hasher, identity, sizeof identity);
}

/* Every place that the sandbox prepares. One that shows nothing of the host has no source. False if memory
 * ran out. */
static bool list_mounts(const struct sandbox_plan *plan, struct setup_list *out)
{
    SETUP_EACH(op, &plan->root)
        if (setup_is_mount(op))
            setup_add_bind(out, op->flags & SETUP_BRANCH ? plan->workspace : op->source, op->target,
                           op->flags & SETUP_WRITABLE);
    setup_add_bind(out, plan->tmp, "/tmp", true);
    setup_add_bind(out, NULL, SANDBOX_HOME, true);
    setup_add_bind(out, plan->scratch, SANDBOX_SCRATCH, true);
    if (host_path_choose(plan) == HOST_PATH_BIND)
        setup_add_bind(out, plan->workspace, plan->host_path, true);
    setup_add_all(out, &plan->system_files);
    setup_add_all(out, &plan->stand_ins);
    setup_add_all(out, &plan->paths);
    setup_add_all(out, &plan->mounts);
    return setup_check(out, NULL) == 0;
}

/* A mount point inside another bind, such as a lasting /tmp, is a file of the host. Whoever removes it there
 * takes the mount away with it. */
static bool add_mount_point(struct hasher *hasher, const struct sandbox_plan *plan, const char *target,
                            struct setup_op outer)
{
    const char *rest = outer.source ? path_within(target, outer.target) : NULL;
    if (!rest || !*rest)
        return true;
    AUTO_FREE char *path = path_join(outer.source, rest);
    add_place(hasher, plan, path, false);
    return path != NULL;
}

static bool add_mounts(struct hasher *hasher, const struct sandbox_plan *plan)
{
    AUTO_SETUP_LIST struct setup_list mounts = {0};
    if (!list_mounts(plan, &mounts))
        return false;
    SETUP_EACH(mount, &mounts) {
        add_place(hasher, plan, mount->source, true);
        SETUP_EACH(outer, &mounts)
            if (!add_mount_point(hasher, plan, mount->target, *outer))
                return false;
    }
    return true;
}

/* A file that is replaced loses its mount, and so does a folder above it. One that appears needs a mount. */
static bool add_guarded(struct hasher *hasher, const struct sandbox_plan *plan,
                        const struct setup_list *paths)
{
    SETUP_EACH(file, paths) {
        AUTO_FREE char *path = strdup(file->source);
        if (!path)
            return false;
        add_place(hasher, plan, path, false);
        for (char *slash = NULL; (slash = strrchr(path, '/')) && slash > path;) {
            *slash = '\0';
            if (text_equal(path, plan->workspace))
                break;
            add_place(hasher, plan, path, true);
        }
    }
    return true;
}

bool fingerprint_is_within_reach(const struct sandbox_plan *plan)
{
    AUTO_SETUP_LIST struct setup_list mounts = {0};
    if (plan->attached.pod || !setup_is_empty(&plan->hide) || !setup_is_empty(&plan->protect) ||
        !list_mounts(plan, &mounts))
        return true;
    SETUP_EACH(outer, &mounts) {
        if (!outer->source || !(outer->flags & SETUP_WRITABLE))
            continue;
        if (!TEXT_IN(outer->source, plan->workspace, plan->scratch) ||
            path_within(plan->store, outer->source))
            return true;
        SETUP_EACH(inner, &mounts)
            if (inner != outer && (path_within(inner->target, outer->target) ||
                                   (inner->source && (path_within(inner->source, outer->source) ||
                                                      !is_free_of_links(inner->source)))))
                return true;
    }
    return false;
}

bool fingerprint_take(const struct sandbox_plan *plan, struct etc_watch *watch, struct digest *out)
{
    uint64_t epoch = watch ? etc_watch_epoch(watch) : 1;
    AUTO_BUFFER struct buffer bytes = {0};
    plan_encode(plan, &bytes);
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, &epoch, sizeof epoch);
    hasher_add(&hasher, (const void *)&plan->backend, sizeof(void *));
    hasher_add(&hasher, buffer_text(&bytes), bytes.size);
    add_place(&hasher, plan, plan->store, true);
    if (plan->attached.pod)
        hasher_add(&hasher, &plan->attached.pod->id, sizeof plan->attached.pod->id);
    bool whole = add_mounts(&hasher, plan) && add_guarded(&hasher, plan, &plan->hide) &&
                 add_guarded(&hasher, plan, &plan->protect) && add_guarded(&hasher, plan, &plan->read_only);
    *out = hasher_finish(&hasher);
    return whole && !bytes.failed && epoch != 0;
}
