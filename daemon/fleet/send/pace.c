/*
 * In a large fleet each node has its own moment within the interval, and keeps to it. So rounds are
 * spread evenly even if all nodes were started together, or have waited for the same outage.
 *
 *     all is well        one round in each interval
 *     many parts         wait until they are merged, for 8 intervals at most
 *     overloaded         each refusal doubles that time, up to 8 intervals, and a success halves it
 *     any other failure  retry after 1, 2, 4 ... seconds, up to the interval
 */
#include "daemon/fleet/send/pace.h"

#include <errno.h>
#include <sys/param.h>

#include "proto/util/clock.h"

/* Unless it is configured, the interval grows so that the fleet makes two or three rounds a second.
 */
#define NODES_PER_STEP 60
#define INTERVAL_STEP_NS (30 * SECOND_NS)
#define MIN_INTERVAL_NS MINUTE_NS
#define MAX_INTERVAL_NS (5 * MINUTE_NS)
/* Fewer nodes than this cannot overload a server by sending together. */
#define LARGE_FLEET_NODES 10
/* The nodes of a new fleet start over this time, so the later ones can see that it is large. */
#define START_SPREAD_NS (2 * SECOND_NS)
/* ClickHouse 18.16 refuses inserts at 300 parts in a partition, and later versions at 3,000. */
#define MANY_PARTS 100
#define MAX_DOUBLINGS 3
#define MAX_DELAY_NS (10 * MINUTE_NS)
#define FIRST_RETRY_NS SECOND_NS
/* After so many failures it is an outage, at whose end all nodes have something to send. */
#define QUICK_RETRIES 2
#define MAX_COUNTED_FAILURES 16
/* Anybody can ask for a round, so there is a pause before it, and a longer one after a refusal. */
#define MIN_PAUSE_NS (250 * MILLISECOND_NS)
#define REFUSED_PAUSE_NS (10 * SECOND_NS)

uint64_t pace_interval_ns(const struct pace *pace)
{
	if (pace->configured_ns)
		return pace->configured_ns;
	uint64_t steps =
		MIN(pace->fleet_nodes / NODES_PER_STEP, MAX_INTERVAL_NS / INTERVAL_STEP_NS);
	return MAX(steps * INTERVAL_STEP_NS, MIN_INTERVAL_NS);
}

/* Returns how much longer than the interval the node waits. */
static uint64_t delay_ns(const struct pace *pace, unsigned doublings)
{
	uint64_t interval_ns = pace_interval_ns(pace);
	return MIN((interval_ns << doublings) - interval_ns, MAX_DELAY_NS);
}

uint64_t pace_longest_gap_ns(const struct pace *pace)
{
	return pace_interval_ns(pace) + delay_ns(pace, MAX_DOUBLINGS);
}

static uint64_t own_moment_after(const struct pace *pace, uint64_t time_ns)
{
	uint64_t interval_ns = pace_interval_ns(pace);
	return time_ns + interval_ns - (time_ns + pace->seed % interval_ns) % interval_ns;
}

/* Takes up to a quarter off a wait, so that nodes drift apart. */
static uint64_t shortened(const struct pace *pace, uint64_t wait_ns)
{
	return wait_ns - (pace->seed ^ pace->ended_ns) % (wait_ns / 4);
}

bool pace_waits_for_merges(const struct pace *pace)
{
	return pace->server_parts >= MANY_PARTS;
}

uint64_t pace_due_ns(const struct pace *pace)
{
	uint64_t interval_ns = pace_interval_ns(pace);
	bool is_large = pace->fleet_nodes >= LARGE_FLEET_NODES;
	unsigned doublings = pace_waits_for_merges(pace) ? MAX_DOUBLINGS : pace->doublings;
	uint64_t from_ns = pace->ended_ns + delay_ns(pace, doublings);
	if (pace->failures && (!is_large || pace->failures <= QUICK_RETRIES)) {
		uint64_t retry_ns = FIRST_RETRY_NS << (pace->failures - 1);
		return from_ns + shortened(pace, MIN(retry_ns, interval_ns));
	}
	if (is_large)
		return own_moment_after(pace, from_ns);
	if (!pace->has_begun)
		return from_ns + pace->seed % MIN(START_SPREAD_NS, interval_ns / 4);
	return from_ns + shortened(pace, interval_ns);
}

uint64_t pace_earliest_ns(const struct pace *pace)
{
	if (!pace->has_begun)
		return pace->ended_ns;
	return pace->ended_ns + (pace->is_refused ? REFUSED_PAUSE_NS : MIN_PAUSE_NS);
}

void pace_note_round(struct pace *pace, int rc, uint64_t now_ns)
{
	pace->ended_ns = now_ns;
	pace->has_begun = true;
	pace->is_refused = rc == -EBUSY;
	if (pace->is_refused && pace->doublings < MAX_DOUBLINGS)
		pace->doublings++;
	else if (!pace->is_refused && pace->doublings > 0)
		pace->doublings--;
	if (rc == 0 || pace->is_refused)
		pace->failures = 0;
	else if (pace->failures < MAX_COUNTED_FAILURES)
		pace->failures++;
}
