/*
 * Sends an answer in bounded frames. Packed messages of one type that stand end to end read as one
 * message with all their parts, so an answer is added piece by piece, and no piece is kept.
 *
 * Sending waits for the client, so none of this may be called while a snapshot is open.
 */
#pragma once

#include "proto/control.pb-c.h"
#include "proto/util/buffer.h"
#include "proto/util/failure.h"

/* A frame is sent once it is this long. */
#define REPLIES_FRAME_BYTES (256U << 10)

/* Start as {.fd = fd}. */
struct replies {
	int fd;
	struct buffer frame;
};

/* -EMSGSIZE: that piece alone is too long. -ECONNRESET: the client has left. */
int replies_add(struct replies *replies, const Kprof__Reply *piece);
int replies_flush(struct replies *replies);
/* These two send packed pieces, of a Reply or of its Records, at once. */
int replies_send_packed(struct replies *replies, const struct buffer *pieces);
int replies_send_records(struct replies *replies, const struct buffer *records);
int replies_send_error(int fd, const struct failure *failure, int timeout_ms);
void replies_release(struct replies *replies);

/* Failures show in out->failed. */
void replies_pack(struct buffer *out, const ProtobufCMessage *piece);
