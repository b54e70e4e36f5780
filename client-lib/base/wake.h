/*
 * Wakes the sender thread for something that should not wait for its timer. A wake-up stays pending
 * until that thread clears it, so none is missed. All but wake_init need the lock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Starts with no wake-up pending. Call it when the library is loaded, and in a forked child. */
void wake_init(void);
void wake_sender_thread(void);
bool wake_is_pending(void);
/* Sleeps until a wake-up is pending, or the steady clock has passed the deadline. */
void wake_wait(uint64_t deadline_ns);
void wake_clear(void);
