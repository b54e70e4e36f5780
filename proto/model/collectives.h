/*
 * What a record of the kind `collective` holds. Its name is the operation, and its category is the
 * communicator. It has the times, the device and the stream of the NCCL kernel that carried it out.
 * If that kernel is not known, it has no device, starts at the host's call and lasts no time.
 *
 * `bytes` is what NCCL calls the message size: one rank's part for AllGather, ReduceScatter,
 * AlltoAll, Gather and Scatter, and otherwise the whole buffer.
 */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

/* A communicator of a live program is named by NCCL's hash, which is the same on all its ranks. */
#define COMMUNICATOR_FORMAT "%016" PRIx64
/* Where a trace names no communicator, the kernel's stream stands for it: "stream 7". */
#define COMMUNICATOR_OF_STREAM "stream "

/* A record has these metrics where they are known. This one is the size of its communicator. */
#define COLLECTIVE_RANKS "ranks"
/* One kernel may serve several calls of a group, and they then have one record. */
#define COLLECTIVE_CALLS "calls"
/* The last of those calls has this number among its communicator's collectives, from 1. */
#define COLLECTIVE_SEQUENCE "sequence"

/* The numbers are sent and stored, so only append. */
enum collective_operation {
	COLLECTIVE_ALL_REDUCE,
	COLLECTIVE_ALL_GATHER,
	COLLECTIVE_REDUCE_SCATTER,
	COLLECTIVE_BROADCAST,
	COLLECTIVE_REDUCE,
	COLLECTIVE_ALL_TO_ALL,
	COLLECTIVE_GATHER,
	COLLECTIVE_SCATTER,
	COLLECTIVE_SEND,
	COLLECTIVE_RECV,
	/* Sends and receives that one kernel served. */
	COLLECTIVE_SEND_RECV,
	/* A kernel of NCCL's whose name does not say what it does. */
	COLLECTIVE_GENERIC,
	COLLECTIVE_OPERATION_COUNT
};

/* Returns the operation as NCCL spells it. The string is static. */
static inline const char *collective_operation_name(enum collective_operation operation)
{
	static const char *const names[COLLECTIVE_OPERATION_COUNT] = {
		"AllReduce", "AllGather", "ReduceScatter", "Broadcast", "Reduce",   "AlltoAll",
		"Gather",    "Scatter",   "Send",          "Recv",      "SendRecv", "Generic",
	};
	return names[operation];
}

/* Returns the operation that the first `length` bytes name, or COLLECTIVE_GENERIC. */
static inline enum collective_operation collective_operation_find(const char *text, size_t length)
{
	enum collective_operation operation = 0;
	for (; operation < COLLECTIVE_GENERIC; operation++) {
		const char *name = collective_operation_name(operation);
		if (strncmp(name, text, length) == 0 && !name[length])
			break;
	}
	return operation;
}

/* Returns whether only some ranks of a communicator take part, so that their counts may differ. */
static inline bool collective_is_point_to_point(enum collective_operation operation)
{
	return operation >= COLLECTIVE_SEND && operation <= COLLECTIVE_SEND_RECV;
}

/* Returns what NCCL calls the kernel that carries out an operation. */
static inline enum collective_operation collective_kernel_of(enum collective_operation operation)
{
	bool is_made_of_sends = operation >= COLLECTIVE_ALL_TO_ALL && operation <= COLLECTIVE_RECV;
	return is_made_of_sends ? COLLECTIVE_SEND_RECV : operation;
}

/*
 * Returns whether a kernel's name, which may be mangled, is that of one of NCCL's, such as
 * ncclDevKernel_AllReduce_Sum_f32_RING_LL. If so, sets *operation to the one in the name.
 */
static inline bool collective_parse_kernel(const char *name, size_t length,
					   enum collective_operation *operation)
{
	static const char word[] = "Kernel_";
	/* Only a mangled name's prefix or a return type comes before it. */
	enum {
		PREFIX_BYTES = 12,
		FAMILY_BYTES = 24
	};
	const char *end = name + length;
	const char *at = memmem(name, length < PREFIX_BYTES ? length : PREFIX_BYTES, "nccl", 4);
	if (at)
		at = memmem(at, end - at < FAMILY_BYTES ? (size_t)(end - at) : FAMILY_BYTES, word,
			    strlen(word));
	if (!at)
		return false;
	/* In a mangled name the arguments follow directly, so the longest fit wins. */
	at += strlen(word);
	size_t longest = 0;
	*operation = COLLECTIVE_GENERIC;
	for (enum collective_operation each = 0; each < COLLECTIVE_GENERIC; each++) {
		const char *text = collective_operation_name(each);
		size_t bytes = strlen(text);
		if (bytes > longest && bytes <= (size_t)(end - at) &&
		    memcmp(at, text, bytes) == 0) {
			longest = bytes;
			*operation = each;
		}
	}
	return true;
}
