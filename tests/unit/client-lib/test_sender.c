/* Tests what the library sends in batches, and what it sends again after a reconnect. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/unit/client-lib/peer.h"
#include "tests/unit/unit.h"

#define LARGE_QUEUE_BYTES (64U << 20)

static struct peer *peer;
static struct sender *sender;

static void open_sender(const char *dir, size_t max_queued_bytes, bool blocking)
{
	uint8_t id[SOURCE_ID_BYTES] = {1};
	Kprof__Hello hello = KPROF__HELLO__INIT;
	hello.source_id = (ProtobufCBinaryData){.data = id, .len = sizeof(id)};
	struct sender_options options = {dir, max_queued_bytes, blocking, .patience_ms = 100};
	sender_free(sender);
	ck_assert_int_eq(sender_new(&options, &hello, &sender), 0);
}

static void set_up(void)
{
	peer = peer_new();
	open_sender(peer->dir, LARGE_QUEUE_BYTES, false);
}

static void tear_down(void)
{
	sender_free(sender);
	sender = NULL;
	peer_free(peer);
}

static void fill(uint64_t values[COLUMN_COUNT], uint64_t correlation)
{
	memset(values, 0xff, COLUMN_COUNT * sizeof(*values));
	values[COLUMN_START] = values[COLUMN_DURATION] = 1000;
	values[COLUMN_CORRELATION] = correlation;
}

/* The name is the number, padded to at least that length. */
static int add(Kprof__Kind kind, uint64_t number, size_t length, uint32_t registers)
{
	static char text[LIMIT_NAME_BYTES + 32];
	size_t digits = (size_t)snprintf(text, sizeof(text), "%lu", number);
	if (length > digits)
		memset(text + digits, 'x', length - digits);
	struct name name = {
		.kind = kind, .text = text, .length = length > digits ? length : digits};
	struct shape shape = shape_none;
	shape.registers = registers;
	uint64_t values[COLUMN_COUNT];
	fill(values, number + registers);
	return sender_add(sender, &name, &shape, values);
}

static void add_kernels(uint64_t count, uint64_t names)
{
	int rc = 0;
	for (uint64_t i = 0; i < count; i++)
		rc |= add(KPROF__KIND__KIND_KERNEL, i % names, 0, 0);
	ck_assert_int_eq(rc, 0);
}

/* Until the peer has read all that is queued. */
static void exchange(void)
{
	do {
		sender_reconnect_now(sender);
		ck_assert_int_eq(sender_poll(sender, 0), 0);
		peer_read(peer);
	} while (!sender_progress(sender).connected || sender_progress(sender).writing);
}

static void seal_and_exchange(enum seal seal)
{
	ck_assert_int_eq(sender_seal(sender, seal), 0);
	exchange();
}

static void acknowledge(uint64_t batch)
{
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_STORED_BATCH;
	message.stored_batch = batch;
	peer_send(peer, &message);
	ck_assert_int_eq(sender_poll(sender, 0), 0);
}

static void refuse(uint32_t code)
{
	Kprof__Error error = KPROF__ERROR__INIT;
	error.code = code;
	error.message = "not today";
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_ERROR;
	message.error = &error;
	peer_send(peer, &message);
	peer_hang_up(peer);
}

START_TEST(each_family_has_its_own_batch_and_only_the_last_asks_for_a_commit)
{
	add(KPROF__KIND__KIND_KERNEL, 1, 0, 0);
	add(KPROF__KIND__KIND_RANGE, 1, 0, 0);
	add(KPROF__KIND__KIND_MEMCPY, 1, 0, 0);
	seal_and_exchange(SEAL_FLUSH);
	ck_assert_uint_eq(peer->last_batch, 2);
	ck_assert_uint_eq(peer->records, 3);
	ck_assert_uint_eq(peer->name_count, 3);
	ck_assert_uint_eq(peer->flushes, 1);

	seal_and_exchange(SEAL_PLAIN);
	seal_and_exchange(SEAL_FLUSH);
	ck_assert_uint_eq(peer->last_batch, 2);
}

START_TEST(a_reconnect_sends_only_what_was_not_acknowledged_with_its_definitions)
{
	for (int batch = 0; batch < 3; batch++) {
		add_kernels(10, 10);
		seal_and_exchange(SEAL_PLAIN);
	}
	acknowledge(2);
	ck_assert_uint_eq(sender_unstored_records(sender), 10);
	peer_hang_up(peer);
	seal_and_exchange(SEAL_GOODBYE);
	ck_assert_uint_eq(peer->batches_read, 3 + 2);
	ck_assert_uint_eq(peer->records, 30);
	ck_assert(peer->goodbye);
}

START_TEST(records_keep_their_names_through_resets_reconnects_and_late_acknowledgements)
{
	uint64_t random = (uint64_t)_i;
	uint64_t added = 0;
	for (int round = 0; round < 40; round++) {
		for (uint64_t left = unit_random(&random) % 6000; left > 0; left--, added++) {
			uint64_t pick = unit_random(&random);
			add(pick % 7 ? KPROF__KIND__KIND_KERNEL : KPROF__KIND__KIND_RANGE,
			    pick % (_i % 2 ? 100 : 100000), pick % 997 ? 0 : 200000,
			    (uint32_t)(pick >> 54));
		}
		ck_assert_int_eq(sender_seal(sender, SEAL_PLAIN), 0);
		sender_reconnect_now(sender);
		ck_assert_int_eq(sender_poll(sender, 0), 0);
		uint64_t choice = unit_random(&random) % 4;
		peer_read(peer);
		if (choice == 0)
			peer_hang_up(peer);
		else if (choice == 1 && peer->fd >= 0)
			acknowledge(peer->last_batch - (peer->last_batch ? added % 2 : 0));
	}
	seal_and_exchange(SEAL_GOODBYE);
	ck_assert_uint_eq(peer->records, added);
	ck_assert_uint_gt(peer->resets, 0);
}

START_TEST(a_remembered_name_is_looked_up_again_after_a_reset)
{
	struct name name = {.text = "77", .length = 2};
	uint64_t values[COLUMN_COUNT];
	fill(values, 77);
	sender_add(sender, &name, &shape_none, values);
	add_kernels(LIMIT_DICTIONARY_NAMES + 1, UINT64_MAX);
	sender_add(sender, &name, &shape_none, values);
	seal_and_exchange(SEAL_PLAIN);
	ck_assert_uint_eq(peer->resets, 1);
	ck_assert_uint_eq(peer->records, LIMIT_DICTIONARY_NAMES + 3);
}

START_TEST(what_breaks_a_limit_or_has_impossible_times_is_counted)
{
	add(KPROF__KIND__KIND_KERNEL, 1, LIMIT_NAME_BYTES, 0);
	add(KPROF__KIND__KIND_KERNEL, 1, LIMIT_NAME_BYTES + 1, 0);
	struct name name = {.text = "0", .length = 1};
	uint64_t values[COLUMN_COUNT];
	fill(values, 0);
	values[COLUMN_DEVICE] = LIMIT_DEVICES;
	sender_add(sender, &name, &shape_none, values);
	values[COLUMN_DURATION] = UINT64_MAX;
	sender_add(sender, &name, &shape_none, values);
	seal_and_exchange(SEAL_PLAIN);
	ck_assert_uint_eq(peer->records, 1);
	ck_assert_uint_eq(peer->losses[KPROF__LOSS_CAUSE__LOSS_LIMIT], 2);
	ck_assert_uint_eq(peer->losses[KPROF__LOSS_CAUSE__LOSS_INVALID], 1);
}

START_TEST(a_full_queue_stops_growing_and_counts_what_it_drops)
{
	const size_t queue_bytes = 64 << 10;
	open_sender(peer->dir, queue_bytes, false);
	for (int round = 0; round < 1000; round++) {
		add_kernels(100, 100);
		sender_add_state(sender, round % 2, 1, NULL);
		sender_seal(sender, SEAL_PLAIN);
	}
	ck_assert_uint_lt(sender_progress(sender).queued_bytes, 2 * queue_bytes);
	seal_and_exchange(SEAL_GOODBYE);
	uint64_t dropped = peer->losses[KPROF__LOSS_CAUSE__LOSS_BUFFER_FULL];
	ck_assert_uint_gt(dropped, 0);
	ck_assert_uint_eq(peer->records + dropped, 100000);
	acknowledge(peer->last_batch);
	ck_assert_uint_eq(sender_progress(sender).queued_bytes, 0);
}

START_TEST(flushes_and_changes_of_state_do_not_grow_a_full_queue)
{
	open_sender("/nonexistent", 1, false);
	ck_assert_int_eq(sender_poll(sender, 0), 0);
	add_kernels(1, 1);
	sender_seal(sender, SEAL_FLUSH);
	size_t queued_bytes = sender_progress(sender).queued_bytes;
	for (uint64_t round = 0; round < 5000; round++) {
		add_kernels(1, 1);
		ck_assert_int_eq(sender_add_state(sender, round % 2, round, NULL), 0);
		ck_assert_int_eq(sender_seal(sender, SEAL_FLUSH), 0);
	}
	ck_assert_uint_eq(sender_progress(sender).queued_bytes, queued_bytes);
	ck_assert_uint_eq(sender_unstored_records(sender), 5001);
	ck_assert_uint_eq(sender_unstored_since_ns(sender), 1000);
}

START_TEST(a_goodbye_brings_more_losses_than_one_batch_holds)
{
	for (uint64_t minute = 0; minute < 3000; minute++)
		sender_add_loss(sender, KPROF__LOSS_CAUSE__LOSS_CUPTI, 2, minute * MINUTE_NS);
	seal_and_exchange(SEAL_GOODBYE);
	ck_assert(peer->goodbye);
	ck_assert_uint_ge(peer->last_batch, 3000 / LIMIT_BATCH_NOTES + 1);
	ck_assert_uint_eq(peer->losses[KPROF__LOSS_CAUSE__LOSS_CUPTI], 6000);
}

START_TEST(an_answer_follows_the_batches_of_its_order)
{
	exchange();
	Kprof__Order pause = KPROF__ORDER__INIT;
	pause.has_duration_ns = true;
	pause.duration_ns = 5;
	Kprof__NumberedOrder numbered = KPROF__NUMBERED_ORDER__INIT;
	numbered.id = 9;
	numbered.order = &pause;
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_ORDER;
	message.order = &numbered;
	peer_send(peer, &message);
	exchange();

	struct order order;
	ck_assert(sender_next_order(sender, &order));
	ck_assert_uint_eq(order.duration_ns, 5);
	add_kernels(1, 1);
	sender_seal(sender, SEAL_FLUSH);
	Kprof__OrderDone done = KPROF__ORDER_DONE__INIT;
	done.id = order.id;
	ck_assert_int_eq(sender_answer_order(sender, &done), 0);
	exchange();
	ck_assert_uint_eq(peer->answered_order, 9);
	ck_assert_uint_eq(peer->batch_before_answer, 1);
	ck_assert(!sender_next_order(sender, &order));

	/* An order of a later version is not obeyed as another. */
	pause.action = (Kprof__Action)1000;
	peer_send(peer, &message);
	exchange();
	ck_assert(!sender_next_order(sender, &order));
}

START_TEST(a_busy_daemon_is_tried_again_and_a_refusal_is_final)
{
	exchange();
	refuse(EAGAIN);
	add_kernels(1, 1);
	seal_and_exchange(SEAL_PLAIN);
	ck_assert_uint_eq(peer->records, 1);

	refuse(EPERM);
	ck_assert_int_eq(sender_wait_stored(sender), -EPERM);
	ck_assert_str_eq(sender_error(sender), "not today");
	ck_assert_int_eq(sender_poll(sender, 0), -EPERM);
}

START_TEST(an_import_sends_only_the_batches_that_the_daemon_lacks)
{
	open_sender(peer->dir, LARGE_QUEUE_BYTES, true);
	exchange();
	Kprof__Welcome stored = KPROF__WELCOME__INIT;
	stored.stored_batch = peer->last_batch = 2;
	stored.job = "first";
	Kprof__ToSource message = KPROF__TO_SOURCE__INIT;
	message.message_case = KPROF__TO_SOURCE__MESSAGE_WELCOME;
	message.welcome = &stored;
	peer_send(peer, &message);

	struct sender_welcome welcome;
	ck_assert_int_eq(sender_wait_welcome(sender, &welcome), 0);
	ck_assert_str_eq(welcome.job, "first");
	add_kernels(2 * LIMIT_BATCH_RECORDS + 5, 50);
	seal_and_exchange(SEAL_GOODBYE);
	ck_assert_uint_eq(peer->batches_read, 1);
	ck_assert_uint_eq(peer->records, 5);
	ck_assert_int_eq(sender_wait_stored(sender), -ETIMEDOUT);
	acknowledge(3);
	ck_assert_int_eq(sender_wait_stored(sender), 0);
}

START_TEST(an_import_waits_for_room_and_drops_nothing)
{
	open_sender(peer->dir, 1, true);
	add_kernels(LIMIT_BATCH_RECORDS, 50);
	ck_assert_int_eq(add(KPROF__KIND__KIND_KERNEL, 1, 0, 0), -ETIMEDOUT);
	exchange();
	ck_assert_uint_eq(peer->records, LIMIT_BATCH_RECORDS);
	ck_assert_uint_eq(sender_unstored_records(sender), LIMIT_BATCH_RECORDS);
}

START_TEST(with_no_daemon_an_import_fails_at_once_and_names_the_socket)
{
	char dir[128];
	snprintf(dir, sizeof(dir), "%s/absent", peer->dir);
	open_sender(dir, LARGE_QUEUE_BYTES, true);
	struct sender_welcome welcome;
	ck_assert_int_eq(sender_wait_welcome(sender, &welcome), -ENOENT);
	ck_assert_ptr_nonnull(strstr(sender_error(sender), "absent/ingest/ingest.sock: No such"));
}

void unit_add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, each_family_has_its_own_batch_and_only_the_last_asks_for_a_commit);
	tcase_add_test(tests,
		       a_reconnect_sends_only_what_was_not_acknowledged_with_its_definitions);
	tcase_add_loop_test(
		tests, records_keep_their_names_through_resets_reconnects_and_late_acknowledgements,
		0, 4);
	tcase_add_test(tests, a_remembered_name_is_looked_up_again_after_a_reset);
	tcase_add_test(tests, what_breaks_a_limit_or_has_impossible_times_is_counted);
	tcase_add_test(tests, a_full_queue_stops_growing_and_counts_what_it_drops);
	tcase_add_test(tests, flushes_and_changes_of_state_do_not_grow_a_full_queue);
	tcase_add_test(tests, a_goodbye_brings_more_losses_than_one_batch_holds);
	tcase_add_test(tests, an_answer_follows_the_batches_of_its_order);
	tcase_add_test(tests, a_busy_daemon_is_tried_again_and_a_refusal_is_final);
	tcase_add_test(tests, an_import_sends_only_the_batches_that_the_daemon_lacks);
	tcase_add_test(tests, an_import_waits_for_room_and_drops_nothing);
	tcase_add_test(tests, with_no_daemon_an_import_fails_at_once_and_names_the_socket);
}
