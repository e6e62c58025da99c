/* What a long-lived caller keeps ready for the branches that it used last: the stat cache with its watcher,
 * and a sandbox that has started already. Both check themselves when they are used, so other processes need
 * not know of them. */
#pragma once

#include "archive/scan.h"
#include "mounts/run/spare.h"

struct branch_cache;

struct branch_cache_key {
    int64_t chain;
    const char *branch;
};

/* For so many branches. Every other function accepts NULL, which keeps nothing. */
int branch_cache_new(size_t branches, struct branch_cache **out, struct tt_error *error);
void branch_cache_free(struct branch_cache *cache);

/* Fills an empty scan. False if none is kept. */
bool branch_cache_take_scan(struct branch_cache *cache, struct branch_cache_key key, struct scan *out);
/* Saves it to `path`, at once or later, and may take it over. */
void branch_cache_put_scan(struct branch_cache *cache, struct branch_cache_key key, struct scan *scan,
                           const char *path);

/* The sandbox that was started ahead, if it is right for the plan; else NULL. `next_out` gets the plan of the
 * one after it, or NULL if the plan gets no spare. */
struct sandbox *branch_cache_take_sandbox(struct branch_cache *cache, struct branch_cache_key key,
                                          const struct sandbox_plan *plan, struct spare **next_out);
/* Frees the one that it had. `spare` may be NULL. */
void branch_cache_put_spare(struct branch_cache *cache, struct branch_cache_key key, struct spare *spare);

/* Drops all that it has of a session. */
void branch_cache_forget(struct branch_cache *cache, int64_t chain);
