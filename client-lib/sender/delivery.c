/*
 * Connects with growing pauses, writes the queued frames, and acts on each of the daemon's replies.
 */
#include "client-lib/sender/delivery.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client-lib/sender/kind_filter.h"
#include "proto/util/clock.h"
#include "proto/wire/shared_counts.h"
#include "proto/wire/sockets.h"

#define FIRST_RETRY_NS (20 * MILLISECOND_NS)
#define LAST_RETRY_NS (500 * MILLISECOND_NS)
#define READ_BYTES 4096
#define READS_PER_POLL 16
#define MAX_REPLY_BYTES (64U << 10)
#define VECTORS_PER_WRITE 64
#define MAX_ERRNO 4095

static void explain(struct delivery *delivery, int rc)
{
	char text[128];
	snprintf(delivery->error, sizeof(delivery->error), "%s/%s: %s", delivery->dir,
		 SOCKETS_INGEST, strerror_r(-rc, text, sizeof(text)));
}

static void disconnect(struct delivery *delivery, int rc)
{
	if (!*delivery->error)
		explain(delivery, rc);
	delivery->failure = rc;
	delivery->order_count = 0;
	if (delivery->socket.open)
		frame_queue_rewind(&delivery->queue);
	guarded_socket_close(&delivery->socket);
	frame_reader_release(&delivery->reader);

	uint64_t retry_ns = delivery->retry_ns ? 2 * delivery->retry_ns : FIRST_RETRY_NS;
	delivery->retry_ns = retry_ns < LAST_RETRY_NS ? retry_ns : LAST_RETRY_NS;
	delivery->next_connect_ns = clock_steady_ns() + delivery->retry_ns;
}

static bool is_transient(int rc)
{
	return rc == -EAGAIN || rc == -ENOMEM || rc == -ENOBUFS || rc == -EBADF || rc == -EINTR;
}

static void connect_if_due(struct delivery *delivery)
{
	if (delivery->socket.open || clock_steady_ns() < delivery->next_connect_ns)
		return;
	int rc = guarded_socket_connect(&delivery->socket, delivery->dir);
	*delivery->error = '\0';
	delivery->failure = 0;
	delivery->absent = rc < 0 && !is_transient(rc);
	if (rc < 0)
		disconnect(delivery, rc);
}

static void acknowledge(struct delivery *delivery, uint64_t batch)
{
	if (batch > delivery->queue.stored_batch) {
		delivery->progress_ns = clock_steady_ns();
		delivery->retry_ns = 0;
	}
	frame_queue_acknowledge(&delivery->queue, batch);
}

static void take_verdict(struct delivery *delivery, bool excluded)
{
	delivery->has_verdict = true;
	delivery->excluded = excluded;
}

static void take_order(struct delivery *delivery, const Kprof__NumberedOrder *numbered)
{
	if (numbered->order->action == KPROF__ACTION__ACTION_POLICY)
		take_verdict(delivery, numbered->order->excluded);
	/*
	 * An order that is one too many, or unknown here, gets no answer. The daemon reports that.
	 */
	if (delivery->order_count == DELIVERY_MAX_ORDERS ||
	    (unsigned)numbered->order->action > KPROF__ACTION__ACTION_POLICY)
		return;
	delivery->orders[delivery->order_count++] = (struct order){
		.id = numbered->id,
		.action = numbered->order->action,
		.duration_ns = numbered->order->duration_ns,
		.force = numbered->order->force,
	};
}

static int take_error(struct delivery *delivery, const Kprof__Error *error)
{
	snprintf(delivery->error, sizeof(delivery->error), "%s", error->message);
	delivery->refused = error->code != EAGAIN && error->code != ENOMEM;
	return error->code > 0 && error->code <= MAX_ERRNO ? -(int)error->code : -EPROTO;
}

static int take_reply(struct delivery *delivery, const struct cursor *payload)
{
	Kprof__ToSource *reply = kprof__to_source__unpack(NULL, payload->remaining, payload->data);
	if (!reply)
		return -EBADMSG;

	int rc = 0;
	if (reply->message_case == KPROF__TO_SOURCE__MESSAGE_STORED_BATCH) {
		acknowledge(delivery, reply->stored_batch);
	} else if (reply->message_case == KPROF__TO_SOURCE__MESSAGE_ORDER) {
		take_order(delivery, reply->order);
	} else if (reply->message_case == KPROF__TO_SOURCE__MESSAGE_ERROR) {
		rc = take_error(delivery, reply->error);
	} else if (reply->message_case == KPROF__TO_SOURCE__MESSAGE_WELCOME) {
		acknowledge(delivery, reply->welcome->stored_batch);
		take_verdict(delivery, reply->welcome->excluded);
		if (!delivery->queue.accepted_kinds)
			delivery->queue.accepted_kinds = kind_filter_accepted(reply->welcome);
		Kprof__ToSource *earlier = delivery->welcome;
		delivery->welcome = reply;
		reply = earlier;
	}
	kprof__to_source__free_unpacked(reply, NULL);
	return rc;
}

static int take_replies(struct delivery *delivery)
{
	for (;;) {
		struct cursor payload;
		int rc = frame_reader_next(&delivery->reader, MAX_REPLY_BYTES, &payload);
		if (rc < 0)
			return rc == -EAGAIN ? 0 : rc;
		rc = take_reply(delivery, &payload);
		if (rc < 0)
			return rc;
	}
}

static void unmap_shared_counts(struct delivery *delivery)
{
	if (delivery->shared_counts)
		munmap(delivery->shared_counts, sizeof(struct shared_counts));
	delivery->shared_counts = NULL;
}

/* A write to memory that has shrunk would end the program, so the size must be sealed. */
static void map_shared_counts(struct delivery *delivery, int fd)
{
	struct stat status;
	int seals = fcntl(fd, F_GET_SEALS);
	if (seals > 0 && seals & F_SEAL_SHRINK && fstat(fd, &status) == 0 &&
	    status.st_size >= (off_t)sizeof(struct shared_counts)) {
		void *memory = mmap(NULL, sizeof(struct shared_counts), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_POPULATE, fd, 0);
		unmap_shared_counts(delivery);
		delivery->shared_counts = memory == MAP_FAILED ? NULL : memory;
	}
	close(fd);
}

static int receive(struct delivery *delivery)
{
	int rc = 0;
	for (int reads = 0; rc == 0 && reads < READS_PER_POLL; reads++) {
		uint8_t *space = frame_reader_space(&delivery->reader, READ_BYTES);
		if (!space)
			return -ENOMEM;
		int passed_fd;
		ssize_t got =
			guarded_socket_receive(&delivery->socket, space, READ_BYTES, &passed_fd);
		if (passed_fd >= 0)
			map_shared_counts(delivery, passed_fd);
		if (got < 0)
			return got == -EAGAIN ? 0 : (int)got;
		frame_reader_filled(&delivery->reader, (size_t)got);
		rc = take_replies(delivery);
	}
	return rc;
}

static int transmit(struct delivery *delivery)
{
	int rc = frame_queue_filter(&delivery->queue);
	if (rc < 0)
		return rc;
	while (frame_queue_is_writable(&delivery->queue)) {
		struct iovec vectors[VECTORS_PER_WRITE];
		size_t count = frame_queue_peek(&delivery->queue, vectors, VECTORS_PER_WRITE);
		ssize_t sent = guarded_socket_send(&delivery->socket, vectors, count);
		if (sent < 0)
			return sent == -EAGAIN ? 0 : (int)sent;
		frame_queue_advance(&delivery->queue, (size_t)sent);
		/* Sending the same again, to a daemon that keeps hanging up, is no progress. */
		if (!delivery->retry_ns)
			delivery->progress_ns = clock_steady_ns();
	}
	return 0;
}

int delivery_poll(struct delivery *delivery, int timeout_ms)
{
	if (delivery->refused)
		return delivery->failure;
	connect_if_due(delivery);
	int sending = delivery->socket.open ? transmit(delivery) : 0;
	if (sending == 0 && timeout_ms > 0)
		guarded_socket_wait(&delivery->socket, frame_queue_is_writable(&delivery->queue),
				    timeout_ms);

	/* Also after a failed write: the daemon may have said why before it hung up. */
	int receiving = delivery->socket.open ? receive(delivery) : 0;
	if (receiving < 0 || sending < 0)
		disconnect(delivery, receiving < 0 ? receiving : sending);
	return delivery->refused ? delivery->failure : 0;
}

void delivery_release(struct delivery *delivery)
{
	guarded_socket_close(&delivery->socket);
	frame_reader_release(&delivery->reader);
	frame_queue_release(&delivery->queue);
	kprof__to_source__free_unpacked(delivery->welcome, NULL);
	unmap_shared_counts(delivery);
	free(delivery->dir);
}
