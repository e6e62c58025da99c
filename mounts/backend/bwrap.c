/* The bubblewrap backend. */
#include "mounts/backend/bwrap.h"

#include <string.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "mounts/backend/backend.h"
#include "mounts/backend/bwrap_options.h"
#include "mounts/backend/diagnose.h"
#include "mounts/backend/program_file.h"
#include "mounts/guest/channel.h"
#include "mounts/guest/protocol.h"
#include "mounts/plan/mask.h"
#include "mounts/plan/repair.h"

enum {
    OPTIONS_FD = 5
};
#define OPTIONS_FD_TEXT "5"

extern const struct embedded guest_programs[];

int bwrap_find(const char *name, char **out, struct tt_error *error)
{
    if (name[0] == '/') {
        *out = strdup(name);
        return allocated(*out, error);
    }
    const char *search_path = getenv("PATH");
    errno = 0;
    char *found = search_path ? path_find_program(name, search_path) : NULL;
    *out = found || errno == ENOMEM ? found : path_find_program(name, "/usr/bin");
    if (*out || errno == ENOMEM)
        return allocated(*out, error);
    return error_set(error, TT_SANDBOX,
                     "%s is not on PATH or in /usr/bin; install bubblewrap 0.6 or later ('sudo apt install "
                     "bubblewrap' or 'sudo dnf install bubblewrap')",
                     name);
}

/* Returns 1 if it has --size, which came with version 0.7. Otherwise it stops before it prints its version.
 */
static int can_size_tmpfs(const char *launcher, struct tt_error *error)
{
    AUTO_FREE char *program = NULL;
    TRY(bwrap_find(launcher, &program, error));
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(error, "cannot make a pipe for bubblewrap");
    AUTO_CLOSE int read_end = ends[0];
    AUTO_CLOSE int write_end = ends[1];
    const int fds[] = {-1, write_end, -1};
    const struct process_options options = {.program = program,
                                            .argv = STRINGS(launcher, "--size", "1", "--version"),
                                            .env = (const char *const[]){NULL},
                                            .fds = fds,
                                            .fd_count = COUNT_OF(fds)};
    struct process bwrap = PROCESS_INIT;
    TRY(process_start(&options, &bwrap, error));
    (void)process_wait(&bwrap);
    char byte = 0;
    return read(read_end, &byte, 1) == 1;
}

static int make_options(const struct sandbox_plan *plan, struct strlist *argv, struct adjustments *later,
                        struct tt_error *error)
{
    later->opens_low_ports = geteuid() != 0 && bwrap_opens_low_ports(plan);
    int suits = plan->settings.tmpfs_bytes > 0 ? can_size_tmpfs(plan->launcher, error) : 1;
    TRY(suits);
    return suits ? bwrap_options_make(plan, argv, error)
                 : bwrap_options_make_unsized(plan, argv, &later->sizes, error);
}

/* It is no error if bubblewrap is gone: what it said as it went tells more. */
static int send_options(const struct sandbox_plan *plan, int options_fd, struct adjustments *later,
                        struct tt_error *error)
{
    AUTO_STRLIST struct strlist argv = {0};
    TRY(make_options(plan, &argv, later, error));
    TRY(repair_mount_points(plan, error));
    AUTO_BUFFER struct buffer options = {0};
    for (size_t i = 1; i < argv.count; i++)
        buffer_add(&options, argv.items[i], strlen(argv.items[i]) + 1);
    TRY(buffer_check(&options, error));
    if ((channel_send(options_fd, options.data, options.size, NULL, 0) < 0 && errno != EPIPE &&
         errno != ECONNRESET) ||
        shutdown(options_fd, SHUT_WR) < 0)
        return error_errno(error, "cannot send bubblewrap its options");
    return 0;
}

/* In a pod, the init's program first enters its namespaces, the user namespace too. There the user
 * may have another number, so bubblewrap is told the real one. */
static void make_argv(const struct sandbox_plan *plan, const char *program, struct strlist *argv)
{
    if (!plan->attached.pod) {
        STRLIST_ADD(argv, plan->launcher, "--args", OPTIONS_FD_TEXT, "--", GUEST_PROGRAM_PATH);
        return;
    }
    STRLIST_ADD(argv, guest_programs[0].name, GUEST_MODE_JOIN);
    strlist_take(argv, text_format("%d", plan->attached.pod->namespaces));
    STRLIST_ADD(argv, program, plan->launcher, "--unshare-user", "--uid");
    strlist_take(argv, text_format("%u", (unsigned)getuid()));
    strlist_add(argv, "--gid");
    strlist_take(argv, text_format("%u", (unsigned)getgid()));
    STRLIST_ADD(argv, "--args", OPTIONS_FD_TEXT, "--share-net", "--", GUEST_PROGRAM_PATH,
                plan_shares_processes(plan) ? GUEST_MODE_IN_POD : NULL);
}

/* Gives the reading end of a pipe that holds the text, which must be short. */
static int pipe_text(const char *text, int *fd_out, struct tt_error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, "cannot make a pipe for bubblewrap");
    *fd_out = ends[0];
    AUTO_CLOSE int writer = ends[1];
    return fs_write_all(writer, text, strlen(text)) < 0 ? error_errno(error, "cannot write to a pipe") : 0;
}

/* `fds` are bubblewrap's descriptors, but for those that its options and git's configuration come on. */
static int spawn(const struct sandbox_plan *plan, int fds[BWRAP_GIT_CONFIG_FD + 1], int *options_fd_out,
                 struct process *out, struct tt_error *error)
{
    AUTO_FREE char *program = NULL;
    TRY(bwrap_find(plan->launcher, &program, error));
    AUTO_STRLIST struct strlist argv = {0};
    make_argv(plan, program, &argv);
    TRY(strlist_check(&argv, error));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot make a socket for bubblewrap");
    *options_fd_out = ends[0];
    AUTO_CLOSE int their_end = ends[1];
    fds[OPTIONS_FD] = their_end;
    AUTO_CLOSE int config_fd = -1;
    if (plan->git_config)
        TRY(pipe_text(plan->git_config, &config_fd, error));
    fds[BWRAP_GIT_CONFIG_FD] = config_fd;
    const struct process_options options = {.program = plan->attached.pod ? GUEST_PROGRAM_PATH : program,
                                            .argv = strlist_items(&argv),
                                            .env = (const char *const[]){NULL},
                                            .cwd = "/",
                                            .fds = fds,
                                            .fd_count = BWRAP_GIT_CONFIG_FD + 1};
    return process_start(&options, out, error);
}

/* Tells the init what to add to what bubblewrap builds. If it is gone, the closed socket shows that. */
static int send_setup(int socket_fd, const struct sandbox_plan *plan, struct tt_error *error)
{
    struct guest_setup setup = {.features = plan->settings.features |
                                            (plan->settings.emulates_root ? GUEST_EMULATE_ROOT : 0),
                                .kept_capabilities = bwrap_kept_capabilities(plan),
                                .has_image = plan->image_root != NULL,
                                .is_root = geteuid() == 0,
                                .opens_low_ports = bwrap_opens_low_ports(plan)};
    if (plan->image_root || plan_has_layered_workspace(plan))
        setup.features |= GUEST_OVERLAY;
    AUTO_BUFFER struct buffer masks = {0};
    if (setup.is_root && plan->attached.masks)
        TRY(sink_write(buffer_sink(&masks), plan->attached.masks->data, plan->attached.masks->size, error));
    else if (setup.is_root)
        TRY(mask_list_paths(plan, &masks, error));
    setup.masks_size = masks.size;
    bool sent = channel_send(socket_fd, &setup, sizeof setup, NULL, 0) == 0 &&
                channel_send(socket_fd, masks.data, masks.size, NULL, 0) == 0;
    if (sent || errno == EPIPE || errno == ECONNRESET)
        return 0;
    return error_errno(error, "cannot send the sandbox its setup");
}

/* Bubblewrap does nothing until it has all its options, so it is started first and loads while they are
 * worked out. Until then it is also safe to kill. */
static int start(const struct sandbox_plan *plan, struct backend_channel channel, struct process *out,
                 struct tt_error *error)
{
    if (!plan->launcher)
        return error_set(error, TT_INVALID, "the builder is empty; it must start with \"bwrap\"");
    const int *shared_fd = plan->attached.program_fd;
    AUTO_CLOSE int own_fd = shared_fd ? -1 : program_file_create(guest_programs, error);
    int init_fd = shared_fd ? *shared_fd : own_fd;
    TRY(init_fd);

    int fds[] = {-1,
                 -1,
                 channel.complaints_fd,
                 [GUEST_SOCKET_FD] = channel.init_fd,
                 [GUEST_PROGRAM_FD] = init_fd,
                 [GUEST_POD_FD] = plan->attached.pod ? plan->attached.pod->pidfd : -1,
                 [BWRAP_GIT_CONFIG_FD] = -1};
    /* In this order, so that a failure kills bubblewrap before it sees the end of its options. */
    AUTO_CLOSE int options_fd = -1;
    CLEANUP(process_end) struct process bwrap = PROCESS_INIT;
    if (!shared_fd && plan->attached.pod)
        TRY(program_file_fill(init_fd, guest_programs, error));
    TRY(spawn(plan, fds, &options_fd, &bwrap, error));
    if (!shared_fd && !plan->attached.pod)
        TRY(program_file_fill(init_fd, guest_programs, error));
    TRY(send_options(plan, options_fd, channel.adjustments, error));
    *out = (struct process){bwrap.pid, take_fd(&bwrap.pidfd)};
    /* Only now, so that root's search of /etc runs while bubblewrap builds the sandbox. */
    return send_setup(channel.supervisor_fd, plan, error);
}

static void explain(const char *complaint, struct tt_error *failure)
{
    diagnose_complaint(complaint, diagnose_examine_machine(), failure);
}

const struct backend bwrap_backend = {"bwrap",
                                      start,
                                      explain,
                                      bwrap_options_make,
                                      .remaps_paths = true,
                                      .protects_store = true,
                                      .isolates_network = true,
                                      .has_pid_namespace = true,
                                      .isolated = true};
