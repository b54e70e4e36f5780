/*
 * A kprofd that serves one database file for the length of this command. There is one at a time.
 *
 * It runs under a keeper process, in a session of its own that no terminal signal reaches, and
 * holds none of our descriptors but stderr. However this process ends, SIGKILL included, the daemon
 * sees the end of its stdin and exits, and the keeper removes its folder.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* dir receives the absolute path of its socket folder. Reports. */
int private_daemon_start(const char *db, bool read_only, char dir[PATH_MAX]);
/* Waits until it has committed and is gone. Does nothing if none runs. Reports. */
int private_daemon_stop(void);
