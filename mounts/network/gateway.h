/* The host's side of one command's network. It records each attempt to connect, and carries those that the
 * allow-list permits. The sandbox's own network namespace stays empty, so nothing else leaves it. */
#pragma once

#include "mounts/network/connection.h"

enum {
    GATEWAY_RECORDS_MAX = 10000, /* and as many again for a sandbox's own loopback */
    GATEWAY_RELAYS_MAX = 256,
};

struct gateway_options {
    const char *const *allowed; /* rules, ending in NULL; may be NULL */
    bool has_host_network;      /* so there is nothing to carry or to refuse */
    const char *off_path;       /* while this file exists, nothing is allowed; may be NULL */
    const char *names_path;     /* for the names that a shared network has looked up; else NULL */
};

struct gateway;

int gateway_new(const struct gateway_options *options, struct gateway **out, struct tt_error *error);
/* Serves a sandbox from threads of its own. It borrows the sandbox's network namespace and root until
 * gateway_stop. Returns the socket for the init, which is the caller's; or a negative code. */
int gateway_start(struct gateway *gateway, int network_fd, int root_fd, struct tt_error *error);
/* With no list, it has no thread until this descriptor is readable and the caller wakes it. Otherwise, and
 * for NULL, this gives -1. */
int gateway_idle_fd(const struct gateway *gateway);
int gateway_wake(struct gateway *gateway, struct tt_error *error);
/* Gives open connections a moment to deliver what the command sent, and ends them. It may be NULL. */
void gateway_stop(struct gateway *gateway);

/* Once it has stopped: the attempts in order, then NULL; and how many more there were. */
const struct connection_record *gateway_record_at(const struct gateway *gateway, size_t index);
int64_t gateway_count_unlisted(const struct gateway *gateway);

void gateway_free(struct gateway *gateway);
DEFINE_CLEANUP(struct gateway *, gateway_free)
