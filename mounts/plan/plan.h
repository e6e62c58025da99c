/* The sandbox plan: all that decides what a command sees. The two lists of members below also drive its copy
 * and its fingerprint, so a new member is part of both. */
#pragma once

#include <sched.h>

#include "base/digest.h"
#include "mounts/plan/setup.h"
#include "mounts/plan/targets.h"

/* Set these with plan_keep. Paths on the host are absolute, and free of links. */
#define PLAN_TEXTS(EACH)                                                                        \
    EACH(launcher)   /* the backend's program, if it has one */                                 \
    EACH(workspace)  /* the branch's directory */                                               \
    EACH(workdir)    /* where commands see it; NULL for SANDBOX_WORKDIR */                      \
    EACH(host_path)  /* where they also see it; may be NULL. `root` must be tasktrail's own. */ \
    EACH(git_config) /* the text of SANDBOX_GIT_CONFIG, if plan_has_new_dev; may be NULL */     \
    EACH(image_root) /* where the pod has its image, if that is the root */                     \
    EACH(pod_folder) /* that of the attached pod */                                             \
    EACH(uid)        /* in an image, as numbers; otherwise commands have the caller's */        \
    EACH(gid)                                                                                   \
    EACH(scratch)                                                                               \
    EACH(tmp)   /* a folder to use as /tmp; NULL for an empty one that ends with the command */ \
    EACH(store) /* masked wherever a mount would show it; may be NULL */

#define PLAN_LISTS(EACH)                                                                              \
    EACH(root)         /* the namespaces, the system directories and the branch */                    \
    EACH(paths)        /* binds that may go inside the system directories */                          \
    EACH(mounts)       /* binds that may not */                                                       \
    EACH(stand_ins)    /* binds of files in place of others, where those exist */                     \
    EACH(system_files) /* the same, but only for files that `root` shows */                           \
    /* These sources are guarded wherever a mount would show them, unless absent or behind a link. */ \
    EACH(hide)                                                                                        \
    EACH(protect)                                                                                     \
    EACH(read_only) /* like `protect`, but known to be there */

/* It is hashed as bytes, so it must have no padding. */
struct plan_settings {
    int64_t tmpfs_bytes;  /* the size of each tmpfs; 0 for no limit */
    uint32_t features;    /* of enum guest_feature: the trace and the gateway */
    bool offline;         /* whatever `root` says */
    bool is_trial;        /* the binds of `root` are read-only, but for the branch */
    bool emulates_root;   /* changes of owner, user and group report success, and do nothing */
    bool opens_low_ports; /* if the network is its own */
};

/* The pod that a sandbox starts in. */
struct plan_pod {
    int pidfd;
    int root_fd;      /* its image, with the branch's changes; or -1 */
    int workspace_fd; /* the overlay that it has at the plan's `workspace`; or -1 */
    int namespaces;   /* CLONE_NEW* flags */
    uint64_t id;      /* no other pod has it */
};

/* What belongs to one start of a sandbox. A copy of the plan has none of it, and each may be NULL. */
struct plan_attachments {
    const struct plan_pod *pod;
    const struct buffer *masks; /* root's, if they are known to be current */
    const int *program_fd;      /* the init, from program_file_open */
    bool is_beside_command;     /* one is running, so the modes of its folders are left alone */
};

#define PLAN_TEXT_MEMBER(name) const char *name;
#define PLAN_LIST_MEMBER(name) struct setup_list name;

/* Declare it CLEANUP(sandbox_plan_free). */
struct sandbox_plan {
    const struct backend *backend;
    PLAN_TEXTS(PLAN_TEXT_MEMBER)
    PLAN_LISTS(PLAN_LIST_MEMBER)
    struct plan_settings settings;
    struct plan_attachments attached;
    struct strlist strings;
};

void sandbox_plan_free(struct sandbox_plan *plan);

static inline const char *plan_workdir(const struct sandbox_plan *plan)
{
    return plan->workdir ? plan->workdir : SANDBOX_WORKDIR;
}

/* Whether commands see the pod's other processes, and may leave theirs running. */
static inline bool plan_shares_processes(const struct sandbox_plan *plan)
{
    return plan->attached.pod && (plan->attached.pod->namespaces & CLONE_NEWPID);
}

static inline bool plan_has_layered_workspace(const struct sandbox_plan *plan)
{
    return plan->attached.pod && plan->attached.pod->workspace_fd >= 0;
}

/* A copy of the text, which may be NULL, that lasts as long as the plan. */
const char *plan_keep(struct sandbox_plan *plan, const char *text);
/* Adds paths of the host, which end in NULL, to one of the lists of guarded ones. */
void plan_guard(struct setup_list *list, const char *const *paths);
/* Whether its /dev is made for the sandbox, and is not the host's. */
bool plan_has_new_dev(const struct sandbox_plan *plan);
/* Opens a path without links, with O_PATH, as bubblewrap will find it: only the pod sees its overlays. */
int plan_open_source(const struct sandbox_plan *plan, const char *path);
/* Fails if an allocation for it has. */
int plan_check(const struct sandbox_plan *plan, struct tt_error *error);

/* Into a zeroed plan. */
int plan_copy(const struct sandbox_plan *plan, struct sandbox_plan *out, struct tt_error *error);
/* Appends every member but the backend and the attachments, as bytes that only this version reads. */
void plan_encode(const struct sandbox_plan *plan, struct buffer *out);
bool plan_decode(const char *bytes, size_t size, struct sandbox_plan *out);
