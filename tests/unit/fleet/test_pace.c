/* Tests when nodes insert, on a simulated clock. */
#include <errno.h>

#include "daemon/fleet/send/pace.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/hash.h"
#include "tests/unit/unit.h"

#define NODES 250
#define START_NS (3 * DAY_NS)

static struct pace node_of(uint64_t number, uint64_t fleet_nodes, uint64_t configured_ns)
{
	return (struct pace){configured_ns, XXH3_64bits(&number, sizeof(number)), START_NS,
			     .fleet_nodes = fleet_nodes};
}

/* Runs the round that is due, and returns how long the node has waited for it. */
static uint64_t run_round(struct pace *pace, int rc)
{
	uint64_t waited_ns = pace_due_ns(pace) - pace->ended_ns;
	pace_note_round(pace, rc, pace_due_ns(pace));
	return waited_ns;
}

START_TEST(the_interval_grows_with_the_fleet_unless_it_is_configured)
{
	static const uint64_t seconds_by_nodes[][2] = {{0, 60},    {179, 60},  {240, 120},
						       {250, 120}, {600, 300}, {12500, 300}};
	for (size_t i = 0; i < ARRAY_LENGTH(seconds_by_nodes); i++) {
		struct pace pace = node_of(0, seconds_by_nodes[i][0], 0);
		ck_assert_uint_eq(pace_interval_ns(&pace), seconds_by_nodes[i][1] * SECOND_NS);
		pace.configured_ns = SECOND_NS;
		ck_assert_uint_eq(pace_interval_ns(&pace), SECOND_NS);
	}
}
END_TEST

/* Each loop has so many failures first, the last of which ends at one moment for all nodes. */
static const int failures_before[] = {0, 3, 40};

START_TEST(nodes_that_start_together_or_leave_an_outage_are_spread_over_the_interval)
{
	unsigned by_tenth[10] = {0};
	for (uint64_t number = 0; number < NODES; number++) {
		struct pace pace = node_of(number, NODES, 0);
		for (int i = 0; i < failures_before[_i]; i++)
			pace_note_round(&pace, -EHOSTUNREACH, START_NS);
		uint64_t waited_ns = run_round(&pace, 0);
		ck_assert_uint_le(waited_ns, 2 * MINUTE_NS);
		by_tenth[(waited_ns - 1) * 10 / (2 * MINUTE_NS)]++;
		ck_assert_uint_eq(run_round(&pace, 0), 2 * MINUTE_NS);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(by_tenth); i++)
		ck_assert_uint_le(by_tenth[i], 2 * NODES / 10);
}
END_TEST

START_TEST(overload_doubles_the_wait_up_to_a_bound_and_success_halves_it)
{
	struct pace pace = node_of(7, NODES, 10 * SECOND_NS);
	run_round(&pace, -EBUSY);
	ck_assert_uint_eq(pace_earliest_ns(&pace), pace.ended_ns + 10 * SECOND_NS);
	static const uint64_t seconds[] = {20, 40, 80, 80, 80, 40, 20, 10, 10};
	for (size_t i = 0; i < ARRAY_LENGTH(seconds); i++)
		ck_assert_uint_eq(run_round(&pace, i < 4 ? -EBUSY : 0), seconds[i] * SECOND_NS);

	pace = node_of(7, NODES, 0);
	for (int i = 0; i < 100; i++)
		ck_assert_uint_le(run_round(&pace, -EBUSY), 12 * MINUTE_NS);
	ck_assert_uint_eq(run_round(&pace, 0), pace_longest_gap_ns(&pace));
}
END_TEST

START_TEST(a_node_waits_for_merges_but_not_for_ever)
{
	struct pace pace = node_of(7, NODES, 10 * SECOND_NS);
	run_round(&pace, 0);
	pace.server_parts = 100;
	ck_assert_uint_eq(run_round(&pace, 0), 80 * SECOND_NS);
	pace.server_parts = 99;
	ck_assert_uint_eq(run_round(&pace, 0), 10 * SECOND_NS);
}
END_TEST

START_TEST(a_small_fleet_starts_soon_and_retries_ever_more_slowly)
{
	struct pace pace = node_of(_i, 2, 0);
	ck_assert_uint_le(run_round(&pace, -EHOSTUNREACH), 2 * SECOND_NS);
	for (uint64_t seconds = 1; seconds < 1U << 30; seconds *= 2) {
		uint64_t most_ns = seconds < 60 ? seconds * SECOND_NS : MINUTE_NS;
		uint64_t waited_ns = run_round(&pace, -EHOSTUNREACH);
		ck_assert(waited_ns <= most_ns && waited_ns >= most_ns / 4 * 3);
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, the_interval_grows_with_the_fleet_unless_it_is_configured);
	tcase_add_loop_test(
		tests, nodes_that_start_together_or_leave_an_outage_are_spread_over_the_interval, 0,
		ARRAY_LENGTH(failures_before));
	tcase_add_test(tests, overload_doubles_the_wait_up_to_a_bound_and_success_halves_it);
	tcase_add_test(tests, a_node_waits_for_merges_but_not_for_ever);
	tcase_add_loop_test(tests, a_small_fleet_starts_soon_and_retries_ever_more_slowly, 0, 3);
}
