#include "mounts/plan/mask.h"

#include <glob.h>

#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "mounts/plan/listings.h"

struct search {
    struct buffer *masks;
    struct listings listings;
    int top_fd;         /* the folder that it started in */
    const char *target; /* where the sandbox has that */
    struct buffer path; /* from there */
};

static void search_free(struct search *search)
{
    listings_close(&search->listings);
    buffer_free(&search->path);
}

/* Whether being root gives a right to it that others lack. */
static bool root_is_privileged(const struct stat *status)
{
    mode_t others_need = S_ISDIR(status->st_mode) ? S_IROTH | S_IXOTH : S_IROTH;
    if ((status->st_mode & others_need) == others_need)
        return false;
    return status->st_uid == 0 ||
           ((status->st_mode & S_IRWXG) && (status->st_gid == getegid() || group_member(status->st_gid)));
}

static int add_mask(struct search *search)
{
    buffer_add_text(search->masks, search->target);
    buffer_add(search->masks, search->path.data + 1, search->path.size);
    return 0;
}

static int mask_folder(struct search *search, const struct stat *status, struct tt_error *error);

static int mask_entry(struct search *search, const struct stat *status, struct tt_error *error)
{
    if (root_is_privileged(status) && !(S_ISREG(status->st_mode) && status->st_size == 0))
        return add_mask(search);
    return S_ISDIR(status->st_mode) && (status->st_mode & S_IXOTH) ? mask_folder(search, status, error) : 0;
}

/* A change of mode does not show in the folder's ctime, so every entry is examined. */
static int mask_folder(struct search *search, const struct stat *status, struct tt_error *error)
{
    struct buffer *path = &search->path;
    AUTO_BUFFER struct buffer names = {0};
    if (listings_get(&search->listings, search->top_fd, path->data, status, &names) < 0) {
        if (errno == EACCES || errno == ENOENT)
            return errno == EACCES ? add_mask(search) : 0;
        return error_errno(error, "cannot list %s%s", search->target, path->data + 1);
    }
    size_t folder_size = path->size;
    for (size_t at = 0; at < names.size; at += strlen(names.data + at) + 1) {
        buffer_add_char(path, '/');
        buffer_add_text(path, names.data + at);
        TRY(buffer_check(path, error));
        struct stat inner;
        if (fstatat(search->top_fd, path->data, &inner, AT_SYMLINK_NOFOLLOW) == 0)
            TRY(mask_entry(search, &inner, error));
        else if (errno != ENOENT)
            return error_errno(error, "cannot examine %s%s", search->target, path->data + 1);
        buffer_truncate(path, folder_size);
    }
    return 0;
}

/* Appends what in `source`, bound at `target`, is not for everyone. */
static int mask_private_files(struct search *search, const char *source, const char *target,
                              struct tt_error *error)
{
    AUTO_CLOSE int fd = open(source, O_PATH | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT ? 0 : error_errno(error, "cannot examine %s", source);
    search->top_fd = fd;
    search->target = target;
    buffer_truncate(&search->path, 0);
    buffer_add_char(&search->path, '.');
    TRY(buffer_check(&search->path, error));
    return (text_equal(target, "/etc") ? mask_folder : mask_entry)(search, &status, error);
}

/* Masks root's private files where a bind shows the host's /etc, or stands for it. */
static int mask_etc(struct search *search, const char *source, const char *target, bool is_of_root,
                    struct tt_error *error)
{
    bool is_etc = is_of_root && path_within(target, "/etc");
    AUTO_FREE char *real = realpath(source, NULL);
    if (!real)
        return errno == ENOMEM ? error_no_memory(error) : 0;
    if (is_etc)
        return mask_private_files(search, real, target, error);
    const char *rest = text_equal(target, "/") ? "etc" : path_within("/etc", real);
    if (!rest)
        return 0;
    AUTO_FREE char *etc = path_join(real, rest);
    AUTO_FREE char *shown = path_join(target, rest);
    if (!etc || !shown)
        return error_no_memory(error);
    return access(etc, F_OK) == 0 ? mask_private_files(search, etc, shown, error) : 0;
}

/* These tell root where the kernel lies in physical memory. A walk would be slow with many processors. */
static int mask_crash_notes(struct buffer *masks, struct tt_error *error)
{
    CLEANUP(globfree) glob_t matches = {0};
    if (glob(SANDBOX_PROCESSORS "/cpu[0-9]*/crash_notes", GLOB_NOSORT, NULL, &matches) == GLOB_NOSPACE)
        return error_no_memory(error);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        buffer_add(masks, matches.gl_pathv[i], strlen(matches.gl_pathv[i]) + 1);
    return 0;
}

int mask_list_paths(const struct sandbox_plan *plan, struct buffer *masks, struct tt_error *error)
{
    CLEANUP(search_free) struct search search = {masks};
    listings_load(&search.listings, plan->store);
    SETUP_EACH(op, &plan->root) {
        if (!op->source)
            continue;
        AUTO_FREE char *source = path_join("/", op->source);
        AUTO_FREE char *absolute = path_join("/", op->target);
        AUTO_FREE char *target = absolute ? path_normalise(absolute) : NULL;
        TRY(source && target ? mask_etc(&search, source, target, true, error) : error_no_memory(error));
    }
    if (setup_has(&plan->root, SETUP_BIND, SANDBOX_PROCESSORS))
        TRY(mask_crash_notes(masks, error));
    SETUP_EACH(path, &plan->paths)
        TRY(mask_etc(&search, path->source, path->target, false, error));
    return buffer_check(masks, error);
}
