/* The condition on which the sender thread sleeps. */
#include "client-lib/base/wake.h"

#include "client-lib/base/lock.h"
#include "proto/util/steady.h"

static pthread_cond_t condition;
static bool pending;

void wake_init(void)
{
	steady_init(&condition);
	pending = false;
}

void wake_sender_thread(void)
{
	ASSERT_LOCKED();
	if (!pending)
		pthread_cond_signal(&condition);
	pending = true;
}

bool wake_is_pending(void)
{
	ASSERT_LOCKED();
	return pending;
}

void wake_wait(uint64_t deadline_ns)
{
	while (!wake_is_pending() && lock_wait(&condition, deadline_ns))
		continue;
}

void wake_clear(void)
{
	ASSERT_LOCKED();
	pending = false;
}
