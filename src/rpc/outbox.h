/* The messages on their way to one client. A thread of its own writes them, so a client that reads slowly
 * holds up no command, and no other client. */
#pragma once

#include "base/buffer.h"

struct outbox;

/* `fd` is borrowed. Requesting `stop` acts as outbox_lose_patience. */
int outbox_new(int fd, const tt_cancel *stop, struct outbox **out, struct tt_error *error);
/* Writes what is left, for as long as the client goes on taking it. */
void outbox_free(struct outbox *outbox);

enum outbox_urgency {
    OUTBOX_MUST, /* waits for room */
    OUTBOX_MAY,  /* is dropped if there is none, and leaves room for the others */
    OUTBOX_NOW,  /* is queued regardless: for what is small, and can neither wait nor be lost */
};

/* Takes over `line`. False if it was dropped, or the client has gone. */
bool outbox_send(struct outbox *outbox, struct buffer *line, enum outbox_urgency urgency);

/* Whether a message that had to be sent was lost for want of memory. The client would wait for it for ever,
 * so end the connection; outbox_free then tells it why. */
bool outbox_is_starved(const struct outbox *outbox);

/* From now on, a client that takes nothing for some seconds counts as gone. */
void outbox_lose_patience(struct outbox *outbox);
