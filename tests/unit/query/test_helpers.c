/* The threads that help with queries keep the jobs' order, their number and their priority. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/query/scan/helpers.h"
#include "tests/unit/unit.h"

#define JOBS 300
#define LEADERS 4

struct squaring {
	pthread_t leader;
	int leader_nice;
	unsigned limit;
	/* Preparing or finishing the job with this number fails. */
	size_t unprepared;
	size_t unfinished;
	size_t prepared;
	size_t finished;
	size_t wrong;
	size_t slots[HELPERS_MAX_SLOTS];
	int rc;
};

static atomic_uint helpers_at_work;
static atomic_uint helped_jobs;
static atomic_bool too_many_helpers;
static atomic_bool priority_kept;

static int prepare(void *context, size_t slot)
{
	struct squaring *squaring = context;
	if (squaring->prepared == squaring->unprepared)
		return -EIO;
	if (squaring->prepared == JOBS)
		return 0;
	squaring->slots[slot] = squaring->prepared++;
	return 1;
}

static void work(void *context, size_t slot)
{
	struct squaring *squaring = context;
	bool is_helper = !pthread_equal(pthread_self(), squaring->leader);
	if (is_helper && ++helpers_at_work > squaring->limit)
		too_many_helpers = true;
	/* 19 is the lowest priority that there is. */
	if (is_helper && squaring->leader_nice < 19 &&
	    getpriority(PRIO_PROCESS, 0) <= squaring->leader_nice)
		priority_kept = true;
	/* Jobs of different lengths end out of order. */
	uint64_t seed = squaring->slots[slot];
	usleep((useconds_t)(unit_random(&seed) % 200));
	squaring->slots[slot] *= squaring->slots[slot];
	helpers_at_work -= is_helper;
	helped_jobs += is_helper;
}

static int finish(void *context, size_t slot)
{
	struct squaring *squaring = context;
	size_t job = squaring->finished++;
	squaring->wrong += squaring->slots[slot] != job * job ||
			   !pthread_equal(pthread_self(), squaring->leader);
	return job == squaring->unfinished ? -ENOSPC : 0;
}

static void *lead(void *context)
{
	struct squaring *squaring = context;
	squaring->leader = pthread_self();
	squaring->leader_nice = getpriority(PRIO_PROCESS, 0);
	squaring->rc = helpers_run(
		&(struct job_series){HELPERS_MAX_SLOTS, prepare, work, finish, squaring},
		squaring->limit);
	return NULL;
}

static struct squaring with_limit(unsigned limit)
{
	return (struct squaring){.limit = limit, .unprepared = SIZE_MAX, .unfinished = SIZE_MAX};
}

START_TEST(jobs_are_finished_in_order_with_any_number_of_helpers)
{
	for (unsigned limit = 0; limit <= HELPERS_MAX; limit++) {
		struct squaring squaring = with_limit(limit);
		lead(&squaring);
		ck_assert(squaring.rc == 0 && squaring.finished == JOBS && squaring.wrong == 0);
		ck_assert_int_eq(getpriority(PRIO_PROCESS, 0), squaring.leader_nice);
	}
	ck_assert(helped_jobs > 0 && !too_many_helpers && !priority_kept);
}
END_TEST

START_TEST(an_error_ends_the_series_and_its_helpers)
{
	struct squaring early = with_limit(3);
	struct squaring late = with_limit(3);
	early.unprepared = late.unfinished = 40;
	lead(&early);
	ck_assert(early.rc == -EIO && early.finished <= 40 && helpers_at_work == 0);
	lead(&late);
	ck_assert(late.rc == -ENOSPC && late.finished == 41 && helpers_at_work == 0);
	ck_assert_uint_le(late.prepared, 41 + HELPERS_MAX_SLOTS);

	helped_jobs = 0;
	for (int attempt = 0; attempt < 100 && !helped_jobs; attempt++) {
		struct squaring next = with_limit(3);
		lead(&next);
	}
	ck_assert_uint_gt(helped_jobs, 0);
}
END_TEST

START_TEST(the_limit_holds_for_all_series_together)
{
	struct squaring squarings[LEADERS];
	pthread_t threads[LEADERS];
	for (size_t i = 0; i < LEADERS; i++) {
		squarings[i] = with_limit(2);
		ck_assert_int_eq(pthread_create(&threads[i], NULL, lead, &squarings[i]), 0);
	}
	for (size_t i = 0; i < LEADERS; i++) {
		pthread_join(threads[i], NULL);
		ck_assert(squarings[i].rc == 0 && squarings[i].finished == JOBS &&
			  squarings[i].wrong == 0);
	}
	ck_assert(!too_many_helpers);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, jobs_are_finished_in_order_with_any_number_of_helpers);
	tcase_add_test(tests, an_error_ends_the_series_and_its_helpers);
	tcase_add_test(tests, the_limit_holds_for_all_series_together);
}
