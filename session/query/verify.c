/* Verifying: the trail against itself, then the archive against the trail. */
#include <inttypes.h>

#include "audit/check.h"
#include "audit/events.h"
#include "audit/queries.h"
#include "audit/signature.h"
#include "base/text.h"
#include "session/common/api.h"
#include "session/common/record.h"
#include "session/step/recover.h"
#include "session/store/withheld.h"

enum {
    ARCHIVE_PROBLEMS_MAX = 20
};

struct verification {
    struct connection *connection;
    const char *wanted_head;
    const char *wanted_key;
    json_t *signed_by;
    json_t *withheld;
    json_t *problems;
    json_int_t sessions;
    json_int_t events;
    json_int_t objects;
    struct progress *progress;
    /* Of the session in hand: */
    const char *session;
    struct walk *walk;
    int archive_problems;
};

static bool is_of_session(const json_t *problem, const char *session)
{
    return text_equal(json_get_text(problem, "session"), session);
}

/* A session's damaged steps are kept in order, whichever check finds them. */
static int add_problem(void *context, const char *session, int64_t seq, const char *message,
                       struct tt_error *error)
{
    json_t *problems = ((struct verification *)context)->problems;
    AUTO_FREE char *text = seq > 0 ? text_format("step %" PRId64 ": %s", seq, message) : strdup(message);
    TRY(allocated(text, error));
    size_t place = json_array_size(problems);
    for (; seq > 0 && place > 0; place--) {
        const json_t *earlier = json_array_get(problems, place - 1);
        if (!is_of_session(earlier, session) ||
            (json_has(earlier, "seq") && json_get_integer(earlier, "seq") <= seq))
            break;
    }
    json_t *problem = json_pack("{so so so}", "session", json_text(session), "seq",
                                seq > 0 ? json_integer(seq) : json_null(), "message", json_text(text));
    return json_array_insert_new(problems, place, problem) < 0 ? error_no_memory(error) : 0;
}

static int check_references(void *context, const struct event *event, struct tt_error *error)
{
    struct verification *verification = context;
    AUTO_JSON json_t *body = NULL;
    int code = event_parse(event, &body, error);
    /* The check of the chain has reported an event that cannot be read. */
    if (code == TT_DAMAGED || verification->archive_problems == ARCHIVE_PROBLEMS_MAX)
        return 0;
    TRY(code);
    code = record_walk(verification->walk, body, error);
    /* The import let only whole files be withheld. */
    if (code == TT_WITHHELD)
        error_format(error, TT_DAMAGED, "an object that it cannot do without is marked as withheld");
    else if (code != TT_DAMAGED)
        return code;
    verification->archive_problems++;
    if (!json_has(body, "seq"))
        error_format_prefix(error, "event %" PRId64 " (%s)", event->n, event->type);
    struct tt_error problem = *error;
    return add_problem(verification, verification->session, json_get_integer(body, "seq"), problem.message,
                       error);
}

static int check_head(struct verification *verification, int64_t chain, struct tt_error *error)
{
    struct chain_head head;
    TRY(audit_head(verification->connection->trail, chain, &head, error));
    if (strcasecmp(head.hash.text, verification->wanted_head) == 0)
        return 0;
    AUTO_FREE char *message =
        text_format("its head is %s, not %s", head.hash.text, verification->wanted_head);
    TRY(allocated(message, error));
    return add_problem(verification, verification->session, 0, message, error);
}

static int check_signatures(struct verification *verification, const json_t *session, struct tt_error *error)
{
    AUTO_JSON json_t *signatures = NULL;
    TRY(audit_signatures(verification->connection->trail, json_get_integer(session, "chain"), &signatures,
                         error));
    const char *head = json_get_text(session, "sealed_head");
    bool by_wanted_key = false;
    JSON_EACH(signature, head ? signatures : NULL) {
        struct tt_error problem;
        const char *key = json_get_text(signature, "public_key");
        if (signature_check(signature, head, &problem) < 0) {
            TRY(add_problem(verification, verification->session, 0, problem.message, error));
            continue;
        }
        by_wanted_key |= text_equal(key, verification->wanted_key);
        TRY(json_append(verification->signed_by,
                        json_pack("{ss ss}", "session", verification->session, "public_key", key), error));
    }
    if (!verification->wanted_key || by_wanted_key)
        return 0;
    return add_problem(
        verification, verification->session, 0,
        json_array_size(signatures) ? "it is signed, but not with this key" : "it is not signed", error);
}

/* The walk passes over these, for this session only. */
static int note_withheld(struct verification *verification, int64_t chain, struct tt_error *error)
{
    struct connection *connection = verification->connection;
    TRY(withheld_load(connection, chain, error));
    TRY(walk_revisit_withheld(verification->walk, error));
    size_t contents = archive_withheld(connection->archive)->size / DIGEST_SIZE;
    if (contents == 0)
        return 0;
    AUTO_JSON json_t *described = NULL;
    TRY(withheld_describe(connection, chain, &described, error));
    return json_append(verification->withheld,
                       json_pack("{ss sI sO sO}", "session", verification->session, "contents",
                                 (json_int_t)contents, "paths", json_object_get(described, "withheld"),
                                 "steps", json_object_get(described, "withheld_steps")),
                       error);
}

static int check_session(struct verification *verification, const json_t *session, int64_t events,
                         struct tt_error *error)
{
    struct connection *connection = verification->connection;
    int64_t chain = json_get_integer(session, "chain");
    verification->session = json_get_text(session, "name");
    verification->sessions++;
    verification->events += events;
    /* A signature of the sealed head says nothing about events that no longer lead to it. */
    const json_t *latest =
        json_array_get(verification->problems, json_array_size(verification->problems) - 1);
    if (!is_of_session(latest, verification->session))
        TRY(check_signatures(verification, session, error));
    if (verification->wanted_head)
        TRY(check_head(verification, chain, error));

    /* Sessions share a walk, so that what they share is read once. After damage it starts afresh, so that
     * each session that needs a damaged object is named. */
    if (!verification->walk)
        TRY(walk_new(connection->archive, (struct walk_options){.progress = verification->progress},
                     &verification->walk, error));
    TRY(note_withheld(verification, chain, error));
    uint64_t before = walk_object_count(verification->walk);
    verification->archive_problems = 0;
    TRY(audit_each_event(connection->trail, chain, 0, check_references, verification, error));
    verification->objects += (json_int_t)(walk_object_count(verification->walk) - before);
    if (verification->archive_problems > 0)
        walk_free(TAKE(verification->walk));
    return 0;
}

static void truncate_array(json_t *array, size_t size)
{
    while (json_array_size(array) > size)
        (void)json_array_remove(array, size);
}

/* A session that is deleted meanwhile lacks its events and signatures, so it is left out of the result. */
static int check_unless_deleted(void *context, const json_t *session, int64_t events, struct tt_error *error)
{
    struct verification *verification = context;
    struct verification before = *verification;
    size_t problems = json_array_size(verification->problems);
    size_t signed_by = json_array_size(verification->signed_by);
    size_t withheld = json_array_size(verification->withheld);
    int code = check_session(verification, session, events, error);
    int present =
        audit_refuse_deleted(verification->connection->trail, json_get_integer(session, "chain"), error);
    if (present != TT_NOT_FOUND)
        return present < 0 ? present : code;
    walk_free(verification->walk);
    *verification = before;
    verification->walk = NULL;
    truncate_array(verification->problems, problems);
    truncate_array(verification->signed_by, signed_by);
    truncate_array(verification->withheld, withheld);
    return 0;
}

static int check_store(struct tt_store *store, const char *session, struct verification *verification,
                       struct tt_error *error)
{
    (void)recover_store(store, NULL);
    ALLOW_CANCEL(true);
    CLEANUP(store_disconnect_p) struct connection *connection = NULL;
    TRY(store_connect(store, &connection, error));
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(connection->archive, &hold, error));
    CLEANUP(progress_end) struct progress progress;
    progress_start(&progress, store->listener, "verifying");
    verification->connection = connection;
    verification->progress = &progress;
    struct check_listener listener = {add_problem, check_unless_deleted, verification};
    int code = audit_check(connection->trail, session, &listener, error);
    walk_free(TAKE(verification->walk));
    verification->progress = NULL;
    if (code == 0 && session && verification->sessions == 0 && json_array_size(verification->problems) == 0)
        return error_set(error, TT_NOT_FOUND, "no session is named '%s'; it has been deleted", session);
    return code;
}

static int read_key_name(const char *path, struct digest_hex *out, struct tt_error *error)
{
    CLEANUP(signature_key_free_p) EVP_PKEY *key = NULL;
    int code = signature_key_load(path, false, &key, error);
    return code < 0 ? error_prefix(error, code, OPTION("key")) : signature_key_name(key, out, error);
}

int tt_store_verify(tt_store *store, const tt_verify_options *given_options, tt_value **out, tt_error *error)
{
    TRY(REQUIRE(store, error));
    tt_verify_options options;
    TRY(COPY_OPTIONS(options, given_options, error));
    struct digest head;
    if (options.head && !digest_parse(options.head, &head))
        return error_set(error, TT_INVALID,
                         OPTION("head") ": '%.100s' is not 64 hex digits; give the head that 'close' printed",
                         options.head);
    if (options.head && !options.session)
        return error_set(error, TT_INVALID, OPTION("head") " belongs to one session; name it");

    AUTO_JSON json_t *problems = json_array();
    AUTO_JSON json_t *signed_by = json_array();
    AUTO_JSON json_t *withheld = json_array();
    struct verification verification = {
        .wanted_head = options.head, .problems = problems, .signed_by = signed_by, .withheld = withheld};
    struct digest_hex key_name;
    if (options.key) {
        TRY(read_key_name(options.key, &key_name, error));
        verification.wanted_key = key_name.text;
    }
    struct tt_error failure;
    int code = check_store(store, options.session, &verification, &failure);
    if (code == TT_NOT_FOUND && options.session && json_array_size(problems) == 0) {
        CLEANUP(tt_session_free_p) struct tt_session *session = NULL;
        TRY(tt_session_find(store, options.session, &session, error)); /* for its suggestion */
    }
    if (code == TT_DAMAGED || (code == TT_NOT_FOUND && json_array_size(problems) > 0))
        TRY(add_problem(&verification, options.session, 0, failure.message, error));
    else if (code < 0)
        return error_set(error, code, "%s", error_marked(&failure).text);
    if ((options.head || options.key) && verification.sessions == 0 && json_array_size(problems) == 0)
        TRY(add_problem(&verification, options.session, 0, "there is no session to check", error));
    return api_give(json_pack("{sb sI sI sI sO sO sO}", "ok", json_array_size(problems) == 0, "sessions",
                              verification.sessions, "events", verification.events, "objects",
                              verification.objects, "signed_by", signed_by, "withheld", withheld, "problems",
                              problems),
                    out, error);
}
