/* Carrying one allowed connection between a command and its server, in a fixed amount of memory. */
#pragma once

#include "mounts/network/connection.h"
#include "mounts/network/proxy.h"

/* What the relays of one command share. */
struct relay_terms {
    struct host_rules rules;
    struct proxy proxy;
    char *off_path;        /* while this file exists, nothing is carried; may be NULL */
    int stop_fd;           /* readable once they must end */
    atomic_bool is_ending; /* the command has ended, so they only deliver what it sent */
};

bool relay_is_switched_off(const struct relay_terms *terms);
/* Accepts the command's connection from the listener, which it closes, and returns when that is over.
 * The thread must have SIGPIPE blocked. */
void relay_run(const struct relay_terms *terms, int listener_fd, struct connection_record *record);
