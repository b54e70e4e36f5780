/* The credit and the pace of sends ahead of the regular batch. */
#include "client-lib/buffer/early_send.h"

#include "client-lib/base/lock.h"
#include "client-lib/base/wake.h"
#include "client-lib/buffer/chunk_queue.h"
#include "proto/util/clock.h"

/* Each send is a block in the store, so their number is bounded. */
#define MAX_CREDITS 256
#define CREDITS_PER_QUIET_INTERVAL 8
#define MIN_INTERVAL_NS (500 * MICROSECOND_NS)

/* Both are written under the lock. */
static atomic_bool listening;
static atomic_bool requested;

bool early_send_is_listening(void)
{
	return listening;
}

void early_send_request(void)
{
	ASSERT_LOCKED();
	if (!listening)
		return;
	listening = false;
	requested = true;
	wake_sender_thread();
}

/* The collection that follows takes every record that came too soon to find it listening. */
static void listen_again(const struct early_send *early, bool useful)
{
	lock_acquire();
	requested = false;
	listening = useful && early->credits_used < MAX_CREDITS;
	lock_release();
}

void early_send_begin_interval(struct early_send *early, bool useful)
{
	/* The count includes what the last regular batch took, so a busy process earns nothing. */
	uint64_t chunks = chunk_queue_total();
	if (chunks == early->chunks_seen && early->credits_used > CREDITS_PER_QUIET_INTERVAL)
		early->credits_used -= CREDITS_PER_QUIET_INTERVAL;
	early->chunks_seen = chunks;
	listen_again(early, useful);
}

uint64_t early_send_due_ns(const struct early_send *early)
{
	return requested ? early->not_before_ns : UINT64_MAX;
}

void early_send_begin(struct early_send *early, bool useful)
{
	early->credits_used++;
	early->not_before_ns = clock_steady_ns() + MIN_INTERVAL_NS;
	listen_again(early, useful);
}

void early_send_after_fork(void)
{
	listening = requested = false;
}
