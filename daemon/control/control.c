/*
 * Admits the clients of the control socket, within limits, and gives each a thread.
 *
 * Nothing is timed out, so `trace | less` may wait for days. Only when a newcomer would pass a
 * limit does a client that the daemon is waiting for give way: the one that has owed a request the
 * longest, or else the one that has left its answer unread the longest.
 */
#include "daemon/control/control.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/control/request.h"
#include "daemon/query/answer/replies.h"
#include "proto/util/clock.h"
#include "proto/wire/frame.h"

#define MAX_CLIENTS_PER_USER 32
/* Administrators are let in beyond this. */
#define MAX_CLIENTS 256
/* A client that takes a frame of its answer sooner than this counts as reading. */
#define UNREAD_NS SECOND_NS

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
	struct client_wait request_wait;
	struct client_wait reply_wait;
	/* It no longer counts, and its thread is ending. Only the loop's thread uses this. */
	bool displaced;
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

static const struct failure made_room = {
	-EAGAIN, "the daemon closed this idle connection to make room for another: try again"};

static void *serve(void *context)
{
	struct client *client = context;
	struct frame_reader reader = {0};
	int rc = 0;
	while (rc == 0) {
		struct cursor payload;
		rc = frame_receive(client->fd, &reader, LIMIT_REQUEST_BYTES, -1, &payload);
		if (!client_wait_end(&client->request_wait)) {
			replies_send_error(client->fd, &made_room, 0);
			break;
		}
		if (rc == 0)
			rc = request_answer(
				client->control->backends, &client->peer,
				&client->user->answer_bytes,
				(struct replies){.fd = client->fd, .wait = &client->reply_wait},
				payload);
		else if (rc == -EMSGSIZE)
			replies_send_error(client->fd,
					   &(struct failure){rc, "the request is too long"}, 0);
		client_wait_begin(&client->request_wait);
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

static size_t count_clients(const struct control *control, const struct user *user)
{
	size_t count = 0;
	for (const struct client *client = control->clients; client; client = client->next)
		count += !client->displaced && (!user || client->user == user);
	return count;
}

/* A request that has arrived is not owed, even if the client's thread has yet to read it. */
static uint64_t owed_since_ns(struct client *client, bool request)
{
	if (!request)
		return client_wait_since_ns(&client->reply_wait);
	uint32_t header;
	int bytes = 0;
	bool arrived = ioctl(client->fd, FIONREAD, &bytes) == 0 &&
		       recv(client->fd, &header, sizeof(header), MSG_PEEK | MSG_DONTWAIT) ==
			       sizeof(header) &&
		       (size_t)bytes - sizeof(header) >= le32toh(header);
	return arrived ? 0 : client_wait_since_ns(&client->request_wait);
}

/*
 * Ends the longest wait for a request, or else for a reply to be read. It looks at the clients of
 * `user`, or if that is NULL, of the users who have more than `own_count`.
 */
static bool displace_one(struct control *control, const struct user *user, size_t own_count,
			 bool request)
{
	struct client *chosen = NULL;
	uint64_t chosen_ns = clock_steady_ns() - (request ? 0 : UNREAD_NS);
	for (struct client *client = control->clients; client; client = client->next) {
		if (client->displaced ||
		    (user ? client->user != user : client->user->client_count <= own_count))
			continue;
		uint64_t since_ns = owed_since_ns(client, request);
		if (since_ns && since_ns <= chosen_ns) {
			chosen = client;
			chosen_ns = since_ns;
		}
	}
	if (!chosen ||
	    !client_wait_cancel(request ? &chosen->request_wait : &chosen->reply_wait, chosen_ns))
		return false;
	chosen->displaced = true;
	shutdown(chosen->fd, request ? SHUT_RD : SHUT_RDWR);
	log_client("closed the connection of pid %d of uid %u to make room: it %s",
		   chosen->peer.pid, chosen->peer.uid,
		   request ? "had sent no whole request" : "did not read its answer");
	return true;
}

/* Returns whether the peer may have another client. `user` is NULL if it has none so far. */
static bool make_room(struct control *control, const struct peer *peer, const struct user *user)
{
	size_t own_count = user ? count_clients(control, user) : 0;
	if (own_count < MAX_CLIENTS_PER_USER) {
		if (peer->admin || count_clients(control, NULL) < MAX_CLIENTS)
			return true;
		if (displace_one(control, NULL, own_count, true) ||
		    displace_one(control, NULL, own_count, false))
			return true;
	}
	return user &&
	       (displace_one(control, user, 0, true) || displace_one(control, user, 0, false));
}

/* Returns NULL if the client would pass a limit, or if memory ran out. */
static struct client *client_new(struct control *control, int fd, const struct peer *peer)
{
	struct user *user = NULL;
	for (const struct client *other = control->clients; other; other = other->next)
		if (other->peer.uid == peer->uid)
			user = other->user;
	if (!make_room(control, peer, user))
		return NULL;

	struct client *client = malloc(sizeof(*client));
	if (!client || (!user && !(user = calloc(1, sizeof(*user))))) {
		free(client);
		return NULL;
	}
	user->client_count++;
	*client = (struct client){
		.control = control, .fd = fd, .peer = *peer, .user = user, .ended.run = on_ended};
	client_wait_begin(&client->request_wait);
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
