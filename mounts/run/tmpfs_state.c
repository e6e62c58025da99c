#include "mounts/run/tmpfs_state.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

enum {
    PATHS_MAX = 256
};

void tmpfs_state_plan(struct tmpfs_state *out, const struct sandbox_plan *plan)
{
    STRLIST_ADD(&out->paths, "dev", "dev/shm", "dev/pts");
    SETUP_EACH(op, &plan->root)
        if ((op->kind == SETUP_TMPFS || op->kind == SETUP_DEV) && !text_equal(op->target, "/dev") &&
            !(plan->tmp && path_within(op->target, "/tmp")))
            strlist_add(&out->paths, op->target + 1);
}

void tmpfs_state_free(struct tmpfs_state *state)
{
    strlist_free(&state->paths);
}

/* A link cannot change unless its folder does. What is mounted inside, such as a device, is passed over. */
static bool add_entries(struct strlist *paths, int root_fd, const char *path)
{
    AUTO_CLOSE int place_fd = fs_open_without_links_at(root_fd, path);
    struct stat folder;
    if (place_fd < 0 || fstat(place_fd, &folder) < 0)
        return false;
    if (!S_ISDIR(folder.st_mode))
        return true;
    AUTO_CLOSE int fd = fs_open_folder(place_fd, ".");
    AUTO_STRLIST struct strlist names = {0};
    if (fd < 0 || fs_list(fd, &names) < 0)
        return false;
    STRLIST_EACH(name, &names) {
        struct stat status;
        if (paths->count > PATHS_MAX || fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return false;
        if (status.st_dev == folder.st_dev && !S_ISLNK(status.st_mode))
            strlist_take(paths, path_join(path, name));
    }
    return true;
}

/* A path may lead through a command's link by now, but then the status of a folder above it differs. */
static struct digest fingerprint_of(const struct strlist *paths, int root_fd)
{
    struct hasher hasher;
    hasher_start(&hasher);
    STRLIST_EACH(path, paths) {
        struct stat status = {0};
        (void)fstatat(root_fd, path, &status, AT_SYMLINK_NOFOLLOW);
        const int64_t numbers[] = {(int64_t)status.st_ino, status.st_mode, status.st_size,
                                   clock_from_timespec(status.st_ctim)};
        hasher_add(&hasher, numbers, sizeof numbers);
    }
    return hasher_finish(&hasher);
}

void tmpfs_state_take(struct tmpfs_state *state, int root_fd)
{
    struct strlist *paths = &state->paths;
    for (size_t i = 0; i < paths->count && !paths->failed; i++)
        if (!add_entries(paths, root_fd, paths->items[i]))
            paths->failed = true;
    state->fingerprint = fingerprint_of(paths, root_fd);
}

bool tmpfs_state_is_untouched(const struct tmpfs_state *state, int root_fd)
{
    return !state->paths.failed && digest_equal(fingerprint_of(&state->paths, root_fd), state->fingerprint);
}
