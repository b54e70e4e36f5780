/* Compares the sweep and the choice of a stream with the plain way, on random timelines. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/steps/main_stream.h"
#include "daemon/steps/step_parts.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tests/unit/unit.h"

#define COUNT 4000
#define STEPS 40
#define CASES 64
#define US MICROSECOND_NS
#define PICK(choices) (choices)[unit_random(&seed) % ARRAY_LENGTH(choices)]

static const struct timeline_name names[] = {
	{0, TRAIT_KERNEL},    {1, TRAIT_KERNEL},  {2, TRAIT_KERNEL | TRAIT_COMMUNICATION},
	{3, TRAIT_FROM_HOST}, {4, TRAIT_TO_HOST}, {5, 0},
	{6, TRAIT_KERNEL},
};
/* This kernel is first called in the middle, after a long wait. */
#define NEW_NAME 6

static uint64_t starts_ns[COUNT], durations_ns[COUNT], correlations[COUNT];
static uint32_t streams[COUNT], labels[COUNT];

/* The bits of `variant` choose launch calls, waits of the host, long waits and a second stream. */
static struct timeline make_timeline(unsigned variant)
{
	static const uint64_t usual_ns[] = {0, 1, 5 * US - 1, 5 * US, 20 * US - 1, 7 * US};
	static const uint64_t rare_ns[] = {20 * US, 1000 * US, 1000 * US + 1, 60000 * US};
	static const uint64_t sizes[] = {4, 1 << 24, VALUE_UNKNOWN};
	uint64_t seed = variant;
	struct timeline timeline = {
		.names = names,
		.name_count = ARRAY_LENGTH(names),
		.records = {starts_ns, durations_ns, correlations, streams, labels},
		.count = COUNT,
		.launched_ns = variant & 1 ? calloc(COUNT, sizeof(uint64_t)) : NULL};
	uint64_t end_ns = SECOND_NS;
	for (size_t i = 0; i < COUNT; i++) {
		uint64_t chance = unit_random(&seed);
		uint32_t name = chance % 16 ? i % 2 : chance / 16 % NEW_NAME;
		uint64_t wait_ns = unit_random(&seed) % (variant & 4 ? 4 : 50) ? PICK(usual_ns)
									       : PICK(rare_ns);
		if (i == COUNT / 2) {
			name = NEW_NAME;
			wait_ns = SECOND_NS;
		}
		starts_ns[i] = end_ns + wait_ns;
		durations_ns[i] = unit_random(&seed) % 4 * (name == 2 ? 100 : 3) * US;
		end_ns = starts_ns[i] + (name == 2 || chance % 23 == 0 ? 0 : durations_ns[i]);
		/* Ids rise, repeat as in a graph, fall back, wrap around, or are missing. */
		const uint64_t ids[] = {i + 9,          i + 9,   i / 40 * 40 + 9,
					i + chance % 9, i % 170, VALUE_UNKNOWN};
		correlations[i] = ids[i / 300 % ARRAY_LENGTH(ids)];
		uint32_t size = gpu_size_number(PICK(sizes));
		streams[i] = variant & 8 ? 256 * (unit_random(&seed) % (2 + variant / 16))
					 : i % 251 == 0;
		streams[i] = names[name].traits & TRAIT_TO_HOST ? size : streams[i];
		labels[i] = name << LABEL_TRAIT_BITS | names[name].traits;
		if (timeline.launched_ns && chance % 11)
			timeline.launched_ns[i] = starts_ns[i] - unit_random(&seed) % (20 * US);
		if (variant & 2 && chance % 37 == 0)
			time_spans_add(chance % 2 ? &timeline.in_sync : &timeline.in_loader,
				       starts_ns[i] + durations_ns[i] - chance % 3 + 1,
				       starts_ns[i] + durations_ns[i] + 1 + PICK(rare_ns));
	}
	timeline_sort_notes(&timeline);
	return timeline;
}

static uint64_t overlap_ns(struct time_span span, uint64_t from_ns, uint64_t until_ns)
{
	from_ns = MAX(from_ns, span.from_ns);
	until_ns = MIN(until_ns, span.until_ns);
	return from_ns < until_ns ? until_ns - from_ns : 0;
}

/* Returns for how long in the span a record runs that has all of some traits, and none of others.
 */
static uint64_t covered_ns(const struct timeline *timeline, struct time_span span, unsigned all,
			   unsigned none)
{
	uint64_t total_ns = 0;
	uint64_t until_ns = 0;
	for (size_t i = 0; i < COUNT; i++) {
		struct gpu_record record = timeline_record(timeline, i);
		if ((record.traits & (all | none)) != all)
			continue;
		total_ns += overlap_ns(span, MAX(record.start_ns, until_ns), record.end_ns);
		until_ns = MAX(until_ns, record.end_ns);
	}
	return total_ns;
}

static void add_plainly(const struct timeline *timeline, struct time_span span, uint64_t *metrics)
{
	static const enum idle_activity activities[] = {
		IDLE_ACTIVITY_KERNEL,         IDLE_ACTIVITY_KERNEL,       IDLE_ACTIVITY_KERNEL,
		IDLE_ACTIVITY_COPY_FROM_HOST, IDLE_ACTIVITY_COPY_TO_HOST, IDLE_ACTIVITY_OTHER,
		IDLE_ACTIVITY_KERNEL};
	struct idle_tracker tracker = {0};
	for (size_t i = 0; i < COUNT; i++) {
		struct gpu_record record = timeline_record(timeline, i);
		struct idle_record tracked = {
			record.start_ns,    record.end_ns,           record.bytes,
			record.correlation, activities[record.name], record.name == NEW_NAME};
		struct time_span wait = {tracker.busy_until_ns,
					 MAX(tracker.busy_until_ns, record.start_ns)};
		struct idle_host host = {
			timeline->launched_ns ? timeline->launched_ns[i] : 0,
			time_spans_overlap_ns(&timeline->in_sync,
					      (struct time_span){wait.from_ns, wait.from_ns + 1}),
			time_spans_overlap_ns(&timeline->in_loader, wait) * 2 >=
				wait.until_ns - wait.from_ns};
		struct idle_interval idle;
		if (idle_tracker_add(&tracker, &tracked, &host, &idle) &&
		    idle.cause != IDLE_UNEXPLAINED)
			metrics[steps_metric_of_cause(idle.cause)] +=
				overlap_ns(span, idle.from_ns, idle.to_ns);
		if (record.traits & TRAIT_KERNEL &&
		    overlap_ns(span, record.start_ns, record.start_ns + 1)) {
			metrics[STEP_KERNELS]++;
			metrics[STEP_KERNEL_TIME] += record.end_ns - record.start_ns;
		}
	}
	uint64_t local_ns = covered_ns(timeline, span, 0, TRAIT_COMMUNICATION);
	uint64_t busy_ns = covered_ns(timeline, span, 0, 0);
	metrics[STEP_COMPUTE] = covered_ns(timeline, span, TRAIT_KERNEL, TRAIT_COMMUNICATION);
	metrics[STEP_EXPOSED_COPY] = local_ns - metrics[STEP_COMPUTE];
	metrics[STEP_EXPOSED_COMMUNICATION] = busy_ns - local_ns;
	metrics[STEP_IDLE] = span.until_ns - span.from_ns - busy_ns;
	metrics[STEP_IDLE_UNEXPLAINED] = metrics[STEP_IDLE] - metrics[STEP_IDLE_INPUT] -
					 metrics[STEP_IDLE_SYNC] - metrics[STEP_IDLE_LAUNCH] -
					 metrics[STEP_IDLE_STARTUP];
}

START_TEST(the_sweep_gives_each_step_the_parts_that_one_record_at_a_time_does)
{
	struct timeline timeline = make_timeline((unsigned)_i);
	struct step steps[STEPS] = {0};
	/* Steps begin before the first record, at starts, in records and in waits, or not at once.
	 */
	uint64_t from_ns = starts_ns[0] - US;
	for (size_t i = 0; i < STEPS; i++) {
		uint64_t until_ns = starts_ns[(i + 1) * COUNT / STEPS - 1] + i % 4 * 2 * US;
		steps[i].span = (struct time_span){from_ns, until_ns};
		from_ns = until_ns + (i % 5 ? 0 : 100 * US);
	}
	struct name_set called = {{(1U << NEW_NAME) - 1}};
	step_parts_measure(&timeline, called, steps, STEPS);
	uint64_t launch_ns = 0;
	for (size_t i = 0; i < STEPS; i++) {
		uint64_t wanted[STEP_METRIC_COUNT] = {0};
		add_plainly(&timeline, steps[i].span, wanted);
		ck_assert_mem_eq(steps[i].metrics, wanted, sizeof(wanted));
		launch_ns += wanted[STEP_IDLE_LAUNCH];
	}
	ck_assert_uint_gt(launch_ns, 0);
	timeline_release(&timeline);
}
END_TEST

/* With no second stream, all records of the sample are on another stream than the rest. */
START_TEST(the_main_stream_has_the_most_kernels_whatever_a_sample_says)
{
	struct timeline timeline = make_timeline((unsigned)_i);
	static size_t kernels[5 * 256];
	memset(kernels, 0, sizeof(kernels));
	size_t most = 0;
	for (size_t i = 0; i < COUNT; i++) {
		size_t of_stream = labels[i] & TRAIT_KERNEL ? ++kernels[streams[i]] : 0;
		most = MAX(most, of_stream);
	}
	struct main_stream stream;
	ck_assert_int_eq(main_stream_init(&stream, &timeline), 0);
	ck_assert_uint_eq(stream.count, most);
	main_stream_release(&stream);
	timeline_release(&timeline);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests,
			    the_sweep_gives_each_step_the_parts_that_one_record_at_a_time_does, 0,
			    CASES);
	tcase_add_loop_test(tests, the_main_stream_has_the_most_kernels_whatever_a_sample_says, 0,
			    CASES);
}
