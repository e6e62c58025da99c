#include "mounts/run/request.h"

#include <string.h>
#include <sys/mman.h>

#include "base/fs.h"
#include "base/text.h"
#include "mounts/guest/channel.h"
#include "mounts/guest/protocol.h"

#define SLOTS_OF_START \
    (1U << GUEST_SLOT_HOLD | 1U << GUEST_SLOT_GATEWAY | 1U << GUEST_SLOT_TRACE | 1U << GUEST_SLOT_POD_TRACE)

/* The kernel's limit on one argument, with its NUL. */
enum {
    ARGUMENT_MAX_BYTES = 128 * 1024
};

/* Returns how many there were. */
static uint32_t add_strings(struct buffer *out, const char *const *texts)
{
    uint32_t count = 0;
    for (; texts && texts[count]; count++)
        buffer_add(out, texts[count], strlen(texts[count]) + 1);
    return count;
}

/* Returns a file that holds the text, or a negative code. */
static int open_text(const char *text, struct tt_error *error)
{
    AUTO_CLOSE int fd = memfd_create("command", MFD_CLOEXEC);
    if (fd < 0 || fs_write_at(fd, text, strlen(text), 0) < 0)
        return error_errno(error, "cannot put the command's text in memory");
    return take_fd(&fd);
}

/* `slots` has a descriptor, or -1, for each bit of `wanted`. Returns the bits of those that are there. */
static uint32_t gather(uint32_t wanted, const int slots[GUEST_SLOT_COUNT], int *fds_out, size_t *count_out)
{
    uint32_t present = 0;
    for (unsigned slot = 0; slot < GUEST_SLOT_COUNT; slot++) {
        if ((wanted & 1U << slot) && slots[slot] >= 0) {
            present |= 1U << slot;
            fds_out[(*count_out)++] = slots[slot];
        }
    }
    return present;
}

static int check_sent(bool sent, struct tt_error *error)
{
    return sent || errno == EPIPE || errno == ECONNRESET
               ? 0
               : error_errno(error, "cannot send the command to the sandbox");
}

int request_send(int socket_fd, const struct sandbox_command *command, const struct streams *streams,
                 bool in_pod, struct tt_error *error)
{
    if (!command->text && (!command->argv || !command->argv[0]))
        return error_set(error, TT_INVALID, "there is no command: give a text or a program");
    AUTO_CLOSE int text_fd = -1;
    if (command->text && strlen(command->text) >= ARGUMENT_MAX_BYTES) {
        text_fd = open_text(command->text, error);
        TRY(text_fd);
    }
    /* The last word is $0, which guest/title.c needs to be there. */
    const char *const *bash =
        STRINGS("bash", "-c", "--", text_fd >= 0 ? GUEST_TEXT_LOADER : command->text, "bash");

    struct guest_request request = {.is_bash = command->text != NULL};
    AUTO_BUFFER struct buffer strings = {0};
    buffer_add(&strings, command->cwd, strlen(command->cwd) + 1);
    request.argument_count = add_strings(&strings, command->text ? bash : command->argv);
    request.variable_count = add_strings(&strings, command->env);
    TRY(buffer_check(&strings, error));
    AUTO_CLOSE int cgroup_fd = -1;
    AUTO_CLOSE int cpu_stat_fd = -1;
    TRY(limit_set_request(command->limits, &request.limits, &cgroup_fd, &cpu_stat_fd, error));

    const int slots[GUEST_SLOT_COUNT] = {
        [GUEST_SLOT_STDIN] = streams->theirs[STDIN_FILENO],
        [GUEST_SLOT_STDOUT] = streams->theirs[STDOUT_FILENO],
        [GUEST_SLOT_STDERR] = streams->theirs[command->merge_stderr ? STDOUT_FILENO : STDERR_FILENO],
        [GUEST_SLOT_TEXT] = text_fd,
        [GUEST_SLOT_CGROUP] = cgroup_fd,
        [GUEST_SLOT_CPU_STAT] = cpu_stat_fd,
        [GUEST_SLOT_CGROUP_LOCK] = in_pod ? limit_set_lock_fd(command->limits) : -1,
        [GUEST_SLOT_STDOUT_READER] = in_pod ? streams->ours[STDOUT_FILENO] : -1,
        [GUEST_SLOT_STDERR_READER] = in_pod ? streams->ours[STDERR_FILENO] : -1,
    };
    int fds[GUEST_SLOT_COUNT];
    size_t count = 0;
    request.slots = gather(~SLOTS_OF_START, slots, fds, &count);
    request.strings_size = strings.size;
    return check_sent(channel_send(socket_fd, &request, sizeof request, fds, count) == 0 &&
                          channel_send(socket_fd, strings.data, strings.size, NULL, 0) == 0,
                      error);
}

int request_start(int socket_fd, const struct sandbox_command *command, int gateway_fd, bool in_pod,
                  struct tt_error *error)
{
    const int slots[GUEST_SLOT_COUNT] = {
        [GUEST_SLOT_HOLD] = command->hold_fd,
        [GUEST_SLOT_GATEWAY] = gateway_fd,
        [GUEST_SLOT_TRACE] = command->is_traced ? command->trace_fd : -1,
        [GUEST_SLOT_POD_TRACE] = command->is_traced && in_pod ? command->pod_trace_fd : -1,
    };
    int fds[GUEST_SLOT_COUNT];
    size_t count = 0;
    const struct guest_start start = {command->timeout_ns, gather(SLOTS_OF_START, slots, fds, &count)};
    return check_sent(channel_send(socket_fd, &start, sizeof start, fds, count) == 0, error);
}

void request_order(int socket_fd, enum guest_order order)
{
    (void)channel_send(socket_fd, &(char){(char)order}, 1, NULL, 0);
}
