#include "session/store/call.h"

#include "audit/queries.h"
#include "base/bytes.h"
#include "base/cancel.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "session/common/names.h"
#include "session/store/withheld.h"

static int require_session(void *context, struct tt_error *error)
{
    const struct call *call = context;
    return audit_refuse_deleted(call->trail, call->chain, error);
}

int call_begin(struct tt_session *session, struct call *call, struct tt_error *error)
{
    call->session = session;
    call->chain = session->chain;
    call->listener = session->store->listener;
    if (!call->connection)
        TRY(store_connect(session->store, &call->connection, error));
    call->cancel_was_allowed = cancel_allow(false);
    call->trail = call->connection->trail;
    database_set_precondition(call->trail, (struct database_precondition){require_session, call});
    call->archive = call->connection->archive;
    archive_set_owner(call->archive, json_get_text(session->opening, "id"));
    TRY(withheld_load(call->connection, call->chain, error));
    call->lock_fd = lock_open(AT_FDCWD, session->store->lock_path, error);
    return LESSER(call->lock_fd, 0);
}

void call_end(struct call *call)
{
    lock_close(&call->lock_fd);
    if (!call->connection)
        return;
    database_set_precondition(call->trail, (struct database_precondition){0});
    store_disconnect(TAKE(call->connection));
    (void)cancel_allow(call->cancel_was_allowed);
}

int64_t call_lock_byte(const struct call *call, enum lock_purpose purpose, const char *name, int64_t number)
{
    int64_t key[] = {purpose, call->chain, number};
    if (purpose == LOCK_BRANCH && text_equal(name, MAIN_BRANCH)) {
        key[1] = 0;
        name = call->session->workspace;
    }
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, key, sizeof key);
    if (name)
        hasher_add(&hasher, name, strlen(name));
    return (int64_t)(bytes_get(hasher_finish(&hasher).bytes, 8) >> 2);
}

bool call_step_is_supervised(const struct call *call, int64_t seq)
{
    return lock_is_held(call->lock_fd, call_lock_byte(call, LOCK_SUPERVISOR, NULL, seq));
}

bool call_is_closing(const struct call *call)
{
    return lock_is_held(call->lock_fd, call_lock_byte(call, LOCK_CLOSING, NULL, 0));
}

static int check_wanted(void *context, struct tt_error *error)
{
    const struct call *call = context;
    if (cancel_is_requested(call->cancel))
        return error_set(error, TT_CANCELLED, "cancelled while waiting for its turn; nothing was run");
    if (call_is_closing(call))
        return error_set(error, TT_CLOSED,
                         "session '%s' is being closed and takes no new step; open a new session",
                         call->session->name);
    return 0;
}

int call_begin_writing(struct tt_session *session, struct call *call, struct tt_error *error)
{
    TRY(call_begin(session, call, error));
    TRY(lock_wait(call->lock_fd, call_lock_byte(call, LOCK_IN_USE, NULL, 0), LOCK_SHARED,
                  &(struct lock_patience){check_wanted, call}, error));
    TRY(audit_require_open(call->trail, call->chain, error));
    return check_wanted(call, error);
}

int call_is_open(struct call *call, struct tt_error *error)
{
    int code = audit_require_open(call->trail, call->chain, error);
    if (code == TT_CLOSED)
        return 0;
    return code < 0 ? code : 1;
}

int call_wait_for(struct call *call, int64_t byte, struct tt_error *error)
{
    TRY(lock_wait(call->lock_fd, byte, LOCK_EXCLUSIVE, &(struct lock_patience){check_wanted, call}, error));
    /* Its turn may have come only because `close` ended the command before it. */
    return check_wanted(call, error);
}

static int check_deadline(void *context, UNUSED struct tt_error *error)
{
    return clock_monotonic_ns() < *(const int64_t *)context ? 0 : TT_CANCELLED;
}

int call_wait_briefly(struct call *call, int64_t byte, int64_t timeout_ns, struct tt_error *error)
{
    int64_t deadline_ns = clock_monotonic_ns() + timeout_ns;
    int code = lock_wait(call->lock_fd, byte, LOCK_EXCLUSIVE,
                         &(struct lock_patience){check_deadline, &deadline_ns}, error);
    if (code == TT_CANCELLED)
        return 0;
    return code < 0 ? code : 1;
}
