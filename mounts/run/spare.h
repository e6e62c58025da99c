/* A sandbox that is started ahead, on a thread of its own, for a branch's next command. It is used only if it
 * still shows exactly what a new one would. */
#pragma once

#include "mounts/plan/etc_watch.h"
#include "mounts/run/sandbox.h"

/* What all spares share. It must outlive them. */
struct spare_commons {
    struct etc_watch watch;
    int program_fd; /* negative if each start is to make its own */
};

void spare_commons_open(struct spare_commons *out);
void spare_commons_close(struct spare_commons *commons);

struct spare;

/* Remembers the plan, and what it shows now. NULL unless a fingerprint can be taken. */
struct spare *spare_plan(const struct sandbox_plan *plan, struct spare_commons *commons);

/* Frees the spare, and gives its sandbox if that is alive and right for the plan; else NULL. `*next` has just
 * been planned with the same plan, or is NULL; it inherits what still holds, and may be replaced. When
 * commands come in quick succession, it is started at once, to be built while this one runs. */
struct sandbox *spare_take(struct spare *spare, const struct sandbox_plan *plan, struct spare **next);

/* As soon as a command has ended: takes its sandbox, if that can be renewed. */
void spare_renew(struct spare *spare, struct sandbox **used);

/* Takes the place of the sandbox that was `used`, which may be NULL: the spare's thread frees that one, and
 * starts its own unless it has one. */
void spare_relieve(struct spare *spare, struct sandbox *used);

/* Once commands no longer come in quick succession: the second spare, to be freed; or NULL. */
struct spare *spare_take_surplus(struct spare *spare);

/* Whether its branch's folders or its pod are gone, as after a `close` by another process. */
bool spare_is_orphaned(const struct spare *spare);

void spare_free(struct spare *spare);
