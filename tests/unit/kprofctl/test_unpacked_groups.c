/* Tests that packed groups become messages, and that malformed ones are refused. */
#include <errno.h>
#include <string.h>

#include "proto/model/stats.h"
#include "proto/wire/packed_groups.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/client/unpacked_groups.h"

struct row {
	struct packed_group group;
	struct packed_metric metrics[2];
};

static const struct row good = {{0, 1, 4, 4000, 900, 1100, 2.5, 77}, {{0, 0}, {3, 0.5}}};
static Kprof__Kernel kernel = KPROF__KERNEL__INIT;

/* The reply lacks the last `cut` numbers of the row. */
static int unpack(struct row row, size_t cut, struct unpacked_groups *groups)
{
	Kprof__QueryRequest query = KPROF__QUERY_REQUEST__INIT;
	query.n_metrics = 2;
	query.metrics = (char *[]){"absent", "loss"};
	Kprof__Group work = KPROF__GROUP__INIT, other = KPROF__GROUP__INIT;
	work.kernel = &kernel;
	work.has_hour_ns = other.has_rank = true;
	work.hour_ns = 5;
	other.rank = 6;
	uint64_t numbers[sizeof(row) / sizeof(uint64_t)];
	memcpy(numbers, &row, sizeof(row));
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_group_keys = 2;
	reply.group_keys = (Kprof__Group *[]){&work, &other};
	reply.n_packed_groups = sizeof(row) / sizeof(uint64_t) - cut;
	reply.packed_groups = numbers;
	return unpacked_groups_make(&query, (Kprof__Reply *[]){&reply}, 1, groups);
}

START_TEST(a_group_has_both_sets_of_keys_and_only_its_own_metrics)
{
	struct unpacked_groups groups;
	ck_assert_int_eq(unpack(good, 0, &groups), 0);
	ck_assert_uint_eq(groups.count, 1);
	const Kprof__Group *group = groups.list[0];
	ck_assert(group->kernel == &kernel && group->has_hour_ns && !group->has_minute_ns);
	ck_assert(group->hour_ns == 5 && group->rank == 6 && group->last_start_ns == 77);
	struct stats stats;
	ck_assert_int_eq(stats_from_message(group->statistics, &stats), 0);
	ck_assert(stats.count == 4 && stats.total_ns == 4000 && stats.m2 == 2.5);
	ck_assert(stats.min_ns == 900 && stats.max_ns == 1100);
	ck_assert_uint_eq(stats.metric_count, 1);
	ck_assert_str_eq(stats.metrics->name, "loss");
	ck_assert(stats.metrics->count == 3 && stats.metrics->sum == 0.5);
	stats_release(&stats);
	unpacked_groups_release(&groups);
}
END_TEST

START_TEST(a_group_that_is_cut_off_empty_or_has_unknown_keys_is_refused)
{
	struct row row = good;
	row.group.work_keys = _i == 0 ? 2 : 0;
	row.group.other_keys = _i == 1 ? UINT64_MAX : 1;
	row.group.count = _i == 2 ? 0 : 4;
	struct unpacked_groups groups;
	ck_assert_int_eq(unpack(row, _i == 3, &groups), -EBADMSG);
	unpacked_groups_release(&groups);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_group_has_both_sets_of_keys_and_only_its_own_metrics);
	tcase_add_loop_test(tests, a_group_that_is_cut_off_empty_or_has_unknown_keys_is_refused, 0,
			    4);
}
