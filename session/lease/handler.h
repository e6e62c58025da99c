/* Running a lease's handler on the host: a program, or the caller's function. */
#pragma once

#include "base/buffer.h"
#include "base/strlist.h"

struct handler {
    const char *program;
    tt_lease_fn function; /* takes precedence */
    void *context;
    struct strlist env; /* the program's */
};

static inline bool handler_is_set(const struct handler *handler)
{
    return handler->program || handler->function;
}

struct handler_watch {
    int stop_fd;                         /* readable once the command has ended */
    const char *(*check)(void *context); /* asked now and then; a reason ends the call */
    void *context;
};

struct handler_result {
    int returncode;
    struct buffer output;  /* stdout and stderr together; a little more than a reply holds, at most */
    const char *cut_short; /* why it did not finish, or NULL */
};

/* Whatever goes wrong is told in the result. A program that is cut short is killed,
 * with its process group. */
void handler_run(const struct handler *handler, const char *const *argv, struct handler_watch watch,
                 struct handler_result *out);
void handler_result_free(struct handler_result *result);
