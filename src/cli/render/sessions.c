/* Sessions and the store, for people. */
#include <inttypes.h>

#include "base/text.h"
#include "cli/render/render.h"

static enum style state_style(const json_t *session)
{
    return text_equal(render_text(session, "state"), "open") ? STYLE_GOOD : STYLE_DIM;
}

const char *render_isolation(const json_t *backend)
{
    if (json_get_bool(backend, "trail_protected"))
        return "isolated";
    return json_get_bool(backend, "isolated") ? "isolated only by the container around tasktrail"
                                              : "not isolated";
}

static void show_backend(struct renderer *renderer, const json_t *status)
{
    bool guarded = json_get_bool(status, "trail_protected");
    render_field(renderer, "sandbox", guarded ? STYLE_PLAIN : STYLE_WARNING, "%s, %s",
                 render_text(status, "backend"), render_isolation(status));
    if (guarded)
        return;
    render_field(renderer, "", STYLE_WARNING, "commands share the %s's files, processes and network,",
                 json_get_bool(status, "isolated") ? "container" : "host");
    render_field(renderer, "", STYLE_WARNING, "and can read and change the trail");
}

static void show_time_limits(struct renderer *renderer, const json_t *status)
{
    const json_t *policy = json_object_get(status, "policy");
    render_label(renderer, "time");
    if (json_has(policy, "command_limit"))
        console_print(renderer->out, STYLE_PLAIN, "%s a command, ",
                      render_duration(policy, "command_limit").text);
    if (!json_has(policy, "deadline"))
        console_line(renderer->out, STYLE_PLAIN, "no deadline");
    else if (text_equal(render_text(status, "state"), "closed"))
        console_line(renderer->out, STYLE_PLAIN, "%s in all", render_duration(policy, "deadline").text);
    else if (json_get_duration_ns(status, "remaining_seconds") > 0)
        console_line(renderer->out, STYLE_PLAIN, "%s left of %s",
                     render_duration(status, "remaining_seconds").text,
                     render_duration(policy, "deadline").text);
    else
        console_line(renderer->out, STYLE_BAD, "the deadline of %s is exhausted",
                     render_duration(policy, "deadline").text);
}

static void show_image(struct renderer *renderer, const json_t *result)
{
    const json_t *image = json_object_get(result, "image");
    if (json_is_object(image))
        render_field(renderer, "image", STYLE_PLAIN, "%s (%.19s)", render_text(image, "ref"),
                     render_text(image, "digest"));
}

/* A private workspace's path in the store is of no use: it is empty if main is a layer. */
static void show_workspace(struct renderer *renderer, const json_t *status)
{
    if (json_get_bool(status, "private_workspace"))
        render_field(renderer, "workspace", STYLE_PLAIN, "%s in the image",
                     render_text(json_object_get(status, "policy"), "workdir"));
    else
        render_exact_field(renderer, "workspace", status, "workspace");
    show_image(renderer, status);
}

void render_show_opened(struct renderer *renderer, const json_t *status)
{
    console_print(renderer->out, STYLE_PLAIN, "Opened session ");
    console_line(renderer->out, STYLE_NAME, "%s", render_text(status, "session"));
    show_workspace(renderer, status);
    const json_t *base = json_array_get(json_object_get(status, "checkpoints"), 0);
    render_field(renderer, "base", STYLE_PLAIN, "%.*s", RENDER_HASH_DIGITS, render_text(base, "tree"));
    show_backend(renderer, status);
    show_time_limits(renderer, status);
    render_exact_field(renderer, "no layers", status, "layers_unavailable");
    console_flush(renderer->out);
    render_note_skipped(renderer->err, status);
}

/* The rest of the policy, whatever it holds. */
static void show_policy(struct renderer *renderer, json_t *policy)
{
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(policy, name, value) {
        struct op_param param;
        const struct op *open = NULL;
        if (op_find("open", &open, NULL) < 0 || !op_param_find(open, name, &param) || json_is_null(value) ||
            json_is_false(value) || TEXT_IN(name, "deadline", "command_limit", "backend", "image"))
            continue;
        struct op_spelling option = op_param_spell(&param, OP_COMMAND_LINE);
        const char *label = option.text + strspn(option.text, "-");
        if (json_is_string(value))
            render_field(renderer, label, STYLE_PLAIN, "%s", json_string_value(value));
        else if (param.type == OP_FLAG)
            render_field(renderer, label, STYLE_PLAIN, "yes");
        else if (param.type == OP_SIZE)
            render_field(renderer, label, STYLE_PLAIN, "%s",
                         units_format_size((uint64_t)json_integer_value(value)).text);
        else if (param.type == OP_COUNT)
            render_field(renderer, label, STYLE_PLAIN, "%" PRId64, json_get_integer(policy, name));
        else if (param.type == OP_DURATION)
            render_field(renderer, label, STYLE_PLAIN, "%s", render_duration(policy, name).text);
        else
            render_list_field(renderer, label, value);
    }
}

/* A titled table of a list's members. The first is a name, and "tree" is shortened. */
static void show_list(struct renderer *renderer, const char *title, const json_t *list,
                      const char *const *keys)
{
    if (json_array_size(list) == 0)
        return;
    render_heading(renderer, "%s", title);
    renderer->table.indent = 2;
    for (const char *const *key = keys; *key; key++)
        table_add_column(&renderer->table, NULL, text_equal(*key, "tree") ? 0 : TABLE_ELASTIC);
    JSON_EACH(item, list) {
        for (const char *const *key = keys; *key; key++) {
            AUTO_BUFFER struct buffer text = {0};
            render_add_exact(&text, item, *key);
            if (text_equal(*key, "tree"))
                table_add(&renderer->table, STYLE_DIM, "%.*s", RENDER_HASH_DIGITS, buffer_text(&text));
            else
                table_add(&renderer->table, key == keys ? STYLE_NAME : STYLE_PLAIN, "%s", buffer_text(&text));
        }
    }
    table_finish(&renderer->table);
}

#define SHOW_LIST(renderer, title, list, ...) show_list(renderer, title, list, STRINGS(__VA_ARGS__))

static void show_processes(struct renderer *renderer, const json_t *branches)
{
    JSON_EACH(branch, branches) {
        JSON_EACH(process, json_object_get(branch, "processes")) {
            if (process_index == 0)
                render_heading(renderer, "Running on %s", render_text(branch, "name"));
            console_line(renderer->out, STYLE_PLAIN, "  %5" PRId64 "  %.200s",
                         json_get_integer(process, "pid"), render_text(process, "command"));
        }
    }
}

static void show_log_source(struct renderer *renderer, const json_t *log)
{
    render_field(renderer, "origin", STYLE_WARNING, RENDER_IMPORTED);
    render_field(renderer, "log", STYLE_PLAIN, "%s (%s)", render_text(log, "source"),
                 render_text(log, "format"));
    render_field(renderer, "sha256", STYLE_PLAIN, "%s", render_text(log, "source_sha256"));
    render_exact_field(renderer, "image", log, "image");
    render_list_field(renderer, "warnings", json_object_get(log, "warnings"));
}

void render_show_status(struct renderer *renderer, const json_t *status)
{
    int64_t steps = json_get_integer(status, "steps");
    console_print(renderer->out, STYLE_BOLD, "Session %s", render_text(status, "session"));
    console_print(renderer->out, STYLE_PLAIN, " is ");
    console_print(renderer->out, state_style(status), "%s", render_text(status, "state"));
    console_line(renderer->out, STYLE_PLAIN, ", with %" PRId64 " step%s", steps,
                 render_plural((uint64_t)steps));
    show_workspace(renderer, status);
    render_field(renderer, "opened", STYLE_PLAIN, "%s",
                 render_time(render_text(status, "opened_at"), "%F %T %Z").text);
    render_field(renderer, "head", STYLE_PLAIN, "%s", render_text(status, "head"));
    if (json_get_bool(status, "imported")) {
        show_log_source(renderer, json_object_get(status, "log"));
        return;
    }
    render_heading(renderer, "Policy");
    show_backend(renderer, status);
    show_time_limits(renderer, status);
    render_exact_field(renderer, "no layers", status, "layers_unavailable");
    show_policy(renderer, json_object_get(status, "policy"));
    SHOW_LIST(renderer, "Branches", json_object_get(status, "branches"), "name", "tree", "path");
    show_processes(renderer, json_object_get(status, "branches"));
    SHOW_LIST(renderer, "Checkpoints", json_object_get(status, "checkpoints"), "name", "tree");
    SHOW_LIST(renderer, "Mounts", json_object_get(status, "mounts"), "branch", "kind", "source", "target");
    render_list_leases(renderer, json_object_get(status, "leases"));
    SHOW_LIST(renderer, "Not captured in base", json_object_get(status, "skipped"), "path", "reason");
    JSON_EACH(step, json_object_get(status, "unfinished")) {
        render_heading(renderer, "Branch %s is half replaced", render_text(step, "branch"));
        console_line(renderer->out, STYLE_WARNING, "  %s", render_text(step, "reason"));
    }
}

void render_show_session_row(struct renderer *renderer, const json_t *session)
{
    struct table *table = &renderer->table;
    if (renderer->items == 0) {
        table_add_column(table, "SESSION", 0);
        table_add_column(table, "STATE", 0);
        table_add_column(table, "STEPS", TABLE_RIGHT);
        table_add_column(table, "SIZE", TABLE_RIGHT);
        table_add_column(table, "OPENED", 0);
        table_add_column(table, "WORKSPACE", TABLE_ELASTIC);
    }
    AUTO_BUFFER struct buffer workspace = {0};
    render_add_exact(&workspace, session, "workspace");
    table_add(table, STYLE_NAME, "%s", render_text(session, "session"));
    const char *origin = render_text(session, "origin");
    if (text_equal(origin, "witnessed"))
        table_add(table, state_style(session), "%s", render_text(session, "state"));
    else
        table_add(table, STYLE_WARNING, "%s, %s", render_text(session, "state"), origin);
    table_add(table, STYLE_PLAIN, "%" PRId64, json_get_integer(session, "steps"));
    int64_t bytes = json_get_integer(session, "trail_bytes") + json_get_integer(session, "archive_bytes");
    table_add(table, STYLE_PLAIN, "%s", units_format_size((uint64_t)bytes).text);
    table_add(table, STYLE_PLAIN, "%s", render_time(render_text(session, "opened_at"), "%F %R").text);
    table_add(table, STYLE_PLAIN, "%s", buffer_text(&workspace));
}

void render_end_sessions(struct renderer *renderer, UNUSED const json_t *result)
{
    if (renderer->items == 0)
        console_line(renderer->out, STYLE_PLAIN, "No sessions yet; 'tasktrail open NAME' starts one.");
}

void render_how_to_extract(struct renderer *renderer, const json_t *result)
{
    if (json_get_bool(result, "private_workspace"))
        console_line(renderer->out, STYLE_DIM,
                     "For the workspace's files: tasktrail extract %s branch:main DIR",
                     render_text(result, "session"));
}

void render_show_closed(struct renderer *renderer, const json_t *result)
{
    console_print(renderer->out, STYLE_PLAIN, "Closed session ");
    console_line(renderer->out, STYLE_NAME, "%s", render_text(result, "session"));
    render_field(renderer, "head", STYLE_PLAIN, "%s", render_text(result, "head"));
    render_exact_field(renderer, "reports", result, "report_dir");
    render_exact_field(renderer, "signed with", renderer->request->params, "sign");
    show_image(renderer, result);
    render_how_to_extract(renderer, result);
    render_private_commits(renderer, result);
}

void render_show_deleted(struct renderer *renderer, const json_t *result)
{
    console_print(renderer->out, STYLE_PLAIN, "Deleted session ");
    console_line(renderer->out, STYLE_NAME, "%s", render_text(result, "session"));
    render_field(renderer, "head", STYLE_PLAIN, "%s", render_text(result, "head"));
    console_line(renderer->out, STYLE_DIM, "Its files and output stay in the archive until 'tasktrail gc'.");
}

void render_show_collected(struct renderer *renderer, const json_t *result)
{
    uint64_t objects = (uint64_t)json_get_integer(result, "objects_removed");
    uint64_t folders = (uint64_t)json_get_integer(result, "folders_removed");
    uint64_t bytes = (uint64_t)json_get_integer(result, "bytes_freed");
    uint64_t images = (uint64_t)json_get_integer(result, "images_removed");
    if (objects == 0 && folders == 0 && bytes == 0 && images == 0) {
        console_line(renderer->out, STYLE_PLAIN, "Nothing to free.");
        return;
    }
    console_print(renderer->out, STYLE_PLAIN, "Freed %s: ", units_format_size(bytes).text);
    if (images > 0)
        console_print(renderer->out, STYLE_PLAIN, "%" PRIu64 " image%s, ", images, render_plural(images));
    console_line(renderer->out, STYLE_PLAIN, "%" PRIu64 " archived object%s, %" PRIu64 " folder%s", objects,
                 render_plural(objects), folders, render_plural(folders));
}

void render_show_network(struct renderer *renderer, const json_t *result)
{
    const char *state = render_text(result, "state");
    console_line(
        renderer->out, STYLE_PLAIN, "The network of branch %s is %s%s", render_text(result, "branch"), state,
        text_equal(state, "on") && !json_get_bool(result, "has_network") ? ", but the policy allows no host"
                                                                         : "");
}
