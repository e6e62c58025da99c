/* Finding and signalling the command's processes where there is no PID namespace. The init is a subreaper, so
 * they are exactly its descendants. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "mounts/guest/guest.h"

/* Processes come and go while the chain is followed, so it could seem to go round. */
enum {
    GENERATIONS_MAX = 32768
};

/* 0 if it is gone. */
static pid_t parent_of(pid_t pid)
{
    char path[32];
    char text[512] = "";
    (void)snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    /* "PID (NAME) STATE PARENT", where the name may hold anything. */
    const char *name_end = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

bool descendants_include(pid_t pid)
{
    for (int generation = 0; pid > 1 && generation < GENERATIONS_MAX; generation++) {
        pid = parent_of(pid);
        if (pid == getpid())
            return true;
    }
    return false;
}

void descendants_signal(int number)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        guest_die("cannot list processes (/proc)");
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (!descendants_include(pid))
            continue;
        /* Asked again with the process pinned, in case its number has passed to a stranger. */
        AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
        if (pidfd >= 0 && descendants_include(pid))
            (void)syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0);
    }
    closedir(proc);
}

bool descendants_are_visible(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}
