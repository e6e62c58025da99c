/* Codex: a rollout, whose items are wrapped in records or, in early versions, bare. Each command has a fresh
 * shell and one stream. One that outlasts its call gets a session id, by which `write_stdin` reaches it. */
#include "base/path.h"
#include "base/text.h"
#include "session/replay/logs/tool_calls.h"

#define BLANKS " \t"
#define SPACE " \t\r\n"
#define KEYS_SENT "keys were sent to its terminal"
#define TIMED_OUT "command timed out after "

enum {
    TIMEOUT_EXIT_CODE = 124
};

static bool is_shell_tool(const char *tool)
{
    return TEXT_IN(tool, "shell", "container.exec", "local_shell", "shell_command", "exec_command");
}

static bool claims(const json_t *record)
{
    const char *type = json_get_text(record, "type");
    if (TEXT_IN(type, "session_meta", "turn_context", "response_item"))
        return json_is_object(json_object_get(record, "payload"));
    if (json_is_object(json_object_get(record, "session")))
        return json_is_array(json_object_get(record, "items"));
    return text_equal(json_get_text(record, "record_type"), "state") ||
           text_equal(type, "local_shell_call") ||
           (text_equal(type, "function_call") && is_shell_tool(json_get_text(record, "name")));
}

static int set_cwd(struct log *log, const char *cwd, struct tt_error *error)
{
    TRY(log_set_workdir(log, cwd, error));
    return cwd ? json_set(log_state(log), "cwd", json_text(cwd), error) : 0;
}

/* Early rollouts have the directory only in what the model was told. */
static int read_environment(struct log *log, const json_t *message, struct tt_error *error)
{
    AUTO_JSON json_t *content = log_content_text(json_object_get(message, "content"));
    TRY(allocated(content, error));
    const char *text = json_string_value(content);
    if (text_starts_with(text, "<user_shell_command>"))
        return log_warn(log, error, "the user ran a command of their own, which is left out");
    if (!text_starts_with(text, "<environment_context>"))
        return 0;
    const char *mark = strstr(text, "<cwd>") ? "<cwd>" : "Current working directory: ";
    const char *start = strstr(text, mark);
    if (!start)
        return 0;
    start += strlen(mark);
    AUTO_FREE char *cwd = strndup(start, strcspn(start, "<\n"));
    TRY(allocated(cwd, error));
    return set_cwd(log, cwd, error);
}

/* Moves the step's directory, which starts as the turn's. */
static int change_directory(json_t *step, const char *directory, struct tt_error *error)
{
    if (!directory || !directory[0])
        return 0;
    const char *from = json_get_text(step, "cwd");
    AUTO_FREE char *joined = path_join(from ? from : "", directory);
    AUTO_FREE char *cwd = joined ? path_normalise(joined) : NULL;
    TRY(allocated(cwd, error));
    return json_set(step, "cwd", json_text(cwd), error);
}

struct word {
    const char *start;
    size_t size;
};

/* Skips blanks and then `token`, if that is next. */
static bool take(const char **at, const char *token)
{
    const char *start = *at + strspn(*at, BLANKS);
    if (!text_starts_with(start, token))
        return false;
    *at = start + strlen(token);
    return true;
}

/* A word that is bare or wholly in quotes. */
static bool take_word(const char **at, struct word *out)
{
    const char *start = *at + strspn(*at, BLANKS);
    bool quoted = *start == '\'' || *start == '"';
    const char *end = quoted ? strchr(start + 1, *start) : start + strcspn(start, SPACE "&;|<>");
    if (!end || end == start)
        return false;
    *out = (struct word){start + quoted, (size_t)(end - start) - quoted};
    *at = end + quoted;
    return true;
}

/* Codex starts no shell for a script that is just `[cd DIR &&] apply_patch <<END`, but makes the edit. */
static bool find_patch(const char *script, struct word *directory_out, struct word *patch_out)
{
    const char *at = script + strspn(script, SPACE);
    if (take(&at, "cd ") && !(take_word(&at, directory_out) && take(&at, "&&")))
        return false;
    struct word end;
    if (!(take(&at, "apply_patch") || take(&at, "applypatch")) || !take(&at, "<<"))
        return false;
    (void)take(&at, "-");
    if (!take_word(&at, &end) || !take(&at, "\n"))
        return false;
    for (const char *line = at; (line = strchr(line, '\n')); line++) {
        if (strcspn(line + 1, SPACE) != end.size || strncmp(line + 1, end.start, end.size) != 0)
            continue;
        const char *rest = line + 1 + end.size;
        *patch_out = (struct word){at, (size_t)(line - at)};
        return rest[strspn(rest, SPACE)] == '\0';
    }
    return false;
}

static int describe_patch(json_t *step, struct word directory, struct word patch, struct tt_error *error)
{
    AUTO_JSON json_t *text = json_lossy(patch.start, patch.size);
    AUTO_FREE char *path = strndup(directory.start, directory.size);
    if (!text || !path)
        return error_no_memory(error);
    TRY(change_directory(step, path, error));
    return json_merge(step, tool_step_patch(text), error);
}

/* The script of `SHELL -c SCRIPT`, or of a command that is one. */
static const json_t *script_of(const json_t *command, const char **shell_out)
{
    *shell_out = "bash";
    if (json_is_string(command))
        return command;
    const char *program = json_string_value(json_array_get(command, 0));
    if (json_array_size(command) != 3 || !program || !json_is_string(json_array_get(command, 2)) ||
        !TEXT_IN(json_string_value(json_array_get(command, 1)), "-lc", "-c"))
        return NULL;
    *shell_out = path_name(program);
    return TEXT_IN(*shell_out, "bash", "zsh", "sh") ? json_array_get(command, 2) : NULL;
}

static int describe_command(json_t *step, const json_t *arguments, struct tt_error *error)
{
    TRY(change_directory(
        step, json_get_text(arguments, json_has(arguments, "workdir") ? "workdir" : "working_directory"),
        error));
    const json_t *command = json_object_get(arguments, json_has(arguments, "cmd") ? "cmd" : "command");
    if (json_array_size(command) == 2 &&
        TEXT_IN(json_string_value(json_array_get(command, 0)), "apply_patch", "applypatch"))
        return json_merge(step, tool_step_patch(json_array_get(command, 1)), error);

    const char *shell = NULL;
    const json_t *script = script_of(command, &shell);
    const char *text = json_string_value(script);
    struct word directory = {"", 0};
    struct word patch;
    if (text && find_patch(text, &directory, &patch))
        return describe_patch(step, directory, patch, error);
    if (TOOL_TEXT_HAS(text, "apply_patch", "applypatch") && TOOL_TEXT_HAS(text, "*** Begin Patch"))
        TRY(json_set(step, "unsupported", json_string("it calls Codex's apply_patch among other commands"),
                     error));

    bool is_bash = script && text_equal(shell, "bash");
    const json_t *timeout =
        json_object_get(arguments, json_has(arguments, "timeout_ms") ? "timeout_ms" : "timeout");
    return json_merge(step,
                      json_pack("{ss sO* sb so sO*}", "kind", "command", is_bash ? "command" : "argv",
                                is_bash ? script : command, "merge_stderr", true, "timeout",
                                tool_seconds_of_ms(timeout), "env", json_object_get(arguments, "env")),
                      error);
}

/* The table `writes` leads from such a call to the command, and says if its keys were the first. */
static int read_write(struct log *log, const char *id, const json_t *arguments, const json_t *time,
                      struct tt_error *error)
{
    const json_t *keys = json_object_get(arguments, "chars");
    const char *call = json_string_value(
        tool_recall(log, "sessions", tool_id_of(json_object_get(arguments, "session_id")).text));
    AUTO_JSON json_t *step = NULL;
    TRY(log_find(log, call, &step, error));
    bool has_keys = json_string_length(keys) > 0;
    if (!step && has_keys)
        return tool_step_add(log, id,
                             json_pack("{ss sO ss}", "kind", "command", "command", keys, "unsupported",
                                       "these are keys for a terminal whose command is not in the log"),
                             "write_stdin", time, error);
    if (!step)
        return 0;
    bool is_first = has_keys && !json_has(step, "unsupported");
    if (is_first)
        TRY(log_update(log, call, json_pack("{ss}", "unsupported", KEYS_SENT), error));
    return tool_remember(log, "writes", id, json_pack("{ss sb}", "call", call, "first", is_first), error);
}

static const char *call_id_of(const json_t *item)
{
    return json_get_text(item, json_has(item, "call_id") ? "call_id" : "id");
}

static int read_call(struct log *log, const json_t *item, const json_t *time, struct tt_error *error)
{
    bool is_local = text_equal(json_get_text(item, "type"), "local_shell_call");
    const char *tool = is_local ? "local_shell" : json_get_text(item, "name");
    const json_t *given = json_object_get(item, is_local ? "action" : "arguments");
    AUTO_JSON json_t *parsed = NULL;
    TRY(log_parse_text(given, &parsed, error));
    const json_t *arguments = parsed ? parsed : given;
    const json_t *input = json_object_get(json_has(item, "input") ? item : arguments, "input");
    if (text_equal(tool, "write_stdin"))
        return read_write(log, call_id_of(item), arguments, time, error);

    AUTO_JSON json_t *step = json_pack("{sO*}", "cwd", json_object_get(log_state(log), "cwd"));
    TRY(allocated(step, error));
    if (is_shell_tool(tool))
        TRY(describe_command(step, arguments, error));
    else if (text_equal(tool, "apply_patch"))
        TRY(json_merge(step, tool_step_patch(input), error));
    else if (TEXT_IN(tool, "exec", "js_repl", "unified_exec"))
        TRY(json_merge(step,
                       json_pack("{ss sO* sb ss}", "kind", "command",
                                 json_is_array(input) ? "argv" : "command", input, "opaque", true,
                                 "unsupported", "it is input for an interpreter that Codex keeps running"),
                       error));
    else
        return 0;
    return tool_step_add(log, call_id_of(item), TAKE(step), tool, time, error);
}

/* Sets `key` to the integer after `label`, if that is in the header. */
static int copy_number(json_t *reply, const char *key, const char *header, const char *label,
                       struct tt_error *error)
{
    const char *found = strstr(header, label);
    char *end = NULL;
    long number = found ? strtol(found + strlen(label), &end, 10) : 0;
    return found && end > found + strlen(label) ? json_set(reply, key, json_integer(number), error) : 0;
}

/* The header ends in "Output:". It may start with the command, whose own lines could look like any other. */
static int parse_header(json_t *reply, const json_t *content, struct tt_error *error)
{
    const char *text = json_string_value(content);
    const char *start = text;
    if (text_starts_with(text, "Command: "))
        start = strstr(text, strstr(text, "\nChunk ID: ") ? "\nChunk ID: " : "\nWall time: ");
    else if (!text_starts_with(text, "Exit code: ") && !text_starts_with(text, "Chunk ID: ") &&
             !text_starts_with(text, "Wall time: ") && !text_starts_with(text, "Process "))
        return 0;
    const char *end = start ? strstr(start, "\nOutput:") : NULL;
    if (!end)
        return 0;
    AUTO_FREE char *header = strndup(start, (size_t)(end - start));
    TRY(allocated(header, error));
    TRY(copy_number(reply, "exit_code", header, "Exit code: ", error));
    TRY(copy_number(reply, "exit_code", header, "Process exited with code ", error));
    TRY(copy_number(reply, "session", header, "Process running with session ID ", error));
    const char *wall = strstr(header, "Wall time: ");
    if (wall) {
        wall += strlen("Wall time: ");
        json_t *seconds = NULL;
        TRY(json_try_parse(wall, strspn(wall, "0123456789."), JSON_DECODE_ANY, &seconds, NULL, error));
        TRY(json_set(reply, "seconds", seconds ? seconds : json_null(), error));
    }
    end += strlen("\nOutput:");
    return json_set(reply, "output", tool_text_from(content, end + (*end == '\n')), error);
}

/* Gives {output, exit_code, session, seconds} for something that ran, and else {message}. */
static int parse_reply(const json_t *item, json_t **out, struct tt_error *error)
{
    const json_t *given = json_object_get(item, "output");
    AUTO_JSON json_t *content =
        log_content_text(json_has(given, "content") ? json_object_get(given, "content") : given);
    TRY(allocated(content, error));
    AUTO_JSON json_t *parsed = NULL;
    TRY(log_parse_text(content, &parsed, error));
    const json_t *fields = parsed ? parsed : given;
    const json_t *metadata = json_object_get(fields, "metadata");
    if (json_get_text(fields, "output")) {
        *out = json_pack("{sO sO* sO*}", "output", json_object_get(fields, "output"), "exit_code",
                         json_object_get(metadata, "exit_code"), "seconds",
                         json_object_get(metadata, "duration_seconds"));
        return allocated(*out, error);
    }
    *out = json_pack("{sO}", "message", content);
    TRY(allocated(*out, error));
    return parse_header(*out, content, error);
}

/* Whatever ran is answered with a header, but for these few messages. */
static int describe_message(json_t *result, const char *message, struct tt_error *error)
{
    if (text_equal(message, "aborted") || text_starts_with(message, "aborted by user") ||
        (text_starts_with(message, "Wall time: ") && strstr(message, "\naborted by user"))) {
        TRY(json_set(result, "unsupported",
                     json_string("the user stopped it, and the log does not say whether it had started"),
                     error));
        return tool_result_outcome(result, "cancelled", "aborted by user", error);
    }
    bool in_sandbox = text_starts_with(message, "failed in sandbox") ||
                      TOOL_TEXT_HAS(message, "sandbox error: ", "Sandbox(", "SandboxDenied");
    if (!in_sandbox && message[0])
        return tool_result_outcome(result, "refused", message, error);
    bool timed_out = TOOL_TEXT_HAS(message, "command timed out", "Sandbox(Timeout");
    return tool_result_outcome(result, timed_out ? "timed_out" : "unknown", message, error);
}

static int describe_patch_reply(json_t *result, const json_t *reply, struct tt_error *error)
{
    const char *text = json_get_text(reply, json_has(reply, "output") ? "output" : "message");
    bool has_code = json_has(reply, "exit_code");
    if (has_code ? json_get_integer(reply, "exit_code") == 0 : TOOL_TEXT_HAS(text, "Success. Updated the"))
        return tool_result_made(result, error);
    return tool_result_outcome(result, "refused", text, error);
}

static int describe_timeout(json_t *result, const json_t *step, const json_t *output, struct tt_error *error)
{
    const char *text = json_string_value(output);
    long milliseconds = strtol(text + strlen(TIMED_OUT), NULL, 10);
    if (!json_has(step, "timeout"))
        TRY(json_set(result, "timeout", json_real((double)milliseconds / 1000), error));
    text += strcspn(text, "\n");
    TRY(json_set(result, "stdout", tool_text_from(output, text + (*text == '\n')), error));
    return tool_result_outcome(result, "timed_out", NULL, error);
}

static int describe_reply(json_t *result, const json_t *step, const json_t *reply, struct tt_error *error)
{
    json_t *output = json_object_get(reply, "output");
    if (json_get_bool(step, "opaque"))
        return json_set(result, "stdout", json_incref(output ? output : json_object_get(reply, "message")),
                        error);
    if (tool_step_is_edit(step))
        return describe_patch_reply(result, reply, error);
    if (!output)
        return json_get_bool(step, "ended")
                   ? 0
                   : describe_message(result, json_get_text(reply, "message"), error);
    if (json_get_integer(reply, "exit_code") == TIMEOUT_EXIT_CODE &&
        text_starts_with(json_string_value(output), TIMED_OUT))
        return describe_timeout(result, step, output, error);
    if (json_get_bool(step, "ended"))
        return 0;
    if (json_has(reply, "session"))
        return json_merge(result, json_pack("{sO sb}", "stdout", output, "background", true), error);
    return json_merge(result,
                      json_pack("{sO sO* sO*}", "stdout", output, "exit_code",
                                json_object_get(reply, "exit_code"), "wall_seconds",
                                json_object_get(reply, "seconds")),
                      error);
}

static int describe_write_reply(struct log *log, json_t *result, const json_t *step, const json_t *write,
                                const json_t *reply, struct tt_error *error)
{
    if (!json_has(reply, "output")) {
        bool never_sent = text_starts_with(json_get_text(reply, "message"), "write_stdin failed");
        return never_sent && json_get_bool(write, "first")
                   ? json_set(result, "unsupported", json_null(), error)
                   : 0;
    }
    if (json_get_bool(step, "ended"))
        return 0;
    TRY(tool_result_more_output(result, step, "", json_object_get(reply, "output"), error));
    if (!json_has(reply, "exit_code"))
        return 0;
    return tool_result_late_exit(log, result, step, json_get_integer(reply, "exit_code"), error);
}

static int read_reply(struct log *log, const json_t *item, struct tt_error *error)
{
    AUTO_JSON json_t *write = json_incref(tool_recall(log, "writes", call_id_of(item)));
    tool_forget(log, "writes", call_id_of(item));
    const char *id = write ? json_get_text(write, "call") : call_id_of(item);
    AUTO_JSON json_t *step = NULL;
    TRY(log_find(log, id, &step, error));
    if (!step)
        return 0;
    AUTO_JSON json_t *reply = NULL;
    TRY(parse_reply(item, &reply, error));
    AUTO_JSON json_t *result = json_object();
    TRY(allocated(result, error));
    TRY(write ? describe_write_reply(log, result, step, write, reply, error)
              : describe_reply(result, step, reply, error));
    if (json_has(reply, "session"))
        TRY(tool_remember(log, "sessions", tool_id_of(json_object_get(reply, "session")).text, json_text(id),
                          error));
    TRY(log_update(log, id, TAKE(result), error));
    return 0;
}

/* Where a rollout keeps this event, it has more of the output than the model was shown. */
static int read_command_end(struct log *log, const json_t *event, struct tt_error *error)
{
    const char *id = json_get_text(event, "call_id");
    const json_t *code = json_object_get(event, "exit_code");
    AUTO_JSON json_t *step = NULL;
    TRY(log_find(log, id, &step, error));
    if (!step || json_has(step, "outcome") || tool_step_is_edit(step) || !json_is_integer(code) ||
        json_integer_value(code) < 0 || !json_get_text(event, "aggregated_output"))
        return 0;
    const json_t *duration = json_object_get(event, "duration");
    double seconds =
        (double)json_get_integer(duration, "secs") + (double)json_get_integer(duration, "nanos") / 1e9;
    AUTO_JSON json_t *result =
        json_pack("{sb sO sf}", "ended", true, "stdout", json_object_get(event, "aggregated_output"),
                  "wall_seconds", seconds);
    TRY(allocated(result, error));
    TRY(tool_result_late_exit(log, result, step, json_integer_value(code), error));
    TRY(log_update(log, id, TAKE(result), error));
    return 0;
}

static int read_item(struct log *log, const json_t *item, const json_t *time, struct tt_error *error)
{
    const char *type = json_get_text(item, "type");
    if (TEXT_IN(type, "function_call", "custom_tool_call", "local_shell_call"))
        return read_call(log, item, time, error);
    if (TEXT_IN(type, "function_call_output", "custom_tool_call_output", "local_shell_call_output"))
        return read_reply(log, item, error);
    if (text_equal(type, "message") && text_equal(json_get_text(item, "role"), "user"))
        return read_environment(log, item, error);
    return 0;
}

static int read_record(struct log *log, const json_t *record, struct tt_error *error)
{
    const char *type = json_get_text(record, "type");
    const json_t *payload = json_object_get(record, "payload");
    if (TEXT_IN(type, "session_meta", "turn_context"))
        return set_cwd(log, json_get_text(payload, "cwd"), error);
    if (text_equal(type, "event_msg") && text_equal(json_get_text(payload, "type"), "exec_command_end"))
        return read_command_end(log, payload, error);
    if (!type && json_has(record, "session"))
        JSON_EACH(item, json_object_get(record, "items"))
            TRY(read_item(log, item, NULL, error));
    return read_item(log, text_equal(type, "response_item") ? payload : record,
                     json_object_get(record, "timestamp"), error);
}

const struct log_format codex_format = {"codex", claims, read_record};
