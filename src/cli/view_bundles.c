/* How `export` and `import` look. */
#include "cli/view.h"

void view_show_exported(struct view *view, const json_t *result)
{
    console_print(view->out, STYLE_PLAIN, "Exported session ");
    console_line(view->out, STYLE_NAME, "%s", view_text(result, "session"));
    view_exact_field(view, view_text(result, "format"), result, "path");
    view_field(view, "size", STYLE_PLAIN, "%s", view_size(result, "bytes").text);
    view_field(view, "head", STYLE_PLAIN, "%s", view_text(result, "head"));
}

void view_show_imported(struct view *view, const json_t *result)
{
    console_print(view->out, STYLE_PLAIN, "%s",
                  json_get_bool(result, "added") ? "Imported session " : "Already in the store, as session ");
    console_line(view->out, STYLE_NAME, "%s", view_text(result, "session"));
    view_field(view, "format", STYLE_PLAIN, "%s", view_text(result, "format"));
    view_field(view, "commands", STYLE_PLAIN, "%lld", (long long)json_get_integer(result, "commands"));
    view_field(view, "edits", STYLE_PLAIN, "%lld", (long long)json_get_integer(result, "edits"));
    view_field(view, "head", STYLE_PLAIN, "%s", view_text(result, "head"));
}
