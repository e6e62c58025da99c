/* Keeping a shell's text out of /proc/PID/cmdline, where `pgrep -f` and `pkill -f` would match it.
 *
 * The shell gets its text with -c as usual, so that it behaves as usual. But if the last byte of a process's
 * arguments is not NUL, Linux takes it that setproctitle() was used, and shows only the first argument. So
 * the last argument is passed without its last character, the shell is stopped at its exec, and the init
 * writes that character over the NUL. An empty first entry in the environment, which shells skip, then ends
 * the string. Where ptrace is forbidden, the text stays visible. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>

#include "mounts/guest/guest.h"

/* The address after the process's arguments, or 0. */
static unsigned long find_arguments_end(pid_t pid)
{
    enum {
        FIELDS_FROM_NAME_TO_ARG_END = 47
    };
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/stat", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[2048] = "";
    const char *field = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    for (int i = 0; i < FIELDS_FROM_NAME_TO_ARG_END && field; i++)
        field = strchr(field + 1, ' ');
    return field ? strtoul(field, NULL, 10) : 0;
}

bool title_can_be_hidden(void)
{
    return find_arguments_end(getpid()) != 0;
}

static char *last_character(const struct job *job)
{
    char *argument = job->argv[job->request.argument_count - 1];
    return argument + strlen(argument) - 1;
}

bool title_prepare(const struct job *job)
{
    size_t count = job->request.variable_count;
    char **env = calloc(count + 2, sizeof *env);
    if (!env || ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0) {
        free(env);
        return false;
    }
    char *last = last_character(job);
    *last = '\0';
    env[0] = last;
    memcpy(env + 1, job->env, count * sizeof *env);
    environ = env;
    return true;
}

bool title_finish(pid_t shell, int stop_signal, const struct job *job)
{
    if (stop_signal != SIGTRAP) {
        (void)ptrace(PTRACE_CONT, shell, NULL, (long)stop_signal);
        return false;
    }
    union {
        long word;
        char bytes[sizeof(long)];
    } tail;
    unsigned long address = find_arguments_end(shell) - sizeof tail;
    errno = 0;
    tail.word = ptrace(PTRACE_PEEKDATA, shell, address, NULL);
    tail.bytes[sizeof tail - 1] = *last_character(job);
    if (errno == 0)
        (void)ptrace(PTRACE_POKEDATA, shell, address, tail.word);
    (void)ptrace(PTRACE_DETACH, shell, NULL, NULL);
    return true;
}
