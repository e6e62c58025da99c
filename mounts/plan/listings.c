#include "mounts/plan/listings.h"

#include <dirent.h>

#include "base/cache_file.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

/* A folder can change again within one tick of its filesystem's clock, and keep its ctime. */
#define LONGEST_TICK_NS (3 * NS_PER_SECOND)

/* The names follow it. */
struct listing {
    struct {
        uint64_t device;
        uint64_t inode;
        int64_t ctime_ns;
    } key;
    uint64_t size;
};

DEFINE_CLEANUP(DIR *, closedir)

void listings_load(struct listings *out, const char *store)
{
    *out = (struct listings){store ? path_join(store, "etc-listings") : NULL};
    if (out->path)
        (void)cache_file_load(out->path, &out->old);
}

void listings_close(struct listings *listings)
{
    const struct buffer *old = &listings->old;
    struct buffer *now = &listings->now;
    if (listings->path && now->size > 0 &&
        (now->size != old->size || memcmp(now->data, old->data, now->size) != 0))
        (void)cache_file_save(listings->path, now);
    buffer_free(&listings->old);
    buffer_free(&listings->now);
    free(listings->path);
}

static bool recall(const struct listings *listings, const struct listing *wanted, struct buffer *out)
{
    struct cache_reader reader = {listings->old.data, listings->old.size};
    struct listing each;
    for (const char *names;
         cache_read(&reader, &each, sizeof each) && (names = cache_skip(&reader, each.size));) {
        if (memcmp(&each.key, &wanted->key, sizeof each.key) == 0) {
            buffer_add(out, names, each.size);
            return true;
        }
    }
    return false;
}

static int read_names(int dir_fd, const char *path, struct buffer *out)
{
    AUTO_CLOSE int fd = fs_open_folder(dir_fd, path);
    CLEANUP(closedir_p) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return -1;
    (void)take_fd(&fd);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return errno ? -1 : 0;
        if (entry->d_type != DT_LNK && !TEXT_IN(entry->d_name, ".", ".."))
            buffer_add(out, entry->d_name, strlen(entry->d_name) + 1);
    }
}

int listings_get(struct listings *listings, int dir_fd, const char *path, const struct stat *status,
                 struct buffer *out)
{
    struct listing listing = {{status->st_dev, status->st_ino, clock_from_timespec(status->st_ctim)}};
    /* A filesystem image may give every version of a folder the same whole second. */
    bool is_settled = status->st_ctim.tv_nsec != 0 &&
                      listing.key.ctime_ns < clock_read_ns(CLOCK_REALTIME_COARSE) - LONGEST_TICK_NS;
    if (!recall(listings, &listing, out) && read_names(dir_fd, path, out) < 0)
        return -1;
    errno = ENOMEM;
    if (out->failed)
        return -1;
    listing.size = out->size;
    if (is_settled) {
        buffer_add(&listings->now, &listing, sizeof listing);
        buffer_add(&listings->now, buffer_text(out), out->size);
    }
    return 0;
}
