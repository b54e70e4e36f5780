/* Unpacks protobuf messages with an allocator that limits their memory. */
#include "daemon/base/unpack.h"

#include <errno.h>
#include <stdlib.h>

#define MAX_UNPACKED_BYTES (48U << 20)
#define MALLOC_OVERHEAD_BYTES 16

struct budget {
	size_t used_bytes;
	int error;
};

static void *allocate(void *context, size_t bytes)
{
	struct budget *budget = context;
	budget->used_bytes += bytes + MALLOC_OVERHEAD_BYTES;
	if (budget->used_bytes > MAX_UNPACKED_BYTES) {
		budget->error = -E2BIG;
		return NULL;
	}
	void *memory = malloc(bytes);
	if (!memory)
		budget->error = -ENOMEM;
	return memory;
}

static void release(void *context, void *memory)
{
	(void)context;
	free(memory);
}

int unpack_message(const ProtobufCMessageDescriptor *descriptor, struct cursor payload,
		   ProtobufCMessage **message, size_t *bytes)
{
	struct budget budget = {.error = -EBADMSG};
	ProtobufCAllocator allocator = {allocate, release, &budget};
	*message =
		protobuf_c_message_unpack(descriptor, &allocator, payload.remaining, payload.data);
	*bytes = budget.used_bytes;
	return *message ? 0 : budget.error;
}
