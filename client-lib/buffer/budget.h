/*
 * The memory that the library may hold for records that are not stored yet: chunks, sources, spans
 * and queued batches. Any thread may call these functions, without the lock unless one asks for it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Sets the limit as the settings are read, before anything is recorded. Needs the lock. */
void budget_set_limit(size_t bytes);
size_t budget_limit_bytes(void);
/* Returns whether that many more bytes would fit just now. */
bool budget_has_room(size_t bytes);
bool budget_is_half_used(void);

/* Counts that many bytes as held if they fit, and returns whether they did. Needs the lock. */
bool budget_reserve(size_t bytes);
/* Counts memory that is in use already and has changed its size, even if it passes the limit. */
void budget_resize(size_t old_bytes, size_t new_bytes);
void budget_release(size_t bytes);

/*
 * Calls malloc, and counts nothing. After repeated failures it returns NULL for a while without a
 * try, since a malloc that fails makes several system calls first.
 */
void *budget_malloc(size_t bytes);

/* Counts nothing as held any more. The limit stays. */
void budget_after_fork(void);
