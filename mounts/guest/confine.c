/* Root's command has no capabilities, but it still owns the host's devices, the kernel's entries in /proc and
 * the secrets in /etc, and an owner needs none to read a file or to change its mode. The init covers these
 * itself: bubblewrap would read the whole table of mounts again for each one. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "mounts/guest/guest.h"

#define INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

static void require(bool done, const char *path)
{
    if (done)
        return;
    guest_complain(path, strerrordesc_np(errno));
    guest_complain(GUEST_CANNOT_CONFINE, "the command was not run");
    _exit(EXIT_FAILURE);
}

/* Changes this one mount, never its filesystem. The kernel refuses to clear an inherited flag, so those are
 * given again; it keeps the ones for access times by itself. */
static bool set_mount_flags(const char *path, unsigned long flags)
{
    return mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | flags, NULL) == 0;
}

static bool get_mount_flags(const char *path, unsigned long *out)
{
    struct statfs status;
    if (statfs(path, &status) < 0)
        return false;
    *out = (status.f_flags & ST_RDONLY ? MS_RDONLY : 0) | (status.f_flags & ST_NOSUID ? MS_NOSUID : 0) |
           (status.f_flags & ST_NODEV ? MS_NODEV : 0) | (status.f_flags & ST_NOEXEC ? MS_NOEXEC : 0);
    return true;
}

static bool add_mount_flags(const char *path, unsigned long flags)
{
    unsigned long present = 0;
    return get_mount_flags(path, &present) &&
           ((present & flags) == flags || set_mount_flags(path, present | flags));
}

static bool bind_with_flags(const char *source, const char *target, unsigned long flags)
{
    return mount(source, target, NULL, MS_BIND | MS_REC, NULL) == 0 && add_mount_flags(target, flags);
}

/* A file becomes a device that cannot be opened, and a folder one that cannot be entered. */
static bool mask(const char *path, mode_t mode)
{
    if (S_ISDIR(mode))
        return mount("tmpfs", path, "tmpfs", MS_RDONLY | INERT, "mode=0") == 0;
    return bind_with_flags("/dev/null", path, MS_RDONLY | INERT);
}

/* A device can still be written on a read-only mount. EINVAL says that it is not yet a mount of its own. */
static bool cover_device(const char *name, mode_t mode)
{
    if (!S_ISCHR(mode) && !S_ISBLK(mode))
        return true;
    return add_mount_flags(name, MS_RDONLY) || (errno == EINVAL && bind_with_flags(name, name, MS_RDONLY));
}

/* The mode and owner of such an entry are shared by every /proc of the machine. /proc must be
 * read-only meanwhile, since a bind inherits that. */
static bool cover_kernel_entry(const char *name, mode_t mode)
{
    if (!(mode & S_IROTH))
        return mask(name, mode);
    return mount(name, name, NULL, MS_BIND | MS_REC, NULL) == 0;
}

/* Passes over links, and over processes: debuggers write to those. */
static void cover_entries(const char *folder, bool (*cover)(const char *name, mode_t mode))
{
    require(chdir(folder) == 0, folder);
    DIR *listing = opendir(".");
    require(listing != NULL, folder);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry)
            break;
        const char *name = entry->d_name;
        if (entry->d_type == DT_LNK || name[0] == '.' || isdigit((unsigned char)name[0]))
            continue;
        struct stat status;
        require(lstat(name, &status) == 0 && cover(name, status.st_mode), name);
    }
    require(errno == 0, folder);
    closedir(listing);
}

/* What the init cannot reach, the command cannot either. */
static void mask_private_path(const char *path)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        require(errno == ENOENT || errno == ENOTDIR || errno == EACCES, path);
    else if (!S_ISLNK(status.st_mode))
        require(mask(path, status.st_mode), path);
}

/* These were opened on the host, so they lead to its own, writable mount of /dev/null. */
static void reopen_null_streams(void)
{
    AUTO_CLOSE int fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    require(fd >= 0 && dup2(fd, STDIN_FILENO) >= 0 && dup2(fd, STDOUT_FILENO) >= 0, "/dev/null");
}

static struct {
    char *masks;
    size_t masks_size;
    pthread_t thread;
    bool has_thread;
} confinement;

static void *cover_the_rest(UNUSED void *context)
{
    unsigned long flags = 0;
    require(get_mount_flags("/proc", &flags) && add_mount_flags("/proc", MS_RDONLY), "/proc");
    cover_entries("/proc", cover_kernel_entry);
    require((flags & MS_RDONLY) || set_mount_flags("/proc", flags), "/proc");
    const char *end = confinement.masks + confinement.masks_size;
    for (const char *path = confinement.masks; path < end; path += strlen(path) + 1)
        mask_private_path(path);
    require(chdir("/") == 0, "/");
    return NULL;
}

/* Capabilities and filters belong to a thread, so the other one keeps what it needs to mount. */
void confine_root_begin(char *masks, size_t masks_size)
{
    /* With options such as --uid, bubblewrap leaves the init in a user namespace that does not own its
     * mounts. A copy of them is its own. */
    if (mount(NULL, "/proc", NULL, MS_PRIVATE, NULL) < 0)
        require(errno == EPERM && unshare(CLONE_NEWNS) == 0, "/proc");
    cover_entries("/dev", cover_device);
    reopen_null_streams();
    confinement.masks = masks;
    confinement.masks_size = masks_size;
    errno = pthread_create(&confinement.thread, NULL, cover_the_rest, NULL);
    require(errno == 0, "a thread");
    confinement.has_thread = true;
}

void confine_root_finish(void)
{
    if (confinement.has_thread)
        require(pthread_join(confinement.thread, NULL) == 0, "a thread");
    confinement.has_thread = false;
    free(TAKE(confinement.masks));
}
