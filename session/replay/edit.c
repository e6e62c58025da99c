/* Works out every file of an edit in memory, and only then writes them, as one step. */
#include "session/replay/edit.h"

#include <fcntl.h>

#include "base/beneath.h"
#include "base/capabilities.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "mounts/plan/targets.h"
#include "session/branch/files.h"
#include "session/branch/sandbox_plan.h"
#include "session/common/edit_patch.h"
#include "session/exec/start.h"
#include "session/replay/edit_diff.h"
#include "session/replay/edit_text.h"
#include "session/step/recover.h"
#include "session/step/step.h"
#include "session/step/unfinished.h"
#include "session/store/guard.h"
#include "session/store/input.h"

/* The folders of a branch that an edit can reach. */
enum root {
    ROOT_WORKSPACE,
    ROOT_SCRATCH,
    ROOT_TMP,
    ROOT_IMAGE, /* all else, as the sandbox shows it */
    ROOT_COUNT
};

/* A file as the edit will leave it. */
struct draft {
    struct draft *next;
    enum root root;
    char *path; /* from its root, with no link above it */
    mode_t mode;
    bool exists;
    struct buffer text;
};

struct plan {
    struct branch *branch;
    const char *log_workdir;
    char *cwd; /* absolute, as the log saw it */
    int root_fds[ROOT_COUNT];
    struct step_sandbox sandbox; /* for ROOT_IMAGE */
    struct draft *drafts;
};

static void plan_free(struct plan *plan)
{
    while (plan->drafts) {
        struct draft *draft = plan->drafts;
        plan->drafts = draft->next;
        free(draft->path);
        buffer_free(&draft->text);
        free(draft);
    }
    for (size_t i = 0; i < ROOT_COUNT; i++)
        cleanup_close(&plan->root_fds[i]);
    step_sandbox_free(&plan->sandbox);
    free(plan->cwd);
}

static int open_root(struct plan *plan, enum root root, struct tt_error *error)
{
    const struct branch_paths *paths = &plan->branch->paths;
    int *fd = &plan->root_fds[root];
    if (*fd >= 0 || root == ROOT_IMAGE)
        return 0;
    if (root == ROOT_WORKSPACE)
        return *fd = branch_open_root(plan->branch, error);
    const char *folder = root == ROOT_TMP ? paths->tmp : paths->scratch;
    *fd = fs_open_folder(AT_FDCWD, folder);
    return *fd < 0 ? error_errno(error, "cannot open %s", folder) : 0;
}

/* Finds the root that holds an absolute, normalised path, and the rest of it. */
static int choose_root(const struct plan *plan, const char *path, enum root *root_out, const char **rest_out,
                       struct tt_error *error)
{
    const struct tt_session *session = plan->branch->call->session;
    *root_out = ROOT_WORKSPACE;
    bool ran_in_workspace = !session->image_root || !text_equal(plan->log_workdir, "/");
    if ((ran_in_workspace && (*rest_out = path_within(path, plan->log_workdir))) ||
        (*rest_out = path_within(path, session->workdir)))
        return 0;
    if (session->image_root) {
        *root_out = ROOT_IMAGE;
        *rest_out = path + 1;
        return 0;
    }
    if (!path_within(path, "/tmp"))
        return error_set(error, TT_UNSUPPORTED, "it is outside the workspace, %s, and outside /tmp",
                         plan->log_workdir);
    if (!plan->branch->paths.tmp || !backend_of(session)->remaps_paths)
        return error_set(error, TT_UNSUPPORTED,
                         "the session has no lasting /tmp of its own; use bwrap, "
                         "with " OPTION("environment") " task-private");
    if (policy_paths_check_target(session, path, NULL) < 0)
        return error_set(error, TT_UNSUPPORTED, "a path of the host is mounted there");
    *root_out = path_within(path, SANDBOX_SCRATCH) ? ROOT_SCRATCH : ROOT_TMP;
    *rest_out = path_within(path, *root_out == ROOT_SCRATCH ? SANDBOX_SCRATCH : "/tmp");
    return 0;
}

/* Starts the sandbox, and opens its root, at the first call. */
static int follow_links_in_image(struct plan *plan, const char *path, char **out, struct tt_error *error)
{
    AUTO_FREE char *absolute = path_join("/", path);
    TRY(allocated(absolute, error));
    int *fd = &plan->root_fds[ROOT_IMAGE];
    if (*fd >= 0)
        return step_sandbox_follow(*fd, absolute, out, error);
    int borrowed_fd = step_sandbox_resolve(plan->branch, absolute, &plan->sandbox, out, error);
    TRY(borrowed_fd);
    *fd = fcntl(borrowed_fd, F_DUPFD_CLOEXEC, 0);
    return *fd < 0 ? error_errno(error, "cannot open the sandbox's root") : 0;
}

static int follow_links(struct plan *plan, enum root root, const char *path, char **out,
                        struct tt_error *error)
{
    if (root == ROOT_IMAGE)
        return follow_links_in_image(plan, path, out, error);
    if (root == ROOT_WORKSPACE)
        return files_resolve(plan->branch, plan->root_fds[root], path, true, out, error);
    return beneath_resolve(plan->root_fds[root], path, root == ROOT_TMP ? "/tmp" : SANDBOX_SCRATCH, out,
                           error);
}

/* The same, but a link in the last place is itself what is meant. */
static int follow_links_above(struct plan *plan, enum root root, const char *path, char **out,
                              struct tt_error *error)
{
    const struct tt_session *session = plan->branch->call->session;
    AUTO_FREE char *parent = path_parent(path);
    TRY(allocated(parent, error));
    AUTO_FREE char *real = NULL;
    TRY(follow_links(plan, root, parent, &real, error));
    *out = path_join(real, path_name(path));
    TRY(allocated(*out, error));
    if (root != ROOT_WORKSPACE)
        return 0;
    TRY(guard_check(session, path, true, error));
    return guard_check(session, *out, true, error);
}

static int locate(struct plan *plan, struct span given, bool follow, enum root *root_out, char **path_out,
                  struct tt_error *error)
{
    if (given.size == 0 || memchr(given.start, '\0', given.size))
        return error_set(error, TT_UNSUPPORTED, "the log gives no name that a file can have");
    AUTO_FREE char *name = strndup(given.start, given.size);
    AUTO_FREE char *joined = name ? path_join(plan->cwd, name) : NULL;
    AUTO_FREE char *normal = joined ? path_normalise(joined) : NULL;
    TRY(allocated(normal, error));
    const char *rest = NULL;
    TRY(choose_root(plan, normal, root_out, &rest, error));
    TRY(open_root(plan, *root_out, error));
    return follow ? follow_links(plan, *root_out, rest, path_out, error)
                  : follow_links_above(plan, *root_out, rest, path_out, error);
}

static bool is_link(int root_fd, const char *path)
{
    AUTO_CLOSE int parent_fd = beneath_open_parent(root_fd, path, false, NULL);
    struct stat status;
    return parent_fd >= 0 && fstatat(parent_fd, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISLNK(status.st_mode);
}

enum purpose {
    TO_CHANGE,
    TO_OVERWRITE,
    TO_REMOVE
};

static int draft_load(const struct plan *plan, struct draft *draft, enum purpose purpose,
                      struct tt_error *error)
{
    int root_fd = plan->root_fds[draft->root];
    CLEANUP(capabilities_resume) struct suspended_capabilities suspended = {0};
    if (draft->root == ROOT_IMAGE)
        TRY(capabilities_suspend(&suspended, error));
    draft->exists = purpose == TO_REMOVE && is_link(root_fd, draft->path);
    if (draft->exists)
        return 0;
    TRY(files_check_writable(root_fd, draft->path, false, &draft->mode, error));
    if (purpose == TO_OVERWRITE)
        return 0;
    AUTO_CLOSE int fd = files_open(plan->branch, root_fd, draft->path, error);
    if (fd < 0)
        return fd == TT_NOT_FOUND ? 0 : fd;
    draft->exists = true;
    return purpose == TO_CHANGE ? fs_read_fd(fd, "it", EDIT_FILE_MAX_BYTES, &draft->text, error) : 0;
}

/* The file as the edit has left it so far. */
static int draft_find(struct plan *plan, struct span given, enum purpose purpose, struct draft **out,
                      struct tt_error *error)
{
    enum root root = ROOT_WORKSPACE;
    AUTO_FREE char *path = NULL;
    TRY(locate(plan, given, purpose != TO_REMOVE, &root, &path, error));
    struct draft **link = &plan->drafts;
    for (; *link; link = &(*link)->next) {
        *out = *link;
        if ((*link)->root != root)
            continue;
        if (text_equal((*link)->path, path))
            return 0;
        if (path_within(path, (*link)->path) || path_within((*link)->path, path))
            return error_set(error, TT_CONFLICT, "the edit needs one name for both a file and a folder");
    }
    *out = *link = calloc(1, sizeof **link);
    TRY(allocated(*out, error));
    **out = (struct draft){.root = root, .path = TAKE(path), .mode = 0644};
    return draft_load(plan, *out, purpose, error);
}

static int is_absent(struct tt_error *error)
{
    return error_set(error, TT_CONFLICT, "it does not exist");
}

static int plan_text(struct plan *plan, const json_t *edit, struct tt_error *error)
{
    bool overwrites = text_equal(json_get_text(edit, "tool"), "write");
    struct draft *draft = NULL;
    TRY(draft_find(plan, span_of_member(edit, "path"), overwrites ? TO_OVERWRITE : TO_CHANGE, &draft, error));
    if (!draft->exists && !edit_text_creates(edit))
        return is_absent(error);
    draft->exists = true;
    return edit_text_apply(edit, &draft->text, error);
}

static int plan_removal(struct plan *plan, struct span path, struct tt_error *error)
{
    struct draft *draft = NULL;
    TRY(draft_find(plan, path, TO_REMOVE, &draft, error));
    if (!draft->exists)
        return is_absent(error);
    draft->exists = false;
    buffer_free(&draft->text);
    return 0;
}

/* Takes over `text`. A file that moves is written anew, so its mode stays behind. */
static int plan_content(struct plan *plan, struct span path, struct buffer *text, struct tt_error *error)
{
    struct draft *draft = NULL;
    TRY(draft_find(plan, path, TO_OVERWRITE, &draft, error));
    buffer_free(&draft->text);
    draft->text = *text;
    draft->exists = true;
    *text = (struct buffer){0};
    return 0;
}

static int plan_section(struct plan *plan, const struct patch_section *section, struct tt_error *error)
{
    if (section->action == PATCH_DELETE)
        return plan_removal(plan, section->path, error);
    struct draft *draft = NULL;
    TRY(draft_find(plan, section->path, section->action == PATCH_ADD ? TO_OVERWRITE : TO_CHANGE, &draft,
                   error));
    if (section->action == PATCH_UPDATE && !draft->exists)
        return is_absent(error);
    AUTO_BUFFER struct buffer text = {0};
    TRY(edit_patch_apply(section, span_of_buffer(&draft->text), &text, error));
    if (section->move_to.size > 0)
        TRY(plan_removal(plan, section->path, error));
    return plan_content(plan, section->move_to.size > 0 ? section->move_to : section->path, &text, error);
}

/* Names the file in a failure, and sorts that into the two kinds that leave a replay able to report it. */
static int explain(int code, struct span path, struct tt_error *error)
{
    if (code >= 0)
        return 0;
    if (code == TT_LIMIT)
        code = TT_UNSUPPORTED;
    else if (code == TT_DENIED || code == TT_INVALID || code == TT_NOT_FOUND ||
             (error && (error->os_error == ENOTDIR || error->os_error == ENAMETOOLONG)))
        code = TT_CONFLICT;
    if (error)
        error->code = code;
    return error_prefix(error, code, "cannot edit '%.*s'", (int)LESSER(path.size, 500), path.start);
}

static int plan_patch(struct plan *plan, const json_t *edit, struct tt_error *error)
{
    struct span sections;
    if (edit_patch_open(span_of_member(edit, "text"), &sections, error) < 0)
        return TT_UNSUPPORTED;
    struct patch_section section;
    int found = 0;
    while ((found = edit_patch_next(&sections, &section, error)) > 0)
        TRY(explain(plan_section(plan, &section, error), section.path, error));
    return found < 0 ? TT_UNSUPPORTED : 0;
}

/* Gives what one file of a `diffs` edit will hold, and removes it if it is deleted or moves. */
static int plan_diff(struct plan *plan, const json_t *file, struct buffer *out, struct tt_error *error)
{
    const char *action = json_get_text(file, "action");
    struct span path = span_of_member(file, "path");
    if (text_equal(action, "delete"))
        return plan_removal(plan, path, error);
    if (text_equal(action, "add")) {
        span_add(out, span_of_member(file, "text"));
        return buffer_check(out, error);
    }
    if (!text_equal(action, "update"))
        return error_set(error, TT_UNSUPPORTED, "the log does not say what was done to it");
    struct draft *draft = NULL;
    TRY(draft_find(plan, path, TO_CHANGE, &draft, error));
    if (!draft->exists)
        return is_absent(error);
    TRY(edit_diff_apply(span_of_member(file, "text"), span_of_buffer(&draft->text), out, error));
    return json_has(file, "move_to") ? plan_removal(plan, path, error) : 0;
}

struct contents {
    struct buffer *items;
    size_t count;
};

static void contents_free(struct contents *contents)
{
    for (size_t i = 0; contents->items && i < contents->count; i++)
        buffer_free(&contents->items[i]);
    free(contents->items);
}

/* Each diff is of the file as it was before any of them, so all are read before one is written. */
static int plan_diffs(struct plan *plan, const json_t *files, struct tt_error *error)
{
    CLEANUP(contents_free) struct contents contents = {.count = json_array_size(files)};
    contents.items = calloc(contents.count + 1, sizeof *contents.items);
    TRY(allocated(contents.items, error));
    JSON_EACH(file, files)
        TRY(explain(plan_diff(plan, file, &contents.items[file_index], error), span_of_member(file, "path"),
                    error));
    JSON_EACH(file, files) {
        struct span path = span_of_member(file, json_has(file, "move_to") ? "move_to" : "path");
        if (!text_equal(json_get_text(file, "action"), "delete"))
            TRY(explain(plan_content(plan, path, &contents.items[file_index], error), path, error));
    }
    return 0;
}

static int draft_write(const struct plan *plan, const struct draft *draft, struct temporary_name temporary,
                       struct tt_error *error)
{
    int root_fd = plan->root_fds[draft->root];
    tt_input input = {buffer_text(&draft->text), draft->text.size};
    AUTO_CLOSE int fd = input_stage(plan->branch->call->session->store, &input, "the edit", error);
    TRY(fd);
    CLEANUP(capabilities_resume) struct suspended_capabilities suspended = {0};
    if (draft->root == ROOT_IMAGE)
        TRY(capabilities_suspend(&suspended, error));
    if (draft->exists)
        return files_write(root_fd, draft->path, draft->mode, fd, temporary, error);
    /* The same edit may have added it, and then it was never written. */
    AUTO_CLOSE int parent_fd = beneath_open_parent(root_fd, draft->path, false, error);
    if (parent_fd < 0)
        return parent_fd == TT_NOT_FOUND ? 0 : parent_fd;
    if (unlinkat(parent_fd, path_name(draft->path), 0) < 0 && errno != ENOENT)
        return error_errno(error, "cannot remove it");
    return 0;
}

/* Removals come last, so that a move that is cut off loses nothing. */
static int write_drafts(const struct plan *plan, struct temporary_name temporary, struct tt_error *error)
{
    for (int removing = 0; removing <= 1; removing++) {
        for (const struct draft *draft = plan->drafts; draft; draft = draft->next) {
            int code = draft->exists != removing ? draft_write(plan, draft, temporary, error) : 0;
            if (code < 0)
                return error_prefix(error, code, "cannot write '%.500s'", draft->path);
        }
    }
    return 0;
}

/* With all that it takes to replay this step in turn. */
static int describe(const struct plan *plan, const json_t *record, json_t *start, struct tt_error *error)
{
    static const char *const root_names[] = {"", SANDBOX_SCRATCH, "/tmp", "/"};
    AUTO_FREE char *path = path_join(root_names[plan->drafts->root], plan->drafts->path);
    TRY(allocated(path, error));
    TRY(step_set_exact(start, STEP_PATH, path, error));
    TRY(step_set(start, STEP_EDIT, json_copy(step_get(record, STEP_EDIT)), error));
    TRY(json_set(step_get(start, STEP_EDIT), "workdir", json_text(plan->log_workdir), error));
    return step_copy_fields(start, record, STEP_FIELD_LIST(STEP_CWD, STEP_LABELS), error);
}

static int carry_out(const struct plan *plan, const json_t *record, int64_t *seq_out, struct tt_error *error)
{
    TRY(step_record_outside(plan->branch, error));
    CLEANUP(step_free) struct step step = {0};
    TRY(step_new(plan->branch, KIND_PUT, &step, error));
    TRY(describe(plan, record, step.start, error));
    TRY(step_start(&step, error));

    struct tt_error failure;
    int code = write_drafts(plan, unfinished_temporary_name(step.start), &failure);
    if (code < 0)
        TRY(step_set_outcome(&step, OUTCOME_INTERRUPTED, failure.message, error));
    TRY(step_finish(&step, error));
    *seq_out = step.seq;
    return code < 0 ? error_set(error, code, "%s", error_marked(&failure).text) : 0;
}

int edit_replay(struct tt_session *session, const json_t *record, const char *log_workdir, int64_t *seq_out,
                struct tt_error *error)
{
    CLEANUP(call_end) struct call call = CALL_INIT;
    TRY(call_begin_writing(session, &call, error));
    CLEANUP(branch_leave) struct branch branch = {0};
    TRY(branch_enter(&call, NULL, &branch, error));
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call.archive, &hold, error));

    const json_t *edit = step_get(record, STEP_EDIT);
    const char *workdir = log_workdir ? log_workdir : json_get_text(edit, "workdir");
    const char *cwd = step_get_text(record, STEP_CWD);
    CLEANUP(plan_free)
    struct plan plan = {.branch = &branch,
                        .log_workdir = workdir && workdir[0] == '/' ? workdir : session->workdir,
                        .root_fds = {-1, -1, -1, -1},
                        .sandbox = STEP_SANDBOX_INIT};
    plan.cwd = path_join(plan.log_workdir, cwd ? cwd : ".");
    TRY(allocated(plan.cwd, error));
    if (text_equal(json_get_text(edit, "tool"), "patch"))
        TRY(plan_patch(&plan, edit, error));
    else if (text_equal(json_get_text(edit, "tool"), "diffs"))
        TRY(plan_diffs(&plan, json_object_get(edit, "files"), error));
    else
        TRY(explain(plan_text(&plan, edit, error), span_of_member(edit, "path"), error));
    if (!plan.drafts)
        return error_set(error, TT_UNSUPPORTED, "the edit names no file");
    return carry_out(&plan, record, seq_out, error);
}
