/* Reads a peer's credentials from its socket, and decides whether it is an administrator. */
#include "daemon/base/peer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static bool has_supplementary_group(int fd, gid_t group)
{
	socklen_t bytes = 0;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &bytes) == 0 || errno != ERANGE)
		return false;
	gid_t *groups = malloc(bytes);
	bool found = false;
	if (groups && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) == 0)
		for (size_t i = 0; i < bytes / sizeof(*groups); i++)
			found |= groups[i] == group;
	free(groups);
	return found;
}

int peer_identify(int fd, gid_t admin_group, struct peer *peer)
{
	struct ucred credentials;
	socklen_t bytes = sizeof(credentials);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &bytes) < 0)
		return -errno;

	*peer = (struct peer){.uid = credentials.uid, .pid = credentials.pid};
	peer->admin = peer->uid == 0 || peer->uid == geteuid();
	if (!peer->admin && admin_group != PEER_NO_GROUP)
		peer->admin =
			credentials.gid == admin_group || has_supplementary_group(fd, admin_group);
	return 0;
}
