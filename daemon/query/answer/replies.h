/*
 * Sends an answer in bounded frames. Packed messages of one type that stand end to end read as one
 * message with all their parts, so an answer is added piece by piece, and no piece is kept.
 *
 * Sending waits for the client, so nothing may be sent while a snapshot is open. A function that
 * sends returns 0, -ENOMEM, -EMSGSIZE if one piece is too long, or -ECONNRESET if the client left.
 */
#pragma once

#include "daemon/base/client_wait.h"
#include "proto/control.pb-c.h"
#include "proto/util/buffer.h"
#include "proto/util/failure.h"

/* A frame is sent once it is this long. */
#define REPLIES_FRAME_BYTES (256U << 10)

/* Initialise this as {.fd = fd, .wait = wait}. */
struct replies {
	int fd;
	/* Each frame is sent within this wait. */
	struct client_wait *wait;
	struct buffer frame;
	/* This is set while a snapshot is open, so that sending can assert that none is. */
	bool forbidden;
};

/* Adds a piece to the frame, and sends the frame if it is full. */
int replies_add(struct replies *replies, const Kprof__Reply *piece);
/* Sends the frame, unless it is empty. */
int replies_flush(struct replies *replies);
/* Sends pieces of a Reply that replies_pack has packed, after whatever the frame has. */
int replies_send_packed(struct replies *replies, const struct buffer *pieces);
/* Sends pieces of a Records that replies_pack has packed, as the `records` of a Reply. */
int replies_send_records(struct replies *replies, const struct buffer *records);
/* Sends the failure as the reply that ends an answer. -EREMOTE goes as EINVAL with ask_nodes. */
int replies_send_error(int fd, const struct failure *failure, int timeout_ms);
void replies_release(struct replies *replies);

/* Appends a packed message to `out`, and sends nothing. If memory runs out, out->failed is set. */
void replies_pack(struct buffer *out, const ProtobufCMessage *piece);
