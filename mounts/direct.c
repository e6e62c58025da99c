#include "mounts/direct.h"

#include "mounts/guest/protocol.h"
#include "mounts/program_file.h"

extern const struct embedded guest_programs[];

int direct_start(int socket_fd, int complaints_fd, struct process *out, struct tt_error *error)
{
    AUTO_CLOSE int init_fd = program_file_open(guest_programs, error);
    TRY(init_fd);
    const int fds[] = {-1, -1, complaints_fd, [GUEST_SOCKET_FD] = socket_fd, [GUEST_PROGRAM_FD] = init_fd};
    const struct process_options options = {
        .program = GUEST_PROGRAM_PATH,
        .argv = (const char *const[]){guest_programs[0].name, GUEST_MODE_DIRECT, NULL},
        .env = (const char *const[]){NULL},
        .cwd = "/",
        .fds = fds,
        .fd_count = COUNT_OF(fds)};
    int code = process_start(&options, out, error);
    return code < 0 ? error_prefix(error, TT_SANDBOX, "the init needs /proc to be mounted") : 0;
}
