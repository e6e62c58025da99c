/* Lets a long-lived caller's captures pass over what cannot have changed, with fanotify.
 *
 * A mark is on an inode, so it also reports a write through another link, anywhere. A write through a mapping
 * raises no event, but the open before it does, and a file gets its mark only while it has no writer.
 * Whatever has had an event, or can have no mark, is examined by every capture, as it is without a watcher.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

struct watcher;
/* What the watcher knows of one entry of a scan. The watcher owns it. */
struct watched;

/* NULL if memory ran out. */
struct watcher *watcher_new(void);
void watcher_free(struct watcher *watcher);

/* Reads the events. Call it before each capture of the folder. False if the folder cannot be watched now. */
bool watcher_catch_up(struct watcher *watcher, int root_fd);
/* Whether most of what it holds is about files that a tree of so many entries no longer has. */
bool watcher_is_outgrown(const struct watcher *watcher, size_t entries);

/* Safe from many threads, each with entries of its own. NULL stands for an entry that is not watched. */

struct watched *watcher_root(struct watcher *watcher);
/* For an entry of that folder. NULL if the folder is, or if memory ran out. */
struct watched *watcher_add(struct watched *folder);
/* Says that `name` has the status that the scan has for it. After a few such captures it gets a mark. */
void watched_confirm(struct watched *entry, int dir_fd, const char *name, const struct stat *status);
/* Says that it has another. */
void watched_reset(struct watched *entry);
/* Says whether every entry in a folder is quiet, or need not be. */
void watched_set_contents(struct watched *folder, bool are_quiet);
/* Whether it is sure to have the status that was confirmed last, with all that is in it. */
bool watched_is_quiet(const struct watched *entry);
