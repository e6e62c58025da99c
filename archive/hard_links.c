#include "archive/hard_links.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#include "base/clock.h"
#include "base/pool.h"

enum {
    WORTH_KEEPING_BYTES = 64 * 1024
};

struct file_version {
    uint64_t device;
    uint64_t inode;
    int64_t size;
    int64_t ctime_ns;
};

struct linked_file {
    struct file_version version;
    struct content content;
    UT_hash_handle hh;
};

void hard_links_free(struct hard_links *links)
{
    struct linked_file *file = links->files;
    HASH_CLEAR(hh, links->files);
    while (file) {
        struct linked_file *next = file->hh.next;
        free(file);
        file = next;
    }
}

static bool is_worth_keeping(const struct stat *status)
{
    return status->st_nlink > 1 && status->st_size >= WORTH_KEEPING_BYTES;
}

static struct file_version version_of(const struct stat *status)
{
    return (struct file_version){status->st_dev, status->st_ino, status->st_size,
                                 clock_from_timespec(status->st_ctim)};
}

bool hard_links_find(struct hard_links *links, const struct stat *status, struct content *out)
{
    if (!is_worth_keeping(status))
        return false;
    struct file_version version = version_of(status);
    struct linked_file *file = NULL;
    HOLD(&links->mutex);
    HASH_FIND(hh, links->files, &version, sizeof version, file);
    if (file)
        *out = file->content;
    return file != NULL;
}

void hard_links_add(struct hard_links *links, const struct stat *status, struct content content)
{
    struct linked_file *file = is_worth_keeping(status) ? malloc(sizeof *file) : NULL;
    if (!file)
        return;
    *file = (struct linked_file){version_of(status), content};
    HOLD(&links->mutex);
    HASH_ADD(hh, links->files, version, sizeof file->version, file);
    if (!file->hh.tbl)
        free(file);
}
