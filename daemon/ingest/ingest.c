/* Accepts connections within each user's quota, and keeps the list of the node's GPUs. */
#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "daemon/base/log.h"
#include "daemon/ingest/connection.h"
#include "proto/util/clock.h"

#define MAX_CONNECTIONS_PER_USER 4096
/* One user gets at most this share of the descriptors. */
#define USERS_PER_DESCRIPTOR_LIMIT 4
#define GPU_REREAD_NS (10 * SECOND_NS)

struct ingest *ingest_new(uv_loop_t *loop, struct loop_queue *loop_queue, struct writer *writer)
{
	struct ingest *ingest = malloc(sizeof(*ingest));
	if (!ingest)
		return NULL;
	*ingest = (struct ingest){.loop = loop,
				  .loop_queue = loop_queue,
				  .writer = writer,
				  .max_connections_per_user = MAX_CONNECTIONS_PER_USER};
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0 &&
	    files.rlim_cur / USERS_PER_DESCRIPTOR_LIMIT < MAX_CONNECTIONS_PER_USER)
		ingest->max_connections_per_user = files.rlim_cur / USERS_PER_DESCRIPTOR_LIMIT;
	gpus_read(GPUS_DRIVER_DIR, &ingest->gpus);
	return ingest;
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

void ingest_accept(struct ingest *ingest, int fd, const struct peer *peer)
{
	struct connection *connection = calloc(1, sizeof(*connection));
	struct quota *quota = connection ? find_quota(ingest, peer->uid) : NULL;
	if (!quota || quota->connection_count >= ingest->max_connections_per_user) {
		refuse_connection(fd, peer, quota ? EAGAIN : ENOMEM,
				  quota ? "this user has too many connections to the daemon"
					: "the daemon is out of memory");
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

static void read_gpus(uv_work_t *work)
{
	gpus_read(GPUS_DRIVER_DIR, &CONTAINER_OF(work, struct ingest, gpu_reading)->new_gpus);
}

static void take_gpus(uv_work_t *work, int status)
{
	(void)status;
	struct ingest *ingest = CONTAINER_OF(work, struct ingest, gpu_reading);
	ingest->gpus = ingest->new_gpus;
	ingest->gpus_read_ns = clock_steady_ns();
	ingest->reading_gpus = false;
}

void ingest_set_device_index(struct ingest *ingest, Kprof__Device *device, bool imported)
{
	int index = device->uuid && !imported ? gpus_find(&ingest->gpus, device->uuid)
					      : (int)device->ordinal;
	if (index >= 0 && (!imported || !device->has_index)) {
		device->has_index = true;
		device->index = (uint32_t)index;
	}
	/* The driver may have been loaded after the daemon started. */
	if (index < 0 && !ingest->reading_gpus &&
	    clock_steady_ns() - ingest->gpus_read_ns > GPU_REREAD_NS)
		ingest->reading_gpus = uv_queue_work(ingest->loop, &ingest->gpu_reading, read_gpus,
						     take_gpus) == 0;
}
