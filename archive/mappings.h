/* Whether a file's times will show a write through mmap. The kernel updates them only when a write faults. On
 * a disk that is the first write to a clean page; in memory, as on tmpfs, it may be never. */
#pragma once

#include <stdbool.h>

/* Call it on a regular file before reading it. True if every later write is sure to change its ctime. */
bool mappings_prepare_read(int fd);

/* Whether that holds for new files in this folder, which no one else uses, while no one has them open. */
bool mappings_show_in_folder(int dir_fd);

/* Whether a file on a disk is sure not to be open, or mapped, for writing. */
bool mappings_have_no_writer(int fd);
