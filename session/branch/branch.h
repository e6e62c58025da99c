/* A branch that a call is working on: its turn, its directory, and what the trail last saw there. */
#pragma once

#include "archive/restore.h"
#include "mounts/backend/pod.h"
#include "session/branch/paths.h"
#include "session/store/branch_cache.h"
#include "session/store/call.h"

struct branch {
    struct call *call;
    char *name;
    struct branch_paths paths;
    json_t *row; /* of audit_branch_find */
    bool locked;
    struct scan scan;
    bool is_in_use;         /* more captures are likely, so a long-lived caller starts to watch it */
    bool only_marked;       /* for its captures; see capture_options */
    struct scan root_scan;  /* of its changes to the image */
    struct snapshot latest; /* the latest recorded state, kept current as steps end */
    bool is_trial;
    bool trial_has_network; /* the policy's */
    struct pod *overlay;    /* keeps a layered directory mounted, once it has been opened */
    bool is_retired;
};

bool branch_has_host_network(const struct branch *branch);

/* Finds a branch (main, for NULL) without waiting for its turn. Declare it CLEANUP(branch_leave). */
int branch_find(struct call *call, const char *name, struct branch *out, struct tt_error *error);
/* Reads its row again, having got its lock. */
int branch_refresh(struct branch *branch, struct tt_error *error);
/* Lets others have their turn, and keeps the rest. */
void branch_unlock(struct branch *branch);
void branch_leave(struct branch *branch);

bool branch_is_main(const struct branch *branch);
int64_t branch_lock_byte(const struct branch *branch);

static inline struct branch_cache_key branch_cache_key_of(const struct branch *branch)
{
    return (struct branch_cache_key){branch->call->chain, branch->name};
}

/* Where its commands see it. */
const char *branch_workdir(const struct branch *branch);

struct pod_options branch_pod_options(const struct branch *branch);
/* Ends its processes, and unmounts its overlays. */
int branch_stop(struct branch *branch, struct tt_error *error);
/* The same, when no command can run on it again. Its files are then read without starting another pod. */
int branch_retire(struct branch *branch, struct tt_error *error);

/* Opens its directory. Returns the descriptor, or a negative code. Write through it only until branch_stop.
 */
int branch_open_root(struct branch *branch, struct tt_error *error);
