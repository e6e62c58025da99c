#include "rpc/outbox.h"

#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cancel.h"
#include "base/clock.h"
#include "base/pool.h"

#define LAST_PATIENCE_NS (5 * NS_PER_SECOND)

enum {
    DROP_PAST_BYTES = 16 << 20,
    WAIT_PAST_BYTES = 32 << 20,
    TICK_MS = 100,
};

struct message {
    struct message *next;
    struct buffer line;
    size_t sent;
};

struct outbox {
    int fd;
    const tt_cancel *stop;
    pthread_t thread;
    atomic_bool impatient;
    atomic_bool starved;
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t changed;
    struct message *first;
    struct message **end;
    size_t queued_bytes;
    bool closing;
    bool broken;
};

/* Never blocks, and leaves the descriptor's flags alone: standard output may be shared with other programs.
 * Call it when poll has found room. */
static ssize_t write_some(int fd, const char *bytes, size_t size)
{
    ssize_t put = send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (put < 0 && errno == ENOTSOCK)
        put = write(fd, bytes, LESSER(size, PIPE_BUF));
    return put < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : put;
}

static bool write_line(struct outbox *outbox, const struct buffer *line, size_t sent)
{
    int64_t progress_ns = clock_monotonic_ns();
    while (sent < line->size) {
        struct pollfd room = {outbox->fd, POLLOUT};
        ssize_t put =
            poll(&room, 1, TICK_MS) > 0 ? write_some(outbox->fd, line->data + sent, line->size - sent) : 0;
        if (put > 0 || !(outbox->impatient || cancel_is_requested(outbox->stop)))
            progress_ns = clock_monotonic_ns();
        if (put < 0 || clock_monotonic_ns() - progress_ns > LAST_PATIENCE_NS)
            return false;
        sent += (size_t)put;
    }
    return true;
}

static void apologise(struct outbox *outbox)
{
    static const char text[] =
        "{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32603,\"message\":"
        "\"out of memory, so a response is lost; connect again\",\"data\":{\"code\":\"no_memory\"}}}\n";
    (void)write_line(outbox, &(struct buffer){.data = (char *)text, .size = strlen(text)}, 0);
}

static void *deliver(void *context)
{
    struct outbox *outbox = context;
    HOLD(&outbox->mutex);
    while (outbox->first || !outbox->closing) {
        AUTO_FREE struct message *message = outbox->first;
        if (!message) {
            pthread_cond_wait(&outbox->changed, &outbox->mutex);
            continue;
        }
        outbox->first = message->next;
        if (!outbox->first)
            outbox->end = &outbox->first;
        if (!outbox->broken) {
            pthread_mutex_unlock(&outbox->mutex);
            bool written = write_line(outbox, &message->line, message->sent);
            pthread_mutex_lock(&outbox->mutex);
            outbox->broken = !written;
        }
        outbox->queued_bytes -= message->line.size;
        buffer_free(&message->line);
        pthread_cond_broadcast(&outbox->changed);
    }
    if (outbox->starved && !outbox->broken)
        apologise(outbox);
    return NULL;
}

int outbox_new(int fd, const tt_cancel *stop, struct outbox **out, struct tt_error *error)
{
    AUTO_FREE struct outbox *outbox = malloc(sizeof *outbox);
    TRY(allocated(outbox, error));
    *outbox = (struct outbox){fd, stop, .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER, .end = &outbox->first};
    TRY(thread_start(&outbox->thread, deliver, outbox, error));
    *out = TAKE(outbox);
    return 0;
}

void outbox_lose_patience(struct outbox *outbox)
{
    outbox->impatient = true;
}

bool outbox_is_starved(const struct outbox *outbox)
{
    return outbox->starved;
}

void outbox_free(struct outbox *outbox)
{
    if (!outbox)
        return;
    outbox_lose_patience(outbox);
    {
        HOLD(&outbox->mutex);
        outbox->closing = true;
        pthread_cond_broadcast(&outbox->changed);
    }
    pthread_join(outbox->thread, NULL);
    free(outbox);
}

bool outbox_send(struct outbox *outbox, struct buffer *line, enum outbox_urgency urgency)
{
    AUTO_FREE struct message *message = line->failed ? NULL : calloc(1, sizeof *message);
    if (!message && urgency == OUTBOX_MUST)
        outbox->starved = true;
    HOLD(&outbox->mutex);
    while (urgency == OUTBOX_MUST && !outbox->broken && outbox->queued_bytes > WAIT_PAST_BYTES)
        pthread_cond_wait(&outbox->changed, &outbox->mutex);
    if (!message || outbox->broken || (urgency == OUTBOX_MAY && outbox->queued_bytes > DROP_PAST_BYTES)) {
        buffer_free(line);
        return false;
    }
    /* This spares most responses the wait for the other thread. */
    if (outbox->queued_bytes == 0 && poll(&(struct pollfd){outbox->fd, POLLOUT}, 1, 0) > 0) {
        ssize_t put = write_some(outbox->fd, line->data, line->size);
        message->sent = (size_t)GREATER(put, 0);
    }
    if (message->sent == line->size) {
        buffer_free(line);
        return true;
    }
    message->line = *line;
    *line = (struct buffer){0};
    outbox->queued_bytes += message->line.size;
    *outbox->end = message;
    outbox->end = &TAKE(message)->next;
    pthread_cond_broadcast(&outbox->changed);
    return true;
}
