/* Numbers the requests to the sender thread, and lets their callers wait for the answers. */
#include "client-lib/process/requests.h"

#include <errno.h>
#include <stdatomic.h>

#include "client-lib/base/lock.h"
#include "client-lib/base/wake.h"
#include "proto/util/steady.h"

/* An exit gives up on a needless call after this long, and looks for one this often. */
#define STUCK_NS (100 * MILLISECOND_NS)
#define STUCK_CHECK_NS (10 * MILLISECOND_NS)

static pthread_cond_t answered;
static struct requests asked;
/* These are the newest flush that succeeded, and the newest that failed. */
static uint64_t stored_flush;
static uint64_t failed_flush;
static enum ending ending_done;
/* It is 0 unless a needless call is under way. */
static atomic_uint_fast64_t needless_call_since_ns;

void requests_init(void)
{
	steady_init(&answered);
	asked = (struct requests){0};
	stored_flush = failed_flush = 0;
	ending_done = ENDING_NONE;
	needless_call_since_ns = 0;
}

int requests_flush(uint64_t deadline_ns)
{
	ASSERT_LOCKED();
	uint64_t flush = ++asked.flush;
	wake_sender_thread();
	while (stored_flush < flush && failed_flush < flush)
		if (!lock_wait(&answered, deadline_ns))
			return -ETIMEDOUT;
	return stored_flush >= flush ? 0 : -ENOTCONN;
}

void requests_ask_ending(enum ending ending)
{
	ASSERT_LOCKED();
	if (asked.ending < ending)
		asked.ending = ending;
}

static bool is_stuck_in_needless_call(void)
{
	uint64_t since_ns = needless_call_since_ns;
	return since_ns && clock_steady_ns() - since_ns > STUCK_NS;
}

bool requests_wait_for_ending(enum ending ending, uint64_t deadline_ns)
{
	requests_ask_ending(ending);
	wake_sender_thread();
	while (ending_done < ending) {
		uint64_t now_ns = clock_steady_ns();
		if (now_ns >= deadline_ns || is_stuck_in_needless_call())
			return false;
		lock_wait(&answered, now_ns + STUCK_CHECK_NS);
	}
	return true;
}

struct requests requests_read(void)
{
	ASSERT_LOCKED();
	return asked;
}

void requests_answer_flush(uint64_t flush, bool stored)
{
	ASSERT_LOCKED();
	if (stored)
		stored_flush = flush;
	else
		failed_flush = flush;
	pthread_cond_broadcast(&answered);
}

void requests_answer_ending(enum ending ending)
{
	ASSERT_LOCKED();
	ending_done = ending;
	pthread_cond_broadcast(&answered);
}

void requests_note_needless_call(bool under_way)
{
	needless_call_since_ns = under_way ? clock_steady_ns() : 0;
}
