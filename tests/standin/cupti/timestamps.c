/*
 * As in CUPTI, times reach another clock by a straight line. Its slope comes from the first and
 * the latest reading of that clock, so it gets better as the program runs.
 */
#include "tests/standin/cupti/timestamps.h"

#include "proto/util/clock.h"
#include "tests/standin/clock_pair.h"
#include "tests/standin/cupti/entry.h"
#include "tests/standin/cupti/records.h"
#include "tests/standin/cupti/release.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* The time between two readings. With readings good to 1 ns, the first slope is good to 2e-8. */
#define READING_PERIOD_NS (50 * MILLISECOND_NS)

static _Atomic(CUpti_TimestampCallbackFunc) other_clock;
static atomic_bool registered, spoil_next, exhausted;

/* Guards the readings, and changes of other_clock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct clock_pair first, latest, latest_wall;

static uint64_t read_raw_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC_RAW);
}

static bool is_wsl(void)
{
	return release.api_version >= 130000 && getenv("STANDIN_WSL");
}

static void use_clock(CUpti_TimestampCallbackFunc read_clock)
{
	if (read_clock == other_clock)
		return;
	struct clock_pair reading = clock_pair_read(read_clock);
	while (clock_steady_ns() < reading.steady_ns + READING_PERIOD_NS)
		usleep(READING_PERIOD_NS / MICROSECOND_NS);
	pthread_mutex_lock(&lock);
	first = latest = reading;
	other_clock = read_clock;
	pthread_mutex_unlock(&lock);
}

void timestamps_start(void)
{
	if (is_wsl() && !registered)
		use_clock(read_raw_ns);
}

/* A time before the clock's zero wraps round, as unsigned arithmetic does. */
static void map_to_other_clock(struct work *work)
{
	pthread_mutex_lock(&lock);
	if (clock_steady_ns() >= latest.steady_ns + READING_PERIOD_NS) {
		latest = clock_pair_read(other_clock);
		latest_wall = clock_pair_read(clock_wall_ns);
	}
	long double slope = clock_pair_slope(first, latest);
	long double steady_ns = work->start_ns - latest_wall.ticks + latest_wall.steady_ns;
	long double start = latest.ticks + (steady_ns - latest.steady_ns) * slope;
	pthread_mutex_unlock(&lock);

	uint64_t start_ticks = (uint64_t)llroundl(start);
	int64_t duration_ns = (int64_t)(work->end_ns - work->start_ns);
	if (work->end_ns)
		work->end_ns = start_ticks + (uint64_t)llroundl(duration_ns * slope);
	if (work->start_ns)
		work->start_ns = start_ticks;
}

void timestamps_convert(struct work *work)
{
	/* A spoiled kernel stays on the wall clock, as in pytorch/pytorch#192021. */
	bool spoiled = work->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && spoil_next &&
		       atomic_exchange(&spoil_next, false);
	if (exhausted && !record_is_call(work->kind))
		work->start_ns = work->end_ns = 0;
	else if (other_clock && !spoiled)
		map_to_other_clock(work);
}

void timestamps_exhaust_device_buffers(void)
{
	exhausted = true;
}

STANDIN_EXPORT CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock)
{
	ENTER(0);
	if (!clock)
		return CUPTI_ERROR_INVALID_PARAMETER;
	use_clock(clock);
	spoil_next = atomic_exchange(&registered, true);
	return CUPTI_SUCCESS;
}

STANDIN_EXPORT CUptiResult cuptiGetTimestamp(uint64_t *time_ns)
{
	ENTER(0);
	CUpti_TimestampCallbackFunc read_clock = other_clock;
	if (!time_ns)
		return CUPTI_ERROR_INVALID_PARAMETER;
	if (!read_clock)
		read_clock = is_wsl() ? read_raw_ns : clock_wall_ns;
	*time_ns = read_clock();
	return CUPTI_SUCCESS;
}
