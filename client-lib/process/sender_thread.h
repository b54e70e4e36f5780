/* The sender thread: it gathers what was recorded, sends it, and obeys the daemon's orders. */
#pragma once

#include <stdint.h>

/*
 * Starts the thread, which runs until the process exits. If it cannot be started, the daemon is
 * told that the records are held up. Needs the lock.
 */
int sender_thread_start(void);
/*
 * Sends the records and the goodbye on the calling thread, until the deadline at most. It is for an
 * exiting process that could never start the thread. Call it without the lock.
 */
void sender_thread_finish_here(uint64_t deadline_ns);
