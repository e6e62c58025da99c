#include "session/store/early_start.h"

#include <stdatomic.h>

#include "base/cache_file.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/lock.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"
#include "mounts/backend/pod.h"
#include "mounts/plan/fingerprint.h"
#include "mounts/plan/repair.h"

/* Nothing watches the host's mounts and /etc meanwhile, as nothing does during any other start. */
#define FRESH_NS (100 * NS_PER_MS)

/* The plan follows it. */
struct saved_header {
    char version[24];
    int64_t lock_byte;
};

struct early_start {
    char *path;
    struct buffer saved;
    struct sandbox *sandbox;
    struct digest fingerprint;
    int64_t started_ns;
    atomic_flag is_taken;
};

static char *folder_of(const char *store, const char *session)
{
    return text_format("%s/plans/%s", store, digest_hex_of_text(session).text);
}

static char *path_of(const char *store, const char *session, const char *branch)
{
    AUTO_FREE char *folder = folder_of(store, session);
    return folder ? path_join(folder, digest_hex_of_text(branch).text) : NULL;
}

/* A start repairs the branch's folders, so it must not run beside a command. */
static bool is_free(const char *lock_path, int64_t byte)
{
    AUTO_CLOSE int fd = open(lock_path, O_RDWR | O_CLOEXEC);
    return fd >= 0 && !lock_is_held(fd, byte);
}

static void start_sandbox(struct early_start *early, const char *store, const char *lock_path)
{
    struct cache_reader reader = {early->saved.data, early->saved.size};
    struct saved_header header;
    CLEANUP(sandbox_plan_free) struct sandbox_plan plan = {&bwrap_backend};
    if (!cache_read(&reader, &header, sizeof header) ||
        strncmp(header.version, TASKTRAIL_VERSION, sizeof header.version) != 0 ||
        !plan_decode(reader.at, reader.left, &plan) || !text_equal(plan.store, store) ||
        access(plan.scratch, F_OK) < 0 || !is_free(lock_path, header.lock_byte))
        return;
    CLEANUP(pod_leave) struct pod pod = POD_INIT;
    plan.attached.pod = plan.pod_folder ? &pod.handle : NULL;
    if (plan.pod_folder && (pod_find(plan.pod_folder, &pod, NULL) <= 0 || !plan_shares_processes(&plan)))
        return;
    early->started_ns = clock_monotonic_ns();
    /* A mount may be gone by now, and then its place is the commands' again. */
    if (repair_mounts_are_ready(&plan) && fingerprint_take(&plan, NULL, &early->fingerprint))
        (void)sandbox_start(&plan, &early->sandbox, NULL);
}

struct early_start *early_start_begin(const char *store, const char *lock_path, const char *session,
                                      const char *branch)
{
    AUTO_FREE struct early_start *early = malloc(sizeof *early);
    if (!early)
        return NULL;
    *early = (struct early_start){path_of(store, session, branch), .is_taken = ATOMIC_FLAG_INIT};
    if (!early->path)
        return NULL;
    if (cache_file_load(early->path, &early->saved))
        start_sandbox(early, store, lock_path);
    return TAKE(early);
}

void early_start_free(struct early_start *early)
{
    if (!early)
        return;
    sandbox_free(early->sandbox);
    buffer_free(&early->saved);
    free(early->path);
    free(early);
}

static void save_plan(const struct early_start *early, const struct sandbox_plan *plan, int64_t lock_byte)
{
    AUTO_BUFFER struct buffer bytes = {0};
    buffer_add(&bytes, &(struct saved_header){TASKTRAIL_VERSION, lock_byte}, sizeof(struct saved_header));
    plan_encode(plan, &bytes);
    if (bytes.size == early->saved.size &&
        memcmp(buffer_text(&bytes), buffer_text(&early->saved), bytes.size) == 0)
        return;
    AUTO_FREE char *folder = path_parent(early->path);
    if (folder && fs_make_folders(AT_FDCWD, folder, 0700, NULL) == 0)
        (void)cache_file_save(early->path, &bytes);
}

struct sandbox *early_start_take(struct early_start *early, const char *session, const char *branch,
                                 const struct sandbox_plan *plan, int64_t lock_byte)
{
    if (!early || plan->backend != &bwrap_backend || !fingerprint_covers(plan))
        return NULL;
    AUTO_FREE char *path = path_of(plan->store, session, branch);
    if (!text_equal(path, early->path) || atomic_flag_test_and_set(&early->is_taken))
        return NULL;
    save_plan(early, plan, lock_byte);
    struct digest now;
    if (early->sandbox && clock_monotonic_ns() - early->started_ns < FRESH_NS &&
        fingerprint_take(plan, NULL, &now) && digest_equal(now, early->fingerprint) &&
        sandbox_is_waiting(early->sandbox))
        return TAKE(early->sandbox);
    sandbox_free(TAKE(early->sandbox));
    return NULL;
}

void early_start_forget(const char *store, const char *session)
{
    AUTO_FREE char *folder = folder_of(store, session);
    if (folder)
        (void)remove_tree(AT_FDCWD, folder, NULL);
}
