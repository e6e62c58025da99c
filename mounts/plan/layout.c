#include "mounts/plan/layout.h"

#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "mounts/guest/protocol.h"
#include "mounts/plan/host_path.h"

/* At one target, a later kind goes on top. */
enum layer_kind {
    LAYER_GIVEN, /* in the list already */
    LAYER_BIND,
    LAYER_PIN, /* a folder bound onto itself, so that it cannot be renamed */
    LAYER_PROTECT,
    LAYER_STAND_IN,
    LAYER_MASK,
};

struct layer {
    enum layer_kind kind;
    const char *source; /* NULL if it shows nothing of the host */
    const char *target;
    bool writable;
    struct stat status; /* of the source */
};

/* A bind covers what was mounted below its target before, so the layers are collected and then sorted. */
struct layout {
    const struct sandbox_plan *plan;
    struct buffer layers;
    struct strlist strings;
    enum host_path_means host_path;
    size_t given_count;
    size_t shown_count; /* those given, and the binds */
};

static void layout_free(struct layout *layout)
{
    buffer_free(&layout->layers);
    strlist_free(&layout->strings);
}

static size_t layer_count(const struct layout *layout)
{
    return layout->layers.size / sizeof(struct layer);
}

/* Good until the next layer is added. */
static struct layer *layer_at(const struct layout *layout, size_t index)
{
    return (struct layer *)(void *)layout->layers.data + index;
}

static int add_layer(struct layout *layout, struct layer layer, struct tt_error *error)
{
    buffer_add(&layout->layers, &layer, sizeof layer);
    return buffer_check(&layout->layers, error);
}

/* Takes over `text`, and lends it for the life of the layout. */
static int keep(struct layout *layout, char *text, const char **out, struct tt_error *error)
{
    strlist_take(&layout->strings, text);
    TRY(strlist_check(&layout->strings, error));
    *out = layout->strings.items[layout->strings.count - 1];
    return 0;
}

/* A path sorts before every path inside it. */
static int compare_layers(const void *a, const void *b)
{
    const struct layer *first = a;
    const struct layer *second = b;
    int order = strcmp(first->target, second->target);
    return order ? order : (int)first->kind - (int)second->kind;
}

static void sort_layers(struct layout *layout)
{
    size_t count = layer_count(layout) - layout->given_count;
    if (count > 0)
        qsort(layer_at(layout, layout->given_count), count, sizeof(struct layer), compare_layers);
}

/* The last of the first `count` layers that holds `place`, or NULL. */
static const struct layer *top_layer(const struct layout *layout, size_t count, const char *place)
{
    while (count-- > 0) {
        if (path_within(place, layer_at(layout, count)->target))
            return layer_at(layout, count);
    }
    return NULL;
}

/* bubblewrap runs in "/", and follows the links in a source. */
static int add_given(struct layout *layout, const struct setup_op *op, struct tt_error *error)
{
    struct layer layer = {LAYER_GIVEN, .writable = op->flags & SETUP_WRITABLE};
    AUTO_FREE char *target = path_join("/", op->target);
    TRY(keep(layout, target ? path_normalise(target) : NULL, &layer.target, error));
    if (op->source) {
        AUTO_FREE char *source = path_join("/", op->source);
        TRY(allocated(source, error));
        char *real = realpath(source, NULL);
        if (!real)
            return errno == ENOMEM ? error_no_memory(error) : 0;
        TRY(keep(layout, real, &layer.source, error));
    }
    return add_layer(layout, layer, error);
}

/* Fails with ELOOP if there is a link on the way. */
static int examine(const struct layout *layout, const char *path, struct stat *status)
{
    AUTO_CLOSE int fd = plan_open_source(layout->plan, path);
    return fd < 0 ? -1 : fstat(fd, status);
}

static int add_bind(struct layout *layout, struct setup_op mount, struct tt_error *error)
{
    struct layer layer = {
        LAYER_BIND, mount.source, mount.target, mount.flags & SETUP_WRITABLE, {.st_mode = S_IFDIR}};
    /* A missing source is left to bubblewrap, so that the step is recorded as one that could not start. */
    if (examine(layout, mount.source, &layer.status) == 0 || errno == ENOENT)
        return add_layer(layout, layer, error);
    if (errno == ELOOP)
        return error_set(error, TT_DENIED,
                         "%s, which is mounted at %s, now leads through a link; put it back", mount.source,
                         mount.target);
    return error_errno(error, "cannot mount %s at %s", mount.source, mount.target);
}

/* A target inside another bind must be in its source already, with no link on the way: bubblewrap would
 * follow one, or leave a stub on the host. A lasting /tmp and an image have their mount points made for them.
 */
static int check_nesting(const struct layout *layout, size_t index, struct tt_error *error)
{
    const struct layer *layer = layer_at(layout, index);
    const struct layer *outer = top_layer(layout, index, layer->target);
    if (!outer || !outer->source ||
        TEXT_IN(outer->source, layout->plan->tmp ? layout->plan->tmp : "", layout->plan->image_root))
        return 0;
    AUTO_FREE char *place = path_join(outer->source, path_within(layer->target, outer->target));
    TRY(allocated(place, error));
    struct stat status;
    bool is_folder = S_ISDIR(layer->status.st_mode);
    if (examine(layout, place, &status) == 0 && S_ISDIR(status.st_mode) == is_folder)
        return 0;
    return error_set(error, TT_INVALID,
                     "cannot mount at %s: it is inside the mount at %s, which has no such %s; choose a path "
                     "of its own, such as /mnt/NAME",
                     layer->target, outer->target, is_folder ? "folder" : "file");
}

/* If the host path is a bind and `target` is in the workdir, gives the same place in the host path. */
static int find_twin(struct layout *layout, const char *target, const char **out, struct tt_error *error)
{
    const char *rest = path_within(target, plan_workdir(layout->plan));
    *out = NULL;
    if (!rest || layout->host_path != HOST_PATH_BIND)
        return 0;
    return keep(layout, path_join(layout->plan->host_path, rest), out, error);
}

/* Repeats at the host path each bind at or in the workdir. The guards then find both by their sources. */
static int add_twins(struct layout *layout, struct tt_error *error)
{
    const char *workdir = plan_workdir(layout->plan);
    size_t count = layer_count(layout);
    for (size_t i = 0; i < count; i++) {
        struct layer twin = *layer_at(layout, i);
        if (twin.kind == LAYER_GIVEN || text_equal(twin.target, workdir))
            continue;
        TRY(find_twin(layout, twin.target, &twin.target, error));
        if (twin.target)
            TRY(add_layer(layout, twin, error));
    }
    const struct sandbox_plan *plan = layout->plan;
    return add_bind(layout, (struct setup_op){SETUP_BIND, SETUP_WRITABLE, plan->workspace, plan->host_path},
                    error);
}

static int add_binds(struct layout *layout, struct tt_error *error)
{
    const struct sandbox_plan *plan = layout->plan;
    /* Again, since /tmp or a host path may have covered the builder's bind. */
    if (plan->workdir && !text_equal(plan->workdir, SANDBOX_WORKDIR))
        TRY(add_bind(layout, (struct setup_op){SETUP_BIND, SETUP_WRITABLE, plan->workspace, plan->workdir},
                     error));
    SETUP_EACH(path, &plan->paths)
        TRY(add_bind(layout, *path, error));
    SETUP_EACH(mount, &plan->mounts) {
        TRY(target_check(mount->target, error));
        TRY(add_bind(layout, *mount, error));
    }
    if (layout->host_path == HOST_PATH_BIND)
        TRY(add_twins(layout, error));
    sort_layers(layout);
    layout->shown_count = layer_count(layout);
    for (size_t i = layout->given_count; i < layout->shown_count; i++)
        TRY(check_nesting(layout, i, error));
    return 0;
}

/* Gives our folder's search permission back, if a command took it away. */
static int restore_search(const struct layout *layout, const char *folder, const struct stat *status,
                          struct tt_error *error)
{
    if (status->st_uid != geteuid() || (status->st_mode & S_IXUSR))
        return 0;
    AUTO_CLOSE int fd = plan_open_source(layout->plan, folder);
    AUTO_FREE char *by_fd = text_format("/proc/self/fd/%d", fd);
    TRY(allocated(by_fd, error));
    if (chmod(by_fd, (status->st_mode & ALLPERMS) | S_IXUSR) < 0)
        return error_errno(error, "cannot restore access to %s", folder);
    return 0;
}

/* Returns 1 if `path` is there, with no link on the way. A command must not make it seem absent by locking a
 * folder above it. */
static int find_guarded(const struct layout *layout, const char *path, struct stat *status,
                        struct tt_error *error)
{
    if (examine(layout, path, status) == 0)
        return 1;
    if (errno == EACCES) {
        AUTO_FREE char *parent = path_parent(path);
        TRY(allocated(parent, error));
        int found = find_guarded(layout, parent, status, error);
        if (found <= 0 || status->st_uid != geteuid())
            return LESSER(found, 0);
        TRY(restore_search(layout, parent, status, error));
        if (examine(layout, path, status) == 0)
            return 1;
    }
    if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)
        return 0;
    return error_errno(error, "cannot examine %s", path);
}

static int pin_parents(struct layout *layout, struct layer outer, const char *rest, struct tt_error *error)
{
    for (const char *slash = strchr(rest, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *above = strndup(rest, (size_t)(slash - rest));
        TRY(allocated(above, error));
        struct layer pin = {LAYER_PIN, .writable = true};
        TRY(keep(layout, path_join(outer.source, above), &pin.source, error));
        TRY(keep(layout, path_join(outer.target, above), &pin.target, error));
        if (examine(layout, pin.source, &pin.status) < 0)
            return error_errno(error, "cannot examine %s", pin.source);
        TRY(restore_search(layout, pin.source, &pin.status, error));
        TRY(add_layer(layout, pin, error));
    }
    return 0;
}

/* Guards what one layer shows of `path`: all of it, or the part that the layer is a bind of. */
static int guard_in_layer(struct layout *layout, size_t index, const char *path, enum layer_kind kind,
                          struct tt_error *error)
{
    struct layer outer = *layer_at(layout, index);
    if (!outer.source || (kind == LAYER_PROTECT && !outer.writable))
        return 0;
    const char *rest = path_within(path, outer.source);
    const char *store = layout->plan->store;
    /* What tasktrail binds from the store is no part of the store, or of a folder above it. */
    bool is_own = store && path_within(outer.source, store) && path_within(store, path);
    if (!rest && (is_own || !path_within(outer.source, path)))
        return 0;

    struct layer guard = {kind, rest ? path : outer.source};
    TRY(keep(layout, path_join(outer.target, rest ? rest : ""), &guard.target, error));
    if (top_layer(layout, layout->shown_count, guard.target) != layer_at(layout, index))
        return 0;
    int found = find_guarded(layout, guard.source, &guard.status, error);
    if (found <= 0)
        return found;
    if (rest && outer.writable)
        TRY(pin_parents(layout, outer, rest, error));
    return add_layer(layout, guard, error);
}

static int add_guard(struct layout *layout, const char *path, enum layer_kind kind, struct tt_error *error)
{
    for (size_t i = 0; path && i < layout->shown_count; i++)
        TRY(guard_in_layer(layout, i, path, kind, error));
    return 0;
}

static int add_guards(struct layout *layout, const struct setup_list *paths, enum layer_kind kind,
                      struct tt_error *error)
{
    SETUP_EACH(path, paths)
        TRY(add_guard(layout, path->source, kind, error));
    return 0;
}

static int add_stand_in(struct layout *layout, const char *source, const char *target, struct tt_error *error)
{
    struct layer layer = {LAYER_STAND_IN, source, target};
    const struct layer *outer = top_layer(layout, layout->shown_count, target);
    if (!outer || !outer->source)
        return 0;
    AUTO_FREE char *place = path_join(outer->source, path_within(target, outer->target));
    TRY(allocated(place, error));
    return examine(layout, place, &layer.status) == 0 && S_ISREG(layer.status.st_mode)
               ? add_layer(layout, layer, error)
               : 0;
}

static int add_stand_ins(struct layout *layout, struct tt_error *error)
{
    SETUP_EACH(file, &layout->plan->system_files) {
        const struct layer *outer = top_layer(layout, layout->shown_count, file->target);
        if (outer && outer->kind == LAYER_GIVEN)
            TRY(add_stand_in(layout, file->source, file->target, error));
    }
    SETUP_EACH(file, &layout->plan->stand_ins) {
        TRY(add_stand_in(layout, file->source, file->target, error));
        const char *twin = NULL;
        TRY(find_twin(layout, file->target, &twin, error));
        if (twin)
            TRY(add_stand_in(layout, file->source, twin, error));
    }
    return 0;
}

/* Whether an earlier layer has done this one's work, or leaves no place for it. */
static bool is_needless(const struct layout *layout, size_t index)
{
    const struct layer *layer = layer_at(layout, index);
    for (size_t i = layout->given_count; i < index; i++) {
        const struct layer *other = layer_at(layout, i);
        if (!path_within(layer->target, other->target))
            continue;
        if (other->kind == LAYER_MASK || compare_layers(layer, other) == 0 ||
            (other->kind == LAYER_PROTECT && layer->kind == LAYER_PIN &&
             path_within(layer->source, other->source)))
            return true;
    }
    return false;
}

static int check_covers_nothing(const struct layout *layout, const struct layer *layer,
                                struct tt_error *error)
{
    for (size_t i = 0; i < layout->given_count; i++) {
        const struct layer *given = layer_at(layout, i);
        const char *rest = path_within(given->target, layer->target);
        if (rest && *rest && top_layer(layout, layout->shown_count, given->target) == given)
            return error_set(error, TT_INVALID,
                             "guarding a path at or in %s would undo the builder's mount at %s; leave out "
                             "one of the two",
                             layer->target, given->target);
    }
    return 0;
}

static void write_layer(const struct layer *layer, struct setup_list *out)
{
    if (layer->kind != LAYER_MASK) {
        setup_add_bind(out, layer->source, layer->target, layer->writable);
    } else if (S_ISDIR(layer->status.st_mode)) {
        SETUP_ADD(out, SETUP_MODE, .value = "0000");
        SETUP_ADD(out, SETUP_TMPFS, .target = layer->target);
        SETUP_ADD(out, SETUP_REMOUNT_READ_ONLY, .target = layer->target);
    } else { /* a bind is "nodev", so it cannot be opened */
        setup_add_bind(out, "/dev/null", layer->target, false);
    }
}

/* A command that is still running could swap a source for a link before bubblewrap gets to it. So the init is
 * told which file each bind must show, but for the store's own and those that are covered at once. */
static void note_place(const struct layout *layout, size_t index, struct buffer *places)
{
    const struct layer *layer = layer_at(layout, index);
    const char *store = layout->plan->store;
    if (layer->kind > LAYER_PROTECT ||
        (layer->kind == LAYER_BIND && store && path_within(layer->source, store)))
        return;
    for (size_t i = index + 1; i < layer_count(layout); i++) {
        const struct layer *later = layer_at(layout, i);
        if (later->kind > LAYER_PROTECT && text_equal(later->target, layer->target))
            return;
    }
    buffer_printf(places, "%ju %ju %zu %s", (uintmax_t)layer->status.st_dev, (uintmax_t)layer->status.st_ino,
                  strlen(layer->target), layer->target);
}

static int write_layers(const struct layout *layout, struct setup_list *list, struct tt_error *error)
{
    AUTO_BUFFER struct buffer places = {0};
    for (size_t i = layout->given_count; i < layer_count(layout); i++) {
        const struct layer *layer = layer_at(layout, i);
        if (is_needless(layout, i))
            continue;
        if (layer->kind == LAYER_PIN || layer->kind == LAYER_PROTECT)
            TRY(check_covers_nothing(layout, layer, error));
        write_layer(layer, list);
        note_place(layout, i, &places);
    }
    if (places.size > 0)
        SETUP_ADD(list, SETUP_SETENV, .target = GUEST_PLACES_VARIABLE, .value = places.data);
    return buffer_check(&places, error);
}

int layout_add_mounts(const struct sandbox_plan *plan, struct setup_list *list, struct tt_error *error)
{
    TRY(setup_check(list, error));
    CLEANUP(layout_free) struct layout layout = {plan, .host_path = host_path_choose(plan)};
    SETUP_EACH(op, list)
        if (setup_is_mount(op))
            TRY(add_given(&layout, op, error));
    layout.given_count = layer_count(&layout);
    TRY(add_binds(&layout, error));
    TRY(add_guard(&layout, plan->store, LAYER_MASK, error));
    TRY(add_guards(&layout, &plan->hide, LAYER_MASK, error));
    TRY(add_guards(&layout, &plan->protect, LAYER_PROTECT, error));
    TRY(add_guards(&layout, &plan->read_only, LAYER_PROTECT, error));
    TRY(add_stand_ins(&layout, error));
    sort_layers(&layout);
    /* In a lasting /tmp, bubblewrap would follow a command's links. repair.c makes the link there. */
    if (layout.host_path == HOST_PATH_LINK && !(plan->tmp && path_within(plan->host_path, "/tmp")))
        SETUP_ADD(list, SETUP_SYMLINK, .target = plan->host_path, .value = plan_workdir(plan));
    return write_layers(&layout, list, error);
}
