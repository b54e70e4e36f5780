/* Unpacks messages from clients, which are not trusted. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "proto/util/buffer.h"

/*
 * Unpacks `payload` into *message, and sets *bytes to the memory that this took. The caller frees
 * the message with protobuf_c_message_free_unpacked(message, NULL). Returns -EBADMSG if the payload
 * is no such message, -E2BIG if it would take more than 48 MiB, or -ENOMEM.
 */
int unpack_message(const ProtobufCMessageDescriptor *descriptor, struct cursor payload,
		   ProtobufCMessage **message, size_t *bytes);
