/*
 * Measures CUPTI's clock by reading it beside ours. The rate comes from the newest reading and one
 * that is up to a minute older, against the steady clock, which a step of the wall clock does not
 * disturb. The newest reading also ties the clock to wall time.
 */
#include "client-lib/tracers/cupti/timebase.h"

#include <pthread.h>

#include "proto/util/clock.h"

/* Two clocks that agree this closely are the same one. */
#define TOLERANCE_NS SECOND_NS
/* A reading is good to some nanoseconds, so this gives the rate to about one part in 10^8. */
#define MIN_BASELINE_NS (900 * MILLISECOND_NS)
#define HALF_BASELINE_NS (30 * SECOND_NS)
#define READING_INTERVAL_NS (100 * MILLISECOND_NS)
/* The quickest of so many tries is kept, since the thread may be interrupted in any of them. */
#define TRIES 16

struct reading {
	uint64_t ticks;
	uint64_t steady_ns;
	uint64_t wall_ns;
};

enum clock_type {
	CLOCK_IS_WALL,
	CLOCK_IS_RAW, /* nanoseconds since boot */
	CLOCK_IS_GUESTS,
};

/* It is never held across a call to CUPTI. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum clock_type type;
static struct reading oldest;
static struct reading middle;
static struct reading newest;
static double ns_per_tick;

static struct reading take_reading(const struct library *library)
{
	struct reading best = {0};
	uint64_t least_ns = UINT64_MAX;
	for (int i = 0; i < TRIES; i++) {
		uint64_t ticks = 0;
		uint64_t before_ns = clock_steady_ns();
		library->cuptiGetTimestamp(&ticks);
		uint64_t wall_ns = clock_wall_ns();
		/* Any work that the call does comes before it reads the clock, and varies in
		 * length. */
		uint64_t after_ns = clock_steady_ns();
		if (after_ns - before_ns < least_ns) {
			least_ns = after_ns - before_ns;
			best = (struct reading){ticks, after_ns, wall_ns};
		}
	}
	return best;
}

/* Asking twice rules out a step of the system's clock. No answer is no sign of another clock. */
static bool runs_with(const struct library *library, clockid_t clock)
{
	for (int tries = 0; tries < 2; tries++) {
		uint64_t before_ns = clock_read_ns(clock);
		uint64_t ticks;
		if (library->cuptiGetTimestamp(&ticks) != CUPTI_SUCCESS ||
		    (ticks + TOLERANCE_NS >= before_ns &&
		     ticks <= clock_read_ns(clock) + TOLERANCE_NS))
			return true;
	}
	return false;
}

/* Needs the lock. */
static void accept_reading(const struct reading *reading)
{
	newest = *reading;
	if (type == CLOCK_IS_GUESTS)
		ns_per_tick = (double)(newest.steady_ns - oldest.steady_ns) /
			      (double)(newest.ticks - oldest.ticks);
	if (newest.steady_ns >= middle.steady_ns + HALF_BASELINE_NS) {
		oldest = middle;
		middle = newest;
	}
}

void timebase_restart(const struct library *library)
{
	struct reading reading = take_reading(library);
	pthread_mutex_lock(&lock);
	oldest = middle = reading;
	pthread_mutex_unlock(&lock);
}

bool timebase_adopt(const struct library *library)
{
	enum clock_type found = CLOCK_IS_GUESTS;
	if (runs_with(library, CLOCK_REALTIME))
		found = CLOCK_IS_WALL;
	else if (runs_with(library, CLOCK_MONOTONIC_RAW))
		found = CLOCK_IS_RAW;
	struct reading reading = take_reading(library);

	pthread_mutex_lock(&lock);
	bool known = found != CLOCK_IS_GUESTS ||
		     (reading.steady_ns >= oldest.steady_ns + MIN_BASELINE_NS &&
		      reading.ticks > oldest.ticks);
	if (known) {
		type = found;
		ns_per_tick = found == CLOCK_IS_RAW ? 1 : 0;
		accept_reading(&reading);
	}
	pthread_mutex_unlock(&lock);
	return known;
}

/* Whether the reading lies on the line so far. Needs the lock. */
static bool continues(const struct reading *reading)
{
	double passed_ns = (double)(reading->steady_ns - newest.steady_ns);
	double error_ns =
		(double)(int64_t)(reading->ticks - newest.ticks) * ns_per_tick - passed_ns;
	double allowed_ns = (double)TOLERANCE_NS + passed_ns / 10;
	return error_ns > -allowed_ns && error_ns < allowed_ns;
}

bool timebase_read(const struct library *library, struct timebase *timebase)
{
	pthread_mutex_lock(&lock);
	bool is_wall = type == CLOCK_IS_WALL;
	bool due = !is_wall && clock_steady_ns() >= newest.steady_ns + READING_INTERVAL_NS;
	pthread_mutex_unlock(&lock);
	*timebase = (struct timebase){0};
	if (is_wall)
		return runs_with(library, CLOCK_REALTIME);

	struct reading reading = due ? take_reading(library) : (struct reading){0};
	pthread_mutex_lock(&lock);
	/* Another thread may have taken a later one meanwhile. */
	bool is_new = reading.steady_ns > newest.steady_ns;
	bool same_clock = !is_new || continues(&reading);
	if (is_new && same_clock)
		accept_reading(&reading);
	*timebase = (struct timebase){ns_per_tick, newest.ticks, newest.wall_ns};
	pthread_mutex_unlock(&lock);
	return same_clock;
}
