/* The fold from memory, whose statistics wait, against the fold that reads every block at once. */
#include "daemon/store/format/rollup.h"
#include "daemon/store/write/internal.h"
#include "proto/util/hash.h"
#include "tests/unit/store/faults.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define SOURCES 3

/* A store, and what its observer has been told. */
struct node {
	struct fixture fixture;
	struct store_observer observer;
	struct told {
		struct sums kernels;
		uint64_t busy_ns;
	} pending, told;
	struct sums sent;
};

static void on_begin(void *context)
{
	struct node *node = context;
	node->pending = node->told;
}

static void on_records(void *context, bool imported, uint64_t stored, const uint64_t *losses)
{
	(void)context, (void)imported, (void)stored, (void)losses;
}

static void on_kernel(void *context, struct place place, uint64_t id, const char *name,
		      enum kernel_class class, struct kernel_totals totals)
{
	(void)place, (void)id, (void)name, (void)class;
	struct node *node = context;
	node->pending.kernels.count += totals.launches;
	node->pending.kernels.total_ns += totals.ns;
}

static void on_busy(void *context, struct place place, uint64_t ns)
{
	(void)place;
	struct node *node = context;
	node->pending.busy_ns += ns;
}

static void on_commit(void *context, uint64_t now_ns)
{
	(void)now_ns;
	struct node *node = context;
	node->told = node->pending;
}

static void restart(struct node *node)
{
	fixture_close(&node->fixture);
	ck_assert_int_eq(fixture_open(&node->fixture), 0);
	store_observe(node->fixture.store, &node->observer);
}

static void node_make(struct node *node, struct retention retention)
{
	*node = (struct node){.observer = {.begin = on_begin,
					   .records = on_records,
					   .kernel = on_kernel,
					   .busy = on_busy,
					   .commit = on_commit,
					   .context = node}};
	fixture_make(&node->fixture, retention);
	restart(node);
}

static int fold_when_due(struct node *node)
{
	int rc;
	while ((rc = store_fold_when_due(node->fixture.store, fixture_time(&node->fixture))) > 0)
		continue;
	return rc;
}

static int64_t value_of(struct node *node, const char *sql)
{
	return DB_VALUE(&node->fixture.store->db, sql);
}

static bool statistics_wait(struct node *node)
{
	return value_of(node, "SELECT busy_block > folded_block FROM meta");
}

/* Its records fall into 187 minutes, which makes 1,500 rollups. */
static struct test_batch wide_batch(uint32_t source, uint64_t number)
{
	return (struct test_batch){source, number, .count = 1600, .start_ns = FIXTURE_EPOCH_NS,
				   .step_ns = 7 * SECOND_NS};
}

static void check_tally(struct node *node)
{
	struct tally tally;
	ck_assert_int_eq(fixture_tally(&node->fixture, &tally), 0);
	ck_assert_mem_eq(&tally.minutes, &node->sent, sizeof(node->sent));
	ck_assert_mem_eq(&tally.hours, &node->sent, sizeof(node->sent));
}

START_TEST(many_rollups_wait_for_a_minute_but_busy_time_and_the_observer_do_not)
{
	struct node node;
	node_make(&node, (struct retention){0});
	ck_assert_int_eq(fixture_send(&node.fixture, wide_batch(1, 1), &node.sent), 0);
	for (int seconds = 5; seconds < 60; seconds += 5) {
		node.fixture.now_ns += 5 * SECOND_NS;
		ck_assert_int_eq(fold_when_due(&node), 0);
		ck_assert_int_eq(value_of(&node, "SELECT count(*) FROM rollups"), 0);
		ck_assert_mem_eq(&node.told.kernels, &node.sent, sizeof(node.sent));
		ck_assert_uint_eq(node.told.busy_ns, node.sent.total_ns);
	}
	check_tally(&node);
	node.fixture.now_ns += 5 * SECOND_NS;
	ck_assert_int_eq(fold_when_due(&node), 0);
	ck_assert(!statistics_wait(&node));
	ck_assert_mem_eq(&node.told.kernels, &node.sent, sizeof(node.sent));
	check_tally(&node);
	fixture_destroy(&node.fixture);
}
END_TEST

START_TEST(few_rollups_do_not_wait_and_many_no_longer_than_records_are_kept)
{
	struct node node;
	node_make(&node, (struct retention){.records_ns = 10 * SECOND_NS});
	struct test_batch narrow = {1, 1, .count = 100, .start_ns = FIXTURE_EPOCH_NS};
	ck_assert_int_eq(fixture_send(&node.fixture, narrow, &node.sent), 0);
	ck_assert_int_eq(fold_when_due(&node), 0);
	ck_assert(!statistics_wait(&node));

	ck_assert_int_eq(fixture_send(&node.fixture, wide_batch(1, 2), &node.sent), 0);
	ck_assert_int_eq(fold_when_due(&node), 0);
	ck_assert(statistics_wait(&node));
	node.fixture.now_ns += 10 * SECOND_NS;
	ck_assert_int_eq(fold_when_due(&node), 0);
	ck_assert(!statistics_wait(&node));
	fixture_destroy(&node.fixture);
}
END_TEST

START_TEST(a_block_that_was_just_stored_is_not_read_again)
{
	struct node node;
	node_make(&node, (struct retention){0});
	ck_assert_int_eq(fixture_send(&node.fixture, wide_batch(1, 1), &node.sent), 0);
	ck_assert_int_eq(DB_RUN(&node.fixture.store->db, "UPDATE blocks SET data = X'00'"), 0);
	ck_assert_int_eq(fixture_settle(&node.fixture), 0);
	ck_assert_int_eq(value_of(&node, "SELECT sum(records) FROM periods WHERE hourly"), 1600);
	fixture_destroy(&node.fixture);
}
END_TEST

START_TEST(a_full_store_deletes_no_busy_time_whose_statistics_wait)
{
	struct node node;
	node_make(&node, (struct retention){0});
	ck_assert_int_eq(fixture_send(&node.fixture, wide_batch(1, 1), &node.sent), 0);
	ck_assert_int_eq(fold_when_due(&node), 0);
	ck_assert(statistics_wait(&node));

	struct store *store = node.fixture.store;
	ck_assert_int_eq(store_begin(store, fixture_time(&node.fixture)), 0);
	/* Hours go before blocks only if they take far more room, as those of many names do. */
	DB_RUN(&store->db, "UPDATE periods SET bytes = bytes + 1000000 WHERE hourly");
	while (value_of(&node, "SELECT count(*) FROM periods WHERE hourly") == 4)
		ck_assert(eviction_step(store));
	ck_assert_int_eq(store_commit(store), 0);
	ck_assert_int_eq(fixture_settle(&node.fixture), 0);
	ck_assert_int_eq(value_of(&node, "SELECT count(*) FROM periods WHERE hourly AND records"),
			 value_of(&node, "SELECT count(*) FROM periods JOIN busy ON period = id"
					 " WHERE hourly"));
	fixture_destroy(&node.fixture);
}
END_TEST

/* Hashes all rollups and busy rollups. The spread is left out, as its rounding depends on order. */
static uint64_t digest(struct node *node)
{
	struct db *db = &node->fixture.store->db;
	sqlite3_stmt *query = DB_QUERY(
		db,
		"SELECT start_ns, data, printf('%d %d %d %d %d %d %s', source, p.hourly, start_ns,"
		" first_ns, last_ns, records, n.name) AS key, 1 FROM periods AS p"
		" JOIN rollups AS r ON period = p.id JOIN names AS n ON n.id = r.name UNION ALL"
		" SELECT 0, data, printf('%d %d %d', source, hourly, start_ns), 0 FROM periods"
		" JOIN busy ON period = id ORDER BY key");
	uint64_t hash = 0;
	struct buffer encoded = {0};
	while (db_row(db, query)) {
		struct cursor data = db_blob(db, query, 1);
		if (sqlite3_column_int(query, 3)) {
			struct rollup rollup;
			ck_assert_int_eq(rollup_decode(data, db_unsigned(query, 0), &rollup), 0);
			rollup.stats.m2 = 0;
			rollup_encode(&rollup, db_unsigned(query, 0), &encoded);
			data = (struct cursor){.data = encoded.data, .remaining = encoded.length};
			rollup_release(&rollup);
		}
		const char *key = db_text(db, query, 2);
		hash = XXH3_64bits_withSeed(key, strlen(key), hash);
		hash = XXH3_64bits_withSeed(data.data, data.remaining, hash);
	}
	buffer_release(&encoded);
	ck_assert_int_eq(db->failure.code, 0);
	ck_assert_uint_ne(hash, 0);
	return hash;
}

static void fold_as_another_daemon(struct node *node)
{
	struct node other = {.fixture = node->fixture};
	ck_assert_int_eq(fixture_open(&other.fixture), 0);
	store_observe(other.fixture.store, &node->observer);
	ck_assert_int_eq(fold_when_due(&other), 0);
	ck_assert_int_eq(DB_RUN(&other.fixture.store->db, "UPDATE meta SET change = change + 1"),
			 0);
	store_free(other.fixture.store);
}

/* Sends the batch and folds, with one of the things that can happen meanwhile. */
static void send_with_mishap(struct node *node, struct test_batch batch, uint64_t *seed)
{
	uint64_t mishap = unit_random(seed) % 8;
	if (mishap < 2)
		faults_arm(mishap ? FAULT_WRITE : FAULT_ALLOCATION,
			   (long)(1 + unit_random(seed) % (mishap ? 100 : 6000)), false);
	if (fixture_send(&node->fixture, batch, &node->sent) < 0)
		ck_assert_int_eq(fixture_send(&node->fixture, batch, &node->sent), 0);
	if (mishap == 2)
		restart(node);
	if (mishap == 3)
		fold_as_another_daemon(node);
	node->fixture.now_ns += 5 * SECOND_NS;
	if (mishap != 4 && fold_when_due(node) < 0)
		ck_assert_int_eq(fold_when_due(node), 0);
	faults_disarm();
}

START_TEST(whatever_happens_the_rollups_are_those_of_the_stored_blocks)
{
	struct node fast, plain;
	node_make(&fast, (struct retention){0});
	node_make(&plain, (struct retention){0});
	uint64_t seed = (uint64_t)_i;
	int waits = 0;
	for (uint32_t turn = 0; turn < 8 * SOURCES; turn++) {
		/* A source's batches overlap each other, and come in no order of time. */
		struct test_batch batch = wide_batch(1 + turn % SOURCES, 1 + turn / SOURCES);
		batch.start_ns += unit_random(&seed) % 3 * 50 * MICROSECOND_NS;
		batch.count = turn % 4 ? 1 + unit_random(&seed) % 500 : batch.count;
		batch.kind = turn % 5 == 4 ? KPROF__KIND__KIND_RANGE : KPROF__KIND__KIND_KERNEL;
		send_with_mishap(&fast, batch, &seed);
		waits += statistics_wait(&fast);
		if (turn % 6 == 0)
			check_tally(&fast);
		ck_assert_int_eq(fixture_send(&plain.fixture, batch, &plain.sent), 0);
	}
	ck_assert_int_gt(waits, 0);
	restart(&plain);
	ck_assert_int_eq(fixture_settle(&plain.fixture), 0);
	ck_assert_int_eq(fixture_settle(&fast.fixture), 0);
	ck_assert_uint_eq(digest(&fast), digest(&plain));
	ck_assert_uint_gt(plain.told.busy_ns, 0);
	ck_assert_mem_eq(&fast.told, &plain.told, sizeof(plain.told));
	fixture_destroy(&fast.fixture);
	fixture_destroy(&plain.fixture);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, many_rollups_wait_for_a_minute_but_busy_time_and_the_observer_do_not);
	tcase_add_test(tests, few_rollups_do_not_wait_and_many_no_longer_than_records_are_kept);
	tcase_add_test(tests, a_block_that_was_just_stored_is_not_read_again);
	tcase_add_test(tests, a_full_store_deletes_no_busy_time_whose_statistics_wait);
	tcase_add_loop_test(tests, whatever_happens_the_rollups_are_those_of_the_stored_blocks, 0,
			    unit_is_quick() ? 2 : 6);
}
