/* JSON-RPC 2.0 with one client, a message a line. Each request runs on a thread of its own. */
#pragma once

#include "base/json.h"
#include "rpc/outbox.h"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_METHOD_NOT_FOUND = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_FAILED = -32000,           /* the operation's own failure */
    RPC_UNKNOWN_PROTOCOL = -32022, /* MCP's */
};

enum {
    RPC_MESSAGE_MAX_BYTES = 64 << 20,
    RPC_RESULT_MAX_BYTES = 256 << 20,
    RPC_RUNNING_MAX = 512,   /* requests of one client */
    RPC_WAITING_MAX = 65536, /* further ones, which wait their turn */
};

struct peer;

struct rpc_request {
    struct peer *peer;
    const char *method;
    json_t *params;   /* the handler may change them; may be NULL */
    const json_t *id; /* NULL for a notification */
    tt_cancel *cancel;
    struct sink result; /* takes its JSON text */
    enum rpc_code code; /* of a failure; RPC_FAILED unless the handler says otherwise */
    json_t *details;    /* for the failure's `data`; taken over */
};

struct rpc_service {
    int (*handle)(void *context, struct rpc_request *request, struct tt_error *error);
    void *context;
    const char *cancel_method; /* cancels the request that its parameter */
    const char *cancel_key;    /* of this name gives the id of */
    bool cancel_is_silent;     /* such a request gets no response */
};

/* Serves until the client has gone or `stop` is requested, cancels what is still running, and waits for that.
 * The end of the client's input alone leaves its requests a second to finish.
 * The descriptors are borrowed. */
int peer_serve(const struct rpc_service *service, int in_fd, int out_fd, const tt_cancel *stop,
               struct tt_error *error);

/* The same on standard input and output, which it first moves out of reach of all else in the process. */
int peer_serve_stdio(const struct rpc_service *service, const tt_cancel *stop, struct tt_error *error);

/* False if it was dropped, or the client has gone. Takes over `params`. */
bool peer_notify(struct peer *peer, const char *method, json_t *params, enum outbox_urgency urgency);

/* A question to the client, which peer_serve waits for the end of. */
struct peer_question;

/* Sends a request, and never waits. Takes over `params`. NULL if it could not be sent. */
struct peer_question *peer_ask(struct peer *peer, const char *method, json_t *params);
/* The client's response, borrowed; NULL if none came by the monotonic `deadline_ns`. */
const json_t *peer_await(struct peer_question *question, int64_t deadline_ns);
void peer_question_free(struct peer_question *question);
DEFINE_CLEANUP(struct peer_question *, peer_question_free)
