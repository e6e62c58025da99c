/* Bringing one entry of a scan up to date, for capture.c. */
#pragma once

#include "archive/alias.h"
#include "archive/hard_links.h"
#include "archive/scan.h"

/* Results after which an entry is tried again. */
enum {
    CHANGED_TYPE = 1, /* it is no longer what it was a moment ago */
    DISK_FAILED = 2,
};

struct capture {
    struct archive *archive;
    const struct capture_options *options; /* for capture.c */
    const struct aliases *aliases;
    bool unlock;
    struct scan *scan;
    int64_t horizon_ns;
    atomic_size_t entries;
    _Atomic uint64_t bytes; /* of the large files in the scan, and of those that have gone meanwhile */
    struct hard_links links;
    struct progress progress;
    int upper_fd;            /* -1 if every folder is to be visited */
    struct watched *watched; /* the root, if it is */
};

/* A folder that tasks are working in. The last of them closes it. */
struct place {
    struct capture *capture;
    struct scan_folder *folder;
    char *path;
    int fd;
    int depth;
    int locked_mode; /* to put back, or -1 */
    bool relisted;
    struct watched *watched;
    atomic_int users;
};

void place_mark_changed(struct place *place);
void place_omit(struct place *place, struct scan_entry *item, enum omission omission);
void place_record(struct place *place, struct scan_entry *item, enum entry_type type,
                  const struct stat *status, struct content content);
int place_omit_or_retry(struct place *place, struct scan_entry *item, enum omission omission);
enum omission omission_of_errno(void);
/* Sorts out a failed call on an entry: most causes are the entry's own, and stop nothing. */
int place_handle_errno(struct place *place, struct scan_entry *item, struct tt_error *error);
/* Gives the owner `needed`, if asked to and if it is lacking. Says whether the mode has to be put back. */
bool place_unlock(const struct place *place, const char *name, const struct stat *status, mode_t needed);
/* Undoes place_unlock(), keeping errno. */
void place_relock(const struct place *place, const char *name, const struct stat *status, bool unlocked);
int place_read_file(struct place *place, struct scan_entry *item, const struct stat *seen,
                    struct tt_error *error);
int place_read_link(struct place *place, struct scan_entry *item, const struct stat *status,
                    struct tt_error *error);
