/*
 * Runs a kprofd that serves a database file or a fleet until this command ends. Only one runs at a
 * time.
 *
 * It runs under a reaper process, in a session of its own that no terminal signal reaches, and
 * holds none of our descriptors but stderr. However this process ends, SIGKILL included, the daemon
 * sees the end of its stdin and exits, and the reaper removes its folder.
 */
#pragma once

#include <limits.h>

#define PRIVATE_DAEMON_MAX_FLAGS 6

/*
 * Starts the daemon and waits until it is ready. `flags` ends with NULL or at its full length.
 * `dir` receives the absolute path of the socket folder. Reports any error and returns an exit
 * status.
 */
int private_daemon_start(const char *const flags[PRIVATE_DAEMON_MAX_FLAGS], char dir[PATH_MAX]);

/*
 * Waits until the daemon has committed its data and exited, and does nothing if none runs. Reports
 * any error and returns an exit status.
 */
int private_daemon_stop(void);
