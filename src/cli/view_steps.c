/* Steps for people: a line each in `log` and `blame`, and in full in `show`. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/view.h"

enum {
    CLOCK_COLUMNS_LEAST = 100, /* a narrower terminal needs the room for the command */
    SUBJECT_MAX_BYTES = 500
};

struct view_verdict view_verdict(const json_t *step)
{
    const char *outcome = view_text(step, "outcome");
    struct view_verdict verdict = {STYLE_BAD, ""};
    if (text_equal(outcome, "exited")) {
        int64_t code = json_get_integer(step, "exit_code");
        verdict.style = code == 0 ? STYLE_GOOD : STYLE_BAD;
        (void)snprintf(verdict.text, sizeof verdict.text, "exit %" PRId64, code);
    } else if (text_equal(outcome, "signaled")) {
        (void)snprintf(verdict.text, sizeof verdict.text, "signal %" PRId64,
                       json_get_integer(step, "signal"));
    } else {
        if (TEXT_IN(outcome, "running", "cancelled", "refused", "unknown"))
            verdict.style = STYLE_WARNING;
        (void)snprintf(verdict.text, sizeof verdict.text, "%s", outcome);
        for (char *at = verdict.text; (at = strchr(at, '_'));)
            *at = ' ';
    }
    return verdict;
}

static struct quantity duration_of(const json_t *object, const char *key)
{
    return json_has(object, key) ? units_format_duration(json_get_duration_ns(object, key))
                                 : (struct quantity){""};
}

void view_add_change_counts(struct buffer *out, const json_t *changes)
{
    static const char *const kinds[][2] = {{"added", "+"}, {"modified", "~"}, {"deleted", "-"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t count = 0;
        JSON_EACH(change, changes)
            count += text_equal(json_get_text(change, "change"), kinds[i][0]);
        if (count > 0)
            buffer_printf(out, "%s%s%zu", out->size > 0 ? " " : "", kinds[i][1], count);
    }
}

void view_add_subject(struct buffer *out, const json_t *step)
{
    if (json_has(step, "command")) {
        view_add_path(out, step, "command");
        while (out->size > 0 && out->data[out->size - 1] == '\n')
            buffer_truncate(out, out->size - 1);
    } else if (json_has(step, "command_sha256")) {
        buffer_printf(out, "(sha256 %.*s)", VIEW_HASH_DIGITS, view_text(step, "command_sha256"));
    } else if (json_has(step, "source")) {
        buffer_printf(out, "from %s", view_text(step, "source"));
    } else if (json_has(step, "rev")) {
        buffer_printf(out, "to %s", view_text(step, "rev"));
    } else if (json_has(step, "path")) {
        view_add_path(out, step, "path");
    } else {
        JSON_EACH(change, json_object_get(step, "changes")) {
            if (out->size > SUBJECT_MAX_BYTES)
                break;
            buffer_add_text(out, change_index > 0 ? ", " : "");
            view_add_path(out, change, "path");
        }
    }
    if (out->size > SUBJECT_MAX_BYTES) {
        buffer_truncate(out, SUBJECT_MAX_BYTES - utf8_unfinished_end(out->data, SUBJECT_MAX_BYTES));
        buffer_add_text(out, "…");
    }
}

static bool log_has_clock(const struct view *view)
{
    return view->out->columns == 0 || view->out->columns >= CLOCK_COLUMNS_LEAST;
}

static void add_step_columns(struct view *view)
{
    struct table *table = &view->table;
    table_add_column(table, "SEQ", TABLE_RIGHT);
    if (log_has_clock(view))
        table_add_column(table, "STARTED", 0);
    table_add_column(table, "BRANCH", TABLE_ELASTIC);
    table_add_column(table, "KIND", 0);
}

static void add_log_columns(struct view *view)
{
    struct table *table = &view->table;
    add_step_columns(view);
    table_add_column(table, "RESULT", 0);
    table_add_column(table, "TIME", TABLE_RIGHT);
    table_add_column(table, "FILES", 0);
    table_add_column(table, "COMMAND", TABLE_ELASTIC);
}

void view_show_log_row(struct view *view, const json_t *step)
{
    struct table *table = &view->table;
    if (view->items == 0 && json_get_bool(step, "imported"))
        console_line(view->out, STYLE_WARNING, "These steps were " VIEW_IMPORTED ".");
    if (view->items == 0)
        add_log_columns(view);
    bool is_command = json_has(step, "command_sha256");
    struct view_verdict verdict = view_verdict(step);
    AUTO_BUFFER struct buffer counts = {0};
    view_add_change_counts(&counts, json_object_get(step, "changes"));
    if (json_get_bool(step, "overlapped"))
        buffer_add_text(&counts, counts.size > 0 ? " overlapped" : "overlapped");
    AUTO_BUFFER struct buffer subject = {0};
    view_add_subject(&subject, step);

    table_add(table, STYLE_PLAIN, "%" PRId64, json_get_integer(step, "seq"));
    if (log_has_clock(view))
        table_add(table, STYLE_DIM, "%s", view_time(view_text(step, "started_at"), "%T").text);
    table_add(table, STYLE_NAME, "%s", view_text(step, "branch"));
    const char *kind = view_text(step, "kind");
    const char *role = text_equal(kind, "trial") ? view_text(json_object_get(step, "labels"), "role") : "";
    table_add(table, is_command ? STYLE_PLAIN : STYLE_WARNING, "%s%s%.16s%s", kind, role[0] ? ": " : "", role,
              json_get_bool(step, "background") ? ", background" : "");
    table_add(table, verdict.style, "%s", verdict.text);
    table_add(table, STYLE_PLAIN, "%s", is_command ? duration_of(step, "wall_seconds").text : "");
    table_add(table, STYLE_PLAIN, "%s", buffer_text(&counts));
    table_add(table, is_command ? STYLE_PLAIN : STYLE_DIM, "%s", buffer_text(&subject));
}

void view_end_log(struct view *view, UNUSED const json_t *result)
{
    if (view->items == 0)
        console_line(view->out, STYLE_PLAIN, "No steps.");
}

void view_show_blame_row(struct view *view, const json_t *step)
{
    struct table *table = &view->table;
    if (view->items == 0) {
        add_step_columns(view);
        table_add_column(table, "CHANGE", 0);
        table_add_column(table, "PATH", TABLE_ELASTIC);
        table_add_column(table, "COMMAND", TABLE_ELASTIC);
    }
    bool is_command = json_has(step, "command");
    AUTO_BUFFER struct buffer path = {0};
    view_add_path(&path, step, "path");
    AUTO_BUFFER struct buffer command = {0};
    if (is_command)
        view_add_subject(&command, step);

    table_add(table, STYLE_PLAIN, "%" PRId64, json_get_integer(step, "seq"));
    if (log_has_clock(view))
        table_add(table, STYLE_DIM, "%s", view_time(view_text(step, "started_at"), "%T").text);
    table_add(table, STYLE_NAME, "%s", view_text(step, "branch"));
    table_add(table, is_command ? STYLE_PLAIN : STYLE_WARNING, "%s", view_text(step, "kind"));
    table_add(table, view_change_style(step), "%s", view_text(step, "change"));
    table_add(table, STYLE_PLAIN, "%s", buffer_text(&path));
    table_add(table, STYLE_PLAIN, "%s", buffer_text(&command));
}

void view_end_blame(struct view *view, UNUSED const json_t *result)
{
    if (view->items == 0)
        console_line(view->out, STYLE_PLAIN, "No step changed %s. Paths start at the top of the workspace.",
                     view_param(view, "path"));
}

static void show_lines(struct view *view, const char *text, size_t size)
{
    while (size > 0) {
        const char *end = memchr(text, '\n', size);
        size_t length = end ? (size_t)(end - text) : size;
        console_spaces(view->out, length > 0 ? 2 : 0);
        console_print_code(view->out, STYLE_PLAIN, text, length);
        console_end_line(view->out);
        length += end != NULL;
        text += length;
        size -= length;
    }
}

static void show_result(struct view *view, const json_t *step)
{
    if (!json_has(step, "outcome"))
        return;
    struct view_verdict verdict = view_verdict(step);
    view_label(view, "result");
    console_print(view->out, verdict.style, "%s", verdict.text);
    if (text_equal(view_text(step, "outcome"), "signaled"))
        console_print(view->out, STYLE_PLAIN, " (%s)", strsignal((int)json_get_integer(step, "signal")));
    if (json_has(step, "reason"))
        console_print(view->out, STYLE_PLAIN, ": %s", view_text(step, "reason"));
    console_end_line(view->out);
    int64_t leftovers = json_get_integer(step, "leftovers_killed");
    if (leftovers > 0)
        view_field(view, "leftovers", STYLE_WARNING, "%" PRId64 " killed", leftovers);
    static const char *const unlisted[][2] = {{"changes_unlisted", "changed files"},
                                              {"skipped_unlisted", "paths that were not captured"},
                                              {"lease_calls_unlisted", "refused lease calls"}};
    for (size_t i = 0; i < COUNT_OF(unlisted); i++)
        if (json_has(step, unlisted[i][0]))
            view_field(view, "unlisted", STYLE_WARNING, "%" PRId64 " more %s",
                       json_get_integer(step, unlisted[i][0]), unlisted[i][1]);
}

static void show_resources(struct view *view, const json_t *step)
{
    if (json_has(step, "started_at"))
        view_field(view, "started", STYLE_PLAIN, "%s",
                   view_time(view_text(step, "started_at"), "%F %T %Z").text);
    const json_t *limits = json_object_get(step, "limits");
    if (!json_is_object(limits) && !json_get_bool(step, "imported"))
        return;
    if (json_has(step, "wall_seconds")) {
        view_label(view, "took");
        console_print(view->out, STYLE_PLAIN, "%s", duration_of(step, "wall_seconds").text);
        if (json_has(step, "cpu_seconds"))
            console_print(view->out, STYLE_PLAIN, ", %s of CPU", duration_of(step, "cpu_seconds").text);
        if (json_get_integer(step, "max_rss_bytes") > 0)
            console_print(view->out, STYLE_PLAIN, ", %s of memory at most",
                          units_format_size((uint64_t)json_get_integer(step, "max_rss_bytes")).text);
        console_end_line(view->out);
    }
    if (!json_has(limits, "effective_timeout"))
        return;
    const char *bound = view_text(limits, "bound_by");
    view_label(view, "time limit");
    console_print(view->out, STYLE_PLAIN, "%s", duration_of(limits, "effective_timeout").text);
    if (bound[0])
        console_print(view->out, STYLE_PLAIN, ", set by the %s",
                      text_equal(bound, "command_limit") ? "command limit" : bound);
    if (json_has(limits, "remaining_at_start") && !text_equal(bound, "deadline"))
        console_print(view->out, STYLE_PLAIN, " (the task had %s left)",
                      duration_of(limits, "remaining_at_start").text);
    console_end_line(view->out);
    view_show_limits(view, limits);
}

static void show_setting(struct view *view, const json_t *step)
{
    view_path_field(view, "directory", step, "cwd");
    view_list_field(view, "env", json_object_get(step, "env"));
    view_list_field(view, "labels", json_object_get(step, "labels"));
    view_path_field(view, "lease", step, "lease");
    if (json_has(step, "overlay"))
        view_field(view, "overlay", STYLE_PLAIN, "tree %.*s", VIEW_HASH_DIGITS, view_text(step, "overlay"));
    JSON_EACH(mount, json_object_get(step, "mounts"))
        view_field(view, mount_index == 0 ? "mounts" : "", STYLE_PLAIN, "%s (%s, tree %.*s)",
                   view_text(mount, "target"), view_text(mount, "kind"), VIEW_HASH_DIGITS,
                   view_text(mount, "tree"));

    const char *before = view_text(step, "tree_before");
    const char *after = view_text(step, "tree_after");
    if (before[0] && after[0] && !text_equal(before, after))
        view_field(view, "tree", STYLE_PLAIN, "%.*s -> %.*s", VIEW_HASH_DIGITS, before, VIEW_HASH_DIGITS,
                   after);
    else if (before[0])
        view_field(view, "tree", STYLE_PLAIN, "%.*s%s", VIEW_HASH_DIGITS, before,
                   after[0] ? ", unchanged" : "");
}

static void show_files(struct view *view, const json_t *step)
{
    const json_t *changes = json_object_get(step, "changes");
    if (json_array_size(changes) > 0) {
        view_heading(view, "Changes (%zu)", json_array_size(changes));
        view_changes(view, changes, SIZE_MAX);
    }
    JSON_EACH(file, json_object_get(step, "secrets_in_files")) {
        if (file_index == 0)
            view_heading(view, "Files that hold a secret");
        AUTO_BUFFER struct buffer path = {0};
        view_add_path(&path, file, "path");
        console_line(view->out, STYLE_WARNING, "  %s (%s)", buffer_text(&path), view_text(file, "secret"));
    }
    JSON_EACH(skipped, json_object_get(step, "skipped")) {
        if (skipped_index == 0)
            view_heading(view, "Not captured");
        AUTO_BUFFER struct buffer path = {0};
        view_add_path(&path, skipped, "path");
        console_line(view->out, STYLE_PLAIN, "  %s (%s)", buffer_text(&path), view_text(skipped, "reason"));
    }
}

static void show_stream(struct view *view, const json_t *step, const char *name, const char *title)
{
    const json_t *stream = json_object_get(step, name);
    const json_t *text = json_object_get(stream, "text");
    if (json_string_length(text) == 0)
        return;
    view_heading(view, "%s (%s)", title, units_format_size((uint64_t)json_get_integer(stream, "bytes")).text);
    show_lines(view, json_string_value(text), json_string_length(text));
    if (json_get_bool(stream, "truncated"))
        console_line(view->out, STYLE_DIM, "For all that is stored: tasktrail output %s %" PRId64 "%s",
                     view_text(step, "session"), json_get_integer(step, "seq"),
                     text_equal(name, "stderr") ? " --stderr" : "");
}

static void show_origin(struct view *view, const json_t *step)
{
    if (!json_get_bool(step, "imported"))
        return;
    view_field(view, "origin", STYLE_WARNING, VIEW_IMPORTED);
    if (!json_has(step, "command"))
        view_path_field(view, "sha256", step, "command_sha256");
    view_path_field(view, "in shell", step, "lasting_shell");
    if (json_has(step, "unsupported"))
        view_field(view, "no replay", STYLE_WARNING, "%s", view_text(step, "unsupported"));
}

static void show_text_member(struct view *view, const char *title, const json_t *object, const char *key)
{
    if (!json_get_text(object, key))
        return;
    view_heading(view, "%s", title);
    show_lines(view, json_get_text(object, key), json_string_length(json_object_get(object, key)));
}

static void show_edit(struct view *view, const json_t *edit)
{
    if (json_has(edit, "line"))
        view_field(view, "after line", STYLE_PLAIN, "%" PRId64, json_get_integer(edit, "line"));
    if (json_has(edit, "first"))
        view_field(view, "lines", STYLE_PLAIN, "%" PRId64 " to %" PRId64, json_get_integer(edit, "first"),
                   json_get_integer(edit, "last"));
    show_text_member(view, text_equal(view_text(edit, "tool"), "patch") ? "Patch" : "Text", edit, "text");
    JSON_EACH(replacement, json_object_get(edit, "replacements")) {
        show_text_member(view, json_get_bool(replacement, "all") ? "Replace each" : "Replace", replacement,
                         "old");
        show_text_member(view, "With", replacement, "new");
    }
}

void view_show_step(struct view *view, const json_t *step)
{
    console_print(view->out, STYLE_BOLD, "Step %" PRId64 " of %s", json_get_integer(step, "seq"),
                  view_text(step, "session"));
    console_print(view->out, STYLE_PLAIN, ": %s%s on ",
                  json_get_bool(step, "background") ? "background " : "", view_text(step, "kind"));
    console_line(view->out, STYLE_NAME, "%s", view_text(step, "branch"));
    view_path_field(view, json_has(step, "command") ? "copy of" : "restored", step, "rev");
    view_path_field(view, "candidate", step, "source");
    view_path_field(view, "path", step, "path");
    show_origin(view, step);
    show_result(view, step);
    if (json_get_bool(step, "overlapped"))
        view_field(view, "overlapped", STYLE_WARNING,
                   "another step ran meanwhile, and may have made its changes");
    show_resources(view, step);
    show_setting(view, step);
    show_edit(view, json_object_get(step, "edit"));
    if (json_has(step, "command")) {
        AUTO_BUFFER struct buffer command = {0};
        view_add_path(&command, step, "command");
        view_heading(view, "Command");
        show_lines(view, command.data, command.size);
    }
    view_list_lease_calls(view, json_object_get(step, "lease_calls"));
    show_files(view, step);
    show_stream(view, step, "stdout", "Stdout");
    show_stream(view, step, "stderr", "Stderr");
}
