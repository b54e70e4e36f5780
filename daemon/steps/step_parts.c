/*
 * Measures steps in one sweep over the records. As in busy time, an instant is compute if any
 * computing kernel runs, or else a copy if any copy or memset does, or else communication.
 *
 * The sweep knows nothing of steps. It keeps totals from time 0 on, and a step's metrics are the
 * difference between the totals at its two ends.
 *
 * Nearly all records come in *plain runs*: computing kernels that follow each other, with no more
 * than a short idle interval before each. Those have a loop of their own, which tracks less.
 */
#include "daemon/steps/step_parts.h"

#include <sys/param.h>

#include "daemon/steps/idle_rules.h"

static inline bool name_set_has(const struct name_set *set, uint64_t hash)
{
	return set->words[hash / 64 % NAME_SET_WORDS] >> hash % 64 & 1;
}

/* Returns whether the name is new to the set. */
static inline bool name_set_add(struct name_set *set, uint64_t hash)
{
	if (name_set_has(set, hash))
		return false;
	set->words[hash / 64 % NAME_SET_WORDS] |= UINT64_C(1) << hash % 64;
	return true;
}

void name_set_add_until(struct name_set *set, const struct timeline *timeline, uint64_t until_ns)
{
	/* Most timelines have no new name, and then no record has to be read. */
	struct name_set all = *set;
	size_t missing = 0;
	for (size_t name = 0; name < timeline->name_count; name++)
		missing += name_set_add(&all, timeline->names[name].hash);
	for (size_t i = 0, end = timeline_find(timeline, until_ns); missing && i < end; i++)
		missing -=
			name_set_add(set, timeline->names[timeline_record(timeline, i).name].hash);
}

/* Each is the union of some records. The idle tracker follows the union of all. */
enum cover {
	COVER_COMPUTE,
	COVER_COMPUTE_OR_COPY,
	COVER_COUNT
};

struct totals {
	/* For this long, no record of the cover was running. */
	uint64_t uncovered_ns[COVER_COUNT];
	uint64_t idle_ns[IDLE_CAUSE_COUNT];
	uint64_t kernels;
	uint64_t kernel_ns;
};

struct sweep {
	const struct timeline *timeline;
	/* This is the next record. The totals count those before it, and the time before each. */
	size_t next;
	struct totals totals;
	struct idle_tracker tracker;
	/* This is the latest end of a record of each cover. */
	uint64_t until_ns[COVER_COUNT];
	/* This has the names of the records before `called_count`. */
	struct name_set called;
	size_t called_count;
	/* The timeline's synchronising calls before this one ended before the GPU last did. */
	size_t next_sync;
};

static inline uint64_t time_from_to_ns(uint64_t from_ns, uint64_t to_ns)
{
	return MAX(from_ns, to_ns) - from_ns;
}

static struct idle_later_record later_record(const void *first, size_t place)
{
	const struct sweep *sweep = first;
	struct gpu_record record = timeline_record(sweep->timeline, sweep->next + place);
	return (struct idle_later_record){
		record.start_ns, record.end_ns,
		record.name == timeline_record(sweep->timeline, sweep->next).name};
}

/* Only a long wait needs the answer, so the names of earlier records are added only now. */
static bool next_is_first_call(struct sweep *sweep)
{
	const struct timeline *timeline = sweep->timeline;
	struct gpu_record record = timeline_record(timeline, sweep->next);
	uint64_t hash = timeline->names[record.name].hash;
	if (!(record.traits & TRAIT_KERNEL) || name_set_has(&sweep->called, hash))
		return false;
	for (size_t *i = &sweep->called_count; *i < sweep->next; ++*i)
		name_set_add(&sweep->called,
			     timeline->names[timeline_record(timeline, *i).name].hash);
	return !name_set_has(&sweep->called, hash) &&
	       !idle_wait_recurs(&sweep->tracker, sweep, timeline->count - sweep->next,
				 later_record);
}

static inline struct idle_record tracked_record(struct gpu_record record)
{
	struct idle_record tracked = {.start_ns = record.start_ns,
				      .end_ns = record.end_ns,
				      .bytes = record.bytes,
				      .correlation = record.correlation,
				      .activity = IDLE_ACTIVITY_OTHER};
	if (record.traits & TRAIT_KERNEL)
		tracked.activity = IDLE_ACTIVITY_KERNEL;
	else if (record.traits & TRAIT_FROM_HOST)
		tracked.activity = IDLE_ACTIVITY_COPY_FROM_HOST;
	else if (record.traits & TRAIT_TO_HOST)
		tracked.activity = IDLE_ACTIVITY_COPY_TO_HOST;
	return tracked;
}

/* Returns the start of the first synchronising call that outlasts the records so far. */
static inline uint64_t next_sync_ns(struct sweep *sweep)
{
	const struct time_spans *syncs = &sweep->timeline->in_sync;
	for (; sweep->next_sync < syncs->count; sweep->next_sync++)
		if (syncs->items[sweep->next_sync].until_ns > sweep->tracker.busy_until_ns)
			return syncs->items[sweep->next_sync].from_ns;
	return UINT64_MAX;
}

/* Returns the cause of the idle time from the end of the records so far, if there is any. */
static enum idle_cause next_cause(struct sweep *sweep)
{
	const struct timeline *timeline = sweep->timeline;
	if (!sweep->tracker.started || sweep->next == timeline->count)
		return IDLE_UNEXPLAINED;
	struct idle_record record = tracked_record(timeline_record(timeline, sweep->next));
	struct time_span idle = {sweep->tracker.busy_until_ns, record.start_ns};
	uint64_t length_ns = time_from_to_ns(idle.from_ns, idle.until_ns);
	if (length_ns == 0)
		return IDLE_UNEXPLAINED;
	record.first_call = length_ns > STARTUP_MIN_NS && next_is_first_call(sweep);
	struct idle_host host = {
		.launched_ns = timeline->launched_ns ? timeline->launched_ns[sweep->next] : 0,
		.synchronised = next_sync_ns(sweep) <= idle.from_ns,
		.in_loader = length_ns > SHORT_MAX_NS &&
			     time_spans_overlap_ns(&timeline->in_loader, idle) * 2 >= length_ns,
	};
	return idle_cause_before(&sweep->tracker, &record, &host);
}

static inline void add_to_cover(struct sweep *sweep, enum cover cover, struct gpu_record record)
{
	uint64_t *until_ns = &sweep->until_ns[cover];
	sweep->totals.uncovered_ns[cover] += time_from_to_ns(*until_ns, record.start_ns);
	*until_ns = MAX(*until_ns, record.end_ns);
}

static void take_record(struct sweep *sweep)
{
	struct gpu_record record = timeline_record(sweep->timeline, sweep->next);
	uint64_t idle_ns = time_from_to_ns(sweep->tracker.busy_until_ns, record.start_ns);
	if (idle_ns)
		sweep->totals.idle_ns[next_cause(sweep)] += idle_ns;
	struct idle_record tracked = tracked_record(record);
	idle_remember(&sweep->tracker, &tracked, sweep->tracker.started ? idle_ns : 0);
	if (!(record.traits & TRAIT_COMMUNICATION)) {
		add_to_cover(sweep, COVER_COMPUTE_OR_COPY, record);
		if (record.traits & TRAIT_KERNEL)
			add_to_cover(sweep, COVER_COMPUTE, record);
	}
	if (record.traits & TRAIT_KERNEL) {
		sweep->totals.kernels++;
		sweep->totals.kernel_ns += record.end_ns - record.start_ns;
	}
	sweep->next++;
}

static inline bool computes(struct gpu_record record)
{
	return (record.traits & (TRAIT_KERNEL | TRAIT_COMMUNICATION)) == TRAIT_KERNEL;
}

/* What a plain run adds up. */
struct run_sums {
	uint64_t idle_ns;
	uint64_t launch_ns;
};

/* Returns the end of the plain run that begins with record i. `launched_ns` may be NULL. */
IDLE_RULE size_t follow_plain_run(const struct gpu_records records, size_t i, size_t end,
				  const uint64_t *launched_ns, struct idle_tracker *shared,
				  struct run_sums *sums)
{
	/* The compiler keeps these few in registers, and leaves out what they make constant. */
	struct idle_tracker tracker = {.busy_until_ns = shared->busy_until_ns,
				       .last_correlation = shared->last_correlation,
				       .highest_correlation = shared->highest_correlation,
				       .highest_age = shared->highest_age,
				       .short_intervals = shared->short_intervals};
	uint64_t idle_ns = 0;
	uint64_t launch_ns = 0;
	for (; i < end; i++) {
		struct gpu_record record = gpu_record_at(&records, i);
		/* This wraps around for a kernel that overlaps the one before. */
		uint64_t length_ns = record.start_ns - tracker.busy_until_ns;
		if (!computes(record) || length_ns > SHORT_MAX_NS)
			break;
		struct idle_record kernel = {.start_ns = record.start_ns,
					     .correlation = record.correlation,
					     .activity = IDLE_ACTIVITY_KERNEL};
		struct idle_host host = {.launched_ns = launched_ns ? launched_ns[i] : 0};
		idle_ns += length_ns;
		if (!idle_was_queued(&tracker, &kernel, &host))
			launch_ns += idle_short_launch_ns(&tracker, &host, length_ns);
		idle_remember_pace(&tracker, &kernel, length_ns);
		tracker.busy_until_ns = record.end_ns;
		tracker.last_correlation = kernel.correlation;
	}
	shared->highest_correlation = tracker.highest_correlation;
	shared->highest_age = tracker.highest_age;
	shared->short_intervals = tracker.short_intervals;
	*sums = (struct run_sums){idle_ns, launch_ns};
	return i;
}

/*
 * Takes the plain run that comes next, if there is one, but no record from `end` on. A computing
 * kernel must be the last to have ended, so that all covers are alike in the run.
 */
static __attribute__((noinline)) void take_plain_run(struct sweep *sweep, size_t end)
{
	const struct timeline *timeline = sweep->timeline;
	const struct gpu_records *records = &timeline->records;
	const size_t first = sweep->next;
	/* A kernel that starts before the next synchronising call has had no wait for it. */
	uint64_t sync_ns = next_sync_ns(sweep);
	if (sync_ns <= records->starts_ns[end - 1])
		end = first + times_find(&records->starts_ns[first], end - first, sync_ns);
	struct run_sums sums;
	if (timeline->launched_ns)
		end = follow_plain_run(*records, first, end, timeline->launched_ns, &sweep->tracker,
				       &sums);
	else
		end = follow_plain_run(*records, first, end, NULL, &sweep->tracker, &sums);
	if (end == first)
		return;
	struct idle_record last = tracked_record(gpu_record_at(records, end - 1));
	struct totals *totals = &sweep->totals;
	totals->idle_ns[IDLE_LAUNCH] += sums.launch_ns;
	totals->idle_ns[IDLE_UNEXPLAINED] += sums.idle_ns - sums.launch_ns;
	totals->kernels += end - first;
	totals->kernel_ns += last.end_ns - sweep->tracker.busy_until_ns - sums.idle_ns;
	for (int cover = 0; cover < COVER_COUNT; cover++) {
		totals->uncovered_ns[cover] += sums.idle_ns;
		sweep->until_ns[cover] = last.end_ns;
	}
	idle_remember_end(&sweep->tracker, &last);
	sweep->next = end;
}

static inline bool plain_run_may_begin(const struct sweep *sweep)
{
	const struct idle_tracker *tracker = &sweep->tracker;
	return sweep->timeline->records.starts_ns[sweep->next] >= tracker->busy_until_ns &&
	       sweep->until_ns[COVER_COMPUTE] == tracker->busy_until_ns &&
	       tracker->last_activity == IDLE_ACTIVITY_KERNEL;
}

/* Returns the totals of all time before time_ns, which must not fall from call to call. */
static struct totals totals_until(struct sweep *sweep, uint64_t time_ns)
{
	const struct timeline *timeline = sweep->timeline;
	for (size_t end = timeline_find(timeline, time_ns); sweep->next < end;) {
		take_record(sweep);
		if (sweep->next < end && plain_run_may_begin(sweep))
			take_plain_run(sweep, end);
	}
	struct totals totals = sweep->totals;
	for (int cover = 0; cover < COVER_COUNT; cover++)
		totals.uncovered_ns[cover] += time_from_to_ns(sweep->until_ns[cover], time_ns);
	totals.idle_ns[next_cause(sweep)] += time_from_to_ns(sweep->tracker.busy_until_ns, time_ns);
	return totals;
}

static void measure_step(const struct totals *from, const struct totals *until, struct step *step)
{
	uint64_t *metrics = step->metrics;
	for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++) {
		uint64_t idle_ns = until->idle_ns[cause] - from->idle_ns[cause];
		metrics[steps_metric_of_cause(cause)] = idle_ns;
		metrics[STEP_IDLE] += idle_ns;
	}
	uint64_t uncovered_ns[COVER_COUNT];
	for (int cover = 0; cover < COVER_COUNT; cover++)
		uncovered_ns[cover] = until->uncovered_ns[cover] - from->uncovered_ns[cover];
	metrics[STEP_COMPUTE] =
		step->span.until_ns - step->span.from_ns - uncovered_ns[COVER_COMPUTE];
	metrics[STEP_EXPOSED_COPY] =
		uncovered_ns[COVER_COMPUTE] - uncovered_ns[COVER_COMPUTE_OR_COPY];
	metrics[STEP_EXPOSED_COMMUNICATION] =
		uncovered_ns[COVER_COMPUTE_OR_COPY] - metrics[STEP_IDLE];
	metrics[STEP_KERNELS] = until->kernels - from->kernels;
	metrics[STEP_KERNEL_TIME] = until->kernel_ns - from->kernel_ns;
}

void step_parts_measure(const struct timeline *timeline, struct name_set called, struct step *steps,
			size_t count)
{
	struct sweep sweep = {.timeline = timeline, .called = called};
	struct totals until = {0};
	for (size_t i = 0; i < count; i++) {
		struct time_span span = steps[i].span;
		bool follows = i > 0 && span.from_ns == steps[i - 1].span.until_ns;
		struct totals from = follows ? until : totals_until(&sweep, span.from_ns);
		until = totals_until(&sweep, span.until_ns);
		measure_step(&from, &until, &steps[i]);
	}
}
