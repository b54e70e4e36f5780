/* Brief timelines give the steps that timelines of the full size give. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/steps/finder.h"
#include "daemon/steps/record_list.h"
#include "proto/util/clock.h"
#include "tests/unit/unit.h"

#define STEPS 900
#define LAYERS 100
#define KERNEL_NS (40 * MICROSECOND_NS)
#define MAX_RECORDS (1U << 19)

enum name {
	BATCH,
	CHECKPOINT,
	EMBEDDING,
	GEMM,
	NORM,
	LOSS,
	GEMM_BACKWARD,
	NORM_BACKWARD,
	ADAM,
	NAME_COUNT
};

static const unsigned traits[NAME_COUNT] = {TRAIT_FROM_HOST,
					    TRAIT_TO_HOST,
					    TRAIT_KERNEL,
					    TRAIT_KERNEL | TRAIT_MODEL,
					    TRAIT_KERNEL,
					    TRAIT_KERNEL,
					    TRAIT_KERNEL | TRAIT_MODEL | TRAIT_BACKWARD,
					    TRAIT_KERNEL | TRAIT_BACKWARD,
					    TRAIT_KERNEL | TRAIT_OPTIMIZER};

struct job {
	struct records records;
	uint64_t now_ns;
	struct record_list list;
};

static void run(struct job *job, enum name name)
{
	size_t row = job->records.count++;
	job->records.columns[COLUMN_SHAPE][row] = name;
	job->records.columns[COLUMN_START][row] = job->now_ns;
	job->records.columns[COLUMN_DURATION][row] = KERNEL_NS - 1000;
	job->records.columns[COLUMN_BYTES][row] = name == CHECKPOINT ? 1U << 30 : 4;
	job->now_ns += KERNEL_NS;
}

static void run_pass(struct job *job, bool trains)
{
	run(job, BATCH);
	run(job, EMBEDDING);
	for (int i = 0; i < 2 * LAYERS; i++)
		run(job, i % 2 ? NORM : GEMM);
	run(job, LOSS);
	for (int i = 0; trains && i < 2 * LAYERS; i++)
		run(job, i % 2 ? GEMM_BACKWARD : NORM_BACKWARD);
	if (trains)
		run(job, ADAM);
	job->now_ns += 100 * MICROSECOND_NS;
}

/* Evaluation, a checkpoint, a stall and a pause each come once, at places that the seed picks. */
static void run_job(struct job *job, uint64_t seed)
{
	*job = (struct job){.records.capacity = MAX_RECORDS, .now_ns = DAY_NS};
	records_column(&job->records, COLUMN_SHAPE);
	records_column(&job->records, COLUMN_START);
	records_column(&job->records, COLUMN_DURATION);
	records_column(&job->records, COLUMN_BYTES);
	uint64_t places[4];
	for (size_t i = 0; i < 4; i++)
		places[i] = 20 + 110 * i + unit_random(&seed) % 100;
	for (uint64_t step = 0; step < STEPS; step++) {
		run_pass(job, true);
		for (uint64_t i = step == places[0] ? unit_random(&seed) % 400 : 0; i > 0; i--)
			run_pass(job, false);
		if (step == places[1])
			run(job, CHECKPOINT);
		if (step == places[1] || step == places[2])
			job->now_ns += 2 * SECOND_NS;
		if (step == places[3])
			job->now_ns += 11 * SECOND_NS;
	}
	uint32_t labels[NAME_COUNT];
	for (unsigned name = 0; name < NAME_COUNT; name++)
		record_list_add_name(&job->list, (struct timeline_name){name + 1, traits[name]},
				     &labels[name]);
	ck_assert_int_eq(record_list_add(&job->list, &job->records, labels), 0);
	records_release(&job->records);
}

static struct timeline next_timeline(const struct record_list *list, const struct finder *finder)
{
	const struct gpu_records *all = &list->records;
	size_t first = times_find(all->starts_ns, list->count, finder->until_ns);
	struct timeline timeline = {.span = finder_next_span(finder, all->starts_ns[first]),
				    .names = list->names,
				    .name_count = list->name_count,
				    .records = {&all->starts_ns[first], &all->durations_ns[first],
						&all->correlations[first], &all->streams[first],
						&all->labels[first]}};
	size_t count = times_find(all->starts_ns, list->count, timeline.span.until_ns) - first;
	timeline.count = MIN(count, finder_max_records(finder));
	timeline.full = timeline.count < count;
	timeline.last = timeline.ended = first + timeline.count == list->count;
	if (timeline.full)
		timeline.span.until_ns = timeline.records.starts_ns[timeline.count];
	return timeline;
}

/* Returns the number of steps, and sets *briefly to how many of them brief timelines gave. */
static size_t find_steps(const struct job *job, bool may_be_brief, struct time_span *spans,
			 size_t *briefly)
{
	static struct finder finder;
	finder = (struct finder){0};
	size_t count = 0;
	*briefly = 0;
	for (struct timeline timeline = {0}; !timeline.last;) {
		finder.max_records = may_be_brief ? finder.max_records : FINDER_MAX_RECORDS;
		timeline = next_timeline(&job->list, &finder);
		bool is_brief = timeline.full && finder_is_brief(&finder);
		struct found_steps found;
		ck_assert_int_eq(finder_run(&finder, &timeline, &found), 0);
		ck_assert_uint_le(count + found.count, STEPS);
		for (size_t i = 0; i < found.count; i++)
			spans[count++] = found.items[i].span;
		*briefly += is_brief ? found.count : 0;
		free(found.items);
	}
	return count;
}

START_TEST(the_size_of_timelines_does_not_change_the_steps)
{
	struct job job;
	run_job(&job, (uint64_t)_i);
	struct time_span plain[STEPS], brief[STEPS];
	size_t briefly;
	ck_assert_uint_eq(find_steps(&job, false, plain, &briefly), STEPS - 1);
	ck_assert_uint_eq(find_steps(&job, true, brief, &briefly), STEPS - 1);
	ck_assert_uint_gt(briefly, 0);
	for (size_t i = 0; i < STEPS - 1; i++)
		ck_assert_msg(memcmp(&plain[i], &brief[i], sizeof(*plain)) == 0, "step %zu", i);
	record_list_release(&job.list);
}
END_TEST

static const size_t name_counts[] = {1025, PATTERN_MAX_NAMES};

START_TEST(a_step_may_have_thousands_of_different_kernels)
{
	const size_t names = name_counts[_i];
	const size_t steps = 30;
	struct job job = {.records.capacity = names * steps};
	static uint32_t labels[PATTERN_MAX_NAMES];
	for (size_t name = 0; name < names; name++)
		record_list_add_name(
			&job.list,
			(struct timeline_name){name + 1, traits[name + 1 < names ? GEMM : ADAM]},
			&labels[name]);
	for (size_t row = 0; row < names * steps; row = ++job.records.count) {
		records_column(&job.records, COLUMN_SHAPE)[row] = row % names;
		records_column(&job.records, COLUMN_START)[row] = DAY_NS + row * KERNEL_NS;
		records_column(&job.records, COLUMN_DURATION)[row] = KERNEL_NS / 2;
	}
	ck_assert_int_eq(record_list_add(&job.list, &job.records, labels), 0);
	struct time_span spans[STEPS];
	size_t briefly;
	ck_assert_uint_eq(find_steps(&job, true, spans, &briefly), steps - 1);
	for (size_t i = 0; i < steps - 1; i++)
		ck_assert_uint_eq(spans[i].until_ns, DAY_NS + (i + 1) * names * KERNEL_NS);
	records_release(&job.records);
	record_list_release(&job.list);
}
END_TEST

/* The launches begin at every place relative to the kernels that are sampled. */
START_TEST(the_smallest_graphs_are_found_wherever_they_begin)
{
	const size_t before = (size_t)_i, graph = 32, count = before + 2 * graph;
	struct job job = {.records.capacity = count};
	uint32_t label;
	record_list_add_name(&job.list, (struct timeline_name){1, traits[GEMM]}, &label);
	for (size_t row = 0; row < count; row = ++job.records.count) {
		records_column(&job.records, COLUMN_SHAPE)[row] = 0;
		records_column(&job.records, COLUMN_START)[row] = DAY_NS + row * KERNEL_NS;
		records_column(&job.records, COLUMN_DURATION)[row] = KERNEL_NS / 2;
		records_column(&job.records, COLUMN_CORRELATION)[row] =
			row < before ? row + 1 : 100 + (row - before) / graph;
	}
	ck_assert_int_eq(record_list_add(&job.list, &job.records, &label), 0);
	struct time_span spans[STEPS];
	size_t briefly;
	ck_assert_uint_eq(find_steps(&job, true, spans, &briefly), 1);
	ck_assert_uint_eq(spans[0].from_ns, DAY_NS + before * KERNEL_NS);
	ck_assert_uint_eq(spans[0].until_ns, DAY_NS + (before + graph) * KERNEL_NS);
	records_release(&job.records);
	record_list_release(&job.list);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_step_may_have_thousands_of_different_kernels, 0, 2);
	tcase_add_loop_test(tests, the_smallest_graphs_are_found_wherever_they_begin, 0, 17);
	tcase_add_loop_test(tests, the_size_of_timelines_does_not_change_the_steps, 0,
			    unit_is_quick() ? 3 : 30);
}
