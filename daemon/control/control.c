/* Admits the clients of the control socket, within limits, and gives each a thread. */
#include "daemon/control/control.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/control/request.h"
#include "daemon/query/answer/replies.h"
#include "proto/wire/frame.h"

#define MAX_CLIENTS_PER_USER 32
/* Administrators are let in beyond this. */
#define MAX_CLIENTS 256

/* What the clients of one user share. */
struct user {
	size_t client_count;
	atomic_size_t answer_bytes;
};

struct client {
	struct control *control;
	int fd;
	struct peer peer;
	struct user *user;
	pthread_t thread;
	struct loop_task ended;
	struct client *prev, *next;
};

struct control {
	const struct backends *backends;
	struct loop_queue *loop_queue;
	struct client *clients;
};

struct control *control_new(const struct backends *backends, struct loop_queue *loop_queue)
{
	struct control *control = malloc(sizeof(*control));
	if (control)
		*control = (struct control){.backends = backends, .loop_queue = loop_queue};
	return control;
}

void control_free(struct control *control)
{
	assert(!control_is_busy(control));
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
			rc = request_answer(client->control->backends, &client->peer,
					    &client->user->answer_bytes, client->fd, payload);
		else if (rc == -EMSGSIZE)
			replies_send_error(client->fd,
					   &(struct failure){rc, "the request is too long"}, 0);
	}
	frame_reader_release(&reader);
	loop_queue_post(client->control->loop_queue, &client->ended);
	return NULL;
}

static void client_free(struct client *client)
{
	if (client && --client->user->client_count == 0)
		free(client->user);
	free(client);
}

static void on_ended(struct loop_task *task)
{
	struct client *client = CONTAINER_OF(task, struct client, ended);
	pthread_join(client->thread, NULL);
	close(client->fd);
	DL_DELETE(client->control->clients, client);
	client_free(client);
}

/* Returns NULL if the client would pass a limit, or if memory ran out. */
static struct client *client_new(struct control *control, int fd, const struct peer *peer)
{
	size_t all = 0;
	struct user *user = NULL;
	for (const struct client *other = control->clients; other; other = other->next, all++)
		if (other->peer.uid == peer->uid)
			user = other->user;
	if ((user && user->client_count >= MAX_CLIENTS_PER_USER) ||
	    (all >= MAX_CLIENTS && !peer->admin))
		return NULL;

	struct client *client = malloc(sizeof(*client));
	if (!client || (!user && !(user = calloc(1, sizeof(*user))))) {
		free(client);
		return NULL;
	}
	user->client_count++;
	*client = (struct client){
		.control = control, .fd = fd, .peer = *peer, .user = user, .ended.run = on_ended};
	return client;
}

void control_accept(struct control *control, int fd, const struct peer *peer)
{
	struct client *client = client_new(control, fd, peer);
	if (client && pthread_create(&client->thread, NULL, serve, client) == 0) {
		DL_APPEND(control->clients, client);
		return;
	}
	struct failure failure = {-EAGAIN,
				  "the daemon is answering too many commands at once: try again"};
	log_client("turned away pid %d of uid %u: %s", peer->pid, peer->uid, failure.message);
	replies_send_error(fd, &failure, 0);
	close(fd);
	client_free(client);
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
