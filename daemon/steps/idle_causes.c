/*
 * Gives each idle interval its cause. The first rule that fits decides:
 *
 *     unexplained   the next record had been launched already
 *     input         over 1 ms, and it ends in a copy from the host or lies in the loader's range
 *     startup       over 10 ms, and it ends in a kernel's first call, with a wait that does not
 * recur sync          it follows a small copy to the host, or a synchronising call launch the
 * launch call came late or, with no such calls, it is one of many short ones unexplained   anything
 * else
 *
 * Correlation ids rise with each call that the host makes. So even with no launch calls, a record
 * whose id is no higher than that of an earlier record is known to have been waiting on the GPU.
 */
#include "daemon/steps/idle_causes.h"

#include <string.h>
#include <sys/param.h>

#include "proto/util/clock.h"

/* A GPU takes up to this long to start a record that is ready, however fast the host is. */
#define START_LATENCY_NS (5 * MICROSECOND_NS)
#define SHORT_MAX_NS MILLISECOND_NS
/* A short interval of this length counts as a sign that the host is not keeping up. */
#define SHORT_TELLING_NS (20 * MICROSECOND_NS)
/*
 * A trace that begins in the middle of a job sees every kernel for the first time, and a busy host
 * delays some of those by a few milliseconds.
 */
#define STARTUP_MIN_NS (10 * MILLISECOND_NS)
/* A host that stays away for longer than these is doing something else than launching or reading.
 */
#define LAUNCH_MAX_NS (50 * MILLISECOND_NS)
#define SYNC_MAX_NS SECOND_NS
/* A scalar or a batch of sampled tokens is small, and the tensors of a checkpoint are large. */
#define SMALL_COPY_BYTES (UINT64_C(16) << 10)
#define LARGE_COPY_BYTES (UINT64_C(1) << 20)
/* Ids wrap around at 32 bits, so the highest is forgotten after this many records. */
#define HIGHEST_MAX_AGE 64
/* A wait recurs if so many more come before the same kernel, within so many records. */
#define RECURRENCE_WAITS 2
#define RECURRENCE_RECORDS 65536

enum idle_activity idle_activity_of(Kprof__Kind kind, const char *name)
{
	if (kind == KPROF__KIND__KIND_KERNEL)
		return IDLE_ACTIVITY_KERNEL;
	if (kind != KPROF__KIND__KIND_MEMCPY)
		return IDLE_ACTIVITY_OTHER;
	if (strstr(name, "HtoD") || strstr(name, "HtoA"))
		return IDLE_ACTIVITY_COPY_FROM_HOST;
	if (strstr(name, "DtoH") || strstr(name, "AtoH"))
		return IDLE_ACTIVITY_COPY_TO_HOST;
	return IDLE_ACTIVITY_OTHER;
}

bool idle_range_is_loader(const char *name)
{
	return strcasestr(name, "DataLoader") || strcasestr(name, "data_loader");
}

static bool has_correlation(const struct idle_record *record)
{
	return record->correlation && record->correlation != VALUE_UNKNOWN;
}

static bool was_queued(const struct idle_tracker *tracker, const struct idle_record *record,
		       const struct idle_host *host)
{
	if (host->launched_ns) {
		uint64_t length_ns = record->start_ns - tracker->busy_until_ns;
		return host->launched_ns + START_LATENCY_NS + length_ns / 2 < record->start_ns;
	}
	/* A copy from pageable memory gets its id before the driver stages the data. */
	if (!has_correlation(record) || record->activity == IDLE_ACTIVITY_COPY_FROM_HOST)
		return false;
	return record->correlation == tracker->last_correlation ||
	       record->correlation <= tracker->highest_correlation;
}

static enum idle_cause cause_when_host_was_late(const struct idle_tracker *tracker,
						const struct idle_record *record,
						const struct idle_host *host)
{
	uint64_t length_ns = record->start_ns - tracker->busy_until_ns;
	bool after_read = tracker->last_activity == IDLE_ACTIVITY_COPY_TO_HOST &&
			  tracker->last_bytes != VALUE_UNKNOWN;
	/* The pause for a checkpoint also ends with the next batch. */
	bool after_checkpoint =
		after_read && tracker->last_bytes >= LARGE_COPY_BYTES && length_ns > SYNC_MAX_NS;
	bool ends_in_batch = record->activity == IDLE_ACTIVITY_COPY_FROM_HOST && !after_checkpoint;

	if (length_ns > SHORT_MAX_NS && (ends_in_batch || host->in_loader))
		return IDLE_INPUT;
	if (length_ns > STARTUP_MIN_NS && record->first_call)
		return IDLE_STARTUP;
	if (length_ns <= SYNC_MAX_NS &&
	    (host->synchronised || (after_read && tracker->last_bytes <= SMALL_COPY_BYTES)))
		return IDLE_SYNC;
	if (host->launched_ns)
		return length_ns <= LAUNCH_MAX_NS ? IDLE_LAUNCH : IDLE_UNEXPLAINED;
	if (length_ns >= START_LATENCY_NS && length_ns <= SHORT_MAX_NS && tracker->short_intervals)
		return IDLE_LAUNCH;
	return IDLE_UNEXPLAINED;
}

static void remember(struct idle_tracker *tracker, const struct idle_record *record,
		     uint64_t idle_ns)
{
	tracker->short_intervals <<= 1;
	tracker->short_intervals |= idle_ns >= SHORT_TELLING_NS && idle_ns <= SHORT_MAX_NS;
	if (has_correlation(record) && (record->correlation >= tracker->highest_correlation ||
					++tracker->highest_age > HIGHEST_MAX_AGE)) {
		tracker->highest_correlation = record->correlation;
		tracker->highest_age = 0;
	}
	if (record->end_ns >= tracker->busy_until_ns) {
		tracker->busy_until_ns = record->end_ns;
		tracker->last_activity = record->activity;
		tracker->last_bytes = record->bytes;
		tracker->last_correlation = record->correlation;
	}
	tracker->started = true;
}

bool idle_tracker_add(struct idle_tracker *tracker, const struct idle_record *record,
		      const struct idle_host *host, struct idle_interval *interval)
{
	static const struct idle_host unknown_host;
	if (!tracker->started || record->start_ns <= tracker->busy_until_ns) {
		remember(tracker, record, 0);
		return false;
	}
	host = host ?: &unknown_host;
	*interval = (struct idle_interval){
		.from_ns = tracker->busy_until_ns,
		.to_ns = record->start_ns,
		.cause = IDLE_UNEXPLAINED,
		.was_queued = was_queued(tracker, record, host),
	};
	if (!interval->was_queued)
		interval->cause = cause_when_host_was_late(tracker, record, host);
	remember(tracker, record, interval->to_ns - interval->from_ns);
	return true;
}

bool idle_wait_recurs(const struct idle_tracker *tracker, const void *first, size_t count,
		      idle_later_fn *later)
{
	struct idle_later_record record = later(first, 0);
	if (!tracker->started || record.start_ns <= tracker->busy_until_ns + STARTUP_MIN_NS)
		return false;
	uint64_t wait_ns = record.start_ns - tracker->busy_until_ns;
	uint64_t busy_until_ns = record.end_ns;
	unsigned waits = 0;
	for (size_t place = 1; place < MIN(count, RECURRENCE_RECORDS); place++) {
		record = later(first, place);
		waits += record.same_name && record.start_ns >= busy_until_ns + wait_ns / 2;
		if (waits == RECURRENCE_WAITS)
			return true;
		busy_until_ns = MAX(busy_until_ns, record.end_ns);
	}
	return false;
}
