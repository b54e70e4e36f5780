/* Lists an HTTP server's connections, and shuts one down when a newcomer passes a limit. */
#include "proto/util/dynamic/httpd_slots.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <utlist.h>

struct httpd_slot {
	struct httpd_slots *slots;
	int fd;
	struct in6_addr address;
	bool busy;
	/* It has been shut down, and no longer counts. */
	bool displaced;
	struct httpd_slot *prev, *next;
};

static struct in6_addr address_of(struct MHD_Connection *connection)
{
	const void *peer = httpd.get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
				   ->client_addr;
	sa_family_t family = ((const struct sockaddr *)peer)->sa_family;
	struct in6_addr address = {0};
	if (family == AF_INET6)
		address = ((const struct sockaddr_in6 *)peer)->sin6_addr;
	else if (family == AF_INET)
		memcpy(&address, &((const struct sockaddr_in *)peer)->sin_addr,
		       sizeof(struct in_addr));
	return address;
}

/* Makes room among the connections of an address, or among all if that is NULL. */
static void make_room(struct httpd_slots *slots, const struct in6_addr *address, unsigned most)
{
	unsigned count = 0;
	struct httpd_slot *chosen = NULL;
	for (struct httpd_slot *slot = slots->list; slot; slot = slot->next) {
		if (slot->displaced ||
		    (address && memcmp(address, &slot->address, sizeof(*address)) != 0))
			continue;
		count++;
		if (!chosen || (chosen->busy && !slot->busy))
			chosen = slot;
	}
	if (chosen && count >= most) {
		chosen->displaced = true;
		shutdown(chosen->fd, SHUT_RDWR);
	}
}

static struct httpd_slot *admit(struct httpd_slots *slots, struct MHD_Connection *connection)
{
	struct httpd_slot *slot = malloc(sizeof(*slot));
	if (!slot)
		return NULL;
	*slot = (struct httpd_slot){
		.slots = slots,
		.fd = httpd.get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
			      ->connect_fd,
		.address = address_of(connection)};
	make_room(slots, &slot->address, slots->most_per_address);
	make_room(slots, NULL, slots->most);
	DL_APPEND(slots->list, slot);
	return slot;
}

void httpd_slots_notify(void *slots, struct MHD_Connection *connection, void **slot,
			enum MHD_ConnectionNotificationCode code)
{
	struct httpd_slots *all = slots;
	struct httpd_slot *own = *slot;
	pthread_mutex_lock(&all->lock);
	if (code == MHD_CONNECTION_NOTIFY_STARTED) {
		*slot = admit(all, connection);
	} else if (own) {
		DL_DELETE(all->list, own);
		free(own);
		*slot = NULL;
	}
	pthread_mutex_unlock(&all->lock);
}

void httpd_slots_set_busy(struct MHD_Connection *connection, bool busy)
{
	struct httpd_slot *slot =
		httpd.get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;
	if (!slot)
		return;
	pthread_mutex_lock(&slot->slots->lock);
	slot->busy = busy;
	DL_DELETE(slot->slots->list, slot);
	DL_APPEND(slot->slots->list, slot);
	pthread_mutex_unlock(&slot->slots->lock);
}
