/*
 * Each request has its own connection, whose sending half is closed at once. The daemon then ends
 * the connection after its answer, so an answer can be put aside without being unpacked.
 */
#include "tools/kprofctl/client/early_requests.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/wire/sockets.h"
#include "tools/kprofctl/client/handover.h"

/* One request is usually far the longest, and more beside it would only take its processor. */
#define MAX_UNDER_WAY 2
#define READ_BYTES (256U << 10)

struct early_request *early_requests_find(const struct early_requests *requests,
					  const struct buffer *key)
{
	for (size_t i = 0; !key->failed && i < requests->count; i++) {
		struct early_request *request = &requests->items[i];
		if (!request->key.failed && request->key.length == key->length &&
		    memcmp(request->key.data, key->data, key->length) == 0)
			return request;
	}
	return NULL;
}

static void receive_rest(struct early_request *request)
{
	while (request->fd >= 0) {
		uint8_t *space = frame_reader_space(&request->frames, READ_BYTES);
		ssize_t bytes = space ? read(request->fd, space, READ_BYTES) : 0;
		if (bytes > 0) {
			frame_reader_filled(&request->frames, (size_t)bytes);
		} else if (bytes < 0 && (errno == EAGAIN || errno == EINTR)) {
			poll(&(struct pollfd){.fd = request->fd, .events = POLLIN}, 1, -1);
		} else {
			close(request->fd);
			request->fd = -1;
		}
	}
}

/* Returns false if no answer has begun within the time in which a daemon must read a request. */
static bool make_room(struct early_requests *requests)
{
	struct pollfd waiting[MAX_UNDER_WAY];
	struct early_request *under_way[MAX_UNDER_WAY];
	size_t count = 0;
	for (size_t i = 0; i < requests->count && count < MAX_UNDER_WAY; i++) {
		if (requests->items[i].fd < 0)
			continue;
		under_way[count] = &requests->items[i];
		waiting[count++] = (struct pollfd){.fd = requests->items[i].fd, .events = POLLIN};
	}
	if (count < MAX_UNDER_WAY)
		return true;
	if (poll(waiting, count, HANDOVER_TIMEOUT_MS) <= 0)
		return false;
	for (size_t i = 0; i < count; i++)
		if (waiting[i].revents)
			receive_rest(under_way[i]);
	return true;
}

void early_requests_send(struct early_requests *requests, const struct buffer *key, const char *dir,
			 const Kprof__Request *request)
{
	if (key->failed || !make_room(requests) ||
	    ARRAY_RESERVE(requests->items, requests->capacity, requests->count + 1) < 0)
		return;
	int fd = sockets_connect(dir, SOCKETS_CONTROL, SOCK_NONBLOCK);
	if (fd < 0)
		return;
	if (handover_send(fd, request, HANDOVER_TIMEOUT_MS) < 0 || shutdown(fd, SHUT_WR) < 0) {
		close(fd);
		return;
	}
	struct early_request *added = &requests->items[requests->count++];
	*added = (struct early_request){.fd = fd};
	buffer_append(&added->key, key->data, key->length);
}

bool early_request_complete(struct early_request *request)
{
	receive_rest(request);
	struct frame_reader frames = request->frames;
	struct cursor last = {0};
	for (struct cursor frame; frame_reader_next(&frames, LIMIT_FRAME_BYTES, &frame) == 0;)
		last = frame;
	Kprof__Reply *reply =
		last.data ? kprof__reply__unpack(NULL, last.remaining, last.data) : NULL;
	bool is_final = reply && reply->coverage;
	if (reply && reply->error)
		is_final = !refusal_is_for_room(reply->error) && reply->error->code != ENOTSUP;
	kprof__reply__free_unpacked(reply, NULL);
	return is_final;
}

bool early_requests_are_under_way(const struct early_requests *requests)
{
	for (size_t i = 0; i < requests->count; i++)
		if (requests->items[i].fd >= 0)
			return true;
	return false;
}

void early_requests_await_all(struct early_requests *requests)
{
	for (size_t i = 0; i < requests->count; i++)
		receive_rest(&requests->items[i]);
}

bool refusal_is_for_room(const Kprof__Error *error)
{
	return error->code == EAGAIN || error->code == EBUSY;
}

void early_requests_release(struct early_requests *requests)
{
	for (size_t i = 0; i < requests->count; i++) {
		if (requests->items[i].fd >= 0)
			close(requests->items[i].fd);
		buffer_release(&requests->items[i].key);
		frame_reader_release(&requests->items[i].frames);
	}
	free(requests->items);
	*requests = (struct early_requests){0};
}
