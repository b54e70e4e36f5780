/* The public structs carry their size, so a caller may be older or newer than the library. */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define SIZED_MAX_BYTES 4096

/*
 * Returns the caller's struct in this library's layout: either itself, or `spare` with the missing
 * fields zeroed. Fields that this library does not know are ignored. Returns NULL if `given` is
 * NULL or its size is impossible.
 */
static inline const void *sized_read(const void *given, void *spare, size_t bytes)
{
	uint32_t size = given ? *(const uint32_t *)given : 0;
	if (size < sizeof(uint64_t) || size > SIZED_MAX_BYTES)
		return NULL;
	if (size >= bytes)
		return given;
	memset(spare, 0, bytes);
	return memcpy(spare, given, size);
}

/*
 * Fills in as many fields as the caller's struct has, and keeps its size. Returns -EINVAL if
 * `given` is NULL or its size is impossible.
 */
static inline int sized_write(void *given, const void *ours, size_t bytes)
{
	uint32_t size = given ? *(const uint32_t *)given : 0;
	if (size < sizeof(uint64_t) || size > SIZED_MAX_BYTES)
		return -EINVAL;
	memset(given, 0, size);
	memcpy(given, ours, size < bytes ? size : bytes);
	*(uint32_t *)given = size;
	return 0;
}
