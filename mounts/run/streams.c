#include "mounts/run/streams.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <time.h>

#include "base/fs.h"

enum {
    INPUT_CHUNK_BYTES = 64 * 1024,
    OUTPUT_CHUNK_BYTES = 256 * 1024,
    BUSY_READ_BYTES = 32 * 1024,
    LARGE_PIPE_BYTES = 1024 * 1024,
    GATHER_NS = 200 * 1000,
};

static int open_pipe(struct streams *streams, int number, struct tt_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe for the command");
    bool we_write = number == STDIN_FILENO;
    streams->ours[number] = ends[we_write];
    streams->theirs[number] = ends[!we_write];
    if (fcntl(streams->ours[number], F_SETFL, O_NONBLOCK) < 0)
        return error_errno(error, "cannot set up a pipe for the command");
    return 0;
}

int streams_open(struct streams *streams, const struct sandbox_command *command, struct tt_error *error)
{
    streams->output = fs_new_block(OUTPUT_CHUNK_BYTES);
    TRY(allocated(streams->output, error));
    TRY(open_pipe(streams, STDOUT_FILENO, error));
    if (!command->merge_stderr)
        TRY(open_pipe(streams, STDERR_FILENO, error));
    if (command->stdin_fd < 0)
        return 0;
    streams->source_fd = command->stdin_fd;
    streams->input = malloc(INPUT_CHUNK_BYTES);
    TRY(allocated(streams->input, error));
    return open_pipe(streams, STDIN_FILENO, error);
}

/* The reading end of stdin stays open here, so that feeding it can never raise SIGPIPE. */
void streams_handed_over(struct streams *streams)
{
    cleanup_close(&streams->theirs[STDOUT_FILENO]);
    cleanup_close(&streams->theirs[STDERR_FILENO]);
}

void streams_watch(const struct streams *streams, struct pollfd watched[STREAMS_COUNT])
{
    for (int number = 0; number < STREAMS_COUNT; number++)
        watched[number] = (struct pollfd){.fd = streams->ours[number], .events = POLLIN};
    if (streams->input_sent < streams->input_size)
        watched[STDIN_FILENO].events = POLLOUT;
    else if (streams->ours[STDIN_FILENO] >= 0)
        watched[STDIN_FILENO].fd = streams->source_fd;
}

static void end_input(struct streams *streams)
{
    cleanup_close(&streams->ours[STDIN_FILENO]);
    streams->input_sent = streams->input_size = 0;
}

static int feed(struct streams *streams, struct tt_error *error)
{
    size_t unsent = streams->input_size - streams->input_sent;
    ssize_t moved = unsent ? write(streams->ours[STDIN_FILENO], streams->input + streams->input_sent, unsent)
                           : read(streams->source_fd, streams->input, INPUT_CHUNK_BYTES);
    if (moved < 0)
        return errno == EAGAIN || errno == EINTR ? 0
                                                 : error_errno(error, "cannot pass on the command's stdin");
    if (unsent) {
        streams->input_sent += (size_t)moved;
    } else if (moved > 0) {
        streams->input_sent = 0;
        streams->input_size = (size_t)moved;
    } else {
        end_input(streams);
    }
    return 0;
}

/* Only a busy stream gets these, since all the pipes of a user share one allowance. A refusal only costs
 * speed. */
static void enlarge(struct streams *streams, int number)
{
    streams->enlarged[number] = true;
    (void)fcntl(streams->ours[number], F_SETPIPE_SZ, LARGE_PIPE_BYTES);
    if (streams->transit[0] < 0 && pipe2(streams->transit, O_CLOEXEC | O_NONBLOCK) == 0)
        (void)fcntl(streams->transit[0], F_SETPIPE_SZ, OUTPUT_CHUNK_BYTES);
}

/* A read locks the pipe while it copies, which stalls the command. Moving the pages to another pipe first
 * locks it only for a moment. */
static ssize_t read_output(struct streams *streams, int number)
{
    int fd = streams->ours[number];
    if (streams->transit[0] < 0)
        return read(fd, streams->output, OUTPUT_CHUNK_BYTES);
    ssize_t moved = splice(fd, NULL, streams->transit[1], NULL, OUTPUT_CHUNK_BYTES, SPLICE_F_NONBLOCK);
    return moved <= 0 ? moved : fs_read_full(streams->transit[0], streams->output, (size_t)moved);
}

/* A reader that keeps up is woken for each write, which costs both sides more than the bytes do. */
static void let_output_gather(void)
{
    (void)nanosleep(&(struct timespec){.tv_nsec = GATHER_NS}, NULL);
}

/* Returns how many bytes it delivered, or a negative code. */
static int deliver(struct streams *streams, int number, const struct sandbox_watch *watch,
                   struct tt_error *error)
{
    ssize_t got = TEMP_FAILURE_RETRY(read_output(streams, number));
    if (got < 0 && errno == EAGAIN)
        return 0;
    if (got <= 0) {
        cleanup_close(&streams->ours[number]);
        return got == 0 ? 0 : error_errno(error, "cannot read the command's output");
    }
    if (got >= BUSY_READ_BYTES && !streams->enlarged[number])
        enlarge(streams, number);
    if (watch && watch->on_output)
        TRY(watch->on_output(watch->context, number == STDOUT_FILENO ? TT_STDOUT : TT_STDERR, streams->output,
                             (size_t)got, error));
    return (int)got;
}

int streams_pump(struct streams *streams, const struct pollfd watched[STREAMS_COUNT],
                 const struct sandbox_watch *watch, struct tt_error *error)
{
    if (!watch)
        end_input(streams);
    else if (watched[STDIN_FILENO].revents)
        TRY(feed(streams, error));
    int most = 0;
    for (int number = STDOUT_FILENO; number < STREAMS_COUNT; number++) {
        int delivered = watched[number].revents ? deliver(streams, number, watch, error) : 0;
        TRY(delivered);
        if (streams->enlarged[number])
            most = GREATER(most, delivered);
    }
    if (most > 0 && most < OUTPUT_CHUNK_BYTES / 2)
        let_output_gather();
    return 0;
}

/* Stops at what is there now, in case a writing end was passed out of the sandbox. */
int streams_drain(struct streams *streams, const struct sandbox_watch *watch, struct tt_error *error)
{
    for (int number = STDOUT_FILENO; number < STREAMS_COUNT; number++) {
        int left = 0;
        if (streams->ours[number] >= 0 && ioctl(streams->ours[number], FIONREAD, &left) < 0)
            return error_errno(error, "cannot read the command's output");
        while (left > 0) {
            int delivered = deliver(streams, number, watch, error);
            TRY(delivered);
            left = delivered > 0 ? left - delivered : 0;
        }
    }
    return 0;
}

void streams_close(struct streams *streams)
{
    for (int number = 0; number < STREAMS_COUNT; number++) {
        cleanup_close(&streams->ours[number]);
        cleanup_close(&streams->theirs[number]);
    }
    cleanup_close(&streams->transit[0]);
    cleanup_close(&streams->transit[1]);
    free(streams->output);
    free(streams->input);
    *streams = STREAMS_INIT;
}
