/* The Landlock backend: the init, started as a child of this process, with a ruleset for the command. What
 * Landlock does not cover is in guest/calls.def. */
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/path.h"
#include "base/text.h"
#include "base/units.h"
#include "mounts/backend/backend.h"
#include "mounts/backend/host.h"
#include "mounts/guest/channel.h"
#include "mounts/guest/protocol.h"
#include "mounts/plan/mask.h"
#include "mounts/plan/repair.h"
#include "mounts/plan/targets.h"

/* Tests set it, to run as on an older kernel. */
#define ABI_VARIABLE "TASKTRAIL_LANDLOCK_ABI"

/* These may be newer than the system's headers. */
enum {
    ABI_WITH_REFER = 2,
    ABI_WITH_TRUNCATE = 3,
    ABI_WITH_SCOPES = 6,

    ACCESS_REFER = 1 << 13,
    ACCESS_TRUNCATE = 1 << 14,
    SCOPE_ABSTRACT_SOCKETS = 1 << 0,
    SCOPE_SIGNALS = 1 << 1,
};

struct ruleset_attributes {
    uint64_t handled_access_fs;
    uint64_t handled_access_net;
    uint64_t scoped;
};

#define ACCESS_ALL ((uint64_t)(ACCESS_TRUNCATE << 1) - 1)
#define ACCESS_READ (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_WRITE (ACCESS_ALL & ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK))
#define ACCESS_DEVICE (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE)
#define ACCESS_OF_FILES (ACCESS_DEVICE | LANDLOCK_ACCESS_FS_EXECUTE | ACCESS_TRUNCATE)

struct ruleset {
    const struct sandbox_plan *plan;
    int abi;
    int fd;
    uint64_t handled;
    struct buffer masks;    /* root's private files, each with its NUL */
    struct buffer writable; /* the same, for the init */
};

static void ruleset_free(struct ruleset *ruleset)
{
    cleanup_close(&ruleset->fd);
    buffer_free(&ruleset->masks);
    buffer_free(&ruleset->writable);
}

/* Returns the version of Landlock to use, or a negative code. */
static int find_abi(struct tt_error *error)
{
    if (sizeof(long) < sizeof(uint64_t))
        return error_set(error, TT_SANDBOX,
                         "the landlock backend needs a 64-bit system; use --backend bwrap");
    int64_t abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi < 0)
        return error_set(
            error, TT_SANDBOX,
            "Landlock is not available (%s); use Linux 5.19 or later with 'landlock' in the boot "
            "option lsm=, let any container's seccomp profile allow it, or use --backend bwrap",
            strerrordesc_np(errno));
    int64_t most = abi;
    if (getenv(ABI_VARIABLE) && units_parse_count(getenv(ABI_VARIABLE), &most, error) < 0)
        return error_prefix(error, TT_INVALID, "$" ABI_VARIABLE);
    abi = LESSER(abi, most);
    if (abi < ABI_WITH_REFER)
        return error_set(error, TT_SANDBOX,
                         "this kernel's Landlock, of ABI %d, forbids moving a file to another folder; use "
                         "Linux 5.19 or later, or --backend bwrap",
                         (int)abi);
    return (int)abi;
}

static int ruleset_create(struct ruleset *ruleset, struct tt_error *error)
{
    ruleset->abi = find_abi(error);
    TRY(ruleset->abi);
    ruleset->handled =
        ruleset->abi < ABI_WITH_TRUNCATE ? ACCESS_ALL & ~(uint64_t)ACCESS_TRUNCATE : ACCESS_ALL;
    const struct ruleset_attributes attributes = {
        ruleset->handled,
        .scoped = ruleset->abi < ABI_WITH_SCOPES ? 0 : SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS};
    ruleset->fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    return ruleset->fd < 0 ? error_errno(error, "cannot make a Landlock ruleset") : 0;
}

static int add_rule(const struct ruleset *ruleset, int fd, uint64_t access)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -1;
    struct landlock_path_beneath_attr rule = {
        access & ruleset->handled & (S_ISDIR(status.st_mode) ? ACCESS_ALL : ACCESS_OF_FILES), fd};
    return (int)syscall(SYS_landlock_add_rule, ruleset->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

/* Returns 1 if the path is one of root's private files, and 2 if it holds one. */
static int find_mask(const struct ruleset *ruleset, const char *path)
{
    const char *masks = buffer_text(&ruleset->masks);
    for (const char *mask = masks; mask < masks + ruleset->masks.size; mask += strlen(mask) + 1) {
        const char *rest = path_within(mask, path);
        if (rest)
            return rest[0] ? 2 : 1;
    }
    return 0;
}

/* A rule covers all that is beneath it, so a folder with a private file in it is granted entry by entry. */
static int allow_reading(const struct ruleset *ruleset, int fd, const char *path, struct tt_error *error)
{
    bool is_split = find_mask(ruleset, path) == 2;
    if (add_rule(ruleset, fd, is_split ? LANDLOCK_ACCESS_FS_READ_DIR : ACCESS_READ) < 0)
        return error_errno(error, "cannot let commands read %s", path);
    if (!is_split)
        return 0;
    AUTO_CLOSE int folder_fd = fs_open_folder(fd, ".");
    AUTO_STRLIST struct strlist names = {0};
    if (folder_fd < 0 || fs_list(folder_fd, &names) < 0)
        return error_errno(error, "cannot list %s", path);
    STRLIST_EACH(name, &names) {
        AUTO_FREE char *inner = path_join(path, name);
        TRY(allocated(inner, error));
        AUTO_CLOSE int inner_fd = openat(fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (inner_fd >= 0 && find_mask(ruleset, inner) != 1)
            TRY(allow_reading(ruleset, inner_fd, inner, error));
    }
    return strlist_check(&names, error);
}

static int allow(struct ruleset *ruleset, const char *path, bool writable, struct tt_error *error)
{
    const char *store = ruleset->plan->store;
    if (store && path_within(store, path))
        return error_set(
            error, TT_UNSUPPORTED,
            "the store %s is inside %s, which commands may read, and the landlock backend cannot "
            "hide it there; move it with --store or $TASKTRAIL_STORE",
            store, path);
    AUTO_CLOSE int fd = fs_open_without_links(path);
    if (fd < 0 && errno == ELOOP)
        return error_set(error, TT_DENIED,
                         "%s, which commands may use, now leads through a link; put it back", path);
    if (fd < 0 || (writable && add_rule(ruleset, fd, ACCESS_WRITE) < 0))
        return error_errno(error, "cannot let commands use %s", path);
    if (!writable)
        return allow_reading(ruleset, fd, path, error);
    buffer_add(&ruleset->writable, path, strlen(path) + 1);
    return buffer_check(&ruleset->writable, error);
}

/* The host's own links are followed, and what it lacks is passed over. */
static int allow_system_paths(struct ruleset *ruleset, const char *const *paths, struct tt_error *error)
{
    for (; *paths; paths++) {
        AUTO_FREE char *real = realpath(*paths, NULL);
        if (real)
            TRY(allow(ruleset, real, false, error));
    }
    return 0;
}

static int allow_system(struct ruleset *ruleset, struct tt_error *error)
{
    if (geteuid() == 0) {
        CLEANUP(sandbox_plan_free) struct sandbox_plan etc = {0};
        setup_add_bind(&etc.root, "/etc", "/etc", false);
        TRY(plan_check(&etc, error));
        TRY(mask_list_paths(&etc, &ruleset->masks, error));
    }
    TRY(allow_system_paths(ruleset, system_folders, error));
    TRY(allow_system_paths(ruleset, STRINGS("/sys/devices/system/cpu"), error));
    if (!ruleset->plan->settings.offline)
        TRY(allow_system_paths(ruleset, STRINGS("/etc/resolv.conf"), error));
    /* The init opens the files of /proc, and terminals, since it can tell the command's own. */
    for (const char *const *path = STRINGS("/proc", "/dev/null", "/dev/zero", "/dev/full", "/dev/random",
                                           "/dev/urandom", "/dev/tty");
         *path; path++) {
        uint64_t access = path_within(*path, "/dev") ? ACCESS_DEVICE : LANDLOCK_ACCESS_FS_READ_DIR;
        AUTO_CLOSE int fd = open(*path, O_PATH | O_CLOEXEC);
        if (fd >= 0 && add_rule(ruleset, fd, access) < 0)
            return error_errno(error, "cannot let commands use %s", *path);
    }
    return 0;
}

/* Each is granted by itself, so that no command can remove it. */
static int make_private_folder(const struct sandbox_plan *plan, const char *name, char **out,
                               struct tt_error *error)
{
    *out = path_join(plan->tmp, name);
    TRY(allocated(*out, error));
    repair_root(*out);
    return fs_make_folders(AT_FDCWD, *out, 0700, error);
}

static int allow_plan(struct ruleset *ruleset, struct tt_error *error)
{
    const struct sandbox_plan *plan = ruleset->plan;
    TRY(allow(ruleset, plan->workspace, true, error));
    TRY(allow(ruleset, plan->scratch, true, error));
    for (const char *const *name = STRINGS(PRIVATE_HOME, PRIVATE_TMP); *name; name++) {
        AUTO_FREE char *folder = NULL;
        TRY(make_private_folder(plan, *name, &folder, error));
        TRY(allow(ruleset, folder, true, error));
    }
    SETUP_EACH(bind, &plan->paths)
        TRY(allow(ruleset, bind->source, bind->flags & SETUP_WRITABLE, error));
    SETUP_EACH(bind, &plan->mounts)
        TRY(allow(ruleset, bind->source, bind->flags & SETUP_WRITABLE, error));
    return 0;
}

/* Returns the folder that stands for /dev/shm, or a negative code. Only the init opens files in it. */
static int open_shared_memory(struct ruleset *ruleset, struct tt_error *error)
{
    AUTO_FREE char *folder = NULL;
    TRY(make_private_folder(ruleset->plan, "shm", &folder, error));
    buffer_add(&ruleset->writable, folder, strlen(folder) + 1);
    TRY(buffer_check(&ruleset->writable, error));
    int fd = fs_open_folder(AT_FDCWD, folder);
    return fd < 0 ? error_errno(error, "cannot open %s", folder) : fd;
}

/* If the init is gone, the closed socket shows that. */
static int send_setup(int socket_fd, const struct ruleset *ruleset, int shm_fd, struct tt_error *error)
{
    struct plan_settings settings = ruleset->plan->settings;
    const struct guest_setup setup = {.features = GUEST_LANDLOCK | settings.features |
                                                  (settings.emulates_root ? GUEST_EMULATE_ROOT : 0) |
                                                  (settings.offline ? 0 : GUEST_HOST_NETWORK) |
                                                  (ruleset->abi < ABI_WITH_SCOPES ? GUEST_GUARD_SIGNALS : 0),
                                      .writable_size = ruleset->writable.size};
    bool sent = channel_send(socket_fd, &setup, sizeof setup, (const int[]){ruleset->fd, shm_fd}, 2) == 0 &&
                channel_send(socket_fd, ruleset->writable.data, ruleset->writable.size, NULL, 0) == 0;
    if (sent || errno == EPIPE || errno == ECONNRESET)
        return 0;
    return error_errno(error, "cannot send the sandbox its setup");
}

static int start(const struct sandbox_plan *plan, struct backend_channel channel, struct process *out,
                 struct tt_error *error)
{
    if (!setup_is_empty(&plan->hide) || !setup_is_empty(&plan->protect) ||
        !setup_is_empty(&plan->read_only) || !setup_is_empty(&plan->stand_ins))
        return error_set(error, TT_UNSUPPORTED,
                         "the landlock backend cannot guard a path inside another; use --backend bwrap");
    CLEANUP(ruleset_free) struct ruleset ruleset = {plan, .fd = -1};
    TRY(ruleset_create(&ruleset, error));
    TRY(host_start_init(GUEST_MODE_LANDLOCK, channel, out, error));
    TRY(allow_system(&ruleset, error));
    TRY(allow_plan(&ruleset, error));
    AUTO_CLOSE int shm_fd = open_shared_memory(&ruleset, error);
    TRY(shm_fd);
    return send_setup(channel.supervisor_fd, &ruleset, shm_fd, error);
}

const struct backend landlock_backend = {
    "landlock",
    start,
    host_explain,
    .protects_store = true,
    .isolates_network = true,
    .isolated = true,
    .private_home = true,
    .notice = "Commands can write only there and in $TASKTRAIL_SCRATCH, $TMPDIR and HOME, not in /tmp. They "
              "can also read the system directories."};
