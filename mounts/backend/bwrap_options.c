#include "mounts/backend/bwrap_options.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>

#include "base/path.h"
#include "base/text.h"
#include "mounts/backend/builder.h"
#include "mounts/plan/layout.h"

/* The file follows at once, since /dev may be made read-only later. */
static void add_root_op(const struct sandbox_plan *plan, struct setup_op op, struct setup_list *out)
{
    setup_add(out, op);
    if (op.kind == SETUP_DEV && text_equal(op.target, "/dev") && plan->git_config &&
        !setup_has(out, SETUP_FILE, NULL)) {
        SETUP_ADD(out, SETUP_MODE, .value = "0644");
        SETUP_ADD(out, SETUP_FILE, .target = SANDBOX_GIT_CONFIG, .value = BWRAP_GIT_CONFIG_FD_TEXT);
    }
}

static void add_option(struct setup_list *out, const char *option, const char *value)
{
    SETUP_ADD(out, SETUP_OTHER, .value = value, .option = option);
}

static void add_root(const struct sandbox_plan *plan, struct setup_list *out)
{
    bool has_dev = setup_has(&plan->root, SETUP_DEV, "/dev");
    SETUP_EACH(each, &plan->root) {
        struct setup_op op = *each;
        has_dev |= op.flags == (SETUP_WRITABLE | SETUP_DEVICES) && text_equal(op.source, "/dev");
        if (op.flags & SETUP_BRANCH)
            op.source = plan->workspace;
        else if (plan->settings.is_trial && op.source && !path_within(op.source, "/dev") &&
                 !text_equal(op.source, plan->image_root))
            op.flags &= SETUP_OPTIONAL;
        if (op.kind != SETUP_UNSHARE_ALL || !plan_shares_processes(plan)) {
            add_root_op(plan, op, out);
            continue;
        }
        add_option(out, "--unshare-uts", NULL);
        add_option(out, "--unshare-cgroup-try", NULL);
    }
    if (!setup_has(&plan->root, SETUP_PROC, "/proc"))
        SETUP_ADD(out, SETUP_PROC, .target = "/proc");
    if (!has_dev)
        add_root_op(plan, (struct setup_op){SETUP_DEV, .target = "/dev"}, out);

    if (!setup_shares_network(&plan->root))
        return;
    if (plan->settings.offline)
        SETUP_ADD(out, SETUP_UNSHARE_NETWORK);
    /* Each /proc/PID/net is the host's, and root owns its files: no mount could cover them all. */
    else if (geteuid() == 0)
        SETUP_ADD(out, SETUP_REMOUNT_READ_ONLY, .target = "/proc");
}

uint64_t bwrap_kept_capabilities(const struct sandbox_plan *plan)
{
    return text_equal(plan->uid, "0") ? 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER : 0;
}

bool bwrap_opens_low_ports(const struct sandbox_plan *plan)
{
    return plan->settings.opens_low_ports && !plan->attached.pod &&
           (plan->settings.offline || !setup_shares_network(&plan->root));
}

static void add_confinement(const struct sandbox_plan *plan, struct setup_list *out)
{
    add_option(out, "--cap-drop", "ALL");
    add_option(out, "--new-session", NULL);
    if (!plan_shares_processes(plan))
        add_option(out, "--as-pid-1", NULL);
    if (plan->uid) {
        add_option(out, "--uid", plan->uid);
        add_option(out, "--gid", plan->gid);
    }
    if (bwrap_kept_capabilities(plan)) {
        add_option(out, "--cap-add", "CAP_DAC_OVERRIDE");
        add_option(out, "--cap-add", "CAP_FOWNER");
    }
    if (geteuid() != 0) {
        setup_add_bind(out, "/proc/sys", "/proc/sys", false);
        return;
    }
    /* Root's init covers /proc/sys and more by itself, and then drops these. */
    add_option(out, "--cap-add", "CAP_SYS_ADMIN");
    add_option(out, "--cap-add", "CAP_SETPCAP");
    if (bwrap_opens_low_ports(plan))
        add_option(out, "--cap-add", "CAP_NET_ADMIN");
}

static void add_tmp(const struct sandbox_plan *plan, struct setup_list *out)
{
    if (plan->tmp) {
        setup_add_bind(out, plan->tmp, "/tmp", true);
    } else if (!setup_has(&plan->root, SETUP_TMPFS, "/tmp")) {
        SETUP_ADD(out, SETUP_MODE, .value = "1777");
        SETUP_ADD(out, SETUP_TMPFS, .target = "/tmp");
    }
    SETUP_ADD(out, SETUP_MODE, .value = "0700");
    SETUP_ADD(out, SETUP_MKDIR, .target = SANDBOX_HOME);
    if (plan->scratch)
        setup_add_bind(out, plan->scratch, SANDBOX_SCRATCH, true);
}

static void add_sized_tmpfs(struct setup_list *out, int64_t bytes, const char *target)
{
    char size[24];
    (void)snprintf(size, sizeof size, "%" PRId64, bytes);
    SETUP_ADD(out, SETUP_SIZE, .value = size);
    SETUP_ADD(out, SETUP_TMPFS, .target = target);
}

/* Gives every tmpfs a size. A builder's own, smaller one stands. */
static int limit_tmpfs(const struct setup_list *list, int64_t most, struct setup_list *out,
                       struct tt_error *error)
{
    int64_t next = most;
    SETUP_EACH(op, list) {
        if (op->kind == SETUP_SIZE) {
            int64_t own = strtoll(op->value, NULL, 10);
            next = own > 0 ? LESSER(own, most) : most;
        } else if (op->kind == SETUP_TMPFS) {
            add_sized_tmpfs(out, next, op->target);
            next = most;
        } else {
            setup_add(out, *op);
        }
        if (op->kind != SETUP_DEV)
            continue;
        /* This is a tmpfs too, which takes no size, and shm is a mere folder in it. */
        AUTO_FREE char *shm = path_join(op->target, "shm");
        TRY(allocated(shm, error));
        SETUP_ADD(out, SETUP_MODE, .value = "1777");
        add_sized_tmpfs(out, most, shm);
    }
    SETUP_EACH(op, list)
        if (op->kind == SETUP_DEV)
            SETUP_ADD(out, SETUP_REMOUNT_READ_ONLY, .target = op->target);
    return setup_check(list, error);
}

static int make_list(const struct sandbox_plan *plan, struct setup_list *out, struct tt_error *error)
{
    AUTO_SETUP_LIST struct setup_list list = {0};
    add_root(plan, &list);
    add_confinement(plan, &list);
    add_tmp(plan, &list);
    TRY(layout_add_mounts(plan, &list, error));
    if (!plan->image_root)
        SETUP_ADD(&list, SETUP_REMOUNT_READ_ONLY, .target = "/");
    int64_t tmpfs_bytes = plan->settings.tmpfs_bytes;
    if (tmpfs_bytes > 0)
        TRY(limit_tmpfs(&list, tmpfs_bytes, out, error));
    else
        setup_add_all(out, &list);
    TRY(setup_check(&list, error));
    return setup_check(out, error);
}

int bwrap_options_make(const struct sandbox_plan *plan, struct strlist *argv, struct tt_error *error)
{
    AUTO_SETUP_LIST struct setup_list list = {0};
    TRY(make_list(plan, &list, error));
    strlist_add(argv, plan->launcher);
    return builder_format(&list, argv, error);
}

/* Whether a later operation covers the tmpfs, or makes it read-only. */
static bool is_out_of_use(const struct setup_list *list, const struct setup_op *tmpfs)
{
    SETUP_EACH(op, list)
        if (op > tmpfs && (setup_is_mount(op) ? path_within(tmpfs->target, op->target) != NULL
                                              : op->kind == SETUP_REMOUNT_READ_ONLY &&
                                                    text_equal(op->target, tmpfs->target)))
            return true;
    return false;
}

int bwrap_options_make_unsized(const struct sandbox_plan *plan, struct strlist *argv,
                               struct setup_list *sizes, struct tt_error *error)
{
    AUTO_SETUP_LIST struct setup_list list = {0};
    TRY(make_list(plan, &list, error));
    AUTO_SETUP_LIST struct setup_list unsized = {0};
    char size[32] = "";
    SETUP_EACH(op, &list) {
        if (op->kind == SETUP_SIZE)
            (void)snprintf(size, sizeof size, "size=%s", op->value);
        else
            setup_add(&unsized, *op);
        if (op->kind == SETUP_TMPFS && !is_out_of_use(&list, op))
            SETUP_ADD(sizes, SETUP_SIZE, .target = op->target, .value = size);
    }
    TRY(setup_check(sizes, error));
    strlist_add(argv, plan->launcher);
    return builder_format(&unsized, argv, error);
}
