#include "session/trust/trust.h"

#include "audit/steps.h"
#include "base/path.h"
#include "base/text.h"
#include "mounts/backend/pod.h"
#include "session/common/names.h"
#include "session/common/step_fields.h"
#include "session/trust/judge.h"
#include "session/trust/map.h"
#include "session/trust/state.h"

/* The maps in the session's folder. A key is an absolute path. */
#define AT_OPEN "trust-open"    /* each value is one of the KIND_ words */
#define STATES "trust-states"   /* from before the oldest step that is running */
#define MOUNTS "trust-mounts"   /* the identities of what that step has read-only */
#define LEFT "trust-left"       /* not empty if processes may have run on since the last survey */
#define INDEXES "trust-indexes" /* a survey's cache */
#define TO_UNDO "trust-undo"    /* a role's number, as one letter, and the state from before a change */

#define KIND_CHECKOUT "checkout"
#define KIND_GITDIR "gitdir" /* or the checkout of a submodule: what a survey reaches by itself */
#define KIND_HOME "home"
#define KIND_CONFIG "config"

enum {
    /* bubblewrap's time grows with the square of this. The other paths are only checked after the step. */
    MOUNTS_MAX = 48,
    CHANGES_LISTED_MAX = 1000,
};

struct watch {
    const struct tt_session *session;
    struct survey survey;
    struct strlist user_configs;
    json_t *at_open;
    json_t *states;
    json_t *mounts;

    const char *wanted; /* the path that trust_check_write asks about; NULL once it is found */

    bool interrupted;
    json_t *to_undo; /* only without mounts */
    json_t *changes; /* by path */
};

static void watch_free(struct watch *watch)
{
    survey_free(&watch->survey);
    strlist_free(&watch->user_configs);
    json_decref(watch->at_open);
    json_decref(watch->states);
    json_decref(watch->mounts);
    json_decref(watch->to_undo);
    json_decref(watch->changes);
}

bool trust_is_withheld(const struct tt_session *session, const char *branch)
{
    return !session->policy.trust_git && text_equal(branch, MAIN_BRANCH) &&
           !session_is_layered_on_image(session);
}

/* Returns 1 if there is a repository to look after. */
static int watch_begin(struct watch *watch, const struct branch *branch, struct tt_error *error)
{
    watch->session = branch->call->session;
    if (!trust_is_withheld(watch->session, branch->name))
        return 0;
    TRY(map_load(watch->session, AT_OPEN, &watch->at_open, error));
    return json_object_size(watch->at_open) > 0;
}

int trust_guards_any(const struct branch *branch, struct tt_error *error)
{
    CLEANUP(watch_free) struct watch watch = {0};
    return watch_begin(&watch, branch, error);
}

static bool is_kind(const json_t *value, const char *kind)
{
    return text_equal(json_string_value(value), kind);
}

static int survey_all(struct watch *watch, int (*visit)(void *, const struct git_file *, struct tt_error *),
                      struct tt_error *error)
{
    const struct tt_session *session = watch->session;
    watch->survey = (struct survey){session->workspace, session->workdir, .visit = visit, .context = watch};
    TRY(map_load(session, INDEXES, &watch->survey.indexes, error));
    AUTO_STRLIST struct strlist checkouts = {0};
    const char *path = NULL;
    json_t *kind = NULL;
    json_object_foreach(watch->at_open, path, kind) {
        if (is_kind(kind, KIND_HOME))
            watch->survey.home = path;
        else if (!is_kind(kind, KIND_GITDIR))
            strlist_add(is_kind(kind, KIND_CONFIG) ? &watch->user_configs : &checkouts, path);
    }
    TRY(strlist_check(checkouts.failed ? &checkouts : &watch->user_configs, error));
    watch->survey.user_configs = strlist_items(&watch->user_configs);
    for (size_t i = 0; i < checkouts.count; i++)
        TRY(survey_checkout(&watch->survey, checkouts.items[i], error));
    if (watch->survey.indexes_changed)
        (void)map_save(session, INDEXES, watch->survey.indexes, false, NULL);
    return 0;
}

/* The key of `mounts` that is `path` or holds it; NULL if there is none. */
static const char *find_mount(json_t *mounts, const char *path)
{
    const char *mount = NULL;
    json_t *identity = NULL;
    json_object_foreach(mounts, mount, identity)
        if (path_within(path, mount))
            return mount;
    return NULL;
}

/* ---- At open ---- */

/* Takes over `path`. */
static int note_at_open(json_t *at_open, char *path, const char *kind, struct tt_error *error)
{
    AUTO_FREE char *owned = path;
    TRY(allocated(owned, error));
    return json_object_get(at_open, owned) ? 0 : map_set(at_open, owned, json_string(kind), error);
}

/* A name that the capture left out counts too. */
static bool is_checkout(const struct scan_folder *folder)
{
    int signs_of_bare = 0;
    for (size_t i = 0; i < folder->count; i++) {
        if (text_equal(folder->entries[i].entry.name, ".git"))
            return true;
        signs_of_bare += TEXT_IN(folder->entries[i].entry.name, "HEAD", "objects", "refs");
    }
    return signs_of_bare == 3;
}

static int find_checkouts(json_t *at_open, const struct scan_folder *folder, struct buffer *path,
                          struct tt_error *error)
{
    TRY(buffer_check(path, error));
    if (is_checkout(folder))
        TRY(note_at_open(at_open, strdup(path->data), KIND_CHECKOUT, error));
    size_t above = path->size;
    for (const struct scan_entry *item = folder->entries; item && item < folder->entries + folder->count;
         item++) {
        if (item->entry.type != ENTRY_FOLDER || text_equal(item->entry.name, ".git"))
            continue;
        buffer_printf(path, "/%s", item->entry.name);
        TRY(find_checkouts(at_open, item->folder, path, error));
        buffer_truncate(path, above);
    }
    return 0;
}

/* A repository around the workspace can keep its hooks there, and one made at the top would take its place.
 */
static int find_outer_checkouts(json_t *at_open, const char *workspace, struct tt_error *error)
{
    for (const char *slash = strchr(workspace, '/'); slash; slash = strchr(slash + 1, '/')) {
        AUTO_FREE char *git = text_format("%.*s/.git", (int)(slash - workspace), workspace);
        TRY(allocated(git, error));
        if (access(git, F_OK) < 0)
            continue;
        TRY(note_at_open(at_open, strdup(workspace), KIND_CHECKOUT, error));
        TRY(note_at_open(at_open, path_parent(git), KIND_CHECKOUT, error));
    }
    return 0;
}

/* These are fixed now, since later calls may have other variables. */
static int find_user_configs(json_t *at_open, struct tt_error *error)
{
    static const char *const places[][2] = {
        {"GIT_CONFIG_SYSTEM", ""},       {"GIT_CONFIG_GLOBAL", ""}, {"XDG_CONFIG_HOME", "/git/config"},
        {"HOME", "/.config/git/config"}, {"HOME", "/.gitconfig"},   {"HOME", "/."}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *start = getenv(places[i][0]);
        if (start && start[0] == '/')
            TRY(note_at_open(at_open, text_format("%s%s", start, places[i][1]),
                             text_equal(places[i][1], "/.") ? KIND_HOME : KIND_CONFIG, error));
    }
    return note_at_open(at_open, strdup("/etc/gitconfig"), KIND_CONFIG, error);
}

static int note_repository(void *context, const struct git_file *file, struct tt_error *error)
{
    struct watch *watch = context;
    return file->role == ROLE_WAY
               ? 0
               : note_at_open(watch->at_open, strdup(file->repository), KIND_GITDIR, error);
}

int trust_open(const struct branch *main, struct tt_error *error)
{
    const struct tt_session *session = main->call->session;
    if (!trust_is_withheld(session, main->name))
        return 0;
    CLEANUP(watch_free) struct watch watch = {session, .at_open = json_object()};
    TRY(allocated(watch.at_open, error));
    AUTO_BUFFER struct buffer path = {0};
    buffer_add_text(&path, session->workspace);
    TRY(find_checkouts(watch.at_open, main->scan.root, &path, error));
    TRY(find_outer_checkouts(watch.at_open, session->workspace, error));
    if (json_object_size(watch.at_open) == 0)
        return 0;
    TRY(find_user_configs(watch.at_open, error));
    TRY(survey_all(&watch, note_repository, error));
    return map_save(session, AT_OPEN, watch.at_open, true, error);
}

/* ---- Before a step ---- */

/* A repository that a command made gets no mounts, so that commands can delete it again. */
static bool wants_mount(const struct watch *watch, const struct git_file *file)
{
    enum state_type type = state_type(file->state);
    if (!json_object_get(watch->at_open, file->repository) || json_object_size(watch->mounts) >= MOUNTS_MAX ||
        !backend_of(watch->session)->remaps_paths || find_mount(watch->mounts, file->path))
        return false;
    if (file->role == ROLE_HOOKS)
        return type == STATE_FOLDER && !json_object_get(watch->at_open, file->path);
    return (type == STATE_FILE || type == STATE_OPAQUE) &&
           (file->role == ROLE_DOT_GIT || file->role == ROLE_COMMONDIR || file->role == ROLE_CONFIG ||
            file->role == ROLE_HOOK);
}

static bool is_outside(const struct watch *watch, const struct git_file *file)
{
    return !path_within(file->path, watch->session->workspace);
}

/* The user's other files are not copied into the store. */
static json_t *state_to_keep(const struct watch *watch, const struct git_file *file)
{
    if (!is_outside(watch, file))
        return json_incref((json_t *)file->state);
    return json_digest(digest_of(state_bytes(file->state), state_size(file->state)));
}

static int note_state(void *context, const struct git_file *file, struct tt_error *error)
{
    struct watch *watch = context;
    enum state_type type = state_type(file->state);
    if (type == STATE_ABSENT || (file->role == ROLE_WAY && type != STATE_LINK))
        return 0;
    if (!is_outside(watch, file) && wants_mount(watch, file))
        TRY(map_set(watch->mounts, file->path, state_identity(file->path), error));
    return map_set(watch->states, file->path, state_to_keep(watch, file), error);
}

static int save_if_changed(const struct tt_session *session, const char *name, json_t *map,
                           struct tt_error *error)
{
    AUTO_JSON json_t *saved = NULL;
    TRY(map_load(session, name, &saved, error));
    return json_equal(saved, map) ? 0 : map_save(session, name, map, true, error);
}

static int take_baseline(struct watch *watch, struct tt_error *error)
{
    watch->states = json_object();
    watch->mounts = json_object();
    TRY(allocated(watch->states ? watch->mounts : NULL, error));
    /* So that a map which is lost can be told from one of a repository with none of these files. */
    TRY(map_add(watch->states, "", error));
    TRY(survey_all(watch, note_state, error));
    TRY(save_if_changed(watch->session, MOUNTS, watch->mounts, error));
    return save_if_changed(watch->session, STATES, watch->states, error);
}

/* Returns 1 if a step left processes running, so that the changes since then are not only the user's. */
static int has_left_processes(const struct tt_session *session, struct tt_error *error)
{
    AUTO_JSON json_t *left = NULL;
    if (session->policy.environment == ENVIRONMENT_PERSISTENT)
        TRY(map_load(session, LEFT, &left, error));
    return json_object_size(left) > 0;
}

static int note_left_processes(const struct tt_session *session, bool any, struct tt_error *error)
{
    AUTO_JSON json_t *left = json_object();
    TRY(allocated(left, error));
    if (any)
        TRY(map_add(left, "", error));
    return save_if_changed(session, LEFT, left, error);
}

/* Returns 1 if a command's process may have written since the last survey. */
static int is_unsurveyed(struct branch *branch, struct tt_error *error)
{
    const struct call *call = branch->call;
    int left = has_left_processes(call->session, error);
    if (left == 0)
        return audit_branch_is_busy(call->trail, call->chain, branch->name, NULL, error);
    int ended = left < 0 ? left : pod_is_empty(branch->paths.pod, error);
    TRY(ended > 0 ? trust_after_processes(branch, error) : ended);
    return 1;
}

int trust_before_step(struct branch *branch, struct strlist *read_only, struct tt_error *error)
{
    CLEANUP(watch_free) struct watch watch = {0};
    int code = watch_begin(&watch, branch, error);
    if (code <= 0)
        return code;
    /* What a background job or a lasting process has planted by now must not pass for the user's. */
    int busy = is_unsurveyed(branch, error);
    TRY(busy);
    TRY(busy ? map_load(watch.session, MOUNTS, &watch.mounts, error) : take_baseline(&watch, error));
    const char *path = NULL;
    json_t *identity = NULL;
    json_object_foreach(watch.mounts, path, identity)
        strlist_add(read_only, path);
    return strlist_check(read_only, error);
}

/* ---- After a step ---- */

/* When the user replaces a file, as `git config` does, its mount goes, and a running command can write it
 * too. After a crash, the user has had far more time for that than the command. */
static bool was_out_of_reach(const struct watch *watch, const char *path)
{
    const char *mount = find_mount(watch->mounts, path);
    if (!mount || watch->interrupted)
        return mount;
    AUTO_JSON json_t *identity = state_identity(mount);
    return json_string_length(identity) > 0 && json_equal(identity, json_object_get(watch->mounts, mount));
}

static int list_change(struct watch *watch, const struct git_file *file, const json_t *before, bool undone,
                       struct tt_error *error)
{
    if (json_object_size(watch->changes) >= CHANGES_LISTED_MAX && undone)
        return 0;
    const char *word = before || file->role == ROLE_INDEX ? "modified" : "added";
    AUTO_JSON json_t *change =
        json_pack("{sn ss sb}", "path", "change", file->state ? word : "deleted", "undone", undone);
    TRY(json_set_exact(change, "path", path_within(file->path, watch->session->workspace), error));
    return map_set(watch->changes, file->path, TAKE(change), error);
}

/* The work tree's files are left to the restored tree. */
static int leave_to_restore(struct watch *watch, const struct git_file *file, const json_t *before,
                            struct tt_error *error)
{
    const char *rest = file->path + strlen(watch->session->workspace);
    if (json_object_get(watch->to_undo, file->path) ||
        !(strstr(rest, "/.git/") || text_equal(path_name(rest), ".git")))
        return 0;
    struct buffer value = {0};
    buffer_add_char(&value, (char)('a' + file->role));
    buffer_add(&value, before ? json_string_value(before) : "", json_string_length(before));
    return map_set(watch->to_undo, file->path, map_value(&value), error);
}

static int check_file(void *context, const struct git_file *file, struct tt_error *error)
{
    struct watch *watch = context;
    const json_t *before = json_object_get(watch->states, file->path);
    if (is_outside(watch, file)) {
        AUTO_JSON json_t *now = state_to_keep(watch, file);
        TRY(allocated(now, error));
        return json_equal(before, now) ? SURVEY_FOLLOW : SURVEY_SKIP;
    }
    AUTO_JSON json_t *safe = NULL;
    int matters = judge_change(file, before, &safe, error);
    if (matters <= 0)
        return matters;
    if (was_out_of_reach(watch, file->path))
        return SURVEY_SKIP;
    if (watch->to_undo)
        TRY(leave_to_restore(watch, file, before, error));
    bool undone = !watch->to_undo && state_write(file->path, safe, NULL) == 0;
    TRY(list_change(watch, file, before, undone, error));
    return undone ? SURVEY_REREAD : SURVEY_SKIP;
}

int trust_after_step(struct branch *branch, bool interrupted, json_t *end, struct tt_error *error)
{
    CLEANUP(watch_free) struct watch watch = {.interrupted = interrupted, .changes = json_object()};
    TRY(allocated(watch.changes, error));
    int code = watch_begin(&watch, branch, error);
    if (code > 0)
        code = map_load(watch.session, STATES, &watch.states, error);
    if (code < 0 || json_object_size(watch.states) == 0)
        return code;
    if (watch.session->policy.environment == ENVIRONMENT_PERSISTENT &&
        (interrupted || step_has(end, STEP_LEFT_RUNNING) || step_outcome(end) == OUTCOME_SANDBOX_ERROR))
        TRY(note_left_processes(watch.session, true, error));
    TRY(map_load(watch.session, MOUNTS, &watch.mounts, error));
    if (!backend_of(watch.session)->remaps_paths)
        TRY(map_load(watch.session, TO_UNDO, &watch.to_undo, error));
    /* This gives back the rights to the workspace's own folder. */
    AUTO_CLOSE int root_fd = branch_open_root(branch, NULL);
    if (root_fd >= 0)
        TRY(survey_all(&watch, check_file, error));
    if (json_object_size(watch.changes) == 0)
        return 0;

    AUTO_JSON json_t *listed = json_array();
    const char *path = NULL;
    json_t *change = NULL;
    json_object_foreach(watch.changes, path, change)
        TRY(json_append(listed, json_incref(change), error));
    TRY(step_set(end, STEP_GIT_CHANGES, TAKE(listed), error));
    return watch.to_undo ? map_save(watch.session, TO_UNDO, watch.to_undo, true, error) : 0;
}

int trust_after_processes(struct branch *branch, struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    int left = trust_is_withheld(session, branch->name) ? has_left_processes(session, error) : 0;
    if (left <= 0)
        return left;
    AUTO_JSON json_t *unrecorded = json_object();
    TRY(allocated(unrecorded, error));
    TRY(trust_after_step(branch, false, unrecorded, error));
    return note_left_processes(session, false, error);
}

static int undo_named(const char *path, const json_t *entry, struct tt_error *error)
{
    size_t size = json_string_length(entry);
    AUTO_JSON json_t *before = size > 1 ? json_stringn_nocheck(json_string_value(entry) + 1, size - 1) : NULL;
    TRY(size > 1 ? allocated(before, error) : 0);
    AUTO_JSON json_t *now = NULL;
    TRY(state_read(path, true, &now, error));
    struct git_file file = {path, (enum git_role)(json_string_value(entry)[0] - 'a'), now, .leads_out = true};
    AUTO_JSON json_t *safe = NULL;
    /* An index may have been written anew since. */
    int code = file.role == ROLE_INDEX ? 0 : judge_change(&file, before, &safe, error);
    if (code > 0)
        code = state_write(path, safe, error);
    return code < 0 && code != TT_NOT_FOUND ? error_prefix(error, code, "cannot put back %s", path) : 0;
}

int trust_undo_named(const struct branch *branch, struct tt_error *error)
{
    const struct tt_session *session = branch->call->session;
    AUTO_JSON json_t *to_undo = NULL;
    if (trust_is_withheld(session, branch->name))
        TRY(map_load(session, TO_UNDO, &to_undo, error));
    if (json_object_size(to_undo) == 0)
        return 0;
    const char *path = NULL;
    json_t *entry = NULL;
    json_object_foreach(to_undo, path, entry)
        TRY(undo_named(path, entry, error));
    json_object_clear(to_undo);
    TRY(map_save(session, TO_UNDO, to_undo, true, error));
    return 1;
}

/* ---- Questions ---- */

static int look_for_wanted(void *context, const struct git_file *file, UNUSED struct tt_error *error)
{
    struct watch *watch = context;
    if (!watch->wanted || file->role == ROLE_WAY || file->role == ROLE_INDEX)
        return 0;
    const char *rest = path_within(watch->wanted, file->path);
    bool is_hooks_only = file->role == ROLE_HOOKS && !json_object_get(watch->at_open, file->path);
    if (rest && (!*rest || is_hooks_only))
        watch->wanted = NULL;
    return 0;
}

int trust_check_write(const struct branch *branch, const char *path, struct tt_error *error)
{
    AUTO_FREE char *wanted = path_join(branch->paths.work, path);
    TRY(allocated(wanted, error));
    CLEANUP(watch_free) struct watch watch = {.wanted = wanted};
    int code = watch_begin(&watch, branch, error);
    if (code > 0)
        code = survey_all(&watch, look_for_wanted, error);
    if (code < 0 || watch.wanted)
        return code;
    return error_set(error, TT_DENIED,
                     "it could make the host's git run a program, so on main only a session that was opened "
                     "with " OPTION("trust-git") " can write it");
}

int trust_is_named_in(const struct tt_session *session, const char *text, struct tt_error *error)
{
    AUTO_JSON json_t *mounts = NULL;
    TRY(map_load(session, MOUNTS, &mounts, error));
    const char *path = NULL;
    json_t *identity = NULL;
    json_object_foreach(mounts, path, identity) {
        AUTO_FREE char *names = strdup(path + LESSER(strlen(session->workspace), strlen(path)));
        TRY(allocated(names, error));
        for (char *rest = names, *name = NULL; (name = strsep(&rest, "/"));)
            if (name[0] && strstr(text, name))
                return 1;
    }
    return 0;
}
