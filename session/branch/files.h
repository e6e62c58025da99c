/* Single files of a branch, by the paths that callers give. */
#pragma once

#include "base/new_file.h"
#include "session/branch/branch.h"

/* The path from the top of the workspace, which it cannot be itself. An absolute one is read as the commands
 * of that branch (NULL for main) see it. */
int files_relative_path(const struct tt_session *session, const char *branch, const char *given, char **out,
                        struct tt_error *error);

/* The same, but in a session with an image, a path outside the workspace is given as an absolute one. */
int files_locate(const struct tt_session *session, const char *branch, const char *given, char **out,
                 struct tt_error *error);
/* With an image, gives the absolute form of such a path if it is outside the workspace, or a link leads it
 * there; else NULL. */
int files_find_outside(struct branch *branch, const char *path, char **out, struct tt_error *error);

/* Returns 1 if commands run as a user of an image other than root, and so cannot pass over a file's mode. */
int files_modes_apply(const struct tt_session *session, struct tt_error *error);

/* Follows the links of such a path, which the policy must allow both as it is named and where it leads. */
int files_resolve(const struct branch *branch, int root_fd, const char *path, bool writing, char **real_out,
                  struct tt_error *error);

/* The rest take a path whose links were followed, and follow none themselves. */

/* Opens a regular file for reading. Returns its descriptor, or a negative code. */
int files_open(const struct branch *branch, int root_fd, const char *path, struct tt_error *error);
/* Whether a file can go there, and the mode that it keeps. With `modes_apply`, it cannot replace a read-only
 * one. Changes nothing. */
int files_check_writable(int root_fd, const char *path, bool modes_apply, mode_t *mode_out,
                         struct tt_error *error);
/* Writes it whole or not at all, making the folders above it. */
int files_write(int root_fd, const char *path, mode_t mode, int input_fd, struct temporary_name temporary,
                struct tt_error *error);

/* The error for a path that is not a regular file. */
int files_refuse_type(bool is_folder, struct tt_error *error);
