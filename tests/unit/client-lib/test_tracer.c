/* The walk over the list of tracers, with three tracers of the test's own. */
#include "client-lib/process/tracer.h"
#include "tests/unit/unit.h"

#define TRACING KPROF__TRACING_STATE__STATE_TRACING
#define PARTIAL KPROF__TRACING_STATE__STATE_PARTIAL
#define STOOD_DOWN KPROF__TRACING_STATE__STATE_STOOD_DOWN

static struct tracing_status statuses[2];
static unsigned collections[2];

static struct tracing_status first_status(void)
{
	return statuses[0];
}

static struct tracing_status second_status(void)
{
	return statuses[1];
}

static void first_collect(void)
{
	collections[0]++;
}

static void second_collect(void)
{
	collections[1]++;
}

static struct tracer bare;
static struct tracer first = {.status = first_status, .collect = first_collect};
static struct tracer second = {.status = second_status, .collect = second_collect};
struct tracer *const tracer_list[] = {&bare, &first, &second, NULL};

START_TEST(only_attached_tracers_are_called_and_a_fork_detaches_them)
{
	tracer_mark_attached(&bare);
	tracer_mark_attached(&second);
	tracers_collect(tracers_attached());
	ck_assert_uint_eq(collections[0], 0);
	ck_assert_uint_eq(collections[1], 1);
	tracer_mark_attached(&first);
	tracers_collect(tracers_attached());
	ck_assert_uint_eq(collections[0], 1);
	ck_assert_uint_eq(collections[1], 2);
	tracers_after_fork();
	ck_assert_uint_eq(tracers_attached(), 0);
}

START_TEST(a_tracer_that_has_stopped_outranks_the_newest_degraded_reason)
{
	tracer_mark_attached(&first);
	tracer_mark_attached(&second);
	tracer_set set = tracers_attached();
	statuses[0] = (struct tracing_status){TRACING, 20, NULL};
	statuses[1] = (struct tracing_status){TRACING, 10, NULL};
	ck_assert_int_eq(tracers_status(set).state, TRACING);
	ck_assert_uint_eq(tracers_status(set).since_ns, 20);

	tracer_note_degraded(&second, "older");
	tracer_note_degraded(&bare, "newer");
	ck_assert_int_eq(tracers_status(set).state, PARTIAL);
	ck_assert_str_eq(tracers_status(set).reason, "newer");
	tracer_note_degraded(&second, "newest");
	ck_assert_str_eq(tracers_status(0).reason, "newest");

	statuses[1] = (struct tracing_status){STOOD_DOWN, 15, "stopped"};
	ck_assert_int_eq(tracers_status(set).state, STOOD_DOWN);
	ck_assert_str_eq(tracers_status(set).reason, "stopped");
	ck_assert_uint_eq(tracers_status(set).since_ns, 15);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, only_attached_tracers_are_called_and_a_fork_detaches_them);
	tcase_add_test(tests, a_tracer_that_has_stopped_outranks_the_newest_degraded_reason);
}
