/* Makes deep copies of protobuf messages. */
#pragma once

#include <protobuf-c/protobuf-c.h>

/*
 * Returns a copy that shares no memory with `message`, or NULL if memory runs out. The caller frees
 * it with protobuf_c_message_free_unpacked(copy, NULL).
 */
void *message_copy(const ProtobufCMessage *message);
