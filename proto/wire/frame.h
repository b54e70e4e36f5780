/* Frames: a 32-bit little-endian length, then that many bytes of one protobuf message. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "proto/util/buffer.h"

#include "proto/wire/limits.h"

#define FRAME_HEADER_BYTES 4

/* Appends one frame. -EMSGSIZE: over LIMIT_FRAME_BYTES. A failure leaves `out` as it was. */
int frame_append(struct buffer *out, const ProtobufCMessage *message);

/* Cuts a stream into frames. All zeros is a new one. Memory follows the bytes that have come. */
struct frame_reader {
	struct buffer buffer;
	size_t consumed;
};

/* Where the next read may put up to `bytes`, or NULL. Ends the life of earlier payloads. */
uint8_t *frame_reader_space(struct frame_reader *reader, size_t bytes);
void frame_reader_filled(struct frame_reader *reader, size_t bytes);
/* The next whole frame. -EAGAIN: none yet. -EMSGSIZE: it announces more than max_bytes. */
int frame_reader_next(struct frame_reader *reader, size_t max_bytes, struct cursor *payload);
/* The bytes that have come and were not yet returned in a frame. */
size_t frame_reader_pending(const struct frame_reader *reader);
void frame_reader_release(struct frame_reader *reader);

/*
 * Blocking I/O on a socket, for threads that have nothing else to do. A timeout counts time
 * without progress; a negative one never ends. -ETIMEDOUT, or -ECONNRESET at the end of the stream.
 */
int frame_send(int fd, const ProtobufCMessage *message, int timeout_ms);
int frame_send_bytes(int fd, const uint8_t *data, size_t bytes, int timeout_ms);
int frame_receive(int fd, struct frame_reader *reader, size_t max_bytes, int timeout_ms,
		  struct cursor *payload);
