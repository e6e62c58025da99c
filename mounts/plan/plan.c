#include "mounts/plan/plan.h"

#include "base/cache_file.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"

void sandbox_plan_free(struct sandbox_plan *plan)
{
#define FREE_LIST(name) setup_list_free(&plan->name);
    PLAN_LISTS(FREE_LIST)
    strlist_free(&plan->strings);
}

const char *plan_keep(struct sandbox_plan *plan, const char *text)
{
    return strlist_keep(&plan->strings, text);
}

void plan_guard(struct setup_list *list, const char *const *paths)
{
    for (; *paths; paths++)
        SETUP_ADD(list, SETUP_BIND, .source = *paths);
}

bool plan_has_new_dev(const struct sandbox_plan *plan)
{
    SETUP_EACH(op, &plan->root)
        if (setup_is_mount(op) && op->kind != SETUP_DEV &&
            (text_equal(op->source, "/dev") || text_equal(op->target, "/dev")))
            return false;
    return true;
}

int plan_open_source(const struct sandbox_plan *plan, const char *path)
{
    const char *rest = plan_has_layered_workspace(plan) ? path_within(path, plan->workspace) : NULL;
    if (rest)
        return fs_open_without_links_at(plan->attached.pod->workspace_fd, rest[0] ? rest : ".");
    rest = plan->image_root && plan->attached.pod ? path_within(path, plan->image_root) : NULL;
    return rest ? fs_open_without_links_at(plan->attached.pod->root_fd, rest[0] ? rest : ".")
                : fs_open_without_links(path);
}

int plan_check(const struct sandbox_plan *plan, struct tt_error *error)
{
#define CHECK_LIST(name) TRY(setup_check(&plan->name, error));
    PLAN_LISTS(CHECK_LIST)
    return strlist_check(&plan->strings, error);
}

int plan_copy(const struct sandbox_plan *plan, struct sandbox_plan *out, struct tt_error *error)
{
    out->backend = plan->backend;
    out->settings = plan->settings;
#define COPY_TEXT(name) out->name = plan_keep(out, plan->name);
#define COPY_LIST(name) setup_add_all(&out->name, &plan->name);
    PLAN_TEXTS(COPY_TEXT)
    PLAN_LISTS(COPY_LIST)
    return plan_check(out, error);
}

static void encode_text(struct buffer *out, const char *text)
{
    uint32_t size = text ? (uint32_t)strlen(text) + 1 : 0;
    buffer_add(out, &size, sizeof size);
    buffer_add(out, text ? text : "", size);
}

static bool decode_text(struct cache_reader *reader, const char **out)
{
    uint32_t size = 0;
    const char *text = cache_read(reader, &size, sizeof size) ? cache_skip(reader, size) : NULL;
    *out = size ? text : NULL;
    return text && (size == 0 || text[size - 1] == '\0');
}

static void encode_list(struct buffer *out, const struct setup_list *list)
{
    size_t count = list->ops.size / sizeof(struct setup_op);
    buffer_add(out, &count, sizeof count);
    SETUP_EACH(op, list) {
        const unsigned numbers[] = {op->kind, op->flags};
        buffer_add(out, numbers, sizeof numbers);
        encode_text(out, op->source);
        encode_text(out, op->target);
        encode_text(out, op->value);
        encode_text(out, op->option);
    }
}

static bool decode_list(struct cache_reader *reader, struct setup_list *out)
{
    size_t count = 0;
    if (!cache_read(reader, &count, sizeof count))
        return false;
    for (; count > 0; count--) {
        unsigned numbers[2];
        struct setup_op op = {0};
        if (!cache_read(reader, numbers, sizeof numbers) || numbers[0] > SETUP_OTHER ||
            !decode_text(reader, &op.source) || !decode_text(reader, &op.target) ||
            !decode_text(reader, &op.value) || !decode_text(reader, &op.option))
            return false;
        op.kind = numbers[0];
        op.flags = numbers[1];
        setup_add(out, op);
    }
    return true;
}

void plan_encode(const struct sandbox_plan *plan, struct buffer *out)
{
    buffer_add(out, &plan->settings, sizeof plan->settings);
#define ENCODE_TEXT(name) encode_text(out, plan->name);
#define ENCODE_LIST(name) encode_list(out, &plan->name);
    PLAN_TEXTS(ENCODE_TEXT)
    PLAN_LISTS(ENCODE_LIST)
}

bool plan_decode(const char *bytes, size_t size, struct sandbox_plan *out)
{
    struct cache_reader reader = {bytes, size};
    bool whole = cache_read(&reader, &out->settings, sizeof out->settings);
    const char *text = NULL;
#define DECODE_TEXT(name)                         \
    whole = whole && decode_text(&reader, &text); \
    out->name = plan_keep(out, whole ? text : NULL);
#define DECODE_LIST(name) whole = whole && decode_list(&reader, &out->name);
    PLAN_TEXTS(DECODE_TEXT)
    PLAN_LISTS(DECODE_LIST)
    return whole && reader.left == 0 && plan_check(out, NULL) == 0;
}
