#include "daemon/query/control.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/query/replies.h"
#include "daemon/query/request.h"
#include "proto/frame.h"

#define MAX_CLIENTS_PER_USER 32
/* Administrators are let in beyond this. */
#define MAX_CLIENTS 256

struct client {
	struct control *control;
	int fd;
	struct peer peer;
	pthread_t thread;
	struct letter ended;
	struct client *prev, *next;
};

struct control {
	const struct services *services;
	struct mailbox *mailbox;
	struct client *clients;
};

struct control *control_new(const struct services *services, struct mailbox *mailbox)
{
	struct control *control = malloc(sizeof(*control));
	if (control)
		*control = (struct control){.services = services, .mailbox = mailbox};
	return control;
}

void control_free(struct control *control)
{
	free(control);
}

static void *serve(void *context)
{
	struct client *client = context;
	struct frame_reader reader = {0};
	int rc = 0;
	while (rc == 0) {
		struct cursor payload;
		rc = frame_receive(client->fd, &reader, LIMIT_REQUEST_BYTES, -1, &payload);
		if (rc == 0)
			rc = request_answer(client->control->services, &client->peer, client->fd,
					    payload);
		else if (rc == -EMSGSIZE)
			replies_send_error(client->fd,
					   &(struct failure){rc, "the request is too long"}, 0);
	}
	frame_reader_release(&reader);
	mailbox_post(client->control->mailbox, &client->ended);
	return NULL;
}

static void on_ended(struct letter *letter)
{
	struct client *client = CONTAINER_OF(letter, struct client, ended);
	pthread_join(client->thread, NULL);
	close(client->fd);
	DL_DELETE(client->control->clients, client);
	free(client);
}

static bool has_room_for(const struct control *control, const struct peer *peer)
{
	size_t all = 0;
	size_t own = 0;
	for (const struct client *client = control->clients; client; client = client->next) {
		all++;
		own += client->peer.uid == peer->uid;
	}
	return own < MAX_CLIENTS_PER_USER && (all < MAX_CLIENTS || peer->admin);
}

void control_accept(struct control *control, int fd, const struct peer *peer)
{
	struct client *client = has_room_for(control, peer) ? malloc(sizeof(*client)) : NULL;
	if (client) {
		*client = (struct client){
			.control = control, .fd = fd, .peer = *peer, .ended.deliver = on_ended};
		if (pthread_create(&client->thread, NULL, serve, client) == 0) {
			DL_APPEND(control->clients, client);
			return;
		}
	}
	struct failure failure = {-EAGAIN,
				  "the daemon is answering too many commands at once: try again"};
	log_client("turned away pid %d of uid %u: %s", peer->pid, peer->uid, failure.message);
	replies_send_error(fd, &failure, 0);
	close(fd);
	free(client);
}

void control_stop(struct control *control)
{
	for (struct client *client = control ? control->clients : NULL; client;
	     client = client->next)
		shutdown(client->fd, SHUT_RDWR);
}

bool control_is_busy(const struct control *control)
{
	return control && control->clients;
}
