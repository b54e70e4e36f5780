/* Where a daemon's sockets are, and how to reach one. */
#pragma once

#include <sys/un.h>

#define SOCKETS_DEFAULT_DIR "/run/kprof"
#define SOCKETS_INGEST_DIR "ingest"
#define SOCKETS_INGEST SOCKETS_INGEST_DIR "/ingest.sock"
#define SOCKETS_CONTROL "control.sock"

/* KPROF_DIR, or the default. */
const char *sockets_dir(void);

/*
 * The address of dir/name. A path too long for an address is reached through a descriptor of
 * `dir`, which the caller closes after bind or connect; otherwise *dir_fd is -1.
 */
int sockets_address(const char *dir, const char *name, struct sockaddr_un *address, int *dir_fd);

/* A close-on-exec socket connected to dir/name, or a negative errno. flags: 0 or SOCK_NONBLOCK. */
int sockets_connect(const char *dir, const char *name, int flags);
