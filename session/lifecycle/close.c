/* Closing a session. The seal comes before anything is removed, and all that follows it can be done again. */
#include "archive/restore.h"
#include "audit/events.h"
#include "audit/queries.h"
#include "audit/signature.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/remove.h"
#include "base/text.h"
#include "session/common/api.h"
#include "session/common/names.h"
#include "session/common/record.h"
#include "session/lifecycle/private_files.h"
#include "session/report/reports.h"
#include "session/revision/commits.h"
#include "session/revision/rev.h"
#include "session/step/recover.h"
#include "session/step/step.h"
#include "session/store/early_start.h"
#include "session/store/lineage.h"
#include "session/trust/trust.h"

/* Makes the folder now, so that a bad one is found while the session is still open. */
static int prepare_report_dir(const struct tt_session *session, const char *path, char **out,
                              struct tt_error *error)
{
    if (!path[0])
        return error_set(error, TT_INVALID, "the path is empty; name a directory");
    TRY(path_resolve(path, out, error));
    if (path_within(*out, session->folder))
        return error_set(error, TT_INVALID, "%s is removed when the session closes; choose another", *out);
    TRY(fs_make_folders(AT_FDCWD, *out, 0777, error));
    return access(*out, W_OK | X_OK) < 0 ? error_errno(error, "cannot write in %s", *out) : 0;
}

static int choose_report_dir(const struct tt_session *session, const char *given, char **out,
                             struct tt_error *error)
{
    AUTO_FREE char *usual = text_format("%s/reports/%s", session->store->path, session->name);
    TRY(allocated(usual, error));
    int code = prepare_report_dir(session, given ? given : usual, out, error);
    return code < 0 ? error_prefix(error, code, OPTION("report-dir")) : 0;
}

/* Needs a fresh capture. The archive is about to have the only copy of the branch's own work, so that is read
 * back from it; and so is all the rest, if `base` cannot be read. */
static int read_back(struct branch *branch, struct tt_error *error)
{
    struct archive *archive = branch->call->archive;
    CLEANUP(rev_free) struct rev base = {0};
    TRY(rev_find_checkpoint(branch->call, BASE_CHECKPOINT, &base, error));
    struct tt_error ignored;
    if (restore_distrust(archive, &branch->scan, &base.snapshot, &ignored) < 0)
        TRY(restore_distrust(archive, &branch->scan, NULL, error));
    archive_set_verifying(archive, true);
    int code = step_record_unlocking(branch, error);
    archive_set_verifying(archive, false);
    return code;
}

static int save_files(struct branch *branch, struct tt_error *error)
{
    TRY(step_record_outside(branch, error));
    if (!path_within(branch->paths.work, branch->call->session->folder))
        return 0;
    TRY(read_back(branch, error));
    if (!scan_has_omission(&branch->scan, OMITTED_DISK_ERROR))
        return 0;
    return error_set(error, TT_SYSTEM,
                     "a file in %s cannot be read (Input/output error), and closing would remove it; check "
                     "the disk, or delete the file, and close again",
                     branch->paths.work);
}

static int capture_last(struct call *call, const char *name, json_t *uncaptured, struct tt_error *error)
{
    CLEANUP(branch_leave) struct branch branch = {0};
    TRY(branch_enter(call, name, &branch, error));
    TRY(branch_retire(&branch, error));
    TRY(trust_after_processes(&branch, error));
    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call->archive, &hold, error));
    struct tt_error failure;
    int code = save_files(&branch, &failure);
    /* What can never be captured must not keep the session open; what can be later, must. */
    if (code == TT_NOT_FOUND || code == TT_LIMIT || (code == TT_DENIED && branch_is_main(&branch)))
        return json_set(uncaptured, name, json_text(failure.message), error);
    return code < 0 ? error_set(error, code, "%s", error_marked(&failure).text) : 0;
}

static int list_private_files(struct call *call, const json_t *branches, struct content *out,
                              struct tt_error *error)
{
    CLEANUP(content_writer_free) struct content_writer writer = {call->archive};
    JSON_EACH(row, branches) {
        CLEANUP(branch_leave) struct branch branch = {0};
        TRY(branch_find(call, json_get_text(row, "name"), &branch, error));
        TRY(private_files_list(&branch, content_writer_sink(&writer), error));
    }
    TRY(content_writer_finish(&writer, out, error));
    return archive_commit(call->archive, error);
}

static int seal(struct call *call, const char *report_dir, struct tt_error *error)
{
    AUTO_JSON json_t *branches = NULL;
    TRY(audit_branches(call->trail, call->chain, &branches, error));
    AUTO_JSON json_t *uncaptured = json_object();
    JSON_EACH(row, branches)
        TRY(capture_last(call, json_get_text(row, "name"), uncaptured, error));

    CLEANUP(archive_release) struct archive_hold hold = {0};
    TRY(archive_hold(call->archive, &hold, error));
    struct content private_files;
    TRY(list_private_files(call, branches, &private_files, error));
    AUTO_JSON json_t *body = json_pack("{ss so sO}", "at", clock_timestamp_now().text, "private_files",
                                       record_content(private_files), "uncaptured", uncaptured);
    TRY(report_dir ? json_set_exact(body, "report_dir", report_dir, error) : allocated(body, error));
    CLEANUP(branch_leave) struct branch main = {0};
    TRY(branch_find(call, NULL, &main, error));
    TRY(git_commits_list_private(&main, body, error));

    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(call->trail, &transaction, error));
    TRY(audit_append(call->trail, call->chain, "close", body, error));
    TRY(audit_session_seal(call->trail, call->chain, error));
    return transaction_commit(&transaction, error);
}

static int sign(struct call *call, EVP_PKEY *key, struct tt_error *error)
{
    CLEANUP(transaction_end) struct transaction transaction = {0};
    TRY(transaction_begin(call->trail, &transaction, error));
    struct chain_head head;
    TRY(audit_head(call->trail, call->chain, &head, error));
    AUTO_JSON json_t *signature = NULL;
    TRY(signature_make(key, head.hash.text, &signature, error));
    TRY(audit_signature_add(call->trail, call->chain, signature, error));
    return transaction_commit(&transaction, error);
}

/* Tells running commands to end, and waits until no other call is writing. */
static int take_over(struct call *call, struct tt_error *error)
{
    TRY(lock_wait(call->lock_fd, call_lock_byte(call, LOCK_CLOSING, NULL, 0), LOCK_EXCLUSIVE, NULL, error));
    return lock_wait(call->lock_fd, call_lock_byte(call, LOCK_IN_USE, NULL, 0), LOCK_EXCLUSIVE, NULL, error);
}

static int keep_if_closing(void *context, const struct event *event, struct tt_error *error)
{
    return text_equal(event->type, "close") ? event_parse(event, context, error) : 0;
}

/* The `close` event; NULL for a session that was exported while open. */
static int find_closing(struct call *call, int64_t last_n, json_t **out, struct tt_error *error)
{
    return audit_each_event(call->trail, call->chain, last_n - 1, keep_if_closing, out, error);
}

/* A path in an imported session belongs to another machine, or to whoever made the file: it is never used. */
static int recall_report_dir(struct call *call, const json_t *closing, char **out, struct tt_error *error)
{
    AUTO_JSON json_t *row = NULL;
    TRY(audit_session_find_id(call->trail, json_get_text(call->session->opening, "id"), &row, error));
    if (text_equal(json_get_text(row, "origin"), "witnessed"))
        *out = json_get_exact(closing, "report_dir");
    return 0;
}

static int remove_files(const struct call *call, struct tt_error *error)
{
    CLEANUP(progress_end) struct progress progress;
    progress_start(&progress, call->listener, "removing");
    return remove_tree_counting(AT_FDCWD, call->session->folder, &progress, error);
}

static int finish(struct call *call, const char *given_dir, tt_value **out, struct tt_error *error)
{
    const struct tt_session *session = call->session;
    struct chain_head head;
    AUTO_JSON json_t *closing = NULL;
    TRY(audit_head(call->trail, call->chain, &head, error));
    TRY(find_closing(call, head.n, &closing, error));
    AUTO_FREE char *recorded = NULL;
    TRY(recall_report_dir(call, closing, &recorded, error));
    AUTO_FREE char *report_dir = NULL;
    TRY(choose_report_dir(session, given_dir ? given_dir : recorded, &report_dir, error));

    /* The reports say whether the folders are gone, so they are written either way. */
    branch_cache_forget(session->store->branch_cache, call->chain);
    early_start_forget(session->store->path, session->name);
    struct tt_error leftover;
    int removed = remove_files(call, &leftover);
    TRY(reports_write(call, closing, head.hash.text, report_dir, error));
    database_checkpoint(call->trail);
    if (removed < 0)
        return error_set(error, removed,
                         "session '%s' is closed, but its private files remain: %s; close it again to retry",
                         session->name, error_marked(&leftover).text);
    AUTO_JSON json_t *result =
        json_pack("{ss ss so sO*}", "session", session->name, "head", head.hash.text, "report_dir",
                  json_text(report_dir), "commits_left", json_object_get(closing, "commits_left"));
    TRY(session_describe_image(session, result, error));
    return api_give(TAKE(result), out, error);
}

int tt_session_close(tt_session *session, const tt_close_options *options, tt_value **out, tt_error *error)
{
    TRY(REQUIRE(session, error));
    TRY(lineage_refuse_confined(session, "close the session", error));
    tt_close_options own;
    TRY(COPY_OPTIONS(own, options, error));
    CLEANUP(signature_key_free_p) EVP_PKEY *key = NULL;
    int loaded = own.sign ? signature_key_load(own.sign, true, &key, error) : 0;
    if (loaded < 0)
        return error_prefix(error, loaded, OPTION("sign"));
    AUTO_FREE char *report_dir = NULL;
    if (own.report_dir)
        TRY(choose_report_dir(session, own.report_dir, &report_dir, error));

    CLEANUP(call_end) struct call call = CALL_INIT;
    TRY(call_begin(session, &call, error));
    TRY(take_over(&call, error));
    int open = call_is_open(&call, error);
    TRY(open);
    if (open)
        TRY(seal(&call, report_dir, error));
    if (key)
        TRY(sign(&call, key, error));
    return finish(&call, report_dir, out, error);
}
