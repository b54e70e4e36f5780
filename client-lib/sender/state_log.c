/* Keeps a bounded list of changes of state, and merges the gaps that lie closest together. */
#include "client-lib/sender/state_log.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "proto/wire/gap_reasons.h"

static bool is_tracing(const struct state_log *log, size_t index)
{
	return log->changes[index]->state == KPROF__TRACING_STATE__STATE_TRACING;
}

static void remove_changes(struct state_log *log, size_t index, size_t count)
{
	for (size_t i = index; i < index + count; i++)
		free(log->changes[i]);
	log->count -= count;
	for (size_t i = index; i < log->count; i++)
		log->changes[i] = log->changes[i + count];
}

/* The daemon takes a silence that tracing follows for idleness, and keeps no gap for it. */
static bool remove_one_that_says_nothing(struct state_log *log)
{
	for (size_t i = 1; i + 1 < log->count; i++) {
		bool idle = log->changes[i]->state == KPROF__TRACING_STATE__STATE_SILENT &&
			    is_tracing(log, i + 1);
		if (is_tracing(log, i - 1) && (idle || is_tracing(log, i))) {
			remove_changes(log, i, 1);
			return true;
		}
	}
	return false;
}

/* No two neighbours are both tracing, so a full log has gaps to merge. */
static void merge_closest_gaps(struct state_log *log)
{
	size_t best = 0;
	size_t best_next = 0;
	uint64_t least_ns = UINT64_MAX;
	for (size_t i = 0; i + 3 < log->count; i++) {
		size_t next = is_tracing(log, i + 1) ? i + 2 : i + 1;
		uint64_t traced_ns = log->changes[next]->time_ns - log->changes[i + 1]->time_ns;
		if (!is_tracing(log, i) && (!best_next || traced_ns < least_ns)) {
			best = i;
			best_next = next;
			least_ns = traced_ns;
		}
	}
	log->changes[best]->state = KPROF__TRACING_STATE__STATE_PARTIAL;
	log->changes[best]->reason = (char *)GAP_REASON_MERGED_STATES;
	remove_changes(log, best + 1, best_next - best);
}

int state_log_add(struct state_log *log, Kprof__TracingState state, uint64_t time_ns,
		  const char *reason)
{
	size_t length = reason ? strnlen(reason, LIMIT_TEXT_BYTES) : 0;
	/* The reason lies behind the message. */
	Kprof__StateChange *change = calloc(1, sizeof(*change) + length + 1);
	if (!change)
		return -ENOMEM;
	char *text = (char *)(change + 1);
	kprof__state_change__init(change);
	change->state = log->state = state;
	change->time_ns = log->since_ns = time_ns;
	if (length)
		change->reason = memcpy(text, reason, length);
	memcpy(log->reason, text, length + 1);

	if (log->count == STATE_LOG_MAX && !remove_one_that_says_nothing(log))
		merge_closest_gaps(log);
	log->changes[log->count++] = change;
	return 0;
}

void state_log_clear(struct state_log *log)
{
	remove_changes(log, 0, log->count);
}
