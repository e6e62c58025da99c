/* What commands inherit from the init, and can change in it where it is not PID 1. */
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "mounts/guest/guest.h"

enum {
    IOPRIO_OF_PROCESS = 1
};

/* It is compared as bytes, so it must have no padding. */
struct inherited {
    struct rlimit limits[RLIMIT_NLIMITS];
    cpu_set_t processors;
    char oom_score[8];
    int nice;
    int scheduler;
    int io_priority;
    pid_t parent; /* by which the host knows the init; see backend/pod_processes.c */
};

static struct inherited at_start;

static void read_inherited(struct inherited *out)
{
    *out = (struct inherited){.nice = getpriority(PRIO_PROCESS, 0),
                              .scheduler = sched_getscheduler(0),
                              .io_priority = (int)syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, 0),
                              .parent = getppid()};
    for (int resource = 0; resource < RLIMIT_NLIMITS; resource++)
        (void)getrlimit(resource, &out->limits[resource]);
    (void)sched_getaffinity(0, sizeof out->processors, &out->processors);
    AUTO_CLOSE int fd = open("/proc/self/oom_score_adj", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, out->oom_score, sizeof out->oom_score) < 0)
        out->oom_score[0] = '?';
}

void inherited_remember(void)
{
    read_inherited(&at_start);
}

bool inherited_is_unchanged(void)
{
    struct inherited now;
    read_inherited(&now);
    return memcmp(&now, &at_start, sizeof now) == 0;
}
