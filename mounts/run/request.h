/* Handing a command to the init. */
#pragma once

#include "mounts/limits/limit_set.h"
#include "mounts/run/streams.h"

/* It is no error for these if the init is gone: the closed socket shows that to whoever awaits its report. */

int request_send(int socket_fd, const struct sandbox_command *command, const struct streams *streams,
                 bool in_pod, struct tt_error *error);
/* Lets it run. */
int request_start(int socket_fd, const struct sandbox_command *command, int gateway_fd, bool in_pod,
                  struct tt_error *error);
/* Sends the init an order. Failure is ignored: the supervisor learns of a dead init from the socket. */
void request_order(int socket_fd, enum guest_order order);
