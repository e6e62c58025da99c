#include "mounts/plan/plan.h"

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

static void hash_text(struct hasher *hasher, const char *text)
{
    size_t size = text ? strlen(text) + 1 : 0;
    hasher_add(hasher, &size, sizeof size);
    hasher_add(hasher, text ? text : "", size);
}

static void hash_list(struct hasher *hasher, const struct setup_list *list)
{
    hasher_add(hasher, &list->ops.size, sizeof list->ops.size);
    SETUP_EACH(op, list) {
        const unsigned numbers[] = {op->kind, op->flags};
        hasher_add(hasher, numbers, sizeof numbers);
        hash_text(hasher, op->source);
        hash_text(hasher, op->target);
        hash_text(hasher, op->value);
        hash_text(hasher, op->option);
    }
}

void plan_hash(const struct sandbox_plan *plan, struct hasher *hasher)
{
    uintptr_t backend = (uintptr_t)plan->backend;
    hasher_add(hasher, &backend, sizeof backend);
    hasher_add(hasher, &plan->settings, sizeof plan->settings);
#define HASH_TEXT(name) hash_text(hasher, plan->name);
#define HASH_LIST(name) hash_list(hasher, &plan->name);
    PLAN_TEXTS(HASH_TEXT)
    PLAN_LISTS(HASH_LIST)
}
