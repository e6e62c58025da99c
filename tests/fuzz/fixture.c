#include "tests/fuzz/fixture.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/remove.h"

static struct archive *shared_archive;

static void close_archive(void)
{
    archive_close(shared_archive);
}

struct archive_hold fuzz_hold_archive(void)
{
    enum {
        HOLDS_PER_ARCHIVE = 10000 /* what is forgotten still takes room in its pack */
    };
    static int holds;
    struct tt_error error;
    if (holds++ % HOLDS_PER_ARCHIVE == 0) {
        AUTO_FREE char *path = fuzz_path("archive");
        if (shared_archive)
            close_archive();
        else
            CHECK(atexit(close_archive) == 0);
        MUST(remove_tree(AT_FDCWD, path, &error));
        MUST(archive_open(path, &shared_archive, &error));
    }
    struct archive_hold hold = {0};
    MUST(archive_hold(shared_archive, &hold, &error));
    return hold;
}

struct tt_store *fuzz_new_store(const char *name)
{
    struct tt_error error;
    AUTO_FREE char *path = fuzz_path(name);
    MUST(remove_tree(AT_FDCWD, path, &error));
    tt_store *store = NULL;
    MUST(tt_store_open(&(tt_store_options){sizeof(tt_store_options), path}, &store, &error));
    return store;
}

static struct tt_store *shared_store;
static struct tt_session *shared_session;

static void close_session(void)
{
    tt_session_free(TAKE(shared_session));
    tt_store_free(TAKE(shared_store));
}

static void open_session(void)
{
    struct tt_error error;
    shared_store = fuzz_new_store("store");
    AUTO_FREE char *workspace = fuzz_path("workspace");
    MUST(remove_tree(AT_FDCWD, workspace, &error));
    MUST(fs_make_folders(AT_FDCWD, workspace, 0700, &error));
    tt_open_options opening = {sizeof opening, workspace};
    MUST(tt_session_open(shared_store, FUZZ_SESSION, &opening, &shared_session, &error));
    tt_exec_options command = {sizeof command,
                               .command = "mkdir src; seq 3 | tee src/a.txt; printf '\\377' >&2"};
    MUST(tt_session_exec(shared_session, &command, NULL, &error));
    MUST(tt_session_checkpoint(shared_session, NULL, "first", NULL, &error));
    MUST(tt_session_note(shared_session, NULL, "hypothesis", "an idea", NULL, &error));
    tt_lease_options lease = {sizeof lease, .ttl_ns = 24 * 3600 * NS_PER_SECOND};
    MUST(tt_session_lease_grant(shared_session, FUZZ_LEASE, &lease, NULL, &error));
}

struct tt_session *fuzz_session(void)
{
    enum {
        USES_PER_SESSION = 5000
    };
    static int uses;
    if (uses++ % USES_PER_SESSION != 0)
        return shared_session;
    bool is_first = !shared_session;
    close_session();
    open_session();
    CHECK(!is_first || atexit(close_session) == 0);
    return shared_session;
}
