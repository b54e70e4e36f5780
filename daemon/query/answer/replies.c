/* Packs the pieces of an answer into frames, and writes them to the client. */
#include "daemon/query/answer/replies.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/text.h"
#include "proto/wire/frame.h"
#include "proto/wire/limits.h"

void replies_pack(struct buffer *out, const ProtobufCMessage *piece)
{
	uint8_t *space = buffer_reserve(out, protobuf_c_message_get_packed_size(piece) + 1);
	if (space)
		out->length += protobuf_c_message_pack(piece, space);
}

static void open_frame(struct replies *replies)
{
	static const uint8_t header[FRAME_HEADER_BYTES];
	if (replies->frame.length == 0)
		buffer_append(&replies->frame, header, sizeof(header));
}

int replies_flush(struct replies *replies)
{
	assert(!replies->forbidden);
	struct buffer *frame = &replies->frame;
	int rc = 0;
	if (frame->failed)
		rc = -ENOMEM;
	else if (frame->length > FRAME_HEADER_BYTES + LIMIT_FRAME_BYTES)
		rc = -EMSGSIZE;
	if (rc == 0 && frame->length) {
		uint32_t header = htole32((uint32_t)(frame->length - FRAME_HEADER_BYTES));
		memcpy(frame->data, &header, sizeof(header));
		client_wait_begin(replies->wait);
		rc = frame_send_bytes(replies->fd, frame->data, frame->length, -1);
		if (!client_wait_end(replies->wait))
			rc = -ECONNRESET;
	}
	buffer_clear(frame);
	return rc;
}

int replies_add(struct replies *replies, const Kprof__Reply *piece)
{
	assert(!replies->forbidden);
	open_frame(replies);
	replies_pack(&replies->frame, &piece->base);
	if (replies->frame.failed || replies->frame.length >= REPLIES_FRAME_BYTES)
		return replies_flush(replies);
	return 0;
}

int replies_send_packed(struct replies *replies, const struct buffer *pieces)
{
	open_frame(replies);
	buffer_append(&replies->frame, pieces->data, pieces->length);
	replies->frame.failed |= pieces->failed;
	return replies_flush(replies);
}

int replies_send_records(struct replies *replies, const struct buffer *records)
{
	uint32_t field = protobuf_c_message_descriptor_get_field_by_name(&kprof__reply__descriptor,
									 "records")
				 ->id;
	open_frame(replies);
	buffer_append_varint(&replies->frame, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	buffer_append_varint(&replies->frame, records->length);
	return replies_send_packed(replies, records);
}

int replies_send_error(int fd, const struct failure *failure, int timeout_ms)
{
	/* It may quote the request, and may have been cut within a character. */
	char *valid = text_from_bytes(failure->message, strlen(failure->message));
	Kprof__Error error = KPROF__ERROR__INIT;
	error.has_ask_nodes = error.ask_nodes = failure->code == -EREMOTE;
	error.code = error.ask_nodes ? EINVAL : (uint32_t)-failure->code;
	error.message = valid ? valid : "the daemon is out of memory";
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.error = &error;
	int rc = frame_send(fd, &reply.base, timeout_ms);
	free(valid);
	return rc;
}

void replies_release(struct replies *replies)
{
	buffer_release(&replies->frame);
}
