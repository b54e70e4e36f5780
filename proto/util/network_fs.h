/* Tells whether a file lies on a network file system, and names a host's own file there. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Returns whether the path, or else its nearest folder that exists, is on a network file system. */
bool network_fs_holds(const char *path);

/* Sets `path` to FOLDER/kprof.HOST.db, with a '_' for each character of HOST that a shell might act
 * on. */
void network_fs_host_file(const char *folder, char path[PATH_MAX]);
