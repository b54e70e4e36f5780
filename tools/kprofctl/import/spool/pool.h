/* Byte strings kept on disk and referred to by number. A recent repeat gets its old number. */
#pragma once

#include "proto/util/buffer.h"

struct pool;

/* NULL: out of memory. */
struct pool *pool_new(void);
int pool_put(struct pool *pool, const void *bytes, size_t length, uint64_t *number);
/* Replaces what `out` holds. */
int pool_get(const struct pool *pool, uint64_t number, struct buffer *out);
void pool_free(struct pool *pool);
