/*
 * The flushes and the exit that the program's threads ask of the sender thread, and its answers.
 * Every function needs the lock unless it says otherwise. Those that wait release it meanwhile.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The steps of an exit. Each includes those before it. */
enum ending {
	ENDING_NONE,
	ENDING_TRACERS, /* The tracers give up their last records, and stop. */
	ENDING_GOODBYE, /* All sources end. */
};

struct requests {
	/* Flushes are numbered from 1, and this is the newest. */
	uint64_t flush;
	enum ending ending;
};

/* Starts with nothing asked. Call it when the library is loaded, and in a forked child. */
void requests_init(void);

/* Asks for a flush and waits for it. Returns 0, -ETIMEDOUT, or -ENOTCONN if no daemon took it. */
int requests_flush(uint64_t deadline_ns);
/* Asks for that step of the exit, and neither wakes the sender thread nor waits. */
void requests_ask_ending(enum ending ending);
/* Asks for that step of the exit and waits for it. Returns false if it gave up. */
bool requests_wait_for_ending(enum ending ending, uint64_t deadline_ns);

/* The rest is for the sender thread. */

/* Returns all that has been asked so far, whether it has been answered or not. */
struct requests requests_read(void);
/* Answers the flush with that number, and all earlier ones that are still waiting. */
void requests_answer_flush(uint64_t flush, bool stored);
void requests_answer_ending(enum ending ending);
/*
 * Notes whether the thread is inside a tracer while no daemon listens. An exit gives up on such a
 * call soon, since its records could not be sent anyway. It does not need the lock.
 */
void requests_note_needless_call(bool under_way);
