/* Who is at the other end of a socket, as the kernel tells it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define PEER_NO_GROUP ((gid_t)-1)

struct peer {
	uid_t uid;
	/* In our pid namespace; 0 if the process is not visible from it. */
	pid_t pid;
	/* Sees everybody's sources: root, the daemon's own user, and members of admin_group. */
	bool admin;
};

int peer_identify(int fd, gid_t admin_group, struct peer *peer);
