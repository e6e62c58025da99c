/* Reading and checking the trail. */
#include <stdio.h>
#include <string.h>

#include "base/units.h"
#include "ops/handler.h"

static const struct op_param param_any_branch = {
    "branch", OP_TEXT, 0, "NAME", "Only this branch (default: all of them)", 'b'};
static const struct op_param param_any_session = {"session", OP_TEXT, OP_POSITIONAL, "SESSION",
                                                  "Only this one (default: all)"};

static int handle_log(struct op_job *job, struct tt_error *error)
{
    bool none = job_asks_for_none(job, "limit");
    AUTO_STRLIST struct strlist paths = {0};
    AUTO_STRLIST struct strlist labels = {0};
    AUTO_STRLIST struct strlist reads = {0};
    TRY(job_strings(job, "read", &reads, error));
    TRY(job_strings(job, "path", &paths, error));
    TRY(job_strings(job, "label", &labels, error));
    tt_log_options options = {sizeof options,
                              .branch = job_text(job, "branch"),
                              .after = job_count(job, "after"),
                              .limit = none ? 1 : job_count(job, "limit"),
                              .paths = paths.count > 0 ? strlist_items(&paths) : NULL,
                              .labels = labels.count > 0 ? strlist_items(&labels) : NULL,
                              .since = job_text(job, "since"),
                              .failed = job_flag(job, "failed"),
                              .ran = job_text(job, "ran"),
                              .host = job_text(job, "host"),
                              .reads = reads.count > 0 ? strlist_items(&reads) : NULL,
                              .on_wait = job_flush_items,
                              .follow = job_flag(job, "follow") && !none};
    return tt_session_log(job->session, &options, none ? job_drop_item : job_give_item, job, error);
}

const struct op op_log = {
    .name = "log",
    .summary = "List a session's steps, in order",
    .details = "A step is listed if it passes every filter. FILES counts the files that it added (+), "
               "modified (~) and deleted (-). With --follow and --json, each step is a line of its own.",
    .example = "tasktrail log fix\ntasktrail log fix --failed --since 10m\ntasktrail log fix --path "
               "'tests/**' -b A --limit 5\ntasktrail log fix --follow --limit 1",
    .params = OP_PARAMS(
        &op_param_session, &param_any_branch,
        OP_PARAM("failed", OP_FLAG, 0, NULL, "Only steps that ended, and not with exit code 0"),
        OP_PARAM("path", OP_LIST, 0, "GLOB", "Only steps that changed a path which one of these matches"),
        OP_PARAM("ran", OP_TEXT, 0, "NAME", "Only steps that started a program of this name"),
        OP_PARAM("host", OP_TEXT, 0, "NAME", "Only steps that tried to connect to this name or address"),
        OP_PARAM("read", OP_LIST, 0, "GLOB",
                 "Only steps that read such a path, or tried; needs --trace files"),
        OP_PARAM("label", OP_MAP, 0, "K=V", "Only steps with all of these labels"),
        OP_PARAM("since", OP_TEXT, 0, "TIME",
                 "Only steps started since an ISO 8601 date or time, or a duration ago"),
        OP_PARAM("after", OP_COUNT, 0, "SEQ", "Only the steps after this one"),
        OP_PARAM("limit", OP_COUNT, 0, "N", "At most this many steps"),
        OP_PARAM("follow", OP_FLAG, 0, NULL, "Go on to print steps as they end, until the session is closed",
                 'f')),
    .gives = OP_GIVES_LIST,
    .list_key = "steps",
    .live_flag = "follow",
    .run = handle_log,
};

static int handle_show(struct op_job *job, struct tt_error *error)
{
    return tt_session_show(job->session, job_count(job, "seq"), &job->result, error);
}

const struct op op_show = {
    .name = "show",
    .summary = "Show everything about one step",
    .example = "tasktrail show fix 3",
    .params = OP_PARAMS(&op_param_session, &op_param_seq),
    .run = handle_show,
};

static int handle_trace(struct op_job *job, struct tt_error *error)
{
    return tt_session_trace(job->session, job_count(job, "seq"), &job->result, error);
}

const struct op op_trace = {
    .name = "trace",
    .summary = "Show the programs, connections and files of one command",
    .details =
        "Each program is indented under the one that started it. Reads and writes are recorded only in "
        "a session that was opened with --trace files.",
    .example = "tasktrail trace fix 3",
    .params = OP_PARAMS(&op_param_session, &op_param_seq),
    .run = handle_trace,
};

static int handle_output(struct op_job *job, struct tt_error *error)
{
    bool none = job_asks_for_none(job, "length");
    tt_output_options options = {sizeof options, .offset = (uint64_t)job_count(job, "offset"),
                                 .length = none ? 1 : (uint64_t)job_count(job, "length"),
                                 .stream = job_flag(job, "stderr") ? TT_STDERR : TT_STDOUT};
    return tt_session_output(job->session, job_count(job, "seq"), &options,
                             none ? job_drop_bytes : job_give_bytes, job, error);
}

const struct op op_output = {
    .name = "output",
    .summary = "Print the bytes that a command wrote",
    .details = "Of a running command, it prints what has been written so far.",
    .example = "tasktrail output fix 3 --stderr",
    .params = OP_PARAMS(&op_param_session, &op_param_seq,
                        OP_PARAM("stderr", OP_FLAG, 0, NULL, "Its stderr, not its stdout"),
                        OP_PARAM("offset", OP_COUNT, 0, "N", "Skip this many bytes"),
                        OP_PARAM("length", OP_COUNT, 0, "N", "At most this many bytes")),
    .gives = OP_GIVES_BYTES,
    .run = handle_output,
};

/* Reads the ":42" or ":10-20" at the end of a path. Returns the size of the rest, or 0 if there is none. */
static size_t parse_lines(const char *path, tt_blame_options *out)
{
    const char *colon = strrchr(path, ':');
    char text[48];
    if (!colon || snprintf(text, sizeof text, "%s", colon + 1) >= (int)sizeof text)
        return 0;
    char *last = text;
    const char *first = strsep(&last, "-");
    bool valid = units_parse_count(first, &out->first, NULL) == 0 &&
                 units_parse_count(last ? last : first, &out->last, NULL) == 0;
    return valid ? (size_t)(colon - path) : 0;
}

static int note_item(void *found, UNUSED const tt_value *item)
{
    *(bool *)found = true;
    return 1;
}

/* Returns 1 if a file has that very name, or had it. */
static int is_known_path(const struct op_job *job, const char *path, struct tt_error *error)
{
    bool changed = false;
    tt_blame_options options = {sizeof options, job_text(job, "branch"), .last = 1};
    int code = tt_session_blame(job->session, options.branch, path, note_item, &changed, error);
    if (changed)
        return 1;
    if (code == 0 || code == TT_DENIED)
        code = tt_session_blame_lines(job->session, path, &options, job_drop_item, NULL, error);
    if (code == 0 || code == TT_INVALID || code == TT_LIMIT || code == TT_WITHHELD)
        return 1;
    return code == TT_NOT_FOUND ? 0 : code;
}

static int blame_lines(struct op_job *job, const char *path, tt_blame_options options, struct tt_error *error)
{
    options.size = sizeof options;
    options.branch = job_text(job, "branch");
    job->request->list_key = "lines";
    return tt_session_blame_lines(job->session, path, &options, job_give_item, job, error);
}

static int handle_blame(struct op_job *job, struct tt_error *error)
{
    const char *path = job_text(job, "path");
    tt_blame_options range = {0};
    size_t size = parse_lines(path, &range);
    int is_path = size > 0 ? is_known_path(job, path, error) : 1;
    TRY(is_path);
    if (!is_path) {
        if (range.first == 0 || range.last == 0)
            return error_set(error, TT_INVALID, "'%.500s': lines are numbered from 1; give one of them",
                             path);
        AUTO_FREE char *file = strndup(path, size);
        TRY(allocated(file, error));
        return blame_lines(job, file, range, error);
    }
    if (job_flag(job, "lines"))
        return blame_lines(job, path, (tt_blame_options){0}, error);
    TRY(tt_session_blame(job->session, job_text(job, "branch"), path, job_give_item, job, error));
    /* An imported log has no changes on record, which is not to say that it made none. */
    return job->items > 0 ? 0 : tt_session_status(job->session, NULL, &job->result, error);
}

const struct op op_blame = {
    .name = "blame",
    .summary = "List every step that changed a file, or the last for each line",
    .details = "It also finds an edit that was undone later. Trials are left out, since their changes are "
               "thrown away. Lines are those of the last recorded tree of one branch, by default main, and "
               "are traced through promotions and restores. PATH:42 or PATH:10-20 gives only those lines.",
    .example = "tasktrail blame fix tests/test_leap.c\ntasktrail blame fix leap.c --lines\ntasktrail blame "
               "fix leap.c:4",
    .params = OP_PARAMS(&op_param_session,
                        OP_PARAM("path", OP_TEXT, OP_ARGUMENT, "PATH",
                                 "A file or a folder of the workspace, or an absolute one of an image"),
                        &param_any_branch,
                        OP_PARAM("lines", OP_FLAG, 0, NULL, "The step that last changed each line")),
    .gives = OP_GIVES_LIST,
    .list_key = "steps",
    .run = handle_blame,
};

static int handle_grep(struct op_job *job, struct tt_error *error)
{
    tt_grep_options options = {
        sizeof options, .session = job_text(job, "session"), .extended = job_flag(job, "extended"),
        .ignore_case = job_flag(job, "ignore_case"), .confined_to = job->call->confined_to};
    return tt_store_grep(job->call->store, job_text(job, "pattern"), &options, job_give_item, job, error);
}

static bool found_nothing(const json_t *count)
{
    return json_integer_value(count) == 0;
}

const struct op op_grep = {
    .name = "grep",
    .summary = "Search commands, their output and notes",
    .details = "Prints each line that matches, after SESSION:SEQ:WHERE:LINE. Exits with 1 if there is none. "
               "Put -- before a pattern that starts with a dash.",
    .example = "tasktrail grep 'No such file'\ntasktrail grep -E -i 'warning|error' fix",
    .params = OP_PARAMS(
        OP_PARAM("pattern", OP_TEXT, OP_ARGUMENT, "PATTERN", "A fixed string, unless -E is given"),
        &param_any_session,
        OP_PARAM("extended", OP_FLAG, 0, NULL, "PATTERN is a POSIX extended regular expression", 'E'),
        OP_PARAM("ignore_case", OP_FLAG, 0, NULL, "Match upper and lower case alike", 'i')),
    .gives = OP_GIVES_LIST,
    .list_key = "matches",
    .is_negative = found_nothing,
    .run = handle_grep,
};

static int handle_sql(struct op_job *job, struct tt_error *error)
{
    return tt_store_sql(job->call->store, job_text(job, "query"), job_give_item, job, error);
}

const struct op op_sql = {
    .name = "sql",
    .summary = "Query the trail with read-only SQL",
    .details = "The views are sessions, steps, commands, changes, system_changes, "
               "programs, connections, branches, checkpoints, mounts, labels, "
               "notes, leases, lease_calls, events, signatures, deleted_sessions and ledger. exit_code is "
               "NULL unless a command exited.",
    .example = "tasktrail sql 'SELECT session, seq FROM commands WHERE exit_code IS NOT 0'",
    .params = OP_PARAMS(OP_PARAM("query", OP_TEXT, OP_ARGUMENT, "QUERY", "One SQLite statement"),
                        OP_PARAM("csv", OP_FLAG, OP_FOR_COMMAND_LINE, NULL, "Print CSV, with a header")),
    .gives = OP_GIVES_TABLE,
    .list_key = "rows",
    .run = handle_sql,
};

static int handle_verify(struct op_job *job, struct tt_error *error)
{
    tt_verify_options options = {sizeof options, .session = job_text(job, "session"),
                                 .head = job_text(job, "head"), .key = job_text(job, "key")};
    return tt_store_verify(job->call->store, &options, &job->result, error);
}

static bool found_damage(const json_t *result)
{
    return !json_get_bool(result, "ok");
}

const struct op op_verify = {
    .name = "verify",
    .summary = "Check the hash chain, the tables and the archived bytes",
    .details = "Exits with 1 if it finds damage. Only a head or a key that you kept elsewhere can show that "
               "a chain was rewritten whole.",
    .example = "tasktrail verify\ntasktrail verify fix --head \"$(cat fix.head)\"\ntasktrail verify fix "
               "--key public.pem",
    .params =
        OP_PARAMS(&param_any_session,
                  OP_PARAM("head", OP_TEXT, OP_ONCE, "HEX", "The hash that the session's chain must end in"),
                  OP_PARAM("key", OP_TEXT, OP_ONCE | OP_HOST_PATH, "PUBLIC.pem",
                           "An Ed25519 public key that must have signed the head")),
    .is_negative = found_damage,
    .run = handle_verify,
};
