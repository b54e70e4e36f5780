/* Unpacking a message from a client that is not trusted. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "proto/util/buffer.h"

/*
 * Free the message with protobuf_c_message_free_unpacked(message, NULL). *bytes is the memory it
 * took. -EBADMSG: not such a message. -E2BIG: a small frame that unpacks to far more.
 */
int unpack_message(const ProtobufCMessageDescriptor *descriptor, struct cursor payload,
		   ProtobufCMessage **message, size_t *bytes);
