#include "mounts/backend/adjust.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "base/fs.h"
#include "base/process.h"
#include "mounts/guest/protocol.h"

struct resizing {
    int mounts_fd;
    const struct setup_list *sizes;
};

/* Returns 1 if it is this process's own, or -1 and errno. */
static int is_own(int namespace_fd, const char *own_path)
{
    struct stat theirs;
    struct stat ours;
    return fstat(namespace_fd, &theirs) < 0 || stat(own_path, &ours) < 0 ? -1 : theirs.st_ino == ours.st_ino;
}

bool namespace_enter(int namespace_fd, const char *own_path)
{
    errno = EINVAL;
    if (is_own(namespace_fd, own_path) != 0)
        return false;
    AUTO_CLOSE int owner_fd = ioctl(namespace_fd, NS_GET_USERNS);
    return owner_fd >= 0 &&
           (is_own(owner_fd, "/proc/self/ns/user") == 1 || setns(owner_fd, CLONE_NEWUSER) == 0) &&
           setns(namespace_fd, 0) == 0;
}

static bool open_low_ports(const void *network_fd)
{
    if (!namespace_enter(*(const int *)network_fd, "/proc/self/ns/net"))
        return false;
    AUTO_CLOSE int fd = open(GUEST_LOW_PORTS_SETTING, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, "0", 1) == 1;
}

static bool resize(const void *context)
{
    const struct resizing *resizing = context;
    if (!namespace_enter(resizing->mounts_fd, "/proc/self/ns/mnt"))
        return false;
    SETUP_EACH(size, resizing->sizes)
        if (mount(NULL, size->target, NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV, size->value) < 0)
            return false;
    return true;
}

int adjustments_apply(const struct adjustments *adjustments, int network_fd, int mounts_fd,
                      struct tt_error *error)
{
    /* Where this is forbidden, the ports stay closed, which harms no other command. */
    if (adjustments->opens_low_ports)
        (void)process_call(open_low_ports, &network_fd);
    if (setup_is_empty(&adjustments->sizes) ||
        process_call(resize, &(struct resizing){mounts_fd, &adjustments->sizes}))
        return 0;
    return error_set(error, TT_SANDBOX,
                     "cannot give /tmp a size, as " OPTION("tmp-size") " and " OPTION(
                         "memory") " need (%s); install bubblewrap 0.7 or later",
                     strerrordesc_np(errno));
}
