/* One call on a session: its connection and its locks. Every lock is a byte of the store's one lock file, so
 * none has to be created or cleaned up, and all end with the call or its process. */
#pragma once

#include "base/lock.h"
#include "session/store/session.h"

struct call {
    struct tt_session *session;
    struct connection *connection;
    struct database *trail;
    struct archive *archive;
    int64_t chain;
    int lock_fd;
    struct progress_listener listener;
    const struct tt_cancel *cancel; /* ends a wait for a lock; may be NULL */
    bool cancel_was_allowed;
};

#define CALL_INIT ((struct call){.lock_fd = -1})

/* Declare the call CLEANUP(call_end). Once the session is deleted, whatever reads `trail` fails with
 * TT_NOT_FOUND. So objects are sure to exist if the archive is held before their ids are read. The
 * call uses its `connection` if it has been given one. */
int call_begin(struct tt_session *session, struct call *call, struct tt_error *error);
/* For a call that adds to the session: TT_CLOSED if it is closed or closing, and keeps it open meanwhile. */
int call_begin_writing(struct tt_session *session, struct call *call, struct tt_error *error);
void call_end(struct call *call);

/* Returns 1 if the session is open. */
int call_is_open(struct call *call, struct tt_error *error);

/* Locks are taken in this order. */
enum lock_purpose {
    LOCK_CLOSING,    /* held by `close`; running commands watch it */
    LOCK_IN_USE,     /* shared by writing calls, and exclusive for `close` */
    LOCK_BRANCH,     /* by name; main's is its workspace's, which sessions share */
    LOCK_SUPERVISOR, /* by seq: the process that will record the step's end is alive */
    LOCK_GUEST,      /* by seq: a process of the step's command may be alive */
    LOCK_CANCEL,     /* by seq: someone wants the step ended; its supervisor watches this */
    LOCK_LEASED,     /* by name: a command of the branch is using a lease */
};

/* The byte for one of this session's locks, told apart by a name or a number. */
int64_t call_lock_byte(const struct call *call, enum lock_purpose purpose, const char *name, int64_t number);

bool call_step_is_supervised(const struct call *call, int64_t seq);
bool call_is_closing(const struct call *call);
/* Waits for an exclusive lock, unless the call is cancelled or the session starts to close. */
int call_wait_for(struct call *call, int64_t byte, struct tt_error *error);
/* Waits a while for an exclusive lock. Returns 1 if it has it. */
int call_wait_briefly(struct call *call, int64_t byte, int64_t timeout_ns, struct tt_error *error);
