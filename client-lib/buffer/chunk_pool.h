/*
 * Allocates chunks within the budget. It keeps a few emptied ones of the largest size, since malloc
 * would give their pages back and fault them in again. Call these functions without the lock.
 */
#pragma once

#include "client-lib/buffer/chunk.h"

/* Returns an empty chunk with no source, or NULL if the budget or the allocator refuses. */
struct chunk *chunk_pool_acquire(size_t capacity);
/* Takes a chunk back, and keeps it as a spare or frees it. */
void chunk_pool_release(struct chunk *chunk);
/* Frees the spares if half of the budget is in use. */
void chunk_pool_trim(void);
/* Abandons the parent's spares. */
void chunk_pool_after_fork(void);
