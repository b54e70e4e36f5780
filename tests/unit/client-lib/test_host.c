/* Ranges, metrics and the profiler object, seen through results with no daemon. */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client-lib/include/kprof_profiler.h"
#include "tests/unit/unit.h"

#define OK(call) ck_assert_int_eq(call, 0)

static struct kprof_profiler *profiler;
static struct kprof_result *result;
/* What the tracers and collectors below were asked, a letter each. */
static char calls[64];

static void set_up(void)
{
	clearenv();
	setenv("KPROF_DIR", "/dev/null/kprof", 1);
}

static void tear_down(void)
{
	kprof_result_free(result);
	kprof_profiler_free(profiler);
}

static void create(struct kprof_profiler_options options)
{
	options.size = sizeof(options);
	options.tracers = options.tracers ?: KPROF_TRACER_HOST | KPROF_TRACER_CUSTOM;
	OK(kprof_profiler_create(&options, &profiler));
}

static void start(struct kprof_profiler_options options)
{
	create(options);
	OK(kprof_profiler_prepare(profiler));
	OK(kprof_profiler_start(profiler));
}

#define CREATE(...) create((struct kprof_profiler_options){.size = 0, __VA_ARGS__})
#define START(...) start((struct kprof_profiler_options){.size = 0, __VA_ARGS__})

static struct kprof_summary summary(void)
{
	struct kprof_summary made = {.size = sizeof(made)};
	OK(kprof_result_summary(result, &made));
	return made;
}

static struct kprof_summary stop(void)
{
	kprof_result_free(result);
	OK(kprof_profiler_stop(profiler, &result));
	return summary();
}

static struct kprof_record record(uint64_t index, const char *name)
{
	struct kprof_record found = {.size = sizeof(found)};
	OK(kprof_result_record(result, index, &found));
	ck_assert_str_eq(found.name, name);
	return found;
}

static uint64_t length_ns(struct kprof_record found)
{
	return found.end_ns - found.start_ns;
}

static int kernel(const char *name, uint64_t duration_ns)
{
	uint64_t now_ns = kprof_clock_ns();
	return kprof_kernel_record(&(struct kprof_kernel){sizeof(struct kprof_kernel), 0, name,
							  now_ns, .end_ns = now_ns + duration_ns});
}

START_TEST(self_time_leaves_out_children_but_not_those_above_the_level)
{
	START(.level = 2);
	int own = kprof_category_add("lowering");
	ck_assert_int_eq(kprof_category_add("lowering"), own);
	ck_assert_int_eq(kprof_category_add("codegen"), KPROF_CATEGORY_CODEGEN);
	{
		KPROF_RANGE_SCOPE("outer", KPROF_CATEGORY_FUSE_PASS, 1);
		KPROF_RANGE_SCOPE("too fine", KPROF_CATEGORY_ORDINARY, 3);
		KPROF_RANGE_SCOPE("inner", own, 2);
		usleep(2000);
		OK(kprof_range_record(&(struct kprof_range){sizeof(struct kprof_range), own,
							    "known", .duration_ns = 1000}));
	}
	ck_assert_uint_eq(stop().records, 3);
	struct kprof_record outer = record(0, "outer");
	struct kprof_record inner = record(1, "inner");
	struct kprof_record known = record(2, "known");
	ck_assert_str_eq(outer.category, "fuse_pass");
	ck_assert_str_eq(inner.category, "lowering");
	ck_assert(outer.depth == 0 && inner.depth == 1 && known.depth == 2);
	ck_assert_uint_eq(outer.self_ns, length_ns(outer) - length_ns(inner));
	ck_assert_uint_eq(inner.self_ns, length_ns(inner) - 1000);
	ck_assert_uint_eq(known.self_ns, 1000);
	ck_assert_uint_eq(known.thread, (uint64_t)gettid());
}

static void *leave_a_range_open(void *unused)
{
	kprof_range_begin("never ended", 0, 0);
	return unused;
}

START_TEST(ranges_above_the_level_keep_their_places_among_the_others)
{
	START(.level = 1);
	/* The first round makes the frames that let later ones be only counted. */
	for (int round = 0; round < 3; round++) {
		OK(kprof_range_begin("off", KPROF_CATEGORY_ORDINARY, 9));
		OK(kprof_range_begin("off", KPROF_CATEGORY_ORDINARY, 9));
		OK(kprof_metric_add("unheard", 1));
		OK(kprof_range_begin("on", KPROF_CATEGORY_ORDINARY, 1));
		OK(kprof_range_begin("off", KPROF_CATEGORY_ORDINARY, 9));
		OK(kprof_range_end());
		OK(kprof_range_begin("inner", KPROF_CATEGORY_ORDINARY, 1));
		for (int open = 4; open > 0; open--)
			OK(kprof_range_end());
		ck_assert_int_eq(kprof_metric_add("outside", 1), -ENOENT);
	}
	ck_assert_int_eq(kprof_range_end(), -ENOENT);
	stop();
	for (uint64_t round = 0; round < 3; round++) {
		ck_assert_uint_eq(record(2 * round, "on").depth, 0);
		ck_assert_uint_eq(record(2 * round + 1, "inner").depth, 1);
	}
}
END_TEST

START_TEST(unpaired_and_refused_calls_are_counted_and_spoil_no_other_range)
{
	START();
	ck_assert_int_eq(kprof_range_end(), -ENOENT);
	ck_assert_int_eq(kprof_kernel_end(), -ENOENT);
	ck_assert_int_eq(kprof_metric_add("rows", 1), -ENOENT);
	pthread_t thread;
	OK(pthread_create(&thread, NULL, leave_a_range_open, NULL));
	pthread_join(thread, NULL);

	OK(kprof_range_begin("outer", 0, 0));
	ck_assert_int_eq(kprof_range_begin(NULL, 0, 0), -EINVAL);
	ck_assert_int_eq(kprof_range_begin("no such category", 200, 0), -EINVAL);
	for (int depth = 3; depth < 1030; depth++)
		ck_assert_int_eq(kprof_range_begin("deep", 0, 0), depth < 1024 ? 0 : -E2BIG);
	for (int depth = 0; depth < 1030; depth++)
		OK(kprof_range_end());
	struct kprof_summary span = stop();
	ck_assert_uint_eq(span.records, 1022);
	ck_assert_uint_eq(span.invalid, 3);
	ck_assert_uint_eq(span.dropped, 6);
	ck_assert_uint_gt(record(0, "outer").end_ns, record(1, "deep").end_ns);
}

static int note(char letter)
{
	calls[strlen(calls)] = letter;
	return 0;
}

static int init_device(void *context, uint32_t device)
{
	(void)context;
	note((char)(device == KPROF_DEVICE_HOST ? 'h' : '0' + device));
	return device == 3 ? -ENODEV : 0;
}

static void *read_counter(void *counter, uint32_t device)
{
	(void)device;
	KPROF_RANGE_SCOPE("the collector's own", 0, 0);
	return *(char **)counter;
}

static size_t report_counter(void *counter, void *started, struct kprof_metric *values,
			     size_t capacity)
{
	ck_assert_uint_gt(capacity, 0);
	*values = (struct kprof_metric){"ticks", (double)(*(char **)counter - (char *)started)};
	return 1;
}

START_TEST(collectors_and_own_values_go_to_nested_ranges_and_kernels)
{
	static char ticks[16];
	static char *counter = ticks;
	OK(kprof_collector_add(&(struct kprof_collector){sizeof(struct kprof_collector), 0,
							 &counter, init_device, read_counter,
							 report_counter}));
	START();
	OK(kprof_range_begin("outer", 0, 0));
	counter += 1;
	for (uint32_t device = 2; device <= 4; device++) {
		OK(kprof_kernel_begin(&(struct kprof_kernel){
			sizeof(struct kprof_kernel), .name = "k", .device = 2 + device % 2}));
		counter += device;
		OK(kprof_kernel_end());
	}
	OK(kprof_metric_add("rows", 2));
	OK(kprof_metric_add("rows", 0.5));
	OK(kprof_range_end());
	ck_assert_uint_eq(stop().records, 4);

	ck_assert_str_eq(calls, "h23");
	struct kprof_record outer = record(0, "outer");
	ck_assert_uint_eq(outer.self_ns, length_ns(outer));
	ck_assert_uint_eq(outer.metric_count, 2);
	ck_assert_str_eq(outer.metrics[0].name, "rows");
	ck_assert(outer.metrics[0].value == 2.5 && outer.metrics[1].value == 10);
	ck_assert(record(1, "k").metrics[0].value == 2 && record(3, "k").metrics[0].value == 4);
	ck_assert_uint_eq(record(2, "k").metric_count, 0);
}

START_TEST(a_record_holds_32_metrics)
{
	OK(kprof_range_begin("wide", 0, 0));
	for (int i = 0; i <= KPROF_METRICS_MAX; i++) {
		char name[16];
		snprintf(name, sizeof(name), "m%d", i);
		ck_assert_int_eq(kprof_metric_add(name, i), i < KPROF_METRICS_MAX ? 0 : -E2BIG);
	}
	OK(kprof_range_end());
}

START_TEST(a_call_out_of_order_is_an_error)
{
	struct kprof_profiler *second;
	struct kprof_profiler_options wrong = {sizeof(wrong), .skip_steps = 1};
	ck_assert_int_eq(kprof_profiler_create(&wrong, &second), -EINVAL);
	ck_assert_int_eq(kprof_profiler_start(NULL), -EINVAL);
	CREATE();
	ck_assert_int_eq(kprof_profiler_create(NULL, &second), -EBUSY);
	ck_assert_int_eq(kprof_profiler_start(profiler), -EPROTO);
	OK(kprof_profiler_prepare(profiler));
	ck_assert_int_eq(kprof_profiler_stop(profiler, &result), -EPROTO);
	OK(kprof_profiler_start(profiler));
	ck_assert_int_eq(kprof_profiler_start(profiler), -EPROTO);
	ck_assert_int_eq(kprof_profiler_prepare(profiler), -EPROTO);
	ck_assert_int_eq(kprof_profiler_step(profiler, NULL), -EPROTO);
	ck_assert_uint_eq(stop().span, 0);
	OK(kprof_profiler_start(profiler));
	OK(kprof_profiler_free(profiler));
	ck_assert_int_eq(kprof_profiler_start(profiler), -EINVAL);
	START();
	ck_assert_uint_eq(stop().span, 2);
}

START_TEST(a_result_has_exact_statistics_by_whole_or_part_and_can_be_cleared)
{
	/* The profiler was asked for by the program itself, so this does not hold for it. */
	setenv("KPROF_DISABLE", "1", 1);
	OK(kernel("gemm_small", 1));
	START(.max_records = 3);
	for (uint64_t i = 1; i <= 4; i++)
		OK(kernel("gemm_small", 10 * i) | kernel("gemm", 100 * i));
	OK(kernel("relu", 0) | kernel("backwards", -1));
	struct kprof_summary span = stop();
	OK(kernel("gemm", 1));
	ck_assert(span.kernel_count == 9 && span.kernel_total_ns == 1100 && span.kernel_names == 3);
	ck_assert(span.records == 3 && span.records_omitted == 6 && span.invalid == 1);
	ck_assert_str_eq(span.version, kprof_version());

	struct kprof_statistics found = {.size = sizeof(found)};
	OK(kprof_result_find(result, "gemm", KPROF_MATCH_WHOLE, &found));
	ck_assert(found.count == 4 && found.min_ns == 100 && found.avg_ns == 250);
	OK(kprof_result_find(result, "emm", KPROF_MATCH_PART, &found));
	ck_assert(found.names == 2 && found.count == 8 && found.min_ns == 10 &&
		  found.max_ns == 400);
	ck_assert_int_eq(kprof_result_find(result, "emm", KPROF_MATCH_WHOLE, &found), -ENOENT);
	OK(kprof_result_kernel(result, 1, &found));
	ck_assert_str_eq(found.name, "gemm_small");

	kprof_result_clear(result);
	ck_assert(summary().records == 0 && summary().kernel_total_ns == 0);
	ck_assert_int_eq(kprof_result_kernel(result, 0, &found), -ENOENT);
}

START_TEST(work_timed_by_another_clock_is_not_left_out_in_silence)
{
	START();
	OK(kprof_kernel_record(&(struct kprof_kernel){sizeof(struct kprof_kernel), 0, "since boot",
						      1000, .end_ns = 2000}));
	OK(kprof_range_begin("into the next span", 0, 0));
	struct kprof_summary span = stop();
	ck_assert(span.kernel_count == 0 && span.warning && strstr(span.warning, "kprof_clock_ns"));
	OK(kprof_profiler_start(profiler));
	OK(kprof_range_end());
	ck_assert_ptr_null(stop().warning);
}

START_TEST(cpu_utilisation_tells_work_from_sleep)
{
	START();
	usleep(100000);
	struct kprof_summary sleeping = stop();
	OK(kprof_profiler_start(profiler));
	for (clock_t until = clock() + CLOCKS_PER_SEC / 10; clock() < until;)
		continue;
	struct kprof_summary working = stop();
	double cpu_ms = working.process_cpu * (double)(working.end_ns - working.start_ns) / 1e6;
	ck_assert_double_eq_tol(cpu_ms, 100, 30);
	ck_assert_double_lt(sleeping.process_cpu, 0.2);
	ck_assert(working.system_cpu > 0 && working.system_cpu <= 1);
}

#define TRACER_CALL(name, letter)                                          \
	static int name(void *failing)                                     \
	{                                                                  \
		note(letter);                                              \
		return failing && *(char *)failing == (letter) ? -EIO : 0; \
	}
TRACER_CALL(prepare_tracer, 'p')
TRACER_CALL(start_tracer, '(')
TRACER_CALL(synchronize_tracer, 's')
TRACER_CALL(stop_tracer, ')')
TRACER_CALL(collect_tracer, 'c')

static void destroy_tracer(void *context)
{
	(void)context;
	ck_assert_int_eq(kprof_profiler_stop(profiler, NULL), -EBUSY);
	note('d');
}

static int add_tracer(void *failing, enum kprof_ownership ownership)
{
	struct kprof_tracer tracer = {
		sizeof(tracer),     0,           failing,        prepare_tracer, start_tracer,
		synchronize_tracer, stop_tracer, collect_tracer, destroy_tracer};
	return kprof_profiler_add_tracer(profiler, &tracer, ownership);
}

START_TEST(tracers_are_called_in_order_and_only_an_owned_one_is_destroyed)
{
	char failing = '(';
	CREATE();
	OK(add_tracer(NULL, KPROF_OWNED));
	OK(add_tracer(&failing, KPROF_BORROWED));
	OK(kprof_profiler_prepare(profiler));
	ck_assert_int_eq(add_tracer(NULL, KPROF_OWNED), -EPROTO);
	ck_assert_int_eq(kprof_profiler_start(profiler), -EIO);
	failing = 'c';
	OK(kprof_profiler_start(profiler));
	ck_assert_int_eq(kprof_profiler_stop(profiler, &result), -EIO);
	ck_assert(summary().warning && summary().span == 0);
	OK(kprof_profiler_free(profiler));
	ck_assert_str_eq(calls, "pp"
				"ss(()c"
				"ss(("
				"ss))cc"
				"d");
}

START_TEST(a_tracer_that_is_switched_off_is_not_heard)
{
	CREATE(.tracers = KPROF_TRACER_NVTX);
	OK(add_tracer(NULL, KPROF_BORROWED));
	OK(kprof_profiler_prepare(profiler));
	OK(kprof_profiler_start(profiler));
	OK(kprof_range_begin("host", 0, 0));
	OK(kprof_range_end());
	ck_assert_uint_eq(stop().records, 0);
	ck_assert_str_eq(calls, "");
	/* Nothing has loaded this library as NVTX's injection. */
	ck_assert_uint_eq(summary().tracers, 0);
}

START_TEST(a_schedule_opens_and_closes_spans_by_itself)
{
	static const struct {
		struct kprof_profiler_options options;
		const char *spans;
	} cases[] = {
		{{.skip_steps = 1, .warmup_steps = 1, .record_steps = 2, .repeat = 2},
		 "0:2-3 1:6-7 "},
		{{.record_steps = 5}, "0:0-4 1:5-9 2:10-11 "},
	};
	start(cases[_i].options);
	char *next = calls;
	for (uint64_t step = 0; step < 12; step++) {
		OK(kernel("step", step));
		OK((step < 11 ? kprof_profiler_step : kprof_profiler_stop)(profiler, &result));
		struct kprof_statistics steps = {.size = sizeof(steps)};
		if (kprof_result_kernel(result, 0, &steps) == 0)
			next += sprintf(next, "%u:%lu-%lu ", summary().span, steps.min_ns,
					steps.max_ns);
		kprof_result_free(result);
		result = NULL;
	}
	ck_assert_str_eq(calls, cases[_i].spans);
}

START_TEST(a_forked_child_has_no_profiler_but_can_end_its_ranges)
{
	START();
	OK(kprof_range_begin("around", 0, 0));
	pid_t child = fork();
	if (child == 0)
		_exit(kprof_range_end() != 0 || kprof_profiler_stop(profiler, NULL) != -EINVAL ||
		      kprof_profiler_create(NULL, &profiler) != 0);
	int status;
	ck_assert(waitpid(child, &status, 0) == child && status == 0);
	OK(kprof_range_end());
	ck_assert_uint_eq(stop().records, 1);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, self_time_leaves_out_children_but_not_those_above_the_level);
	tcase_add_test(tests, ranges_above_the_level_keep_their_places_among_the_others);
	tcase_add_test(tests, unpaired_and_refused_calls_are_counted_and_spoil_no_other_range);
	tcase_add_test(tests, collectors_and_own_values_go_to_nested_ranges_and_kernels);
	tcase_add_test(tests, a_record_holds_32_metrics);
	tcase_add_test(tests, a_call_out_of_order_is_an_error);
	tcase_add_test(tests, a_result_has_exact_statistics_by_whole_or_part_and_can_be_cleared);
	tcase_add_test(tests, work_timed_by_another_clock_is_not_left_out_in_silence);
	tcase_add_test(tests, cpu_utilisation_tells_work_from_sleep);
	tcase_add_test(tests, tracers_are_called_in_order_and_only_an_owned_one_is_destroyed);
	tcase_add_test(tests, a_tracer_that_is_switched_off_is_not_heard);
	tcase_add_loop_test(tests, a_schedule_opens_and_closes_spans_by_itself, 0, 2);
	tcase_add_test(tests, a_forked_child_has_no_profiler_but_can_end_its_ranges);
}
