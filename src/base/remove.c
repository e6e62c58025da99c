/* Freeing a file can wait for the disk: to read its inode, for room in the journal, or for a discard. So a
 * large tree is removed by more threads than there are cores, and their waits overlap. */
#include "base/remove.h"

#include <stdio.h>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/pool.h"

#define ALONE_NS (20 * NS_PER_MS)

enum {
    /* Past this depth a folder is moved up to the top and removed from there, which bounds the descriptors
     * and the stack. */
    DEPTH_MAX = 12,
    THREADS = 32,
    TASK_NAMES = 32,
    ATTEMPTS = 4,
};

struct removal {
    int top_fd;
    struct progress *progress;
    atomic_ulong next_name;
    atomic_bool moved;  /* the top has new entries */
    atomic_int failure; /* the first errno */
};

/* A folder that tasks are emptying. The last of them removes it. */
struct folder {
    struct removal *removal;
    struct folder *parent; /* NULL for the top */
    const char *name;
    int fd;
    int depth;
    struct strlist names;
    atomic_int users;
};

struct task {
    struct pool_task base;
    struct folder *folder;
    size_t index; /* in the folder's names */
};

/* Things vanish on the way if another process is removing the tree too. */
static void note_failure(struct removal *removal)
{
    if (errno != ENOENT)
        (void)atomic_compare_exchange_strong(&removal->failure, &(int){0}, errno);
}

static void folder_leave(struct folder *folder)
{
    while (folder && --folder->users == 0 && folder->parent) {
        struct folder *parent = folder->parent;
        cleanup_close(&folder->fd);
        if (!folder->removal->failure && unlinkat(parent->fd, folder->name, AT_REMOVEDIR) < 0)
            note_failure(folder->removal);
        strlist_free(&folder->names);
        free(folder);
        folder = parent;
    }
}

static int open_for_emptying(int dir_fd, const char *name)
{
    int fd = fs_open_folder(dir_fd, name);
    if (fd < 0 && errno == EACCES && fs_chmod(dir_fd, name, 0700) == 0)
        fd = fs_open_folder(dir_fd, name);
    if (fd >= 0)
        (void)fchmod(fd, 0700);
    return fd;
}

static int move_to_top(struct removal *removal, int dir_fd, const char *name)
{
    for (;;) {
        char new_name[32];
        (void)snprintf(new_name, sizeof new_name, ".deep-%lu", removal->next_name++);
        if (renameat(dir_fd, name, removal->top_fd, new_name) == 0) {
            removal->moved = true;
            return 0;
        }
        if (errno != EEXIST && errno != ENOTEMPTY && errno != ENOTDIR)
            return -1;
    }
}

static void add_task(struct pool *pool, struct task wanted)
{
    struct task *task = malloc(sizeof *task);
    if (!task) {
        note_failure(wanted.folder->removal);
        return;
    }
    *task = wanted;
    task->folder->users++;
    pool_add(pool, &task->base);
}

static int unlink_names(struct pool *pool, struct pool_task *base, struct tt_error *error);

static void empty_folder(struct pool *pool, struct folder *folder)
{
    if (fs_list(folder->fd, &folder->names) < 0)
        note_failure(folder->removal);
    for (size_t i = 0; i < folder->names.count && !folder->removal->failure; i += TASK_NAMES)
        add_task(pool, (struct task){{unlink_names}, folder, i});
}

static int enter(struct pool *pool, struct folder *parent, const char *name)
{
    AUTO_CLOSE int fd = open_for_emptying(parent->fd, name);
    if (fd < 0)
        return -1;
    if (parent->depth == DEPTH_MAX)
        return move_to_top(parent->removal, parent->fd, name);
    struct folder *folder = malloc(sizeof *folder);
    if (!folder)
        return -1;
    *folder = (struct folder){parent->removal, parent, name, take_fd(&fd), parent->depth + 1, .users = 1};
    parent->users++;
    empty_folder(pool, folder);
    folder_leave(folder);
    return 0;
}

static int remove_inner_folder(struct pool *pool, struct pool_task *base, UNUSED struct tt_error *error)
{
    AUTO_FREE struct task *task = (struct task *)base;
    struct folder *folder = task->folder;
    if (!folder->removal->failure && enter(pool, folder, folder->names.items[task->index]) < 0)
        note_failure(folder->removal);
    folder_leave(folder);
    return 0;
}

static int unlink_names(struct pool *pool, struct pool_task *base, UNUSED struct tt_error *error)
{
    AUTO_FREE struct task *task = (struct task *)base;
    struct folder *folder = task->folder;
    struct removal *removal = folder->removal;
    size_t end = LESSER(task->index + TASK_NAMES, folder->names.count);
    for (size_t i = task->index; i < end && !removal->failure; i++) {
        if (unlinkat(folder->fd, folder->names.items[i], 0) == 0)
            progress_add(removal->progress, 1, 0);
        else if (errno == EISDIR)
            add_task(pool, (struct task){{remove_inner_folder}, folder, i});
        else
            note_failure(removal);
    }
    folder_leave(folder);
    return 0;
}

static int empty_top(struct pool *pool, struct pool_task *base, UNUSED struct tt_error *error)
{
    empty_folder(pool, ((struct task *)base)->folder);
    return 0;
}

static void run_round(struct removal *removal, int threads)
{
    ALLOW_CANCEL(false);
    struct folder top = {removal, .fd = removal->top_fd, .users = 1};
    struct task first = {{empty_top}, &top};
    removal->moved = false;
    removal->failure = 0;
    (void)pool_run_on(threads, ALONE_NS, &first.base, NULL);
    progress_add(removal->progress, 0, 0); /* only this thread reports what the others have counted */
    strlist_free(&top.names);
}

static int remove_folder(int dir_fd, const char *path, struct progress *progress)
{
    AUTO_CLOSE int fd = open_for_emptying(dir_fd, path);
    if (fd < 0)
        return -1;
    struct removal removal = {fd, progress};
    do {
        run_round(&removal, THREADS);
        /* One thread keeps fewer folders open. */
        if (removal.failure == EMFILE || removal.failure == ENFILE)
            run_round(&removal, 1);
    } while (removal.moved);
    errno = removal.failure;
    return errno ? -1 : unlinkat(dir_fd, path, AT_REMOVEDIR);
}

int remove_tree_counting(int dir_fd, const char *path, struct progress *progress, struct tt_error *error)
{
    /* Another process that is removing it can also move a folder to the top behind this one's back. */
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (unlinkat(dir_fd, path, 0) == 0 ||
            (errno == EISDIR && remove_folder(dir_fd, path, progress) == 0) || errno == ENOENT)
            return 0;
        if (errno != ENOTEMPTY)
            break;
    }
    return error_errno(error, "cannot remove %s", path);
}

int remove_tree(int dir_fd, const char *path, struct tt_error *error)
{
    return remove_tree_counting(dir_fd, path, NULL, error);
}
