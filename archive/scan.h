/* What is known of a directory on disk: each name in it, captured or not, and the stamp that vouches for its
 * bytes. Saved to a file, it is the stat cache. */
#pragma once

#include <sys/stat.h>

#include "archive/tree.h"
#include "archive/watcher.h"

/* Why an entry is not in the tree. */
enum omission {
    OMITTED_GONE = 0, /* it vanished, or was not looked at yet */
    OMITTED_EXCLUDED,
    OMITTED_SOCKET,
    OMITTED_FIFO,
    OMITTED_DEVICE,
    OMITTED_UNREADABLE,
    OMITTED_UNSTEADY,
    OMITTED_TOO_LARGE,
    OMITTED_TOO_DEEP,
    OMITTED_TOO_MANY,
    OMITTED_LONG_NAME,
    OMITTED_TREE_FULL,
    OMITTED_DISK_ERROR,
};

const char *omission_reason(enum omission omission);

/* With the entry's own size and mtime, this tells whether it has changed.
 * A ctime of 0 vouches for nothing. */
struct stamp {
    uint64_t inode;
    int64_t ctime_ns;
};

struct scan_entry {
    struct tree_entry entry; /* of type ENTRY_NONE if it was left out */
    struct stamp stamp;
    struct scan_folder *folder; /* owned */
    struct watched *watched;    /* the scan's watcher owns it; may be NULL */
    int64_t birth_ns;           /* of a file with other names, to tell it from one that reuses its inode */
    uint32_t other_names;       /* its hard links, anywhere, besides this one */
    uint8_t omission;
    /* A restore's own marks; not saved. */
    bool needs_time;
    bool time_in_place; /* its time may be set although it has other names */
};

/* Of all that is in a folder, at any depth. They let a walk pass it over; see scan_sum. */
struct scan_totals {
    bool are_known;
    bool has_linked_files;
    uint16_t omissions; /* a bit for each */
    size_t entries;
    uint64_t large_bytes;
};

struct scan_folder {
    struct scan_entry *entries; /* sorted by name */
    size_t count;
    uint64_t collapsed_at; /* unless 0, its entries are not loaded, but at this offset: see sparse.h */
    char *names;           /* owned; NULL if the names are in the scan's `file` */
    struct stamp stamp;    /* vouches for the list of names */
    struct snapshot snapshot;
    atomic_bool stale; /* `snapshot` no longer describes `entries` */
    struct scan_totals totals;
};

struct scan {
    struct scan_folder *root;
    uint64_t generation; /* of the archive that has all these objects */
    atomic_bool unsaved;
    _Atomic uint64_t unsaved_cost; /* in bytes: what a capture from the saved scan would have to read again */
    struct buffer file;
    struct watcher *watcher; /* owned; may be NULL */
};

void scan_free(struct scan *scan);
void scan_folder_free(struct scan_folder *folder);

/* NULL if the folder, which may be NULL, has no such name. */
struct scan_entry *scan_find(const struct scan_folder *folder, const char *name);

/* For writing a tree out: one folder's entries, with no stamps yet.
 * `out` must be freed also after a failure. */
int scan_folder_from_tree(struct archive *archive, struct snapshot snapshot, int depth,
                          struct scan_folder **out, struct tt_error *error);
/* Once it is written, and before anyone else can touch it: keeps the stamps that can be trusted.
 * `shows_writes` is from mappings_show_in_folder. */
void scan_settle(struct scan *scan, uint64_t generation, bool shows_writes);

/* To the bytes of a stat cache, in an empty buffer; and from those in the scan's `file`. */
void scan_encode(const struct scan *scan, struct buffer *out);
bool scan_decode(struct scan *scan);

/* A file that is absent, torn or of another version gives an empty scan, which only costs time. */
void scan_load(struct scan *scan, const char *path);
/* Saves it if it has changed. A failure is ignored, for the same reason. */
void scan_save(struct scan *scan, const char *path);
/* Whether that would spare the next process more work than it takes. */
bool scan_is_worth_saving(const struct scan *scan);

/* Small files do not count towards a tree's size, so that a few huge ones cannot crowd out the sources. */
static inline uint64_t scan_large_bytes(uint64_t size)
{
    return size > CHUNK_BYTES ? size : 0;
}

/* Works out the totals that are not known. The folder may be NULL. */
struct scan_totals scan_sum(struct scan_folder *folder);
void scan_stop_watching(struct scan *scan);

/* The time before which a file must have last changed for its stamp to be trusted. */
int64_t stamp_horizon_now(void);
/* A file can change again within one tick of its clock and keep its times, so only an older stamp is kept. */
struct stamp stamp_settled(struct stamp stamp, int64_t horizon_ns);
struct stamp stamp_of(const struct stat *status);
bool stamp_matches(struct stamp stamp, const struct stat *status);
/* 0 if the filesystem keeps none. */
int64_t birth_time_ns(int fd);

typedef int (*scan_skipped_fn)(void *context, const char *path, enum omission omission,
                               struct tt_error *error);

bool scan_has_omission(const struct scan *scan, enum omission omission);
/* That one, or any later one of the enum. */
bool scan_has_omissions_from(const struct scan *scan, enum omission first);

/* Reports what is there but could not be captured. */
int scan_each_skipped(const struct scan *scan, scan_skipped_fn on_skipped, void *context,
                      struct tt_error *error);
