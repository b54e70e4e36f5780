/* Frames: a 32-bit little-endian length, then that many bytes of one protobuf message. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "proto/util/buffer.h"
#include "proto/wire/limits.h"

#define FRAME_HEADER_BYTES 4

/*
 * Appends one frame. Returns 0, -ENOMEM, or -EMSGSIZE for a message over LIMIT_FRAME_BYTES. A
 * failure leaves `out` as it was.
 */
int frame_append(struct buffer *out, const ProtobufCMessage *message);

/*
 * It cuts a stream into frames. A struct of all zeros is a new one. Its memory grows with the bytes
 * that arrive, whatever length a frame announces.
 */
struct frame_reader {
	struct buffer buffer;
	size_t consumed;
};

/*
 * Returns room for the next read of up to `bytes`, or NULL if there is no memory. Payloads that
 * were returned before become invalid.
 */
uint8_t *frame_reader_space(struct frame_reader *reader, size_t bytes);
/* Notes that a read has put `bytes` into the room from frame_reader_space. */
void frame_reader_filled(struct frame_reader *reader, size_t bytes);
/*
 * Points *payload at the next whole frame. Returns 0, -EAGAIN if none has arrived yet, or -EMSGSIZE
 * if it announces more than `max_bytes`.
 */
int frame_reader_next(struct frame_reader *reader, size_t max_bytes, struct cursor *payload);
/* Returns how many bytes have arrived and were not yet returned in a frame. */
size_t frame_reader_pending(const struct frame_reader *reader);
/* Returns how many bytes the next frame still lacks, or 0 if its header has not arrived. */
size_t frame_reader_missing(const struct frame_reader *reader);
void frame_reader_release(struct frame_reader *reader);

/*
 * The functions from here on block. Each returns 0 or a negative errno: -ECONNRESET at the end of
 * the stream, and -ETIMEDOUT after `timeout_ms` without progress. A negative timeout never ends.
 */
int frame_send(int fd, const ProtobufCMessage *message, int timeout_ms);
int frame_send_bytes(int fd, const uint8_t *data, size_t bytes, int timeout_ms);
int frame_receive(int fd, struct frame_reader *reader, size_t max_bytes, int timeout_ms,
		  struct cursor *payload);
