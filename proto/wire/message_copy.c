/* Copies a protobuf message by packing and unpacking it, since protobuf-c has no copy function. */
#include "proto/wire/message_copy.h"

#include <stdlib.h>

void *message_copy(const ProtobufCMessage *message)
{
	/* An empty message packs to no bytes, for which malloc may return NULL. */
	uint8_t *packed = malloc(protobuf_c_message_get_packed_size(message) + 1);
	if (!packed)
		return NULL;
	size_t bytes = protobuf_c_message_pack(message, packed);
	void *copy = protobuf_c_message_unpack(message->descriptor, NULL, bytes, packed);
	free(packed);
	return copy;
}
