#include "archive/mappings.h"

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>

#include "base/new_file.h"

enum backing {
    BACKED_BY_DISK,
    BACKED_BY_MEMORY,
    BACKED_BY_LAYERS,
};

static enum backing backing_of(int fd)
{
    struct statfs status;
    if (fstatfs(fd, &status) < 0)
        return BACKED_BY_MEMORY;
    switch ((uint32_t)status.f_type) {
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
    case HUGETLBFS_MAGIC:
        return BACKED_BY_MEMORY;
    case OVERLAYFS_SUPER_MAGIC:
        return BACKED_BY_LAYERS;
    default:
        return BACKED_BY_DISK;
    }
}

/* A read lease is refused while the file is open for writing, as it is for as long as a mapping lasts. A
 * writer that comes before the release raises a signal here, so that is one which is ignored by default. */
bool mappings_have_no_writer(int fd)
{
    return fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0 &&
           fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

/* Writeback makes the pages clean, so the next write to each faults. */
static bool write_back(int fd)
{
    return sync_file_range(fd, 0, 0,
                           SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
                               SYNC_FILE_RANGE_WAIT_AFTER) == 0;
}

/* On overlayfs a mapping holds the layer's file, which neither a lease nor sync_file_range reaches. FIEMAP
 * does, without the journal commit of an fsync, and it fails if the layer is in memory. */
static bool write_back_layer(int fd)
{
    struct fiemap request = {.fm_length = 1, .fm_flags = FIEMAP_FLAG_SYNC};
    return ioctl(fd, FS_IOC_FIEMAP, &request) == 0;
}

bool mappings_prepare_read(int fd)
{
    enum backing backing = backing_of(fd);
    if (backing == BACKED_BY_LAYERS)
        return write_back_layer(fd);
    return backing == BACKED_BY_DISK && (mappings_have_no_writer(fd) || write_back(fd));
}

bool mappings_show_in_folder(int dir_fd)
{
    enum backing backing = backing_of(dir_fd);
    if (backing != BACKED_BY_LAYERS)
        return backing == BACKED_BY_DISK;
    CLEANUP(new_file_drop) struct new_file probe = NEW_FILE_INIT;
    return new_file_start(&probe, dir_fd, "probe", 0600, NULL) == 0 && write_back_layer(probe.fd);
}
