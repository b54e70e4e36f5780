/*
 * Looks records up by their ids in a hash table. Both calls and records come roughly in the order
 * of their ids, so the hash keeps neighbouring ids side by side: the table is then walked from one
 * end to the other, and ids that are less than its size apart rarely collide.
 */
#include "daemon/store/steps/launch_times.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/util/vector.h"

/* Calls that launch nothing have ids too, so the table has room for several ids for each record. */
#define SLOTS_PER_RECORD 4
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

int launch_calls_init(struct launch_calls *calls, const struct records *records)
{
	const uint64_t *ids = records->columns[COLUMN_CORRELATION];
	const uint64_t *starts_ns = records->columns[COLUMN_START];
	const uint64_t *durations_ns = records->columns[COLUMN_DURATION];
	struct launch_calls out = {.lowest_id = UINT64_MAX};
	*calls = out;
	if (!ids)
		return 0;
	out.items = reallocarray(NULL, records->count, sizeof(*out.items));
	if (!out.items)
		return -ENOMEM;
	for (size_t row = 0, count = records->count; row < count; row++) {
		if (ids[row] == VALUE_UNKNOWN)
			continue;
		out.items[out.count++] = (struct launch_call){ids[row], starts_ns[row],
							      starts_ns[row] + durations_ns[row]};
		out.lowest_id = MIN(out.lowest_id, ids[row]);
		out.highest_id = MAX(out.highest_id, ids[row]);
	}
	*calls = out;
	return 0;
}

/* Adding 1 makes an unknown id the lowest, so that it does not count as the highest. */
static VECTORIZED void find_range(struct launch_matcher *matcher)
{
	const uint64_t *ids = matcher->timeline->records.correlations;
	uint64_t lowest_id = UINT64_MAX;
	uint64_t end_id = 1;
	for (size_t i = 0, count = matcher->timeline->count; i < count; i++) {
		lowest_id = MIN(lowest_id, ids[i]);
		end_id = MAX(end_id, ids[i] + 1);
	}
	matcher->lowest_id = lowest_id;
	matcher->highest_id = end_id - 1;
	matcher->knows_range = true;
}

bool launch_matcher_needs(struct launch_matcher *matcher, const struct launch_calls *calls)
{
	if (calls->count && !matcher->knows_range)
		find_range(matcher);
	return calls->count && calls->lowest_id <= matcher->highest_id &&
	       calls->highest_id >= matcher->lowest_id;
}

/* Returns the slot that has the id, or else the unused one where it belongs. */
static inline uint32_t *find_slot(const struct launch_matcher *matcher, uint64_t id)
{
	const uint64_t *record_ids = matcher->timeline->records.correlations;
	const unsigned bits = matcher->slot_bits;
	const size_t mask = ((size_t)1 << bits) - 1;
	size_t slot = (id + ((id >> bits) * GOLDEN_RATIO >> 32)) & mask;
	while (matcher->slots[slot] && record_ids[matcher->slots[slot] - 1] != id)
		slot = (slot + (id * GOLDEN_RATIO >> 32 | 1)) & mask;
	return &matcher->slots[slot];
}

static int list_ids(struct launch_matcher *matcher)
{
	struct timeline *timeline = matcher->timeline;
	while ((size_t)1 << matcher->slot_bits < timeline->count * SLOTS_PER_RECORD)
		matcher->slot_bits++;
	timeline->launched_ns = calloc(timeline->count + 1, sizeof(*timeline->launched_ns));
	if (timeline->launched_ns)
		matcher->slots = calloc((size_t)1 << matcher->slot_bits, sizeof(*matcher->slots));
	if (!matcher->slots)
		return -ENOMEM;
	struct launch_matcher local = *matcher;
	for (size_t i = 0, count = timeline->count; i < count; i++) {
		uint64_t id = timeline->records.correlations[i];
		if (id == VALUE_UNKNOWN)
			continue;
		uint32_t *slot = find_slot(&local, id);
		if (*slot)
			local.ids_repeat = true;
		else
			*slot = (uint32_t)i + 1;
	}
	*matcher = local;
	return 0;
}

int launch_matcher_add(struct launch_matcher *matcher, const struct launch_calls *calls,
		       struct time_span span)
{
	if (!launch_matcher_needs(matcher, calls))
		return 0;
	if (!matcher->slots && list_ids(matcher) < 0)
		return -ENOMEM;
	uint64_t *launched_ns = matcher->timeline->launched_ns;
	struct launch_matcher local = *matcher;
	const uint64_t *record_ids = matcher->timeline->records.correlations;
	/* With repeated ids, the time must go to the first record that has one. */
	const size_t guessed_count = local.ids_repeat ? 0 : matcher->timeline->count;
	size_t found = 0;
	for (const struct launch_call *call = calls->items, *end = call + calls->count; call < end;
	     call++) {
		uint64_t id = call->id;
		if (id < local.lowest_id || id > local.highest_id ||
		    call->start_ns < span.from_ns || call->start_ns >= span.until_ns)
			continue;
		/* Most calls launch the record after that of the call before. */
		if (found < guessed_count && record_ids[found] == id)
			found++;
		else if (!(found = *find_slot(&local, id)))
			continue;
		launched_ns[found - 1] = MAX(launched_ns[found - 1], call->end_ns);
		local.matched_any = true;
	}
	matcher->matched_any = local.matched_any;
	return 0;
}

void launch_matcher_finish(struct launch_matcher *matcher)
{
	struct timeline *timeline = matcher->timeline;
	if (!matcher->matched_any) {
		free(timeline->launched_ns);
		timeline->launched_ns = NULL;
	} else if (matcher->ids_repeat) {
		for (size_t i = 0; i < timeline->count; i++) {
			uint32_t first = *find_slot(matcher, timeline->records.correlations[i]);
			if (first)
				timeline->launched_ns[i] = timeline->launched_ns[first - 1];
		}
	}
	free(matcher->slots);
	matcher->slots = NULL;
}
