/* Accepts connections within each user's quota. */
#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/ingest/connection.h"

#define POLICY_POLL_MS 1000
#define MAX_CONNECTIONS_PER_USER 4096
/* One user gets at most this share of the descriptors. */
#define USERS_PER_DESCRIPTOR_LIMIT 4
/* Programs leave this share of the descriptors to commands and the store. */
#define RESERVED_DESCRIPTORS_DIVISOR 8

struct ingest *ingest_new(uv_loop_t *loop, struct loop_queue *loop_queue, struct writer *writer)
{
	struct ingest *ingest = malloc(sizeof(*ingest));
	if (!ingest)
		return NULL;
	*ingest = (struct ingest){.loop = loop,
				  .loop_queue = loop_queue,
				  .writer = writer,
				  .max_connections_per_user = MAX_CONNECTIONS_PER_USER};
	struct rlimit files = {.rlim_cur = RLIM_INFINITY};
	getrlimit(RLIMIT_NOFILE, &files);
	if (files.rlim_cur / USERS_PER_DESCRIPTOR_LIMIT < MAX_CONNECTIONS_PER_USER)
		ingest->max_connections_per_user = files.rlim_cur / USERS_PER_DESCRIPTOR_LIMIT;
	ingest->max_connections = files.rlim_cur - files.rlim_cur / RESERVED_DESCRIPTORS_DIVISOR;
	gpu_index_init(ingest);
	uv_timer_init(loop, &ingest->counts_timer);
	return ingest;
}

static void poll_policy(uv_timer_t *timer)
{
	struct ingest *ingest = CONTAINER_OF(timer, struct ingest, policy_timer);
	if (!policy_keeper_poll(ingest->policy))
		return;
	for (struct quota *quota = ingest->quotas; quota; quota = quota->hh.next)
		for (struct connection *connection = quota->connections; connection;
		     connection = connection->next)
			orders_enforce_policy(connection);
}

void ingest_follow_policy(struct ingest *ingest, struct policy_keeper *policy)
{
	ingest->policy = policy;
	uv_timer_init(ingest->loop, &ingest->policy_timer);
	uv_timer_start(&ingest->policy_timer, poll_policy, POLICY_POLL_MS, POLICY_POLL_MS);
}

void ingest_free(struct ingest *ingest)
{
	free(ingest);
}

static struct quota *find_quota(struct ingest *ingest, uid_t uid)
{
	struct quota *quota;
	HASH_FIND(hh, ingest->quotas, &uid, sizeof(uid), quota);
	if (quota || !(quota = calloc(1, sizeof(*quota))))
		return quota;
	quota->uid = uid;
	HASH_ADD(hh, ingest->quotas, uid, sizeof(uid), quota);
	if (HASH_ADDED(quota))
		return quota;
	free(quota);
	return NULL;
}

static void refuse_connection(int fd, const struct peer *peer, int code, const char *reason)
{
	log_client("refused the connection of pid %d of uid %u: %s", peer->pid, peer->uid, reason);
	Kprof__Error error = KPROF__ERROR__INIT;
	error.code = (uint32_t)code;
	error.message = (char *)reason;
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_ERROR;
	message.error = &error;
	frame_send(fd, &message.base, 0);
	close(fd);
}

/* Closes the user's oldest connection that has sent no hello. A program that has is never cut. */
static bool displace_one(const struct quota *quota)
{
	for (struct connection *connection = quota->connections; connection;
	     connection = connection->next) {
		if (!connection->identity.source && !connection->is_disconnecting) {
			failure_set(
				&connection->failure, -EAGAIN,
				"it had sent no hello, and another connection needed its place");
			connection_advance(connection);
			return true;
		}
	}
	return false;
}

/* Returns NULL if the user may have another connection, and otherwise the reason. */
static const char *make_room(const struct ingest *ingest, uid_t uid)
{
	size_t count = 0;
	for (const struct quota *quota = ingest->quotas; quota; quota = quota->hh.next) {
		count += quota->connection_count;
		if (quota->uid == uid &&
		    quota->connection_count >= ingest->max_connections_per_user)
			return displace_one(quota)
				       ? NULL
				       : "this user has too many connections to the daemon";
	}
	if (count < ingest->max_connections)
		return NULL;
	for (const struct quota *quota = ingest->quotas; quota; quota = quota->hh.next)
		if (displace_one(quota))
			return NULL;
	return "the daemon has too many connections";
}

void ingest_accept(struct ingest *ingest, int fd, const struct peer *peer)
{
	const char *refusal = make_room(ingest, peer->uid);
	if (refusal) {
		refuse_connection(fd, peer, EAGAIN, refusal);
		return;
	}
	struct connection *connection = calloc(1, sizeof(*connection));
	struct quota *quota = connection ? find_quota(ingest, peer->uid) : NULL;
	if (!quota) {
		refuse_connection(fd, peer, ENOMEM, "the daemon is out of memory");
		free(connection);
		return;
	}
	connection->ingest = ingest;
	connection->quota = quota;
	connection->peer = *peer;
	/* This is read now, since a short-lived process may be gone by the time of its hello. */
	connection->cgroup = cgroup_read(peer->pid);
	DL_APPEND(quota->connections, connection);
	quota->connection_count++;
	connection_open(connection, fd);
}

void ingest_remove_connection(struct connection *connection)
{
	struct quota *quota = connection->quota;
	DL_DELETE(quota->connections, connection);
	quota->held_bytes -= connection->held_bytes;
	if (--quota->connection_count == 0) {
		HASH_DEL(connection->ingest->quotas, quota);
		free(quota);
	}
	free(connection);
}

void ingest_stop(struct ingest *ingest)
{
	for (struct quota *quota = ingest ? ingest->quotas : NULL; quota; quota = quota->hh.next) {
		for (struct connection *connection = quota->connections; connection;
		     connection = connection->next) {
			uv_os_fd_t fd;
			/* What has arrived can still be read, and then comes the end. */
			if (uv_fileno((uv_handle_t *)&connection->pipe, &fd) == 0)
				shutdown(fd, SHUT_RD);
		}
	}
}

bool ingest_is_busy(const struct ingest *ingest)
{
	return ingest && ingest->quotas;
}
