/* Names copies and memsets as PyTorch does, so that imported and live records match. */
#pragma once

/* The numbers are CUPTI's. The public enum kprof_memory has the first few of them. */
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

/* The numbers are those of CUpti_ActivityMemcpyKind. */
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

/*
 * Returns a constant such as "Memcpy HtoD (Pinned -> Device)". A number out of range counts as
 * unknown.
 */
const char *transfer_copy_name(unsigned direction, unsigned from, unsigned to);
/* Returns a constant such as "Memset (Device)". A number out of range counts as unknown. */
const char *transfer_memset_name(unsigned to);
/* Returns the direction of a copy between two kinds of memory. */
enum direction transfer_direction(unsigned from, unsigned to);
