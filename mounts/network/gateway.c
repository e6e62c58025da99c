#include "mounts/network/gateway.h"

#include <arpa/nameser.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/text.h"
#include "mounts/guest/channel.h"
#include "mounts/guest/gateway_protocol.h"
#include "mounts/network/names.h"
#include "mounts/network/relay.h"
#include "mounts/network/resolver.h"

#define DELIVERY_LIMIT_NS (250 * NS_PER_MS)
#define END_LIMIT_NS (50 * NS_PER_MS)

struct gateway {
    /* One for the owner, and one for each relay. A lookup cannot be interrupted, so a relay may be the last.
     */
    atomic_int references;
    struct relay_terms terms;
    bool has_host_network;
    int network_fd;
    int root_fd;
    int socket_fd;
    pthread_t thread;
    bool is_serving;
    /* While it serves, only its thread uses the rest. */
    struct resolver resolver;
    bool has_tried_resolver;
    struct buffer records; /* of pointers */
    size_t counts[2];      /* by whether they are for the sandbox's own loopback */
    int64_t unlisted;
    struct endpoint granted; /* what the last answer allowed, if anything */
    char last_lookup[HOST_NAME_BYTES];
};

struct relay_job {
    struct gateway *gateway;
    int listener_fd;
    struct connection_record *record;
    struct connection_record unlisted;
};

static struct connection_record *record_at(const struct gateway *gateway, size_t index)
{
    struct connection_record **records = (struct connection_record **)gateway->records.data;
    return index < gateway->counts[0] + gateway->counts[1] ? records[index] : NULL;
}

const struct connection_record *gateway_record_at(const struct gateway *gateway, size_t index)
{
    return record_at(gateway, index);
}

int64_t gateway_count_unlisted(const struct gateway *gateway)
{
    return gateway->unlisted;
}

static void release(struct gateway *gateway)
{
    if (--gateway->references > 0)
        return;
    for (size_t i = 0; record_at(gateway, i); i++)
        free(record_at(gateway, i));
    buffer_free(&gateway->records);
    free(gateway->terms.rules.items);
    free(gateway->terms.off_path);
    proxy_free(&gateway->terms.proxy);
    cleanup_close(&gateway->terms.stop_fd);
    free(gateway);
}

/* NULL if there is no room for it. */
static struct connection_record *add_record(struct gateway *gateway, const struct endpoint *target,
                                            enum connection_problem problem, bool is_inside)
{
    struct connection_record *record =
        gateway->counts[is_inside] < GATEWAY_RECORDS_MAX ? calloc(1, sizeof *record) : NULL;
    if (record)
        buffer_add(&gateway->records, (const void *)&record, sizeof(void *));
    if (!record || gateway->records.failed) {
        free(record);
        gateway->unlisted++;
        return NULL;
    }
    gateway->counts[is_inside]++;
    record->target = *target;
    record->problem = problem;
    return record;
}

static void *run_relay(void *context)
{
    AUTO_FREE struct relay_job *job = context;
    relay_run(&job->gateway->terms, job->listener_fd, job->record);
    release(job->gateway);
    return NULL;
}

static void start_relay(struct gateway *gateway, int *listener_fd)
{
    struct relay_job *job = gateway->granted.port ? malloc(sizeof *job) : NULL;
    if (!job)
        return;
    *job =
        (struct relay_job){gateway, *listener_fd, add_record(gateway, &gateway->granted, PROBLEM_NONE, false),
                           .unlisted.target = gateway->granted};
    gateway->granted.port = 0;
    if (!job->record)
        job->record = &job->unlisted;
    job->record->is_relayed = true;
    gateway->references++;
    pthread_t thread;
    if (thread_start(&thread, run_relay, job, NULL) == 0) {
        (void)pthread_detach(thread);
        *listener_fd = -1;
        return;
    }
    job->record->problem = PROBLEM_TOO_MANY;
    gateway->references--;
    free(job);
}

/* With no list, the resolver is there only to learn the names that fail, so it waits for the first lookup. */
static void expect_lookup(struct gateway *gateway)
{
    if (!gateway->has_tried_resolver)
        (void)resolver_open(&gateway->resolver, gateway->network_fd, gateway->root_fd, NULL);
    gateway->has_tried_resolver = true;
}

static enum connection_problem find_problem(const struct gateway *gateway, const struct host_rule *rule)
{
    if (relay_is_switched_off(&gateway->terms))
        return PROBLEM_NETWORK_OFF;
    if (!rule)
        return PROBLEM_NOT_LISTED;
    return gateway->references > GATEWAY_RELAYS_MAX ? PROBLEM_TOO_MANY : PROBLEM_NONE;
}

static enum gateway_verdict judge(struct gateway *gateway, const struct gateway_question *question)
{
    const struct host_rules *rules = &gateway->terms.rules;
    struct endpoint target = resolver_name(&gateway->resolver, rules, question->address, question->port);
    const struct host_rule *rule =
        question->is_datagram || !target.port ? NULL : host_rules_find(rules, target.host, target.port);
    /* Only a rule with the very name, and a destination, leads out of the sandbox's loopback. */
    bool is_inside = address_scope(question->address) == SCOPE_LOOPBACK &&
                     !(rule && rule->to.port && rule->from.host[0] != '*');
    if (question->is_datagram && question->port == NS_DEFAULTPORT && !gateway->has_host_network) {
        expect_lookup(gateway);
        return GATEWAY_PASS;
    }
    if (is_inside || gateway->has_host_network) {
        /* The C library connects datagram sockets only to rank a host's addresses. */
        if (!question->is_datagram)
            (void)add_record(gateway, &target, PROBLEM_NONE, is_inside);
        return GATEWAY_PASS;
    }
    enum connection_problem problem = find_problem(gateway, rule);
    if (problem == PROBLEM_NONE) {
        gateway->granted = target;
        return GATEWAY_RELAY;
    }
    (void)add_record(gateway, &target, problem, false);
    return rules->count > 0 ? GATEWAY_REFUSE : GATEWAY_PASS;
}

/* False once the init has gone, or has been hung up on and heard to the end. */
static bool hear_init(struct gateway *gateway)
{
    struct gateway_question question;
    AUTO_CLOSE int listener_fd = -1;
    if (channel_receive(gateway->socket_fd, &question, sizeof question, &listener_fd, 1) < 0)
        return false;
    if (listener_fd >= 0) {
        start_relay(gateway, &listener_fd);
        return true;
    }
    gateway->granted.port = 0;
    struct gateway_answer answer = {question.id, judge(gateway, &question)};
    (void)send(gateway->socket_fd, &answer, sizeof answer, MSG_NOSIGNAL | MSG_DONTWAIT);
    return true;
}

/* A client asks several times for one lookup. */
static void hear_lookup(struct gateway *gateway)
{
    struct endpoint target = {0};
    if (!resolver_answer(&gateway->resolver, &gateway->terms.rules, target.host) ||
        text_equal(target.host, gateway->last_lookup))
        return;
    memcpy(gateway->last_lookup, target.host, sizeof target.host);
    (void)add_record(gateway, &target, find_problem(gateway, NULL), false);
}

static void *serve(void *context)
{
    struct gateway *gateway = context;
    for (;;) {
        struct pollfd watched[] = {{gateway->socket_fd, POLLIN}, {gateway->resolver.socket_fd, POLLIN}};
        (void)poll(watched, COUNT_OF(watched), -1);
        if (watched[1].revents)
            hear_lookup(gateway);
        if (watched[0].revents && !hear_init(gateway))
            return NULL;
    }
}

int gateway_new(const struct gateway_options *options, struct gateway **out, struct tt_error *error)
{
    CLEANUP(gateway_free_p) struct gateway *gateway = malloc(sizeof *gateway);
    TRY(allocated(gateway, error));
    *gateway = (struct gateway){1, .terms.stop_fd = -1, options->has_host_network, .socket_fd = -1,
                                .resolver = RESOLVER_INIT};
    struct relay_terms *terms = &gateway->terms;
    TRY(host_rules_parse(options->allowed, &terms->rules, error));
    if (options->off_path && !(terms->off_path = strdup(options->off_path)))
        return error_no_memory(error);
    if (terms->rules.count > 0) {
        TRY(proxy_read_environment(&terms->proxy, error));
        gateway->resolver.names_fd = names_open(options->names_path, error);
        TRY(gateway->resolver.names_fd);
        terms->stop_fd = eventfd(0, EFD_CLOEXEC);
        if (terms->stop_fd < 0)
            return error_errno(error, "cannot prepare the sandbox's network");
    }
    *out = TAKE(gateway);
    return 0;
}

int gateway_idle_fd(const struct gateway *gateway)
{
    return gateway && !gateway->is_serving ? gateway->socket_fd : -1;
}

int gateway_wake(struct gateway *gateway, struct tt_error *error)
{
    TRY(thread_start(&gateway->thread, serve, gateway, error));
    gateway->is_serving = true;
    return 0;
}

int gateway_start(struct gateway *gateway, int network_fd, int root_fd, struct tt_error *error)
{
    gateway->network_fd = network_fd;
    gateway->root_fd = root_fd;
    gateway->has_tried_resolver = gateway->terms.rules.count > 0;
    if (gateway->has_tried_resolver)
        TRY(resolver_open(&gateway->resolver, network_fd, root_fd, error));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot make a socket for the sandbox's network");
    gateway->socket_fd = ends[0];
    AUTO_CLOSE int their_end = ends[1];
    if (fcntl(their_end, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(error, "cannot make a socket for the sandbox's network");
    if (gateway->has_tried_resolver)
        TRY(gateway_wake(gateway, error));
    return take_fd(&their_end);
}

static void await_relays(const struct gateway *gateway, int64_t limit_ns)
{
    for (int64_t end_ns = clock_monotonic_ns() + limit_ns;
         gateway->references > 1 && clock_monotonic_ns() < end_ns;)
        (void)poll(NULL, 0, 1);
}

void gateway_stop(struct gateway *gateway)
{
    if (!gateway || !gateway->is_serving)
        return;
    gateway->is_serving = false;
    (void)shutdown(gateway->socket_fd, SHUT_RDWR);
    (void)pthread_join(gateway->thread, NULL);
    cleanup_close(&gateway->resolver.socket_fd);
    gateway->terms.is_ending = true;
    if (gateway->references == 1)
        return;
    await_relays(gateway, DELIVERY_LIMIT_NS);
    (void)eventfd_write(gateway->terms.stop_fd, 1);
    await_relays(gateway, END_LIMIT_NS);
}

void gateway_free(struct gateway *gateway)
{
    if (!gateway)
        return;
    gateway_stop(gateway);
    cleanup_close(&gateway->socket_fd);
    resolver_free(&gateway->resolver);
    release(gateway);
}
