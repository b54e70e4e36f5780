/*
 * Measures steps in one sweep over the records. As in busy time, an instant is compute if any
 * computing kernel runs, or else a copy if any copy or memset does, or else communication.
 */
#include "daemon/steps/step_parts.h"

#include <sys/param.h>

/* Returns whether the name is new to the set. */
static inline bool name_set_add(struct name_set *set, uint64_t hash)
{
	uint64_t *word = &set->words[hash / 64 % NAME_SET_WORDS];
	uint64_t bit = UINT64_C(1) << hash % 64;
	bool is_new = !(*word & bit);
	*word |= bit;
	return is_new;
}

void name_set_add_until(struct name_set *set, const struct timeline *timeline, uint64_t until_ns)
{
	for (size_t i = 0, end = timeline_find(timeline, until_ns); i < end; i++)
		name_set_add(set, timeline->names[timeline->records[i].name].hash);
}

/* Each is the union of some records. */
enum cover {
	COVER_COMPUTE,
	COVER_COMPUTE_OR_COPY,
	COVER_ANY,
	COVER_COUNT
};

struct sweep {
	const struct timeline *timeline;
	struct name_set called;
	struct idle_tracker tracker;
	/* This is the next record. Those before it cover all time up to until_ns that they will. */
	size_t next;
	uint64_t until_ns[COVER_COUNT];
	/* This is the latest idle interval, which may reach into several steps. */
	struct idle_interval idle;
};

static enum step_metric metric_of_cause(enum idle_cause cause)
{
	switch (cause) {
	case IDLE_INPUT:
		return STEP_IDLE_INPUT;
	case IDLE_SYNC:
		return STEP_IDLE_SYNC;
	case IDLE_LAUNCH:
		return STEP_IDLE_LAUNCH;
	case IDLE_STARTUP:
		return STEP_IDLE_STARTUP;
	default:
		return STEP_IDLE_UNEXPLAINED;
	}
}

static inline uint64_t overlap_ns(struct time_span span, uint64_t from_ns, uint64_t until_ns)
{
	from_ns = MAX(from_ns, span.from_ns);
	until_ns = MIN(until_ns, span.until_ns);
	return from_ns < until_ns ? until_ns - from_ns : 0;
}

static void book_idle(const struct sweep *sweep, struct step *step)
{
	step->metrics[metric_of_cause(sweep->idle.cause)] +=
		overlap_ns(step->span, sweep->idle.from_ns, sweep->idle.to_ns);
}

static struct idle_host host_before(const struct sweep *sweep, const struct timeline_record *record)
{
	const struct timeline *timeline = sweep->timeline;
	struct idle_host host = {.launched_ns = record->launched_ns};
	struct time_span idle = {sweep->until_ns[COVER_ANY], record->start_ns};
	if (idle.from_ns >= idle.until_ns)
		return host;
	if (timeline->in_loader.count)
		host.in_loader = time_spans_overlap_ns(&timeline->in_loader, idle) * 2 >=
				 idle.until_ns - idle.from_ns;
	if (timeline->in_sync.count)
		host.synchronised = time_spans_overlap_ns(
			&timeline->in_sync, (struct time_span){idle.from_ns, idle.from_ns + 1});
	return host;
}

static struct idle_later_record later_record(const void *first, size_t place)
{
	const struct timeline_record *records = first;
	return (struct idle_later_record){records[place].start_ns, records[place].end_ns,
					  records[place].name == records[0].name};
}

/* Gives the idle tracker the next record. Returns whether an idle interval ends there. */
static bool track_idle(struct sweep *sweep)
{
	const struct timeline_record *record = &sweep->timeline->records[sweep->next];
	const struct timeline_name *name = &sweep->timeline->names[record->name];
	struct idle_record tracked = {
		.start_ns = record->start_ns,
		.end_ns = record->end_ns,
		.activity = name->activity,
		.bytes = record->bytes,
		.correlation = record->correlation,
		.first_call = name_set_add(&sweep->called, name->hash) &&
			      name->traits & TRAIT_KERNEL &&
			      !idle_wait_recurs(&sweep->tracker, record,
						sweep->timeline->count - sweep->next, later_record),
	};
	struct idle_host host = host_before(sweep, record);
	return idle_tracker_add(&sweep->tracker, &tracked, &host, &sweep->idle);
}

static enum cover narrowest_cover(unsigned traits)
{
	if (traits & TRAIT_COMMUNICATION)
		return COVER_ANY;
	return traits & TRAIT_KERNEL ? COVER_COMPUTE : COVER_COMPUTE_OR_COPY;
}

/* The idle tracker is one record ahead, since the interval at a step's end has its cause there. */
static void measure_step(struct sweep *sweep, struct step *step)
{
	const struct timeline *timeline = sweep->timeline;
	struct time_span span = step->span;
	uint64_t *metrics = step->metrics;
	uint64_t covered_ns[COVER_COUNT];
	for (int cover = 0; cover < COVER_COUNT; cover++)
		covered_ns[cover] = overlap_ns(span, 0, sweep->until_ns[cover]);
	book_idle(sweep, step);
	while (sweep->next < timeline->count &&
	       timeline->records[sweep->next].start_ns < span.until_ns) {
		const struct timeline_record *record = &timeline->records[sweep->next++];
		unsigned traits = timeline->names[record->name].traits;
		for (int cover = narrowest_cover(traits); cover < COVER_COUNT; cover++) {
			uint64_t *until_ns = &sweep->until_ns[cover];
			covered_ns[cover] +=
				overlap_ns(span, MAX(record->start_ns, *until_ns), record->end_ns);
			*until_ns = MAX(*until_ns, record->end_ns);
		}
		if (traits & TRAIT_KERNEL && record->start_ns >= span.from_ns) {
			metrics[STEP_KERNELS]++;
			metrics[STEP_KERNEL_TIME] += record->end_ns - record->start_ns;
		}
		if (sweep->next < timeline->count && track_idle(sweep))
			book_idle(sweep, step);
	}
	metrics[STEP_COMPUTE] = covered_ns[COVER_COMPUTE];
	metrics[STEP_EXPOSED_COPY] = covered_ns[COVER_COMPUTE_OR_COPY] - covered_ns[COVER_COMPUTE];
	metrics[STEP_EXPOSED_COMMUNICATION] =
		covered_ns[COVER_ANY] - covered_ns[COVER_COMPUTE_OR_COPY];
	metrics[STEP_IDLE] = span.until_ns - span.from_ns - covered_ns[COVER_ANY];
	metrics[STEP_IDLE_UNEXPLAINED] = metrics[STEP_IDLE] - metrics[STEP_IDLE_INPUT] -
					 metrics[STEP_IDLE_SYNC] - metrics[STEP_IDLE_LAUNCH] -
					 metrics[STEP_IDLE_STARTUP];
}

void step_parts_measure(const struct timeline *timeline, struct name_set called, struct step *steps,
			size_t count)
{
	struct sweep sweep = {.timeline = timeline, .called = called};
	if (timeline->count)
		track_idle(&sweep);
	for (size_t i = 0; i < count; i++)
		measure_step(&sweep, &steps[i]);
}
