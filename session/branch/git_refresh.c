#include "session/branch/git_refresh.h"

#include <limits.h>

#include "archive/graft.h"
#include "archive/sparse.h"
#include "base/beneath.h"
#include "base/cancel.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "session/common/names.h"
#include "session/git/blob_cache.h"
#include "session/git/index_reader.h"
#include "session/git/index_stat.h"
#include "session/git/link.h"
#include "session/git/recorded.h"

/* Roughly what git spends on comparing a file's contents. */
#define COMPARE_FILE_NS (30 * NS_PER_US)
#define COMPARE_BYTE_NS 4
/* For one copy. Sparse files cost their maker nothing, and could keep it busy for hours. */
#define HASHED_MAX_BYTES (UINT64_C(4) << 30)

struct refresh {
    struct branch *copy;
    struct archive *archive;
    int root_fd;
    struct stat root;
    struct aliases aliases;
    struct blob_cache blobs;
    struct strlist done; /* the paths of the indexes so far */
    struct branch main;
    bool has_main_scan;
    uint64_t hashed_bytes;
};

/* The rewrite of one index. */
struct rewrite {
    struct refresh *refresh;
    const char *checkout;
    struct buffer bytes;
    enum git_hash hash;
    int64_t written_on_main_ns; /* when git wrote it, if main has the same index; else 0 */
    struct buffer fresh;        /* struct index_stat, of the entries that were refreshed */
};

static void refresh_free(struct refresh *refresh)
{
    cleanup_close(&refresh->root_fd);
    aliases_free(&refresh->aliases);
    blob_cache_free(&refresh->blobs);
    strlist_free(&refresh->done);
    branch_leave(&refresh->main);
}

static void rewrite_free(struct rewrite *rewrite)
{
    buffer_free(&rewrite->bytes);
    buffer_free(&rewrite->fresh);
}

/* NULL unless the branch's scan has a file or a link there. */
static const struct scan_entry *find_leaf(const struct branch *branch, const char *path)
{
    struct scan_folder *folder = branch->scan.root;
    for (const char *slash; (slash = strchr(path, '/')); path = slash + 1) {
        char name[NAME_MAX + 1] = "";
        memcpy(name, path, LESSER((size_t)(slash - path), NAME_MAX));
        const struct scan_entry *item = slash - path > NAME_MAX ? NULL : scan_find(folder, name);
        folder = item ? item->folder : NULL;
        (void)sparse_expand(folder, branch->call->session->lower_cache);
    }
    const struct scan_entry *item = scan_find(folder, path);
    return item && (item->entry.type == ENTRY_FILE || item->entry.type == ENTRY_LINK) ? item : NULL;
}

/* Whether git has compared these contents on main already: main's stat cache has them under the very stat
 * data that the index has. This also covers files that git converts, such as those of LFS. */
static bool was_clean_on_main(const struct rewrite *rewrite, const char *path, struct content content,
                              struct index_stat old)
{
    struct refresh *refresh = rewrite->refresh;
    if (old.ctime_ns == 0 || old.ctime_ns >= rewrite->written_on_main_ns)
        return false;
    if (!refresh->has_main_scan)
        scan_load(&refresh->main.scan, refresh->main.paths.cache);
    refresh->has_main_scan = true;
    const struct scan_entry *item = find_leaf(&refresh->main, path);
    return item && content_equal(item->entry.content, content) && item->stamp.ctime_ns == old.ctime_ns &&
           (uint32_t)item->stamp.inode == old.inode && item->entry.mtime_ns == old.mtime_ns &&
           (uint32_t)content.size == old.size;
}

static bool hashes_to_blob(const struct rewrite *rewrite, const struct blob_pair *pair)
{
    struct refresh *refresh = rewrite->refresh;
    if (refresh->hashed_bytes + pair->content.size > HASHED_MAX_BYTES)
        return false;
    refresh->hashed_bytes += pair->content.size;
    struct digest blob;
    return git_hash_blob(rewrite->hash, refresh->archive, pair->content, &blob, NULL) == 0 &&
           digest_equal(blob, pair->blob);
}

/* `entry` is where the entry starts. */
static bool has_listed_contents(const struct rewrite *rewrite, const char *entry, const char *path,
                                struct content content)
{
    struct refresh *refresh = rewrite->refresh;
    struct index_stat old = index_stat_read(entry);
    struct blob_pair pair = {content, .listed_size = old.size};
    memcpy(pair.blob.bytes, entry + GIT_INDEX_STAT_BYTES, rewrite->hash);
    if (old.size != 0 && old.size != (uint32_t)content.size)
        return false;
    if (blob_cache_has(&refresh->blobs, &pair))
        return true;
    bool matches = was_clean_on_main(rewrite, path, content, old) || hashes_to_blob(rewrite, &pair);
    if (matches)
        blob_cache_add(&refresh->blobs, &pair);
    return matches;
}

/* False if the file is no longer the scan's, or if no time of an index could be before its own. */
static bool stat_file(const struct refresh *refresh, const char *path, const struct scan_entry *item,
                      struct index_stat *out)
{
    const struct stat *root = &refresh->root;
    *out = (struct index_stat){item->stamp.ctime_ns,
                               item->entry.mtime_ns,
                               (uint32_t)root->st_dev,
                               (uint32_t)item->stamp.inode,
                               root->st_uid,
                               root->st_gid,
                               (uint32_t)item->entry.content.size};
    if (out->mtime_ns < NS_PER_SECOND || out->mtime_ns / NS_PER_SECOND > UINT32_MAX)
        return false;
    if (item->stamp.ctime_ns != 0)
        return true;
    struct stat status;
    if (fstatat(refresh->root_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    out->ctime_ns = stamp_of(&status).ctime_ns;
    return status.st_ino == item->stamp.inode && clock_from_timespec(status.st_mtim) == out->mtime_ns;
}

/* An entry that is not proven keeps only its size, so that git reads the file whatever the index's time. */
static int refresh_entry(void *context, const struct git_index_item *listed, struct tt_error *error)
{
    struct rewrite *rewrite = context;
    TRY(cancel_check(error));
    AUTO_FREE char *path = path_join(rewrite->checkout, listed->path);
    TRY(allocated(path, error));
    char *entry = rewrite->bytes.data + listed->offset;
    rewrite->hash = listed->hash;
    const struct scan_entry *item = find_leaf(rewrite->refresh->copy, path);
    struct index_stat now;
    if (item && has_listed_contents(rewrite, entry, path, item->entry.content) &&
        stat_file(rewrite->refresh, path, item, &now))
        buffer_add(&rewrite->fresh, &now, sizeof now);
    else
        now = (struct index_stat){.size = index_stat_read(entry).size};
    index_stat_write(entry, now);
    return buffer_check(&rewrite->fresh, error);
}

/* Git compares whole seconds, so it would miss an edit that keeps a file's size and mtime, in the second in
 * which the file was copied. But it reads every file that is not older than the index. So the index is dated
 * back to the oldest file at risk, unless waiting for the next second is cheaper than that reading. */
static int64_t choose_index_time(const struct rewrite *rewrite)
{
    const struct index_stat *first = (const void *)buffer_text(&rewrite->fresh);
    const struct index_stat *end = first + rewrite->fresh.size / sizeof *first;
    int64_t now_ns = stamp_horizon_now();
    int64_t second_ns = now_ns - now_ns % NS_PER_SECOND;
    int64_t dated_ns = INT64_MAX;
    for (const struct index_stat *file = first; file < end; file++)
        if (file->ctime_ns >= second_ns)
            dated_ns = LESSER(dated_ns, file->mtime_ns - file->mtime_ns % NS_PER_SECOND);
    int64_t reading_ns = 0;
    for (const struct index_stat *file = first; file < end; file++)
        if (file->mtime_ns >= dated_ns)
            reading_ns += COMPARE_FILE_NS + (int64_t)file->size * COMPARE_BYTE_NS;
    int64_t next_ns = second_ns + NS_PER_SECOND;
    int64_t give_up_ns = clock_monotonic_ns() + 2 * NS_PER_SECOND;
    if (reading_ns <= next_ns - now_ns)
        return LESSER(dated_ns, now_ns);
    while ((now_ns = stamp_horizon_now()) < next_ns && clock_monotonic_ns() < give_up_ns)
        (void)nanosleep(&(struct timespec){.tv_nsec = 2 * NS_PER_MS}, NULL);
    return now_ns < next_ns ? dated_ns : now_ns;
}

/* It is written in place, so that its folder keeps its time. Only stat data differs, so git can still read
 * what a crash leaves. */
static int write_index(struct rewrite *rewrite, const char *path, const struct scan_entry *index,
                       struct tt_error *error)
{
    struct refresh *refresh = rewrite->refresh;
    struct buffer *bytes = &rewrite->bytes;
    struct digest checksum = git_hash_bytes(rewrite->hash, bytes->data, bytes->size - rewrite->hash);
    memcpy(bytes->data + bytes->size - rewrite->hash, checksum.bytes, rewrite->hash);
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, clock_to_timespec(choose_index_time(rewrite))};

    AUTO_CLOSE int dir_fd = beneath_open_parent(refresh->root_fd, path, false, error);
    TRY(dir_fd);
    AUTO_CLOSE int fd =
        openat(dir_fd, path_name(path), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_errno(error, "cannot open %s", path);
    if (status.st_ino != index->stamp.inode || status.st_nlink != 1 || (size_t)status.st_size != bytes->size)
        return 0;
    struct alias alias = {digest_of(path, strlen(path)), .recorded = index->entry.content};
    TRY(content_store(NULL, bytes->data, bytes->size, &alias.on_disk, error));
    TRY(aliases_put(&refresh->aliases, refresh->copy->paths.aliases, alias, error));
    if (fs_write_at(fd, bytes->data, bytes->size, 0) < 0 || futimens(fd, times) < 0)
        return error_errno(error, "cannot write %s", path);
    return 0;
}

static int refresh_index(struct refresh *refresh, const char *checkout, const char *path,
                         struct tt_error *error)
{
    const struct scan_entry *index = find_leaf(refresh->copy, path);
    if (!index || index->entry.type != ENTRY_FILE || index->entry.content.size > GIT_INDEX_MAX_BYTES ||
        refresh->done.count == ALIASES_MAX || strlist_contains(&refresh->done, path))
        return 0;
    strlist_add(&refresh->done, path);
    CLEANUP(rewrite_free) struct rewrite rewrite = {refresh, checkout};
    TRY(content_load(refresh->archive, index->entry.content, &rewrite.bytes, error));
    struct tree_entry on_main;
    TRY(tree_find_path(refresh->archive, refresh->main.latest, path, &on_main, error));
    if (on_main.type == ENTRY_FILE && content_equal(on_main.content, index->entry.content))
        rewrite.written_on_main_ns = on_main.mtime_ns;
    struct digest_hex shared;
    TRY(git_index_each(&rewrite.bytes, refresh_entry, &rewrite, &shared, error));
    return rewrite.fresh.size == 0 || shared.text[0] ? 0 : write_index(&rewrite, path, index, error);
}

/* `git` is the checkout's ".git": its repository, or a file that leads there. */
static int refresh_checkout(struct refresh *refresh, const char *checkout, const struct tree_entry *git,
                            struct tt_error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *gitdir = git->name;
    if (git->type == ENTRY_FILE || git->type == ENTRY_LINK) {
        TRY(content_read(refresh->archive, git->content, 0, PATH_MAX, buffer_sink(&text), error));
        buffer_truncate(&text, strcspn(buffer_text(&text), "\r\n"));
        gitdir = buffer_text(&text);
        gitdir += text_starts_with(gitdir, GIT_LINK_PREFIX) ? strlen(GIT_LINK_PREFIX) : 0;
    }
    const char *inside = git_recorded_inside(refresh->copy->call->session, gitdir);
    AUTO_FREE char *folder = inside ? strdup(inside) : path_join(checkout, gitdir);
    AUTO_FREE char *joined = folder ? path_join(folder, "index") : NULL;
    AUTO_FREE char *path = joined ? path_normalise(joined) : NULL;
    TRY(allocated(path, error));
    return refresh_index(refresh, checkout, path, error);
}

static int begin(struct refresh *refresh, const char *blobs_file, struct tt_error *error)
{
    struct branch *copy = refresh->copy;
    refresh->root_fd = branch_open_root(copy, error);
    TRY(refresh->root_fd);
    if (fstat(refresh->root_fd, &refresh->root) < 0)
        return error_errno(error, "cannot examine %s", copy->paths.work);
    blob_cache_load(&refresh->blobs, blobs_file);
    TRY(aliases_load(&refresh->aliases, copy->paths.aliases, error));
    refresh->main = (struct branch){copy->call, strdup(MAIN_BRANCH)};
    TRY(allocated(refresh->main.name, error));
    TRY(branch_paths_make(copy->call->session, MAIN_BRANCH, &refresh->main.paths, error));
    return branch_refresh(&refresh->main, error);
}

/* Appends the path of each folder that has a ".git" to `out`, and that entry to `gits`. */
static void list_checkouts(const struct scan_folder *folder, struct buffer *path, struct buffer *gits,
                           struct strlist *out)
{
    size_t above = path->size;
    for (const struct scan_entry *item = folder->entries; item < folder->entries + folder->count; item++) {
        if (text_equal(item->entry.name, ".git")) {
            strlist_add(out, buffer_text(path));
            buffer_add(gits, &item->entry, sizeof item->entry);
        } else if (item->folder) {
            buffer_printf(path, "%s%s", above ? "/" : "", item->entry.name);
            list_checkouts(item->folder, path, gits, out);
            buffer_truncate(path, above);
        }
    }
}

void git_refresh_indexes(struct branch *copy)
{
    AUTO_BUFFER struct buffer path = {0};
    AUTO_BUFFER struct buffer gits = {0};
    AUTO_STRLIST struct strlist checkouts = {0};
    if (copy->scan.root)
        list_checkouts(copy->scan.root, &path, &gits, &checkouts);
    AUTO_FREE char *blobs_file = path_join(copy->call->session->folder, "git-blobs");
    CLEANUP(refresh_free) struct refresh refresh = {copy, copy->call->archive, -1};
    if (checkouts.count == 0 || checkouts.failed || path.failed || gits.failed || !blobs_file ||
        begin(&refresh, blobs_file, NULL) < 0)
        return;
    const struct tree_entry *git = (const void *)gits.data;
    for (size_t i = 0; i < checkouts.count; i++)
        (void)refresh_checkout(&refresh, checkouts.items[i], &git[i], NULL);
    blob_cache_save(&refresh.blobs, blobs_file);
}
