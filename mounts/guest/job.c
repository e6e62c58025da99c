/* Receiving the command, and starting its first process. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "mounts/guest/calls.h"
#include "mounts/guest/channel.h"
#include "mounts/guest/guest.h"
#include "mounts/guest/shell_status.h"

/* Makes an array of the `count` strings at `*next`, and moves past them. */
static char **split_strings(char **next, size_t count)
{
    char **items = calloc(count + 1, sizeof *items);
    if (!items)
        guest_die("cannot hold the command");
    for (size_t i = 0; i < count; i++) {
        items[i] = *next;
        *next += strlen(*next) + 1;
    }
    return items;
}

static void fill_slots(struct job *job, uint64_t slots, const int *fds)
{
    for (unsigned slot = 0; slot < GUEST_SLOT_COUNT; slot++)
        if (slots & (1U << slot))
            job->fds[slot] = *fds++;
}

static bool receive(int socket_fd, struct job *job)
{
    int fds[GUEST_SLOT_COUNT];
    if (channel_receive(socket_fd, &job->request, sizeof job->request, fds, GUEST_SLOT_COUNT) < 0)
        return false;
    fill_slots(job, job->request.slots, fds);

    AUTO_FREE char *strings = malloc(job->request.strings_size);
    if (!strings)
        guest_die("cannot hold the command");
    if (channel_receive(socket_fd, strings, job->request.strings_size, NULL, 0) < 0)
        return false;
    char *next = strings + strlen(strings) + 1;
    job->argv = split_strings(&next, job->request.argument_count);
    job->env = split_strings(&next, job->request.variable_count);
    job->strings = TAKE(strings);
    job->hides_title &= job->request.is_bash != 0;
    return true;
}

/* An empty slot leaves what the init has: /dev/null, for stdin. */
static bool place(int fd, int number)
{
    return fd < 0 || dup2(fd, number) == number;
}

/* For an image without bash. The words are those of run/request.c; BusyBox goes by the first. */
static void exec_sh(const struct job *job)
{
    char **argv = job->argv;
    argv[0] += strlen("ba");
    argv[job->request.argument_count - 1] += strlen("ba");
    static char loader[] = GUEST_TEXT_LOADER_OF_SH;
    if (job->fds[GUEST_SLOT_TEXT] >= 0)
        argv[job->request.argument_count - 2] = loader;
    execv("/bin/sh", argv);
}

static _Noreturn void become_command(const struct job *job, int init_fd)
{
    if (!place(job->fds[GUEST_SLOT_STDERR], STDERR_FILENO) ||
        !place(job->fds[GUEST_SLOT_STDOUT], STDOUT_FILENO) ||
        !place(job->fds[GUEST_SLOT_STDIN], STDIN_FILENO) ||
        !place(job->fds[GUEST_SLOT_TEXT], GUEST_TEXT_FD)) {
        guest_complain("cannot set up the command's process", strerrordesc_np(errno));
        _exit(SHELL_CANNOT_RUN);
    }

    environ = job->env;
    /* One that stops at its exec can get that far before the start. */
    char start = 0;
    if (!(job->hides_title && title_prepare(job)) && read(init_fd, &start, 1) != 1)
        _exit(EXIT_SUCCESS);
    if (job->request.is_bash) {
        execv("/bin/bash", job->argv);
        execv("/usr/bin/bash", job->argv);
        if (job->setup && job->setup->has_image) {
            execvp(job->argv[0], job->argv);
            exec_sh(job);
        }
    }
    execvp(job->argv[0], job->argv);
    bool missing = errno == ENOENT || errno == ENOTDIR;
    bool searched = !strchr(job->argv[0], '/');
    guest_complain(job->argv[0], missing && searched ? "command not found" : strerrordesc_np(errno));
    _exit(missing ? SHELL_NOT_FOUND : SHELL_CANNOT_RUN);
}

static _Noreturn void refuse(int init_fd, enum guest_event event, int os_error)
{
    (void)channel_send(init_fd, &(struct guest_report){(int32_t)event, os_error}, sizeof(struct guest_report),
                       NULL, 0);
    _exit(EXIT_FAILURE);
}

/* In the child, since the init must stay free of all these. */
static void confine(const struct job *job, int init_fd)
{
    sigset_t none;
    sigemptyset(&none);
    if (close(GUEST_SOCKET_FD) < 0 || setsid() < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        refuse(init_fd, GUEST_NO_FORK, errno);
    AUTO_CLOSE int listener_fd = -1;
    int code = job->landlock ? landlock_enter(job->landlock) : 0;
    if (code >= 0 && job->setup)
        code = calls_install(job->setup->features, &listener_fd);
    if (code < 0)
        refuse(init_fd, GUEST_NO_FILTER, -code);
    const struct guest_report ready = {GUEST_READY};
    if (channel_send(init_fd, &ready, sizeof ready, &listener_fd, listener_fd >= 0) < 0)
        _exit(EXIT_FAILURE);
}

static _Noreturn void await_command(struct job *job, int init_fd)
{
    confine(job, init_fd);
    if (!receive(init_fd, job))
        _exit(EXIT_SUCCESS);
    if (chdir(job->strings) < 0)
        refuse(init_fd, GUEST_BAD_CWD, errno);
    enum guest_event event = limit_apply(job);
    if (event != GUEST_READY)
        refuse(init_fd, event, errno);
    become_command(job, init_fd);
}

void job_prepare(struct job *job)
{
    job->listener_fd = job->first_fd = -1;
    for (int slot = 0; slot < GUEST_SLOT_COUNT; slot++)
        job->fds[slot] = -1;
    job->hides_title = title_can_be_hidden();
    int ends[2] = {-1, -1};
    job->first = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (job->first < 0)
        job->refusal = (struct guest_report){GUEST_NO_FORK, errno};
    cleanup_close(&ends[job->first == 0 ? 0 : 1]);
    if (job->first == 0)
        await_command(job, ends[1]);
    job->first_fd = ends[0];
    if (job->first > 0)
        (void)channel_receive(job->first_fd, &job->refusal, sizeof job->refusal, &job->listener_fd, 1);
}

/* If the process is gone, that is the reaper's to describe. */
static void pass_on(struct job *job)
{
    struct guest_request request = job->request;
    request.slots &= (1U << GUEST_SLOT_HOLD) - 1;
    int fds[GUEST_SLOT_HOLD];
    size_t count = 0;
    for (int slot = 0; slot < GUEST_SLOT_HOLD; slot++)
        if (job->fds[slot] >= 0)
            fds[count++] = take_fd(&job->fds[slot]);
    /* Another command of the pod may have stopped it. */
    (void)kill(job->first, SIGCONT);
    if (channel_send(job->first_fd, &request, sizeof request, fds, count) == 0)
        (void)channel_send(job->first_fd, job->strings, request.strings_size, NULL, 0);
    while (count > 0)
        close(fds[--count]);
}

bool job_receive(struct job *job)
{
    bool is_there = job->refusal.event == GUEST_READY;
    struct pollfd news[] = {{GUEST_SOCKET_FD, POLLIN}, {is_there ? job->first_fd : -1, POLLIN}};
    if (TEMP_FAILURE_RETRY(poll(news, COUNT_OF(news), -1)) <= 0 || !news[0].revents ||
        !receive(GUEST_SOCKET_FD, job))
        return false;
    if (is_there)
        pass_on(job);
    int fds[GUEST_SLOT_COUNT];
    if (channel_receive(GUEST_SOCKET_FD, &job->start, sizeof job->start, fds, GUEST_SLOT_COUNT) < 0)
        return false;
    fill_slots(job, job->start.slots, fds);
    return true;
}

void job_start(const struct job *job)
{
    (void)channel_send(job->first_fd, "", 1, NULL, 0);
}

bool job_was_refused(struct job *job)
{
    return recv(job->first_fd, &job->refusal, sizeof job->refusal, MSG_DONTWAIT) == sizeof job->refusal;
}

void job_free(struct job *job)
{
    for (int slot = 0; slot < GUEST_SLOT_COUNT; slot++)
        cleanup_close(&job->fds[slot]);
    cleanup_close(&job->listener_fd);
    cleanup_close(&job->first_fd);
    if (job->first > 0 && kill(job->first, SIGKILL) == 0)
        (void)waitpid(job->first, NULL, 0);
    free(job->strings);
    free(job->argv);
    free(job->env);
}
