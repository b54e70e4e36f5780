/* The count of losses that the program's threads keep. */
#include <pthread.h>

#include "client-lib/buffer/loss_counter.h"
#include "tests/unit/unit.h"

#define CAUSE KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL
#define THREADS 3
#define ROUNDS 100000

static struct loss_counter counter;
static struct loss_ledger taken;

static void take(void *context, struct lost_records lost)
{
	loss_ledger_add(context, lost);
}

static void add(uint64_t minute, uint64_t count)
{
	uint64_t time_ns = minute * MINUTE_NS + SECOND_NS;
	loss_counter_add(&counter, (struct lost_records){CAUSE, count, time_ns, time_ns});
}

START_TEST(losses_keep_their_minutes_or_else_a_window_around_them)
{
	add(100, 1);
	add(101, 2);
	add(100, 4);
	add(100 + LOSS_COUNTER_MINUTES, 8);
	add(101 + 2 * LOSS_COUNTER_MINUTES, UINT64_C(1) << 40);
	ck_assert(!loss_counter_is_empty(&counter));
	loss_counter_take(&counter, take, &taken);
	ck_assert(loss_counter_is_empty(&counter));
	const struct lost_records *entries = loss_ledger_entries(&taken);
	ck_assert_uint_eq(taken.count, 3);
	ck_assert_uint_eq(entries[0].first_ns / MINUTE_NS, 100);
	ck_assert_uint_eq(entries[0].count, 5);
	ck_assert_uint_eq(entries[1].count, 2);
	ck_assert_uint_eq(entries[2].count, 8 + (UINT64_C(1) << 40));
	ck_assert_uint_eq(entries[2].first_ns / MINUTE_NS, 100 + LOSS_COUNTER_MINUTES);
	ck_assert_uint_eq(entries[2].last_ns / MINUTE_NS, 101 + 2 * LOSS_COUNTER_MINUTES);
}

static atomic_int finished;

static void *add_many(void *unused)
{
	for (uint64_t i = 0; i < ROUNDS; i++)
		add(i % 40, 1);
	finished++;
	return unused;
}

START_TEST(the_total_is_exact_while_threads_count_and_one_takes)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, add_many, NULL), 0);
	while (finished < THREADS)
		loss_counter_take(&counter, take, &taken);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	loss_counter_take(&counter, take, &taken);
	uint64_t total = 0;
	for (size_t i = 0; i < taken.count; i++)
		total += loss_ledger_entries(&taken)[i].count;
	ck_assert_uint_eq(total, (uint64_t)THREADS * ROUNDS);
}

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, losses_keep_their_minutes_or_else_a_window_around_them);
	tcase_add_test(tests, the_total_is_exact_while_threads_count_and_one_takes);
}
