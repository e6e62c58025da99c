#include "session/store/branch_cache.h"

/* Its macros assert, and the library never prints or aborts. The analyser learns from those assertions. */
#ifndef __clang_analyzer__
#define NDEBUG 1
#endif
#include <poll.h>
#include <sys/resource.h>
#include <utlist.h>

#include "base/cancel.h"
#include "base/pool.h"
#include "base/text.h"

/* A scan of 80,000 files takes about 15 MiB. */
enum {
    SCANS_MAX = 8
};

enum {
    SWEEP_INTERVAL_MS = 1000,
    DESCRIPTORS_OF_ENTRY = 12, /* two spares, or one and its pod */
};

struct entry {
    int64_t chain;
    char *branch;
    char *path;
    struct scan scan;
    struct spare *spare;
    struct entry *prev, *next;
};

struct branch_cache {
    size_t capacity;
    struct spare_commons commons;
    pthread_mutex_t mutex; /* guards all below */
    struct entry *entries; /* the latest first */
    pthread_t sweeper;
    tt_cancel *stop; /* NULL until the sweeper runs */
};

int branch_cache_new(size_t branches, struct branch_cache **out, struct tt_error *error)
{
    *out = malloc(sizeof **out);
    TRY(allocated(*out, error));
    **out = (struct branch_cache){branches, .mutex = PTHREAD_MUTEX_INITIALIZER};
    spare_commons_open(&(*out)->commons);
    return 0;
}

static void entry_free(struct entry *entry)
{
    if (entry->path)
        scan_save(&entry->scan, entry->path);
    scan_free(&entry->scan);
    spare_free(entry->spare);
    free(entry->branch);
    free(entry->path);
    free(entry);
}

static void entries_free(struct entry *entries)
{
    for (struct entry *next = NULL; entries; entries = next) {
        next = entries->next;
        entry_free(entries);
    }
}

/* Takes out the entries that are `unwanted`, and frees them without saving their scans. */
static void drop_entries(struct branch_cache *cache,
                         bool (*unwanted)(const struct entry *entry, int64_t chain), int64_t chain)
{
    struct entry *dropped = NULL;
    {
        HOLD(&cache->mutex);
        for (struct entry *entry = cache->entries, *next = NULL; entry; entry = next) {
            next = entry->next;
            if (!unwanted(entry, chain))
                continue;
            DL_DELETE(cache->entries, entry);
            free(TAKE(entry->path));
            DL_APPEND(dropped, entry);
        }
    }
    entries_free(dropped);
}

static bool is_of_chain(const struct entry *entry, int64_t chain)
{
    return entry->chain == chain;
}

static bool is_orphaned(const struct entry *entry, UNUSED int64_t chain)
{
    return entry->spare && spare_is_orphaned(entry->spare);
}

static struct spare *take_surplus(struct branch_cache *cache)
{
    HOLD(&cache->mutex);
    struct spare *surplus = NULL;
    for (struct entry *entry = cache->entries; entry && !surplus; entry = entry->next)
        surplus = spare_take_surplus(entry->spare);
    return surplus;
}

/* Another process may close a session, and nothing of it should run on here. */
static void *sweep(void *context)
{
    struct branch_cache *cache = context;
    struct pollfd stopped = {cancel_fd(cache->stop), POLLIN};
    while (poll(&stopped, 1, SWEEP_INTERVAL_MS) <= 0) {
        drop_entries(cache, is_orphaned, 0);
        for (struct spare *surplus; (surplus = take_surplus(cache));)
            spare_free(surplus);
    }
    return NULL;
}

/* If this fails, the next spare tries again. */
static void start_sweeper(struct branch_cache *cache)
{
    HOLD(&cache->mutex);
    if (!cache->stop && tt_cancel_new(&cache->stop, NULL) == 0 &&
        thread_start(&cache->sweeper, sweep, cache, NULL) < 0)
        tt_cancel_free(TAKE(cache->stop));
}

void branch_cache_free(struct branch_cache *cache)
{
    if (!cache)
        return;
    if (cache->stop) {
        tt_cancel_request(cache->stop);
        pthread_join(cache->sweeper, NULL);
        tt_cancel_free(cache->stop);
    }
    entries_free(cache->entries);
    spare_commons_close(&cache->commons);
    free(cache);
}

/* An entry is used while it is out of the list, so that nothing slow happens under the mutex. NULL if memory
 * ran out. */
static struct entry *check_out(struct branch_cache *cache, struct branch_cache_key key)
{
    {
        HOLD(&cache->mutex);
        for (struct entry *entry = cache->entries; entry; entry = entry->next) {
            if (entry->chain == key.chain && text_equal(entry->branch, key.branch)) {
                DL_DELETE(cache->entries, entry);
                return entry;
            }
        }
    }
    AUTO_FREE struct entry *entry = calloc(1, sizeof *entry);
    if (!entry || !(entry->branch = strdup(key.branch)))
        return NULL;
    entry->chain = key.chain;
    return TAKE(entry);
}

/* Half of the descriptors are left to the commands. The limit may be raised after the cache is made. */
static size_t capacity_now(const struct branch_cache *cache)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return cache->capacity;
    return LESSER(cache->capacity, GREATER(limit.rlim_cur / 2 / DESCRIPTORS_OF_ENTRY, 1));
}

static void check_in(struct branch_cache *cache, struct entry *latest)
{
    size_t capacity = capacity_now(cache);
    struct entry *oldest = NULL;
    struct entry overflow = {0};
    {
        HOLD(&cache->mutex);
        DL_PREPEND(cache->entries, latest);
        size_t count = 0;
        size_t scans = 0;
        for (struct entry *entry = cache->entries; entry; entry = entry->next) {
            oldest = ++count > capacity ? entry : NULL;
            if (entry->scan.root && ++scans == SCANS_MAX + 1) {
                overflow = (struct entry){.path = TAKE(entry->path), .scan = entry->scan};
                entry->scan = (struct scan){0};
            }
        }
        if (oldest)
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a head with no next is its own prev. */
            DL_DELETE(cache->entries, oldest);
    }
    if (overflow.path)
        scan_save(&overflow.scan, overflow.path);
    scan_free(&overflow.scan);
    free(overflow.path);
    if (oldest)
        entry_free(oldest);
}

bool branch_cache_take_scan(struct branch_cache *cache, struct branch_cache_key key, struct scan *out)
{
    struct entry *entry = cache && key.chain ? check_out(cache, key) : NULL;
    if (!entry)
        return false;
    scan_free(out);
    *out = entry->scan;
    entry->scan = (struct scan){0};
    check_in(cache, entry);
    return out->root != NULL;
}

void branch_cache_put_scan(struct branch_cache *cache, struct branch_cache_key key, struct scan *scan,
                           const char *path)
{
    struct entry *entry = cache && key.chain && scan->root ? check_out(cache, key) : NULL;
    bool is_first = !entry || !entry->path;
    if (entry && is_first)
        entry->path = strdup(path);
    /* Other processes read the saved scan; an old one only costs them time. */
    if (is_first || scan_is_worth_saving(scan))
        scan_save(scan, path);
    if (!entry)
        return;
    scan_free(&entry->scan);
    entry->scan = *scan;
    *scan = (struct scan){0};
    check_in(cache, entry);
}

struct sandbox *branch_cache_take_sandbox(struct branch_cache *cache, struct branch_cache_key key,
                                          const struct sandbox_plan *plan, struct spare **next_out)
{
    *next_out = cache ? spare_plan(plan, &cache->commons) : NULL;
    struct entry *entry = cache && !plan->settings.is_trial ? check_out(cache, key) : NULL;
    if (!entry)
        return NULL;
    struct spare *spare = TAKE(entry->spare);
    check_in(cache, entry);
    return spare ? spare_take(spare, plan, next_out) : NULL;
}

void branch_cache_put_spare(struct branch_cache *cache, struct branch_cache_key key, struct spare *spare)
{
    struct entry *entry = cache ? check_out(cache, key) : NULL;
    spare_free(entry ? entry->spare : spare);
    if (!entry)
        return;
    entry->spare = spare;
    check_in(cache, entry);
    start_sweeper(cache);
}

void branch_cache_forget(struct branch_cache *cache, int64_t chain)
{
    if (cache)
        drop_entries(cache, is_of_chain, chain);
}
