/* tasktrail: audited task sessions with a history archive.
 *
 * Conventions
 * - A function that can fail returns 0 or a negative tt_code, and describes the failure in `error`, which may
 *   be NULL. Its `out` argument is set only on success; one for a tt_value may be NULL, to drop the result.
 *   Any other NULL that is not given a meaning here is TT_INVALID.
 * - Arguments are borrowed for the call. Whatever comes back through `out` is the caller's, to be released
 *   with the _free function of its type, once no call uses it. Every _free function accepts NULL.
 * - A `branch` of NULL means "main". A REV is a checkpoint's name, "@SEQ", "@SEQ^" or "branch:NAME".
 * - An options struct starts with its own size, so that it can grow: initialise it with TT_OPTIONS_INIT.
 *   Zero is the default of every field, and a NULL pointer to options gives all the defaults. A field that is
 *   set but newer than the library is TT_UNSUPPORTED.
 * - Results are tt_value documents, whose fields are those of the JSON Schemas in schemas/json. Later
 *   versions may add fields, and error codes.
 * - Stores and sessions may be used from many threads at once, but not across fork(). Stop a call with a
 *   tt_cancel: never with longjmp or an exception. Only tt_session_exec lets its thread end: pthread_cancel
 *   takes effect after it, and pthread_exit in on_output cancels the command.
 * - The library never prints or exits, raises no SIGPIPE, and leaves signal handlers and the mask as they
 *   are. It reaps its own child processes, and no others. When memory runs out, though, libgit2 (for patches
 *   and reports) and libarchive (for bundles and images) can end the process. */
#ifndef TASKTRAIL_H
#define TASKTRAIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* tt_exec_options options = TT_OPTIONS_INIT(tt_exec_options); */
/* clang-format off */
#ifdef __cplusplus
extern "C++" template <typename type> inline type tt_options_init()
{
    type options = type();
    options.size = sizeof options;
    return options;
}
#define TT_OPTIONS_INIT(type) tt_options_init<type>()
#else
#define TT_OPTIONS_INIT(type) {.size = sizeof(type)}
#endif
/* clang-format on */

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, as a static string. */
const char *tt_version(void);

/* ---- Errors ---- */

typedef enum tt_code {
    TT_OK = 0,
    TT_INVALID = -1,     /* bad input */
    TT_NOT_FOUND = -2,   /* no such session, branch, step, file, ... */
    TT_EXISTS = -3,      /* the name is in use */
    TT_CLOSED = -4,      /* the session takes no new step */
    TT_CONFLICT = -5,    /* going on would overwrite someone's work */
    TT_DENIED = -6,      /* permissions or the policy forbid it */
    TT_SANDBOX = -7,     /* no sandbox can be started */
    TT_DAMAGED = -8,     /* stored data is not what was written */
    TT_UNSUPPORTED = -9, /* this version or this machine cannot do it */
    TT_SYSTEM = -10,     /* a system call or the database failed */
    TT_NO_MEMORY = -11,
    TT_CANCELLED = -12,
    TT_LIMIT = -13,    /* past a documented limit */
    TT_WITHHELD = -14, /* the bytes were left out of the session's bundle */
} tt_code;

typedef struct tt_error {
    int code;           /* a tt_code */
    int os_error;       /* the errno behind it, or 0 */
    char message[2040]; /* the cause and the remedy; may quote any bytes, so escape it for a terminal */
} tt_error;

/* The code's name as JSON errors give it, such as "not_found". A static string. */
const char *tt_code_name(int code);
/* The options that the message names, by index from 0; NULL past the last. Gives the place of one in the
 * message, and its size. It is spelled as on a command line, such as "--max-procs", for you to respell. */
const char *tt_error_option_at(const tt_error *error, size_t index, size_t *size_out);

/* ---- Results ---- */

/* An immutable JSON document. The readers accept NULL and values of another type, and then give NULL or zero,
 * so calls can be nested. What they return is borrowed from the document. */
typedef struct tt_value tt_value;

const tt_value *tt_value_get(const tt_value *object, const char *key);
const tt_value *tt_value_at(const tt_value *array, size_t index);
size_t tt_value_count(const tt_value *array);
/* True also of NULL, so of a field that is absent. */
bool tt_value_is_null(const tt_value *value);
bool tt_value_bool(const tt_value *value);
int64_t tt_value_integer(const tt_value *value);
/* Of an integer too. */
double tt_value_number(const tt_value *value);
/* UTF-8, NUL-terminated. Output may hold NULs, hence `size_out`, which may be NULL. */
const char *tt_value_string(const tt_value *value, size_t *size_out);
/* Compact JSON text, which the caller releases with free(). NULL if memory ran out. */
char *tt_value_to_json(const tt_value *value);
/* Only for a whole document, as given through `out`. */
void tt_value_free(tt_value *value);

/* Callbacks borrow their arguments, and run on the calling thread unless their type says otherwise. One of
 * these two that returns non-zero stops the call, which then fails with TT_CANCELLED. */
typedef int (*tt_item_fn)(void *context, const tt_value *item);
typedef int (*tt_write_fn)(void *context, const void *bytes, size_t size);

/* ---- Cancelling ---- */

typedef struct tt_cancel tt_cancel;

int tt_cancel_new(tt_cancel **out, tt_error *error);
/* Cancels the calls that were given it, now and later. Safe in a signal handler and from any thread. */
void tt_cancel_request(tt_cancel *cancel);
void tt_cancel_free(tt_cancel *cancel);
/* Gives it to the queries that this thread makes from now on: sessions, status, log, show, output, blame,
 * grep, sql, get, diff, patch, verify, export and report. They fail with TT_CANCELLED once it is requested.
 * Returns the one that was bound before. Bind another, or NULL for none, before freeing it. */
tt_cancel *tt_cancel_bind(tt_cancel *cancel);

/* ---- Stores ---- */

typedef struct tt_store tt_store;

/* Reports a long capture, copy, pull, check or removal, about ten times a second. `activity` is a word such
 * as "capturing" or "downloading"; it is NULL in a last call, which is made only if there were others. */
typedef void (*tt_progress_fn)(void *context, const char *activity, uint64_t files, uint64_t bytes);

typedef struct tt_store_options {
    size_t size;
    const char *path; /* default: $TASKTRAIL_STORE, else tasktrail in $XDG_STATE_HOME or ~/.local/state */
    tt_progress_fn on_progress;
    void *context;
    /* The tasktrail program, of this version, which supervises background steps. Default: the one installed
     * with the shared library, else the one on PATH. */
    const char *program;
    /* For a caller that runs many commands: keep so many of the branches last used ready for their next one,
     * each with a waiting sandbox (three idle processes) and its stat cache in memory. */
    size_t warm_branches;
    /* For a caller that is about to run just one command: where. Its sandbox then starts at once. */
    const char *exec_session;
    const char *exec_branch; /* default: main */
} tt_store_options;

/* The directory is created by the first call that needs it. Free the store after its sessions. */
int tt_store_open(const tt_store_options *options, tt_store **out, tt_error *error);
void tt_store_free(tt_store *store);
/* Absolute; borrowed from the store. */
const char *tt_store_path(const tt_store *store);

/* Gives {session, state, head, workspace, opened_at, steps, origin, id, trail_bytes, archive_bytes} for each
 * session, oldest first. The sizes are what it added to the store, which may since be shared with others. */
int tt_store_sessions(tt_store *store, tt_item_fn on_session, void *context, tt_error *error);

/* Runs one read-only SQL statement. The first item is the array of column names; each later one is a row. */
int tt_store_sql(tt_store *store, const char *query, tt_item_fn on_row, void *context, tt_error *error);

typedef struct tt_verify_options {
    size_t size;
    const char *session; /* default: all of them */
    const char *head;    /* the hash that the session's chain must end in */
    const char *key;     /* a PEM file: the Ed25519 public key that must have signed it */
} tt_verify_options;

/* Gives {ok, sessions, events, objects, signed_by, problems: [{session, seq, message}]}. Damage is a result,
 * not an error. */
int tt_store_verify(tt_store *store, const tt_verify_options *options, tt_value **out, tt_error *error);

typedef struct tt_grep_options {
    size_t size;
    const char *session; /* default: all of them */
    bool extended;       /* a POSIX extended regular expression, not a fixed string */
    bool ignore_case;
    const char *confined_to; /* only what that session's handle for this branch could reach */
} tt_grep_options;

/* Gives {session, seq, where, text, line, branch} for each line that matches, in commands, output and notes.
 * For a note, `seq` is null and `note` is its number. A very long line is cut to the part
 * around the match. */
int tt_store_grep(tt_store *store, const char *pattern, const tt_grep_options *options, tt_item_fn on_match,
                  void *context, tt_error *error);

typedef struct tt_import_options {
    size_t size;
    const char *name;    /* default: the name that it had; for a log, the file's */
    int64_t no_messages; /* nonzero: leave out a log's prompts, messages and reasoning */
} tt_import_options;

/* Adds a bundle or another tool's log as a closed session: all of it, once checked, or nothing. Gives
 * {session, format, commands, edits, head, added, warnings, sessions}; `added` is false if the store had it
 * already. A log of several runs becomes a session for each. */
int tt_store_import(tt_store *store, const char *path, const tt_import_options *options, tt_value **out,
                    tt_error *error);

/* Drops a closed session, leaving a record of its name and head. Gives {session, head}. */
int tt_store_delete(tt_store *store, const char *name, tt_value **out, tt_error *error);

/* Frees what no session refers to. Safe beside other calls, which wait for it. Gives {objects_removed,
 * folders_removed, images_removed, bytes_freed}. */
int tt_store_gc(tt_store *store, tt_value **out, tt_error *error);

typedef struct tt_gc_options {
    size_t size;
    bool images;     /* also remove the images that no open session uses */
    char padding[7]; /* unused */
} tt_gc_options;

int tt_store_gc_with(tt_store *store, const tt_gc_options *options, tt_value **out, tt_error *error);

typedef struct tt_pull_options {
    size_t size;
    tt_cancel *cancel;
} tt_pull_options;

/* Fetches and unpacks a container image. `ref` is a registry's NAME[:TAG] or NAME@sha256:HEX, oci:DIR[:TAG],
 * oci-archive:FILE or docker-archive:FILE. Gives {ref, digest, bytes}. */
int tt_store_pull(tt_store *store, const char *ref, const tt_pull_options *options, tt_value **out,
                  tt_error *error);

/* Gives the same for each reference in the store, and then, with a null `ref`, for each image without one. */
int tt_store_images(tt_store *store, tt_item_fn on_image, void *context, tt_error *error);

/* Starts a real sandbox, and gives {backends: [{name, usable, reason}], limits: [{name, usable, enforced_by,
 * reason}]}. */
int tt_doctor(tt_value **out, tt_error *error);

/* ---- Policies ---- */

/* The rules of a session, frozen when it opens. Not for use from two threads at once. */
typedef struct tt_policy tt_policy;

typedef enum tt_option_kind {
    TT_OPTION_TEXT,
    TT_OPTION_DURATION, /* "90", "1.5s", "250ms", "10m", "2h" */
    TT_OPTION_SIZE,     /* "4096", "64K", "64M", "1G" */
    TT_OPTION_LIST,     /* each setting adds a value */
    TT_OPTION_MAP,      /* each setting adds a "KEY=VALUE" */
    TT_OPTION_INTEGER,  /* "64" */
    TT_OPTION_FLAG,     /* "true", "false" */
} tt_option_kind;

typedef struct tt_policy_option {
    const char *name; /* as in JSON: "command_limit" */
    tt_option_kind kind;
    const char *placeholder; /* what help calls its value: "T"; "" for a flag */
    const char *help;
    bool reaches_host;          /* it gives commands files, variables or the network of the host */
    const char *const *choices; /* all its values, ending in NULL; or NULL */
} tt_policy_option;

/* Describes the options, by index from 0; NULL past the last. Static data. */
const tt_policy_option *tt_policy_option_at(size_t index);
/* The JSON Schema of a policy file. An option that names a path of the host has the format "host-path". */
int tt_policy_schema(tt_value **out, tt_error *error);

int tt_policy_new(tt_policy **out, tt_error *error);
int tt_policy_set(tt_policy *policy, const char *name, const char *value, tt_error *error);
/* Applies the options in a JSON file. */
int tt_policy_load(tt_policy *policy, const char *path, tt_error *error);
void tt_policy_free(tt_policy *policy);

/* ---- Sessions ---- */

typedef struct tt_session tt_session;

typedef struct tt_open_options {
    size_t size;
    const char *workspace; /* default: the current directory */
    const tt_policy *policy;
} tt_open_options;

/* Starts a session: freezes the policy and captures the checkpoint "base". */
int tt_session_open(tt_store *store, const char *name, const tt_open_options *options, tt_session **out,
                    tt_error *error);
/* Finds an existing session, open or closed. */
int tt_session_find(tt_store *store, const char *name, tt_session **out, tt_error *error);
/* The same, for someone who may know only one branch: its own steps and checkpoints, and its ancestors' up to
 * the fork. A NULL `branch` then means that one in every call, and no error names anything beyond it. The
 * handle can exec (no trials), wait, cancel, show, output, put, get, checkpoint, restore and diff; other
 * calls are TT_DENIED. A checkpoint whose name is in use beyond its reach is stored as NAME.on.BRANCH. */
int tt_session_find_confined(tt_store *store, const char *name, const char *branch, tt_session **out,
                             tt_error *error);
/* Releases the handle. The session itself stays as it is. */
void tt_session_free(tt_session *session);

/* Gives the status, whose `binding` and `notice` describe `branch`. */
int tt_session_status(tt_session *session, const char *branch, tt_value **out, tt_error *error);

typedef struct tt_close_options {
    size_t size;
    const char *report_dir; /* default: a folder in the store */
    const char *sign; /* a PEM file: an Ed25519 private key to sign the head with, also of a closed session */
} tt_close_options;

/* Ends running commands, seals the chain and writes the reports. Gives {session, head, report_dir}. */
int tt_session_close(tt_session *session, const tt_close_options *options, tt_value **out, tt_error *error);

/* ---- Commands ---- */

typedef enum tt_stream {
    TT_STDOUT = 1,
    TT_STDERR = 2,
} tt_stream;

/* Receives a command's output as it is written, with secrets masked. Not called for a background step. The
 * step does not wait for one that stalls, so it may be called after the step's end; a cancel can drop that
 * backlog. */
typedef void (*tt_output_fn)(void *context, int64_t seq, tt_stream stream, const void *bytes, size_t size);

/* Bytes for the library to read: from memory if `bytes` is set, else from the file `path`, else from `fd`,
 * which is left open. So one that is all zero means descriptor 0; for no bytes, give "". */
typedef struct tt_input {
    const void *bytes;
    size_t size;
    const char *path;
    int fd;
} tt_input;

/* Collects what a lease handler prints, up to 1 MiB. It lasts until the handler returns. */
typedef struct tt_lease_reply tt_lease_reply;

/* Answers one call of ic-code that the lease allows, and returns its exit code. `argv` ends in NULL. Each
 * call has a thread of its own. If the lease or the command ends first, the handler is abandoned: it is left
 * to return by itself, perhaps after tt_session_exec has, so its context must outlive it. */
typedef int (*tt_lease_fn)(void *context, const char *const *argv, tt_lease_reply *reply);

void tt_lease_reply_write(tt_lease_reply *reply, const void *bytes, size_t size);
/* Whether no one waits for the reply any longer. */
bool tt_lease_reply_is_abandoned(const tt_lease_reply *reply);

#define TT_COMMAND_MAX_BYTES (16 << 20)

typedef struct tt_exec_options {
    size_t size;
    const char *branch;
    const char *command;       /* text for bash, up to TT_COMMAND_MAX_BYTES; or */
    const char *const *argv;   /* a program and its arguments, ending in NULL */
    int64_t timeout_ns;        /* default: only the policy's limits */
    const char *cwd;           /* inside the sandbox; a relative one starts at the workspace */
    const char *const *env;    /* "KEY=VALUE", ending in NULL */
    const char *const *labels; /* likewise */
    const tt_input *input;     /* its standard input; default: none */
    tt_output_fn on_output;
    void *context;
    tt_cancel *cancel;
    bool merge_stderr;
    bool background; /* give the running step at once, and leave it to a process of its own */

    bool trial;          /* run on a throw-away copy of the branch; or of */
    const char *rev;     /* this REV, */
    const char *overlay; /* with this directory's files laid over it */

    const char *lease;         /* the name of a lease of the branch */
    tt_lease_fn on_lease_call; /* answers its calls, in place of its handler program */
    void *lease_context;
    const char *lease_token; /* with neither, the caller's own broker's; default: $TASKTRAIL_LEASE_TOKEN */

    const char *user;  /* of the image, as USER[:GROUP]; default: its USER */
    const char *shell; /* a name: commands with the same one share their directory, variables and functions */
} tt_exec_options;

/* Runs a command and gives its step. Whatever was recorded is a success here, also a timeout, a refusal or a
 * cancelled command: read the step's `outcome`. */
int tt_session_exec(tt_session *session, const tt_exec_options *options, tt_value **out, tt_error *error);

typedef struct tt_wait_options {
    size_t size;
    int64_t timeout_ns; /* after which the step is given as it is, running */
    tt_cancel *cancel;  /* ends the wait, not the step */
} tt_wait_options;

/* Gives the step once it has ended. Any process may wait for any step. */
int tt_session_wait(tt_session *session, int64_t seq, const tt_wait_options *options, tt_value **out,
                    tt_error *error);
/* The same, after ending it as at its time limit, if it still runs. */
int tt_session_cancel(tt_session *session, int64_t seq, const tt_wait_options *options, tt_value **out,
                      tt_error *error);

/* What the program of tt_store_options must call, before it starts any thread, when this is its one argument.
 * It forks; each of the two processes should exit when it returns. */
#define TT_SUPERVISE_ARGUMENT "--supervise-background-step"
int tt_supervise(tt_cancel *cancel, tt_error *error);

/* Opens a session, runs one command and closes it. A NULL `name` is generated. Gives the step. */
int tt_store_run(tt_store *store, const char *name, const tt_open_options *open_options,
                 const tt_exec_options *exec_options, tt_value **out, tt_error *error);

/* ---- Trees ---- */

/* Names the branch's present tree. Gives {name, tree}. */
int tt_session_checkpoint(tt_session *session, const char *branch, const char *name, tt_value **out,
                          tt_error *error);

/* Makes a candidate from the REV `from` (NULL: "base"). Gives {name, path, scratch, tree}. */
int tt_session_branch(tt_session *session, const char *name, const char *from, tt_value **out,
                      tt_error *error);

typedef struct tt_restore_options {
    size_t size;
    const char *branch;
    bool with_git;   /* on main: also put back each recorded .git */
    char padding[7]; /* unused */
} tt_restore_options;

/* Makes a branch equal to a REV. Gives the step. */
int tt_session_restore(tt_session *session, const char *rev, const tt_restore_options *options,
                       tt_value **out, tt_error *error);

typedef struct tt_promote_options {
    size_t size;
    bool force;      /* make main's files equal to the candidate's, where there would be a TT_CONFLICT */
    bool with_git;   /* also add its commits, and fast-forward its branches */
    char padding[6]; /* unused */
    int64_t all;     /* nonzero: also ignored and volatile files */
} tt_promote_options;

/* Applies a candidate's source changes to main. Gives the step. */
int tt_session_promote(tt_session *session, const char *candidate, const tt_promote_options *options,
                       tt_value **out, tt_error *error);

typedef struct tt_diff_options {
    size_t size;
    const char *const *paths; /* only those that these globs match; ends in NULL */
    tt_write_fn on_patch;     /* gets the changes as a patch for `git apply` */
    void *context;
    bool all;        /* also ignored and volatile files */
    char padding[7]; /* unused */
} tt_diff_options;

/* Gives {changes, left_out}: the source changes between two REVs, and how many others there are. */
int tt_session_compare(tt_session *session, const char *from, const char *to, const tt_diff_options *options,
                       tt_value **out, tt_error *error);
/* The same with no options, and with only `on_patch`. */
int tt_session_diff(tt_session *session, const char *from, const char *to, tt_value **out, tt_error *error);
int tt_session_patch(tt_session *session, const char *from, const char *to, tt_write_fn on_bytes,
                     void *context, tt_error *error);

/* Writes a recorded tree into a new or an empty directory, also from a closed session. Gives {session, rev,
 * tree, path, withheld}. */
int tt_session_extract(tt_session *session, const char *rev, const char *directory, tt_value **out,
                       tt_error *error);

/* Writes one file of a branch, making its folders; an empty one for a NULL `input`. Gives the step. */
int tt_session_put(tt_session *session, const char *branch, const char *path, const tt_input *input,
                   tt_value **out, tt_error *error);

typedef struct tt_get_options {
    size_t size;
    const char *branch;
    const char *rev; /* default: the branch as it is now */
    uint64_t offset;
    uint64_t length; /* default: to the end */
} tt_get_options;

/* Reads one file. */
int tt_session_get(tt_session *session, const char *path, const tt_get_options *options, tt_write_fn on_bytes,
                   void *context, tt_error *error);

/* ---- Mounts ---- */

typedef struct tt_mount_options {
    size_t size;
    const char *branch;
    const char *source;         /* a checkpoint's name, or a directory */
    const char *target;         /* default: the kind's own */
    bool baseline;              /* for "skill": an empty folder in its place */
    const char *const *include; /* for "history": other branches to show, ending in NULL */
} tt_mount_options;

/* Shows something to a branch's commands, read-only. `kind` is "checkpoint", "evidence", "behavior",
 * "history", "client" or "skill". Gives {kind, target, tree, branch}, with `phase` and `namespace` for a
 * history and `left_out` for a skill. */
int tt_session_mount(tt_session *session, const char *kind, const tt_mount_options *options, tt_value **out,
                     tt_error *error);
/* Gives {branch, target}. */
int tt_session_unmount(tt_session *session, const char *branch, const char *target, tt_value **out,
                       tt_error *error);

/* Switches a branch's network off, which ends its connections, or on again as far as the policy allows. Gives
 * {branch, state, has_network}. */
int tt_session_network(tt_session *session, const char *branch, bool on, tt_value **out, tt_error *error);

/* Adds the orchestrator's own record to a branch's history. `kind` is any name. Gives {session, branch, n,
 * kind, text, at}, where `n` numbers the session's notes from 1. */
int tt_session_note(tt_session *session, const char *branch, const char *kind, const char *text,
                    tt_value **out, tt_error *error);

/* ---- Leases ---- */

typedef struct tt_lease_options {
    size_t size;
    const char *branch;
    int64_t ttl_ns;      /* required; counted from now */
    int64_t max_calls;   /* default: no limit */
    const char *handler; /* a program on the host */
} tt_lease_options;

/* Both give {name, branch, ttl, expires_at, max_calls, handler, revoked, calls}. */
int tt_session_lease_grant(tt_session *session, const char *name, const tt_lease_options *options,
                           tt_value **out, tt_error *error);
/* Acts at once, also on a command that is running: calls under way are ended, and later ones refused. */
int tt_session_lease_revoke(tt_session *session, const char *name, tt_value **out, tt_error *error);

/* ---- Candidate search ---- */

typedef struct tt_search_options {
    size_t size;
    /* Gets a candidate whenever it changes, as the result lists it and with {session, phases, commands,
     * commands_run, state}. The state is "waiting", "working", "captured", "checking", "scoring", "done" or
     * "final_check". */
    tt_item_fn on_update;
    void *context;
    tt_cancel *cancel;
    const char *plan_text; /* the plan as JSON; `plan_path` is then the folder where its paths start */
} tt_search_options;

/* Runs the plan in a JSON file. Gives {session, winner, promoted, candidates, final_check} and what closing
 * it gives; having no winner is a result, not an error. A bad plan creates nothing; after any later failure,
 * or TT_CANCELLED, the session is closed. */
int tt_store_search(tt_store *store, const char *plan_path, const tt_search_options *options, tt_value **out,
                    tt_error *error);

/* ---- Tool-call scoring ---- */

typedef struct tt_score_options {
    size_t size;
    const char *name;        /* of the session; default: a generated one */
    const char *runner;      /* text for bash; default: a program that builds the request's URL */
    int64_t timeout_ns;      /* for each row; default: 5 s */
    int64_t jobs;            /* rows that run at once; default: one a core, from 4 to 16 */
    const tt_policy *policy; /* `memory` is 512M and `max_output` 10K, unless it sets them */
    /* Gets {session, ok, tool_error, timeout, arg_error, total} so far, at most ten times a second. */
    tt_item_fn on_update;
    void *context;
    tt_cancel *cancel;
} tt_score_options;

/* Checks predicted tool calls, as JSON Lines or a JSON list, against an OpenAPI 3 file, and runs those that
 * fit as trials. Gives {ok, tool_error, timeout, arg_error, total, session, rows, unnamed_operations}; a bad
 * row is a result, not an error. A bad spec creates nothing; after any later failure, or TT_CANCELLED, the
 * session is closed. */
int tt_store_score(tt_store *store, const tt_input *predictions, const char *spec_path,
                   const tt_score_options *options, tt_value **out, tt_error *error);

/* ---- Reading the trail ---- */

typedef struct tt_log_options {
    size_t size;
    const char *branch;        /* default: all of them */
    int64_t after;             /* only steps with a higher seq */
    int64_t limit;             /* at most so many */
    bool failed;               /* only steps that ended, and not with exit code 0 */
    const char *const *paths;  /* only steps that changed a path which these globs match; ends in NULL */
    const char *const *labels; /* only steps with each of these "KEY=VALUE"; ends in NULL */
    const char *since;         /* an ISO 8601 date or time (local, unless it has a zone), or a duration ago */
    /* While it follows: called whenever all is given and it is about to wait, several times a second. A
     * non-zero result stops the call. May be NULL. */
    int (*on_wait)(void *context);
    bool follow;     /* give only steps that have ended, and wait for more until the session is closed */
    char padding[7]; /* unused */
    const char *ran; /* only steps that started a program with this last name */
    const char *const
        *reads;       /* only steps that read a path which these globs match, or tried to; ends in NULL */
    const char *host; /* only steps that tried to connect to this name or address */
} tt_log_options;

/* Gives the steps in order, without the text of their output. Those that it waits for come as they end. */
int tt_session_log(tt_session *session, const tt_log_options *options, tt_item_fn on_step, void *context,
                   tt_error *error);

/* Gives {seq, branch, kind, change, command, path, started_at} for each step, trials aside, that changed the
 * file, or a file in the folder. A NULL `branch` means all of them. */
int tt_session_blame(tt_session *session, const char *branch, const char *path, tt_item_fn on_step,
                     void *context, tt_error *error);

typedef struct tt_blame_options {
    size_t size;
    const char *branch;
    int64_t first; /* lines count from 1; default: the first */
    int64_t last;  /* default: the last */
} tt_blame_options;

/* Gives {line, seq, via, text} for each line of a text file in the branch's last recorded tree. `seq` is the
 * step that last changed it, traced through promotions and restores; null for a line of "base". */
int tt_session_blame_lines(tt_session *session, const char *path, const tt_blame_options *options,
                           tt_item_fn on_line, void *context, tt_error *error);

/* Gives one step. */
int tt_session_show(tt_session *session, int64_t seq, tt_value **out, tt_error *error);

/* Gives {programs, connections, writes, reads, left_out, withheld}: what a command did inside. A list that
 * was not recorded is null. */
int tt_session_trace(tt_session *session, int64_t seq, tt_value **out, tt_error *error);

typedef struct tt_output_options {
    size_t size;
    tt_stream stream; /* default: TT_STDOUT */
    uint64_t offset;
    uint64_t length; /* default: to the end */
} tt_output_options;

/* Reads a step's stored output; of a running step, what it has written so far. */
int tt_session_output(tt_session *session, int64_t seq, const tt_output_options *options,
                      tt_write_fn on_bytes, void *context, tt_error *error);

/* Writes the session to a file, which appears whole or not at all. A bundle needs every step to have ended.
 * `format` is "bundle" (for NULL too), "native" or "atif". Gives {session, format, path, bytes, head,
 * withheld, withheld_steps, warnings}: the bytes of secret and credential files are left out. */
int tt_session_export(tt_session *session, const char *format, const char *path, tt_value **out,
                      tt_error *error);

typedef struct tt_export_options {
    size_t size;
    bool with_secrets; /* withhold nothing */
    const char *format;
    const char *path;
} tt_export_options;

int tt_session_export_with(tt_session *session, const tt_export_options *options, tt_value **out,
                           tt_error *error);

/* Writes the session as one self-contained HTML page, which appears whole or not at all. Gives {session,
 * path, bytes, intact, withheld, withheld_steps, warnings, sessions}: damage is shown in the page, and is no
 * error. */
int tt_session_report(tt_session *session, const char *path, tt_value **out, tt_error *error);

typedef struct tt_report_options {
    size_t size;
    bool with_secrets; /* show the contents of secret and credential files too */
    const char *path;
} tt_report_options;

int tt_session_report_with(tt_session *session, const tt_report_options *options, tt_value **out,
                           tt_error *error);

/* The same for a list of names that ends in NULL. The page of several sessions starts with a table that
 * compares them. It then gives {path, bytes, intact, withheld, warnings, sessions: [{session, intact, patch,
 * withheld, withheld_steps}]}, where sessions that ended in the same patch have the same `patch`. */
int tt_store_report(tt_store *store, const char *const *sessions, const tt_report_options *options,
                    tt_value **out, tt_error *error);

/* ---- Replay ---- */

typedef struct tt_replay_options {
    size_t size;
    const char *name;        /* of the new session; default: a new one */
    const char *workspace;   /* to start from a copy of, in place of "base"; an imported log needs it */
    const tt_policy *policy; /* laid over the recorded one; only this can grant a reach into the host */
    int64_t until;           /* the last step to replay */
    bool keep_going;         /* past a divergence */
    bool strict;             /* compare output too */
    bool keep_open;          /* leave the new session open */
    tt_item_fn on_step;      /* gets {seq, total, kind, command, differs} after each step */
    void *context;
    tt_cancel *cancel;
} tt_replay_options;

/* Runs the steps again in a new session, touching no workspace. Gives {session, source, state, steps,
 * matched, uncompared, total, verdict, submission, first_divergence, divergences, withheld, warnings}; a
 * divergence is a result, not an error. */
int tt_session_replay(tt_session *session, const tt_replay_options *options, tt_value **out, tt_error *error);

/* ---- Bisection ---- */

typedef struct tt_bisect_options {
    size_t size;
    const char *branch;
    const char *command;     /* text for bash; or */
    const char *const *argv; /* a program and its arguments, ending in NULL */
    const char *cwd;
    const char *overlay;     /* a directory whose files are laid over each tree */
    int64_t timeout_ns;      /* for each trial; a timeout is a failure */
    int64_t repeat;          /* trials of each tree, all of which must pass; default: 1 */
    const char *name;        /* of the new session; default: a new one */
    const tt_policy *policy; /* as for a replay */
    tt_item_fn on_trial; /* gets {trial, seq, passed, outcome, exit_code, signal, wall_seconds} after each */
    void *context;
    tt_cancel *cancel;
} tt_bisect_options;

/* Finds the step after which a command starts to fail, by trials of the branch's recorded trees. They run in
 * a new session, which ends closed. Gives {seq, trials, verdict, step, origin, failure, session, source,
 * branch, trees, withheld, warnings}; `seq` is null if the first tree fails or the last passes. */
int tt_session_bisect(tt_session *session, const tt_bisect_options *options, tt_value **out, tt_error *error);

#ifdef __cplusplus
}
#endif

#endif
