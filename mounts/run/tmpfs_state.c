#include "mounts/run/tmpfs_state.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

enum {
    ENTRIES_MAX = 256
};

struct survey {
    struct hasher hasher;
    int room;
};

void tmpfs_list(const struct sandbox_plan *plan, struct strlist *out)
{
    STRLIST_ADD(out, "dev", "dev/pts", "dev/shm");
    SETUP_EACH(op, &plan->root)
        if ((op->kind == SETUP_TMPFS || op->kind == SETUP_DEV) && !text_equal(op->target, "/dev") &&
            !(plan->tmp && path_within(op->target, "/tmp")))
            strlist_add(out, op->target + 1);
}

static void add_status(struct survey *survey, const struct stat *status)
{
    const int64_t numbers[] = {(int64_t)status->st_ino, status->st_mode, status->st_size,
                               clock_from_timespec(status->st_ctim)};
    hasher_add(&survey->hasher, numbers, sizeof numbers);
}

/* What is mounted inside it, such as a device of the host, is passed over. */
static bool add_folder(struct survey *survey, int dir_fd, const char *path)
{
    AUTO_CLOSE int fd = fs_open_folder(dir_fd, path);
    AUTO_STRLIST struct strlist names = {0};
    struct stat folder;
    if (fd < 0 || fstat(fd, &folder) < 0 || fs_list(fd, &names) < 0)
        return false;
    add_status(survey, &folder);
    STRLIST_EACH(name, &names) {
        struct stat status;
        if (--survey->room < 0 || fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return false;
        if (status.st_dev != folder.st_dev)
            continue;
        add_status(survey, &status);
        if (S_ISDIR(status.st_mode) && !add_folder(survey, fd, name))
            return false;
    }
    return true;
}

bool tmpfs_fingerprint(int root_fd, const struct strlist *folders, struct digest *out)
{
    struct survey survey = {.room = ENTRIES_MAX};
    hasher_start(&survey.hasher);
    bool whole = !folders->failed;
    STRLIST_EACH(path, folders) {
        AUTO_CLOSE int fd = fs_open_without_links_at(root_fd, path);
        whole = whole && fd >= 0 && add_folder(&survey, fd, ".");
    }
    *out = hasher_finish(&survey.hasher);
    return whole;
}
