/* Supplies the buffers that CUPTI fills for kprof. Any thread may call these functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Call it first. Unless the environment sets their size, `small` asks for the smallest buffers. */
void buffer_pool_init(bool small);
/*
 * Returns a buffer and its size. It comes from malloc, so another profiler may free it. The result
 * is NULL only after a wait for memory has failed.
 */
uint8_t *buffer_pool_acquire(size_t *bytes);
/* Returns the wall time at which CUPTI got the buffer, or 0 if it is not one of kprof's. */
uint64_t buffer_pool_acquired_ns(const uint8_t *buffer);
/* Takes back a buffer that buffer_pool_acquire gave out. */
void buffer_pool_release(uint8_t *buffer, size_t bytes);

/* Returns how many buffers have been given out so far. */
uint64_t buffer_pool_total(void);
/*
 * Looks among the first `total` buffers for those that CUPTI still has. Returns the wall time at
 * which it got the oldest, or 0 if it has none.
 */
uint64_t buffer_pool_oldest_ns(uint64_t total);
