/*
 * Gives each idle interval its cause. The first rule that fits decides:
 *
 *     unexplained   the next record had been launched already
 *     input         over 1 ms, and it ends in a copy from the host or lies in the loader's range
 *     startup       over 10 ms, and it ends in a kernel's first call, whose wait does not recur
 *     sync          it follows a small copy to the host, or a synchronising call
 *     launch        the launch call came late or, with no such calls, it is one of many short ones
 *     unexplained   anything else
 *
 * Correlation ids rise with each call that the host makes. So even with no launch calls, a record
 * whose id is no higher than that of an earlier record is known to have been waiting on the GPU.
 *
 * The daemon applies the rules to every record, so they are inline.
 */
#pragma once

#include "daemon/steps/idle_causes.h"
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
/* A host that is away for longer than these is doing something else than launching or reading. */
#define LAUNCH_MAX_NS (50 * MILLISECOND_NS)
#define SYNC_MAX_NS SECOND_NS
/* A scalar or a batch of sampled tokens is small, and the tensors of a checkpoint are large. */
#define SMALL_COPY_BYTES (UINT64_C(16) << 10)
#define LARGE_COPY_BYTES (UINT64_C(1) << 20)
/* Ids wrap around at 32 bits, so the highest is forgotten after this many records. */
#define HIGHEST_MAX_AGE 64

#define IDLE_RULE static inline __attribute__((always_inline))

IDLE_RULE bool idle_has_correlation(const struct idle_record *record)
{
	return record->correlation && record->correlation != VALUE_UNKNOWN;
}

/* Returns whether the record was launched long before the idle interval that it ends. */
IDLE_RULE bool idle_was_queued(const struct idle_tracker *tracker, const struct idle_record *record,
			       const struct idle_host *host)
{
	if (host->launched_ns) {
		uint64_t length_ns = record->start_ns - tracker->busy_until_ns;
		return host->launched_ns + START_LATENCY_NS + length_ns / 2 < record->start_ns;
	}
	/* A copy from pageable memory gets its id before the driver stages the data. */
	if (!idle_has_correlation(record) || record->activity == IDLE_ACTIVITY_COPY_FROM_HOST)
		return false;
	return record->correlation == tracker->last_correlation ||
	       record->correlation <= tracker->highest_correlation;
}

/*
 * Returns the length of a short interval in which the host was late if the rule for `launch` fits
 * it, and otherwise 0. Lengths cannot be predicted, so it does not branch on them.
 */
IDLE_RULE uint64_t idle_short_launch_ns(const struct idle_tracker *tracker,
					const struct idle_host *host, uint64_t length_ns)
{
	if (host->launched_ns)
		return length_ns;
	return tracker->short_intervals ? length_ns & -(uint64_t)(length_ns >= START_LATENCY_NS)
					: 0;
}

/* Returns the cause of the idle interval that the record ends. There must be one. */
IDLE_RULE enum idle_cause idle_cause_before(const struct idle_tracker *tracker,
					    const struct idle_record *record,
					    const struct idle_host *host)
{
	if (idle_was_queued(tracker, record, host))
		return IDLE_UNEXPLAINED;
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
	if (length_ns <= SHORT_MAX_NS)
		return idle_short_launch_ns(tracker, host, length_ns) ? IDLE_LAUNCH
								      : IDLE_UNEXPLAINED;
	return host->launched_ns && length_ns <= LAUNCH_MAX_NS ? IDLE_LAUNCH : IDLE_UNEXPLAINED;
}

/* Notes a record's id, and for how long the GPU was idle before it. */
IDLE_RULE void idle_remember_pace(struct idle_tracker *tracker, const struct idle_record *record,
				  uint64_t idle_ns)
{
	bool is_telling = idle_ns >= SHORT_TELLING_NS && idle_ns <= SHORT_MAX_NS;
	tracker->short_intervals = tracker->short_intervals * 2 + is_telling;
	if (idle_has_correlation(record) && (record->correlation >= tracker->highest_correlation ||
					     ++tracker->highest_age > HIGHEST_MAX_AGE)) {
		tracker->highest_correlation = record->correlation;
		tracker->highest_age = 0;
	}
}

/* Notes a record's end, if it is the latest so far. */
IDLE_RULE void idle_remember_end(struct idle_tracker *tracker, const struct idle_record *record)
{
	if (record->end_ns >= tracker->busy_until_ns) {
		tracker->busy_until_ns = record->end_ns;
		tracker->last_activity = record->activity;
		tracker->last_bytes = record->bytes;
		tracker->last_correlation = record->correlation;
	}
	tracker->started = true;
}

/* Moves the tracker past a record, before which the GPU was idle for idle_ns. */
IDLE_RULE void idle_remember(struct idle_tracker *tracker, const struct idle_record *record,
			     uint64_t idle_ns)
{
	idle_remember_pace(tracker, record, idle_ns);
	idle_remember_end(tracker, record);
}
