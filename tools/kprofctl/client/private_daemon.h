/*
 * A kprofd that serves a database file or a fleet for the length of this command. There is one at a
 * time.
 *
 * It runs under a reaper process, in a session of its own that no terminal signal reaches, and
 * holds none of our descriptors but stderr. However this process ends, SIGKILL included, the daemon
 * sees the end of its stdin and exits, and the reaper removes its folder.
 */
#pragma once

#include <limits.h>

#define PRIVATE_DAEMON_MAX_FLAGS 6

/* Its flags end with NULL or at the limit. dir receives its socket folder, absolute. Reports. */
int private_daemon_start(const char *const flags[PRIVATE_DAEMON_MAX_FLAGS], char dir[PATH_MAX]);
/* Waits until it has committed and is gone. Does nothing if none runs. Reports. */
int private_daemon_stop(void);
