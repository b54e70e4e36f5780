/* Tests the cause that each idle interval is given. */
#include "daemon/steps/idle_causes.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tests/unit/unit.h"

#define US MICROSECOND_NS
#define MS MILLISECOND_NS
#define KERNEL IDLE_ACTIVITY_KERNEL
#define FROM_HOST IDLE_ACTIVITY_COPY_FROM_HOST
#define TO_HOST IDLE_ACTIVITY_COPY_TO_HOST
/* The first record of each case ends at this time. */
#define END_NS (100 * SECOND_NS)

static const struct pair {
	enum idle_cause cause;
	enum idle_activity before;
	uint64_t bytes;
	uint64_t idle_ns;
	enum idle_activity after;
	bool first_call;
	bool same_launch;
	struct idle_host host;
} pairs[] = {
	{IDLE_INPUT, KERNEL, 0, 2 * MS, FROM_HOST, .host = {0}},
	{IDLE_UNEXPLAINED, KERNEL, 0, MS, FROM_HOST, .host = {0}},
	{IDLE_INPUT, TO_HOST, 4, 50 * MS, FROM_HOST, .host = {0}},
	{IDLE_UNEXPLAINED, TO_HOST, 1 << 24, 30 * SECOND_NS, FROM_HOST, .host = {0}},
	{IDLE_INPUT, KERNEL, 0, 50 * MS, KERNEL, .host = {.in_loader = true}},
	{IDLE_UNEXPLAINED, KERNEL, 0, 50 * MS, FROM_HOST, .host = {.launched_ns = END_NS}},
	{IDLE_STARTUP, KERNEL, 0, SECOND_NS, KERNEL, .first_call = true},
	{IDLE_UNEXPLAINED, KERNEL, 0, 3 * MS, KERNEL, .first_call = true},
	{IDLE_UNEXPLAINED, KERNEL, 0, SECOND_NS, KERNEL, .first_call = true, .same_launch = true},
	{IDLE_SYNC, TO_HOST, 4, 300 * US, KERNEL, .host = {0}},
	{IDLE_UNEXPLAINED, TO_HOST, 4, MINUTE_NS, KERNEL, .host = {0}},
	{IDLE_UNEXPLAINED, TO_HOST, 1 << 24, 300 * US, KERNEL, .host = {0}},
	{IDLE_UNEXPLAINED, TO_HOST, VALUE_UNKNOWN, 300 * US, KERNEL, .host = {0}},
	{IDLE_SYNC, KERNEL, 0, MS, KERNEL, .host = {END_NS + MS, .synchronised = true}},
	{IDLE_LAUNCH, KERNEL, 0, 5 * MS, KERNEL, .host = {.launched_ns = END_NS + 5 * MS}},
	{IDLE_UNEXPLAINED, KERNEL, 0, 5 * MS, KERNEL, .host = {.launched_ns = END_NS + MS}},
	{IDLE_UNEXPLAINED, KERNEL, 0, SECOND_NS, KERNEL,
	 .host = {.launched_ns = END_NS + SECOND_NS}},
	{IDLE_UNEXPLAINED, KERNEL, 0, 100 * US, KERNEL, .host = {0}},
};

START_TEST(an_interval_gets_the_cause_that_its_neighbours_show)
{
	const struct pair *pair = &pairs[_i];
	struct idle_tracker tracker = {0};
	struct idle_interval interval;
	struct idle_record record = {END_NS - MS, END_NS, pair->bytes, 7, pair->before, true};
	ck_assert(!idle_tracker_add(&tracker, &record, NULL, &interval));
	uint64_t start_ns = END_NS + pair->idle_ns;
	record = (struct idle_record){start_ns,      start_ns + MS,
				      VALUE_UNKNOWN, pair->same_launch ? 7 : 8,
				      pair->after,   pair->first_call};
	ck_assert(idle_tracker_add(&tracker, &record, &pair->host, &interval));
	ck_assert_uint_eq(interval.from_ns, END_NS);
	ck_assert_uint_eq(interval.to_ns, start_ns);
	ck_assert_str_eq(idle_cause_name(interval.cause), idle_cause_name(pair->cause));
}
END_TEST

/* Runs 1000 kernels with idle_ns between them, and returns how many intervals are `launch`. */
static unsigned count_launch(uint64_t idle_ns, uint32_t first_id, uint32_t id_step)
{
	struct idle_tracker tracker = {0};
	unsigned count = 0;
	for (uint32_t i = 0; i < 1000; i++) {
		uint64_t start_ns = i * (idle_ns + 10 * US);
		uint32_t id = first_id + i * id_step;
		struct idle_record record = {start_ns, start_ns + 10 * US, 0, id, KERNEL, false};
		struct idle_interval interval;
		count += idle_tracker_add(&tracker, &record, NULL, &interval) &&
			 interval.cause == IDLE_LAUNCH;
	}
	return count;
}

START_TEST(many_short_intervals_are_a_slow_host_unless_the_gpu_had_the_work)
{
	ck_assert_uint_eq(count_launch(50 * US, 1, 1), 998);
	ck_assert_uint_eq(count_launch(50 * US, 0, 0), 998);
	ck_assert_uint_eq(count_launch(2 * US, 1, 1), 0);
	ck_assert_uint_eq(count_launch(50 * US, 1, 0), 0);
	ck_assert_uint_eq(count_launch(50 * US, UINT32_MAX - 500, 2), 998 - 65);
}
END_TEST

START_TEST(a_long_record_covers_those_beside_it)
{
	struct idle_tracker tracker = {0};
	struct idle_interval interval;
	const struct idle_record records[] = {
		{0, 100, 0, 1, KERNEL, false},
		{10, 20, 4, 2, TO_HOST, false},
		{50, 60, 0, 3, KERNEL, false},
		{100, 110, 0, 4, KERNEL, false},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(records); i++)
		ck_assert(!idle_tracker_add(&tracker, &records[i], NULL, &interval));
	ck_assert_uint_eq(tracker.busy_until_ns, 110);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, an_interval_gets_the_cause_that_its_neighbours_show, 0,
			    ARRAY_LENGTH(pairs));
	tcase_add_test(tests, many_short_intervals_are_a_slow_host_unless_the_gpu_had_the_work);
	tcase_add_test(tests, a_long_record_covers_those_beside_it);
}
