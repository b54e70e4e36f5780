/* Keeps byte strings on disk, and refers to them by number. A recent repeat is kept once. */
#pragma once

#include "proto/util/buffer.h"

struct pool;

/* Returns an empty pool, or NULL if memory runs out. */
struct pool *pool_new(void);

/* Stores a string, and sets *number, which is never 0. Returns 0 or a negative errno. */
int pool_put(struct pool *pool, const void *bytes, size_t length, uint64_t *number);

/* Replaces the content of `out` with the string of that number. Returns 0 or a negative errno. */
int pool_get(const struct pool *pool, uint64_t number, struct buffer *out);
void pool_free(struct pool *pool);
