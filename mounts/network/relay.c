#include "mounts/network/relay.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#include "mounts/network/dial.h"
#include "mounts/network/tls.h"

enum {
    FLOW_BYTES = 128 * 1024,
    BUSY_READ_BYTES = 32 * 1024,
    PIPE_BYTES = 1024 * 1024,
    PIPES_MAX = 8,
    ACCEPT_LIMIT_MS = 1000,
    CHECK_INTERVAL_MS = 50,
};

/* One direction. It reads only when all that it holds has been passed on. Once it is busy, it splices the
 * bytes through a pipe, which copies none of them. */
struct flow {
    int from_fd;
    int to_fd;
    _Atomic int64_t *carried;
    bool is_held; /* it gathers, and passes nothing on */
    bool has_ended;
    size_t start;
    size_t end;
    int pipe_fds[2]; /* -1 until it is busy */
    bool is_in_pipe; /* what it holds is there, and not in `bytes` */
    uint8_t bytes[FLOW_BYTES];
};

enum {
    OUTWARD,
    INWARD,
    FLOW_COUNT,
};

bool relay_is_switched_off(const struct relay_terms *terms)
{
    return terms->off_path && (access(terms->off_path, F_OK) == 0 || errno != ENOENT);
}

static bool wants_input(const struct flow *flow)
{
    return !flow->has_ended && (flow->is_held || flow->end == 0);
}

static bool has_output(const struct flow *flow)
{
    return !flow->is_held && flow->end > 0;
}

/* All the pipes of a user share one allowance, so few flows get one. The others are only slower. */
static atomic_int pipe_count;

static void open_pipe(struct flow *flow)
{
    if (flow->pipe_fds[0] >= 0)
        return;
    if (++pipe_count <= PIPES_MAX && pipe2(flow->pipe_fds, O_CLOEXEC | O_NONBLOCK) == 0)
        (void)fcntl(flow->pipe_fds[0], F_SETPIPE_SZ, PIPE_BYTES);
    else
        pipe_count--;
}

static void close_pipe(struct flow *flow)
{
    pipe_count -= flow->pipe_fds[0] >= 0;
    cleanup_close(&flow->pipe_fds[0]);
    cleanup_close(&flow->pipe_fds[1]);
}

static ssize_t take_in(struct flow *flow)
{
    ssize_t got = flow->pipe_fds[1] < 0 || flow->is_held
                      ? 0
                      : splice(flow->from_fd, NULL, flow->pipe_fds[1], NULL, PIPE_BYTES, SPLICE_F_NONBLOCK);
    flow->is_in_pipe = got > 0;
    /* splice cannot get past TCP's urgent mark, so recv decides whether there is nothing. */
    if (got > 0 || (got < 0 && errno != EAGAIN))
        return got;
    got = recv(flow->from_fd, flow->bytes + flow->end, sizeof flow->bytes - flow->end, 0);
    if (got >= BUSY_READ_BYTES)
        open_pipe(flow);
    return got;
}

static ssize_t pass_on(const struct flow *flow)
{
    size_t size = flow->end - flow->start;
    return flow->is_in_pipe ? splice(flow->pipe_fds[0], NULL, flow->to_fd, NULL, size, SPLICE_F_NONBLOCK)
                            : send(flow->to_fd, flow->bytes + flow->start, size, MSG_NOSIGNAL);
}

/* These two return false if the connection is broken. */
static bool fill(struct flow *flow)
{
    if (!wants_input(flow))
        return true;
    ssize_t got = take_in(flow);
    if (got < 0)
        return errno == EAGAIN;
    flow->end += (size_t)got;
    flow->has_ended = got == 0;
    if (flow->has_ended)
        (void)shutdown(flow->to_fd, SHUT_WR);
    return true;
}

static bool drain(struct flow *flow)
{
    if (!has_output(flow))
        return true;
    ssize_t sent = pass_on(flow);
    if (sent < 0)
        return errno == EAGAIN;
    *flow->carried += sent;
    flow->start += (size_t)sent;
    if (flow->start == flow->end)
        flow->start = flow->end = 0;
    return true;
}

/* One address often serves many names, and a TLS client chooses among them. */
static bool admit_hello(const struct relay_terms *terms, struct flow *flow, struct connection_record *record)
{
    if (!flow->is_held)
        return true;
    char name[HOST_NAME_BYTES];
    enum tls_hello hello = tls_read_server_name(flow->bytes, flow->end, name);
    flow->is_held = hello == TLS_INCOMPLETE;
    if (hello != TLS_MALFORMED &&
        (hello != TLS_NAMED || host_rules_find(&terms->rules, name, record->target.port)))
        return true;
    if (hello == TLS_NAMED)
        memcpy(record->server_name, name, strlen(name) + 1);
    record->problem = PROBLEM_SERVER_NAME;
    return false;
}

static bool await_traffic(const struct relay_terms *terms, const struct flow flows[FLOW_COUNT])
{
    struct pollfd watched[FLOW_COUNT + 1] = {[FLOW_COUNT] = {terms->stop_fd, POLLIN}};
    for (size_t i = 0; i < FLOW_COUNT; i++) {
        int events = (wants_input(&flows[i]) ? POLLIN : 0) | (has_output(&flows[1 - i]) ? POLLOUT : 0);
        watched[i] = (struct pollfd){events ? flows[i].from_fd : -1, (short)events};
    }
    return poll(watched, COUNT_OF(watched), CHECK_INTERVAL_MS) >= 0 && !watched[FLOW_COUNT].revents;
}

/* Returns whether it ended in good order. */
static bool carry(const struct relay_terms *terms, struct flow flows[FLOW_COUNT],
                  struct connection_record *record)
{
    struct flow *outward = &flows[OUTWARD];
    struct flow *inward = &flows[INWARD];
    while (!outward->has_ended || !(inward->has_ended || terms->is_ending)) {
        if (!await_traffic(terms, flows) || !fill(outward) || !fill(inward) || relay_is_switched_off(terms) ||
            !admit_hello(terms, outward, record) || !drain(inward))
            return false;
        /* A server that has stopped listening may still have an answer on its way. */
        if (!drain(outward)) {
            outward->has_ended = true;
            outward->start = outward->end = 0;
        }
    }
    return true;
}

static bool carry_between(const struct relay_terms *terms, int client_fd, int server_fd,
                          struct connection_record *record)
{
    AUTO_FREE struct flow *flows = calloc(FLOW_COUNT, sizeof *flows);
    if (!flows)
        return false;
    flows[OUTWARD].from_fd = flows[INWARD].to_fd = client_fd;
    flows[OUTWARD].to_fd = flows[INWARD].from_fd = server_fd;
    flows[OUTWARD].carried = &record->bytes_sent;
    flows[INWARD].carried = &record->bytes_received;
    flows[OUTWARD].is_held = true;
    for (size_t i = 0; i < FLOW_COUNT; i++) {
        flows[i].pipe_fds[0] = flows[i].pipe_fds[1] = -1;
        (void)setsockopt(flows[i].to_fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    }
    bool in_order = carry(terms, flows, record);
    for (size_t i = 0; i < FLOW_COUNT; i++)
        close_pipe(&flows[i]);
    return in_order;
}

void relay_run(const struct relay_terms *terms, int listener_fd, struct connection_record *record)
{
    (void)poll(&(struct pollfd){listener_fd, POLLIN}, 1, ACCEPT_LIMIT_MS);
    AUTO_CLOSE int client_fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    close(listener_fd);
    AUTO_CLOSE int server_fd = -1;
    const struct host_rule *rule = host_rules_find(&terms->rules, record->target.host, record->target.port);
    record->problem = client_fd < 0 ? PROBLEM_UNREACHABLE
                                    : dial(rule, &record->target, &terms->proxy, terms->stop_fd, &server_fd);
    /* A reset keeps the command from taking half an answer for the whole. */
    if (client_fd >= 0 && (server_fd < 0 || !carry_between(terms, client_fd, server_fd, record)))
        (void)setsockopt(client_fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}
