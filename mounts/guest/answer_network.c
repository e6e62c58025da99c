/* Connections to IP addresses. The gateway hears of each, and one that it allows is led to a listener on the
 * loopback, which it is handed. So no port is taken from the command's own servers. A command that changes
 * its arguments meanwhile gains nothing, since its network leads nowhere. */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "mounts/guest/calls.h"
#include "mounts/guest/channel.h"
#include "mounts/guest/gateway_protocol.h"

enum {
    PATIENCE_MS = 2000 /* the gateway answers at once, unless its process is stopped */
};

union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static struct in6_addr map_ipv4(in_addr_t address)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), address}};
}

static bool read_destination(struct call *call, struct gateway_question *out)
{
    union ip_address address = {0};
    size_t size = LESSER((uint32_t)call->args[2], sizeof address);
    if (size < sizeof address.v4 || caller_read(call, call->args[1], &address, size) < 0)
        return false;
    bool is_v4 = address.any.sa_family == AF_INET;
    out->address = is_v4 ? map_ipv4(address.v4.sin_addr.s_addr) : address.v6.sin6_addr;
    out->port = ntohs(is_v4 ? address.v4.sin_port : address.v6.sin6_port);
    return is_v4 || address.any.sa_family == AF_INET6;
}

static int copy_socket(struct call *call)
{
    long process = caller_read_number(call, "status", "Tgid", 10);
    AUTO_CLOSE int pidfd = process < 0 ? -1 : (int)syscall(SYS_pidfd_open, process, 0);
    return pidfd < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, pidfd, (int)call->args[0], 0);
}

static int socket_option(int fd, int name)
{
    int value = -1;
    (void)getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* Some programs call `connect` again to learn how the first call went. */
static bool is_connected(int fd)
{
    union ip_address peer;
    return getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) == 0;
}

static enum gateway_verdict ask(int gateway_fd, const struct gateway_question *question)
{
    if (channel_send(gateway_fd, question, sizeof *question, NULL, 0) < 0)
        return GATEWAY_PASS;
    struct gateway_answer answer;
    while (poll(&(struct pollfd){gateway_fd, POLLIN}, 1, PATIENCE_MS) > 0 &&
           recv(gateway_fd, &answer, sizeof answer, 0) == sizeof answer) {
        if (answer.id == question->id)
            return (enum gateway_verdict)answer.verdict;
    }
    return GATEWAY_PASS;
}

/* On the loopback the handshake needs no waiting, so a blocking caller may go on at once. */
static long connect_at_once(int fd, union ip_address address)
{
    if (socket_option(fd, SO_DOMAIN) == AF_INET6)
        address.v6 = (struct sockaddr_in6){AF_INET6, address.v4.sin_port,
                                           .sin6_addr = map_ipv4(address.v4.sin_addr.s_addr)};
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0)
        return -errno;
    long result = result_or_errno(connect(fd, &address.any, sizeof address));
    if (flags & O_NONBLOCK)
        return result;
    if (result == -EINPROGRESS && is_connected(fd))
        result = result_or_errno(connect(fd, &address.any, sizeof address));
    (void)fcntl(fd, F_SETFL, flags);
    return result == -EINPROGRESS ? 0 : result;
}

static long redirect(int gateway_fd, const struct gateway_question *question, int fd)
{
    union ip_address address = {.v4 = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}}};
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, &address.any, sizeof address.v4) < 0 || listen(listener, 1) < 0 ||
        getsockname(listener, &address.any, &(socklen_t){sizeof address}) < 0)
        return -errno;
    /* The host's default may pace packets, which only costs time here and cannot be undone once connected. */
    (void)setsockopt(listener, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
    /* A socket that is only for IPv6 could not reach the listener. This fails for any other. */
    (void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    long result = connect_at_once(fd, address);
    if ((result == 0 || result == -EINPROGRESS) &&
        channel_send(gateway_fd, question, sizeof *question, &listener, 1) < 0)
        return -ENETUNREACH;
    return result;
}

long answer_ip_connect(struct call *call)
{
    int gateway_fd = call->job->fds[GUEST_SLOT_GATEWAY];
    struct gateway_question question;
    memset(&question, 0, sizeof question);
    question.id = call->id;
    if (gateway_fd < 0 || !read_destination(call, &question))
        return CALL_CONTINUE;
    AUTO_CLOSE int fd = copy_socket(call);
    question.is_datagram = fd >= 0 && socket_option(fd, SO_TYPE) != SOCK_STREAM;
    if (fd >= 0 && !question.is_datagram && is_connected(fd))
        return CALL_CONTINUE;
    enum gateway_verdict verdict = ask(gateway_fd, &question);
    if (verdict == GATEWAY_PASS)
        return CALL_CONTINUE;
    return verdict == GATEWAY_RELAY && fd >= 0 ? redirect(gateway_fd, &question, fd) : -ENETUNREACH;
}
