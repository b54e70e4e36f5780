/* The credit and the pace of sends ahead of the regular batch. */
#include "client-lib/process/early_send.h"

#include "client-lib/process/shared.h"
#include "proto/util/clock.h"

/* Each send is a block in the store, so their number is bounded. */
#define MAX_CREDITS 256
#define CREDITS_PER_QUIET_INTERVAL 8
#define MIN_GAP_NS (500 * MICROSECOND_NS)

void early_send_request(void)
{
	if (!shared.process.early_send_listening)
		return;
	shared.process.early_send_listening = false;
	shared.process.early_send_requested = true;
	shared_wake();
}

/* The collection that follows takes every record that came too soon to find it listening. */
static void listen_again(const struct early_send *early, bool useful)
{
	shared_lock();
	shared.process.early_send_requested = false;
	shared.process.early_send_listening = useful && early->credits_used < MAX_CREDITS;
	shared_unlock();
}

void early_send_begin_interval(struct early_send *early, bool useful)
{
	/* The count includes what the last regular batch took, so a busy process earns nothing. */
	uint64_t chunks = shared.process.queued_chunk_count;
	if (chunks == early->chunks_seen && early->credits_used > CREDITS_PER_QUIET_INTERVAL)
		early->credits_used -= CREDITS_PER_QUIET_INTERVAL;
	early->chunks_seen = chunks;
	listen_again(early, useful);
}

uint64_t early_send_due_ns(const struct early_send *early)
{
	return shared.process.early_send_requested ? early->not_before_ns : UINT64_MAX;
}

void early_send_begin(struct early_send *early, bool useful)
{
	early->credits_used++;
	early->not_before_ns = clock_steady_ns() + MIN_GAP_NS;
	listen_again(early, useful);
}
