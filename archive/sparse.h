/* The stat cache of a directory that never changes, saved so that each folder can be loaded by itself. As in
 * git's sparse index, a folder that is not loaded is collapsed: the scan knows its snapshot, but no entries.
 */
#pragma once

#include "archive/scan.h"

/* Saves the scan and frees it. Folders that hold one of `names` or an omission, at any depth, will never be
 * collapsed. A failure is ignored, since it only costs time. */
void sparse_save(struct scan *scan, const char *const *names, const char *path);
/* A file that is absent or torn gives an empty scan. */
void sparse_load(struct scan *scan, const char *path);

/* Loads the entries of a folder, which may be NULL. False if it stays collapsed, because the file is gone or
 * damaged. */
bool sparse_expand(struct scan_folder *folder, const char *path);
/* The same at every depth. What stays collapsed is marked, so that the next capture reads it. */
bool sparse_expand_all(struct scan_folder *folder, const char *path);
