/* The process at the other end of a Unix socket, as Linux reports it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define PEER_NO_GROUP ((gid_t)-1)

struct peer {
	uid_t uid;
	/*
	 * This is the id in the daemon's pid namespace, or 0 if the process is not visible there.
	 */
	pid_t pid;
	/*
	 * An administrator sees everybody's sources. Root, the daemon's own user and the members of
	 * admin_group are administrators.
	 */
	bool admin;
};

/*
 * Fills *peer for the connected socket `fd`. `admin_group` may be PEER_NO_GROUP. Returns 0 or a
 * negative errno.
 */
int peer_identify(int fd, gid_t admin_group, struct peer *peer);
