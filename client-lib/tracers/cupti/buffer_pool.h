/* The buffers that CUPTI has from us. Any thread; the lock is never held on return. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Call it first. Unless the environment sets their size, `small` asks for the smallest buffers. */
void buffer_pool_init(bool small);
/* A buffer from malloc, so that a stranger may free it. NULL only after waiting for memory. */
uint8_t *buffer_pool_acquire(size_t *bytes);
/* When it was lent, or 0 if it is not ours. */
uint64_t buffer_pool_acquired_ns(const uint8_t *buffer);
/* Takes back one of ours. */
void buffer_pool_release(uint8_t *buffer, size_t bytes);

/* How many have been lent so far. */
uint64_t buffer_pool_total(void);
/* When the oldest was lent that is still out, among the first `total`. 0: there is none. */
uint64_t buffer_pool_oldest_ns(uint64_t total);
