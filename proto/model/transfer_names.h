/* Names for copies and fills, spelled as PyTorch does so that imports and live records match. */
#pragma once

/* The numbers of these two are CUPTI's, and enum kprof_memory is the start of the first. */
enum memory {
	MEMORY_UNKNOWN,
	MEMORY_PAGEABLE,
	MEMORY_PINNED,
	MEMORY_DEVICE,
	MEMORY_ARRAY,
	MEMORY_MANAGED,
	MEMORY_DEVICE_STATIC,
	MEMORY_MANAGED_STATIC,
	MEMORY_COUNT
};

enum direction {
	DIRECTION_UNKNOWN,
	DIRECTION_HOST_TO_DEVICE,
	DIRECTION_DEVICE_TO_HOST,
	DIRECTION_HOST_TO_ARRAY,
	DIRECTION_ARRAY_TO_HOST,
	DIRECTION_ARRAY_TO_ARRAY,
	DIRECTION_ARRAY_TO_DEVICE,
	DIRECTION_DEVICE_TO_ARRAY,
	DIRECTION_DEVICE_TO_DEVICE,
	DIRECTION_HOST_TO_HOST,
	DIRECTION_PEER_TO_PEER,
	DIRECTION_COUNT
};

/* Constant strings. A number out of range is taken as unknown. */
const char *transfer_copy_name(unsigned direction, unsigned from, unsigned to);
const char *transfer_memset_name(unsigned to);
enum direction transfer_direction(unsigned from, unsigned to);
