/* Where a daemon's sockets are, and how to reach one. */
#pragma once

#include <sys/un.h>

#define SOCKETS_DEFAULT_DIR "/run/kprof"
#define SOCKETS_INGEST_DIR "ingest"
#define SOCKETS_INGEST SOCKETS_INGEST_DIR "/ingest.sock"
#define SOCKETS_CONTROL "control.sock"

/* Returns the value of KPROF_DIR, or else the default folder. */
const char *sockets_dir(void);

/*
 * Writes the address of dir/name. If that path is too long for an address, it goes through a
 * descriptor of `dir`, which the caller closes after bind or connect. Otherwise *dir_fd is -1.
 * Returns 0 or a negative errno.
 */
int sockets_address(const char *dir, const char *name, struct sockaddr_un *address, int *dir_fd);

/*
 * Returns a close-on-exec socket that is connected to dir/name, or a negative errno. `flags` is 0
 * or SOCK_NONBLOCK.
 */
int sockets_connect(const char *dir, const char *name, int flags);
