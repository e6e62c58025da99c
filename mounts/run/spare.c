#include "mounts/run/spare.h"

#include <poll.h>
#include <semaphore.h>

#include "base/clock.h"
#include "base/pool.h"
#include "mounts/backend/pod.h"
#include "mounts/backend/program_file.h"
#include "mounts/plan/fingerprint.h"
#include "mounts/plan/mask.h"
#include "mounts/plan/repair.h"

/* A spare that is wanted so soon after the last command has hardly had the time to start. */
#define HURRY_NS (10 * NS_PER_MS)

enum {
    /* For the caller's answer, which a start would slow. */
    HEAD_START_MS = 1,
    /* After this, the wait is the command's, which can be cancelled. */
    START_PATIENCE_MS = 200,
};

extern const struct embedded guest_programs[];

struct spare {
    struct sandbox_plan plan;
    struct spare_commons *commons;
    struct pod pod;          /* one that would end with its last client is kept for the sandbox */
    struct spare *successor; /* in a hurry, the one after it has been started too */
    pthread_t thread;
    bool has_thread;
    bool is_hurried;
    int64_t relieved_ns;
    sem_t relieved;
    sem_t started;
    sem_t ready;

    /* The thread's, once it has waited for `relieved`: */
    struct sandbox *used;
    struct spare *previous;

    /* The thread's, until it posts `ready`: */
    struct sandbox *sandbox;

    /* The thread's, until it posts `started`: */
    struct digest fingerprint;
    bool has_masks;
    struct buffer masks; /* root's, as of that fingerprint */
};

DEFINE_CLEANUP(struct spare *, spare_free)

void spare_commons_open(struct spare_commons *out)
{
    *out = (struct spare_commons){ETC_WATCH_INIT(geteuid() == 0 ? "/etc" : NULL),
                                  program_file_open(guest_programs, NULL)};
}

void spare_commons_close(struct spare_commons *commons)
{
    etc_watch_close(&commons->watch);
    cleanup_close(&commons->program_fd);
}

struct spare *spare_plan(const struct sandbox_plan *plan, struct spare_commons *commons)
{
    CLEANUP(spare_free_p) struct spare *spare = fingerprint_covers(plan) ? malloc(sizeof *spare) : NULL;
    if (!spare)
        return NULL;
    *spare = (struct spare){.commons = commons, .pod = POD_INIT};
    if (sem_init(&spare->started, 0, 0) < 0 || sem_init(&spare->ready, 0, 0) < 0 ||
        sem_init(&spare->relieved, 0, 0) < 0 || plan_copy(plan, &spare->plan, NULL) < 0 ||
        repair_mount_points(plan, NULL) < 0 || !fingerprint_take(plan, &commons->watch, &spare->fingerprint))
        return NULL;
    if (plan->attached.pod && !plan_shares_processes(plan) && !pod_keep_ready(plan->pod_folder, &spare->pod))
        return NULL;
    return TAKE(spare);
}

/* Searching /etc is a third of the work of a start, and gives the same while the fingerprint is the same.
 * Beside a command, the fingerprint is the one from before it. */
static bool survey(struct spare *spare)
{
    struct sandbox_plan *plan = &spare->plan;
    struct digest before = spare->fingerprint;
    if (!plan->attached.is_beside_command &&
        (repair_mount_points(plan, NULL) < 0 ||
         !fingerprint_take(plan, &spare->commons->watch, &spare->fingerprint)))
        return false;
    if (geteuid() != 0 || (spare->has_masks && digest_equal(before, spare->fingerprint)))
        return true;
    buffer_free(&spare->masks);
    return spare->has_masks = mask_list_paths(plan, &spare->masks, NULL) == 0;
}

/* The fingerprint comes first, so that a change during the start makes it wrong. If anything fails, the next
 * command starts a sandbox itself, and meets the failure there. */
static void start_sandbox(struct spare *spare)
{
    struct sandbox_plan *plan = &spare->plan;
    CLEANUP(pod_leave) struct pod pod = POD_INIT;
    const struct pod *joined = spare->pod.socket_fd < 0 ? &pod : &spare->pod;
    if (plan->pod_folder &&
        (joined == &pod ? pod_find(plan->pod_folder, &pod, NULL) <= 0 : pod_has_ended(joined)))
        return;
    plan->attached.pod = plan->pod_folder ? &joined->handle : NULL;
    plan->attached.masks = &spare->masks;
    plan->attached.program_fd = spare->commons->program_fd < 0 ? NULL : &spare->commons->program_fd;
    if (survey(spare))
        (void)sandbox_start(plan, &spare->sandbox, NULL);
    plan->attached.pod = NULL;
}

static void *prepare(void *context)
{
    struct spare *spare = context;
    if (!spare->is_hurried)
        (void)poll(NULL, 0, HEAD_START_MS);
    start_sandbox(spare);
    (void)sem_post(&spare->started);
    if (!spare->plan.attached.is_beside_command)
        sandbox_hang_up(spare->used);
    if (spare->sandbox)
        sandbox_await_start(spare->sandbox, START_PATIENCE_MS);
    (void)sem_post(&spare->ready);
    (void)TEMP_FAILURE_RETRY(sem_wait(&spare->relieved));
    sandbox_free(TAKE(spare->used));
    spare_free(TAKE(spare->previous));
    return NULL;
}

static void start(struct spare *spare)
{
    spare->has_thread = thread_start(&spare->thread, prepare, spare, NULL) == 0;
}

void spare_renew(struct spare *spare, struct sandbox **used)
{
    if (!spare->has_thread && sandbox_renew(*used))
        spare->sandbox = TAKE(*used);
}

void spare_relieve(struct spare *spare, struct sandbox *used)
{
    spare->relieved_ns = clock_monotonic_ns();
    spare->used = used;
    if (!used)
        spare_free(TAKE(spare->previous));
    else if (!spare->has_thread)
        start(spare);
    (void)sem_post(&spare->relieved);
}

/* The thread goes on to wait for the used sandbox's end, which no command should wait for. */
static void await_thread(const struct spare *spare, sem_t *stage)
{
    if (spare->has_thread)
        (void)TEMP_FAILURE_RETRY(sem_wait(stage));
}

static bool is_hurried(const struct spare *taken)
{
    return clock_monotonic_ns() - taken->relieved_ns < HURRY_NS;
}

/* Appends `added`, which may be NULL, to the queue; or frees it, if that is long enough. */
static void enqueue(struct spare **queue, struct spare *added, const struct spare *taken,
                    bool is_beside_command)
{
    if (!added || (*queue && !is_beside_command)) {
        spare_free(added);
        return;
    }
    added->is_hurried = is_beside_command || is_hurried(taken);
    added->plan.attached.is_beside_command = is_beside_command;
    buffer_add(&added->masks, buffer_text(&taken->masks), taken->masks.size);
    added->has_masks =
        taken->has_masks && !added->masks.failed && digest_equal(added->fingerprint, taken->fingerprint);
    *(*queue ? &(*queue)->successor : queue) = added;
    if (is_beside_command)
        start(added);
}

struct sandbox *spare_take(struct spare *spare, const struct sandbox_plan *plan, struct spare **next)
{
    CLEANUP(spare_free_p) struct spare *owned = spare;
    await_thread(spare, &spare->started);
    if (!*next || !digest_equal((*next)->fingerprint, spare->fingerprint))
        return NULL;
    /* A start takes longer than two short commands, so two are kept under way. */
    bool is_beside_command = is_hurried(spare) && !fingerprint_is_within_reach(plan);
    struct spare *queue = TAKE(spare->successor);
    if (!queue && is_beside_command)
        enqueue(&queue, spare_plan(plan, spare->commons), spare, true);
    enqueue(&queue, *next, spare, is_beside_command);
    *next = queue;
    queue->previous = TAKE(owned);
    await_thread(spare, &spare->ready);
    return spare->sandbox && sandbox_is_waiting(spare->sandbox) ? TAKE(spare->sandbox) : NULL;
}

struct spare *spare_take_surplus(struct spare *spare)
{
    return spare && !is_hurried(spare) ? TAKE(spare->successor) : NULL;
}

bool spare_is_orphaned(const struct spare *spare)
{
    return (spare->plan.scratch && access(spare->plan.scratch, F_OK) < 0) ||
           (spare->pod.socket_fd >= 0 && pod_has_ended(&spare->pod));
}

void spare_free(struct spare *spare)
{
    if (!spare)
        return;
    (void)sem_post(&spare->relieved);
    if (spare->has_thread)
        pthread_join(spare->thread, NULL);
    (void)sem_destroy(&spare->started);
    (void)sem_destroy(&spare->ready);
    (void)sem_destroy(&spare->relieved);
    spare_free(spare->previous);
    spare_free(spare->successor);
    sandbox_free(spare->sandbox);
    sandbox_free(spare->used);
    pod_leave(&spare->pod);
    sandbox_plan_free(&spare->plan);
    buffer_free(&spare->masks);
    free(spare);
}
