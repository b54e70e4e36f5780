/* Writes frames, cuts a stream into them, and sends and receives them on a socket. */
#include "proto/wire/frame.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "proto/wire/limits.h"

#define READ_BYTES (64U << 10)

int frame_append(struct buffer *out, const ProtobufCMessage *message)
{
	size_t bytes = protobuf_c_message_get_packed_size(message);
	if (bytes > LIMIT_FRAME_BYTES)
		return -EMSGSIZE;
	uint8_t *end = buffer_reserve(out, FRAME_HEADER_BYTES + bytes);
	if (!end) {
		out->failed = false;
		return -ENOMEM;
	}
	uint32_t header = htole32((uint32_t)bytes);
	memcpy(end, &header, sizeof(header));
	protobuf_c_message_pack(message, end + FRAME_HEADER_BYTES);
	out->length += FRAME_HEADER_BYTES + bytes;
	return 0;
}

size_t frame_reader_pending(const struct frame_reader *reader)
{
	return reader->buffer.length - reader->consumed;
}

uint8_t *frame_reader_space(struct frame_reader *reader, size_t bytes)
{
	struct buffer *buffer = &reader->buffer;
	if (reader->consumed) {
		buffer->length = frame_reader_pending(reader);
		memmove(buffer->data, buffer->data + reader->consumed, buffer->length);
		reader->consumed = 0;
	}
	buffer->failed = false;
	return buffer_reserve(buffer, bytes);
}

void frame_reader_filled(struct frame_reader *reader, size_t bytes)
{
	reader->buffer.length += bytes;
}

/* Returns the length that the next frame announces. Its header must have arrived. */
static size_t announced_bytes(const struct frame_reader *reader)
{
	uint32_t header;
	memcpy(&header, reader->buffer.data + reader->consumed, sizeof(header));
	return le32toh(header);
}

size_t frame_reader_missing(const struct frame_reader *reader)
{
	size_t pending = frame_reader_pending(reader);
	if (pending < FRAME_HEADER_BYTES)
		return 0;
	return announced_bytes(reader) - MIN(announced_bytes(reader), pending - FRAME_HEADER_BYTES);
}

int frame_reader_next(struct frame_reader *reader, size_t max_bytes, struct cursor *payload)
{
	size_t pending = frame_reader_pending(reader);
	if (pending < FRAME_HEADER_BYTES)
		return -EAGAIN;

	const uint8_t *start = reader->buffer.data + reader->consumed;
	size_t bytes = announced_bytes(reader);
	if (bytes > max_bytes)
		return -EMSGSIZE;
	if (pending - FRAME_HEADER_BYTES < bytes)
		return -EAGAIN;

	*payload = (struct cursor){.data = start + FRAME_HEADER_BYTES, .remaining = bytes};
	reader->consumed += FRAME_HEADER_BYTES + bytes;
	return 0;
}

void frame_reader_release(struct frame_reader *reader)
{
	buffer_release(&reader->buffer);
	reader->consumed = 0;
}

/* Handles the errno of a send or receive that failed. Returns 0 if it is to be tried again. */
static int wait_until_ready(int fd, short events, int timeout_ms)
{
	if (errno == EINTR)
		return 0;
	if (errno != EAGAIN)
		return errno == EPIPE ? -ECONNRESET : -errno;

	struct pollfd waiting = {.fd = fd, .events = events};
	int ready = poll(&waiting, 1, timeout_ms);
	if (ready < 0 && errno != EINTR)
		return -errno;
	return ready == 0 ? -ETIMEDOUT : 0;
}

int frame_send_bytes(int fd, const uint8_t *data, size_t bytes, int timeout_ms)
{
	int rc = 0;
	for (size_t done = 0; rc == 0 && done < bytes;) {
		ssize_t sent = send(fd, data + done, bytes - done, MSG_NOSIGNAL | MSG_DONTWAIT);
		if (sent < 0)
			rc = wait_until_ready(fd, POLLOUT, timeout_ms);
		else
			done += (size_t)sent;
	}
	return rc;
}

int frame_send(int fd, const ProtobufCMessage *message, int timeout_ms)
{
	struct buffer frame = {0};
	int rc = frame_append(&frame, message);
	if (rc == 0)
		rc = frame_send_bytes(fd, frame.data, frame.length, timeout_ms);
	buffer_release(&frame);
	return rc;
}

static int receive_more(int fd, struct frame_reader *reader, int timeout_ms)
{
	uint8_t *space = frame_reader_space(reader, READ_BYTES);
	if (!space)
		return -ENOMEM;
	ssize_t got = recv(fd, space, READ_BYTES, MSG_DONTWAIT);
	if (got < 0)
		return wait_until_ready(fd, POLLIN, timeout_ms);
	frame_reader_filled(reader, (size_t)got);
	return got ? 0 : -ECONNRESET;
}

int frame_receive(int fd, struct frame_reader *reader, size_t max_bytes, int timeout_ms,
		  struct cursor *payload)
{
	for (;;) {
		int rc = frame_reader_next(reader, max_bytes, payload);
		if (rc != -EAGAIN)
			return rc;
		rc = receive_more(fd, reader, timeout_ms);
		if (rc < 0)
			return rc;
	}
}
