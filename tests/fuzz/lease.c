/* The target for what a leased command sends to its broker, over a real socket and into a real trail. */
#include "session/lease/lease.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "audit/events.h"
#include "base/fs.h"
#include "tests/fuzz/fixture.h"
#include "tests/fuzz/targets.h"

#define TOKEN "Zq7-the-token"

enum {
    HANDLER_STATUS = 7
};

static int echo(void *context, const char *const *argv, tt_lease_reply *reply)
{
    *(json_t **)context = json_from_strings(argv);
    for (; *argv; argv++)
        tt_lease_reply_write(reply, *argv, strlen(*argv));
    return HANDLER_STATUS;
}

static void exchange(const char *folder, struct span request, struct buffer *reply)
{
    struct tt_error error;
    AUTO_CLOSE int dir_fd = fs_open_folder(AT_FDCWD, folder);
    struct sockaddr_un address = {AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" LEASE_SOCKET_NAME, dir_fd);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof address) == 0);
    CHECK(send(fd, request.start, request.size, MSG_NOSIGNAL) == (ssize_t)request.size);
    (void)shutdown(fd, SHUT_WR);
    MUST(fs_read_fd(fd, "the reply", LEASE_REPLY_MAX_BYTES, reply, &error));
}

/* The arguments that the handler must get; NULL if the call must be refused. */
static json_t *allowed_argv(struct span line)
{
    AUTO_JSON json_t *request =
        json_loadb(line.start, line.size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    json_t *argv = json_object_get(request, "argv");
    JSON_EACH(word, argv)
        if (!json_is_string(word) || memchr(json_string_value(word), '\0', json_string_length(word)))
            return NULL;
    bool allowed = line.size < LEASE_REQUEST_MAX_BYTES && json_is_array(argv) &&
                   span_is(span_of_member(request, "lease"), TOKEN);
    return allowed ? json_incref(argv) : NULL;
}

static int note_event(void *context, const struct event *event, UNUSED struct tt_error *error)
{
    CHECK_THAT(!strstr(event->body, TOKEN), event->body);
    buffer_printf(context, "%s ", event->type);
    return 0;
}

/* The bytes of one connection. */
void fuzz_lease(struct span input)
{
    struct tt_error error;
    input.size = LESSER(input.size, LEASE_REQUEST_MAX_BYTES);
    CLEANUP(call_end) struct call call = CALL_INIT;
    MUST(call_begin(fuzz_session(), &call, &error));
    struct chain_head before;
    MUST(audit_head(call.trail, call.chain, &before, &error));
    CLEANUP(secrets_free) struct secrets secrets = {0};
    MUST(secrets_add(&secrets, LEASE_TOKEN_VARIABLE, TOKEN, &error));
    AUTO_JSON json_t *handled = NULL;
    CLEANUP(lease_use_free)
    struct lease_use use = {call.session,
                            json_pack("{ss}", "name", FUZZ_LEASE),
                            strdup(TOKEN),
                            {.function = echo, .context = &handled},
                            .secrets = &secrets};
    AUTO_FREE char *folder = fuzz_path(".");
    MUST(lease_use_serve(&use, folder, 1, &error));
    AUTO_BUFFER struct buffer reply = {0};
    exchange(folder, input, &reply);
    lease_use_stop(&use);

    AUTO_BUFFER struct buffer types = {0};
    MUST(audit_each_event(call.trail, call.chain, before.n, note_event, &types, &error));
    if (input.size == 0) {
        CHECK(reply.size == 0 && types.size == 0);
        return;
    }
    AUTO_JSON json_t *argv = allowed_argv(span_take_line(&input));
    CHECK(argv ? json_equal(argv, handled) : !handled);
    CHECK_THAT(text_equal(types.data, argv ? "lease_call lease_reply " : "lease_call "), buffer_text(&reply));
    CHECK(strchr(buffer_text(&reply), '\n') == buffer_text(&reply) + reply.size - 1);
    CHECK(!strstr(buffer_text(&reply), TOKEN));
    AUTO_JSON json_t *answer = NULL;
    MUST(json_parse(reply.data, reply.size, "the reply", &answer, &error));
    CHECK(json_get_integer(answer, "returncode") == (argv ? HANDLER_STATUS : LEASE_STATUS_REFUSED));
}
