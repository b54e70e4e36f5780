/* The exit handler and the destructor, which wait for the sender thread for a limited time. */
#include "client-lib/process/exit.h"

#include <errno.h>
#include <stdlib.h>

#include "client-lib/base/lock.h"
#include "client-lib/base/log.h"
#include "client-lib/process/process.h"
#include "client-lib/process/requests.h"
#include "client-lib/process/sender_thread.h"
#include "client-lib/process/source_list.h"
#include "client-lib/process/switches.h"
#include "proto/util/clock.h"

/* A little under the promised two seconds, so that waking up fits in too. */
#define EXIT_WAIT_NS (1900 * MILLISECOND_NS)

/* How much of that time is used up. It needs the lock. */
static uint64_t waited_ns;

/*
 * The exit may come from a signal handler that interrupted this thread inside the lock, so even
 * the wait for the lock has an end.
 */
static bool lock_for_exit(void)
{
	const struct timespec pause = {.tv_nsec = MILLISECOND_NS};
	uint64_t deadline_ns = clock_steady_ns() + EXIT_WAIT_NS / 4;
	while (!lock_try_acquire()) {
		if (clock_steady_ns() > deadline_ns)
			return false;
		nanosleep(&pause, NULL);
	}
	return true;
}

static void end_without_thread(uint64_t deadline_ns)
{
	process_forgo_sender_thread();
	requests_ask_ending(ENDING_GOODBYE);
	lock_release();
	sender_thread_finish_here(deadline_ns);
	lock_acquire();
}

static void end_locked(enum ending ending, uint64_t deadline_ns)
{
	if (!process_is_in_use()) {
		if (ending == ENDING_GOODBYE)
			source_list_close();
	} else if (process_start_locked() == 0) {
		if (!requests_wait_for_ending(ending, deadline_ns))
			log_line("exiting without waiting any longer");
	} else if (ending == ENDING_GOODBYE) {
		end_without_thread(deadline_ns);
	}
}

static void end(enum ending ending)
{
	int program_errno = errno;
	uint64_t began_ns = clock_steady_ns();
	/* A child made by vfork or a bare clone ran no fork handler, and has no thread of ours. */
	if (switches_were_loaded_here() && lock_for_exit()) {
		end_locked(ending, began_ns + EXIT_WAIT_NS - waited_ns);
		waited_ns += clock_steady_ns() - began_ns;
		lock_release();
	}
	errno = program_errno;
}

static void end_tracers(void)
{
	end(ENDING_TRACERS);
}

/* It runs after the program's own exit handlers and destructors, which may still record. */
static __attribute__((destructor(101))) void end_process(void)
{
	end(ENDING_GOODBYE);
}

void exit_add_tracer_handler(void)
{
	if (atexit(end_tracers) != 0)
		log_line("cannot register an exit handler");
}

void exit_after_fork(void)
{
	waited_ns = 0;
}
