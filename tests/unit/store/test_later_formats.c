/* Blocks and rollups as a later release may write them, and busy rollups of version 1. */
#include <errno.h>
#include <string.h>

#include "daemon/store/busy/busy_rollup.h"
#include "daemon/store/sqlite/rows.h"
#include "proto/util/hash.h"
#include "tests/unit/store/fixture.h"
#include "tests/unit/unit.h"

#define LATER_TAG 40
#define RECORDS 100

static struct cursor cursor_on(const struct buffer *buffer)
{
	return (struct cursor){.data = buffer->data, .remaining = buffer->length};
}

/* Returns the block's encoded columns and metrics. Appends its header, with LATER_TAG, to `header`.
 */
static struct cursor split_block(struct codec *codec, const struct block *block,
				 struct buffer *encoded, struct buffer *header)
{
	ck_assert_int_eq(codec_encode(codec, block, encoded), 0);
	struct cursor in = {encoded->data, encoded->length - CODEC_CHECKSUM_BYTES, false};
	struct cursor old = {.remaining = cursor_varint(&in)};
	ck_assert_int_eq(planes_decode_bytes(&codec->planes, &in, old.remaining, &old.data), 0);
	buffer_clear(header);
	for (int i = 0; i < 3; i++)
		buffer_append_varint(header, cursor_varint(&old));
	buffer_append_varint(header, cursor_varint(&old) | UINT64_C(1) << LATER_TAG);
	buffer_append(header, old.data, old.remaining);
	return in;
}

static void encode_with_later_column(const struct block *block, struct buffer *out)
{
	struct codec codec = {0};
	struct buffer encoded = {0};
	struct buffer header = {0};
	struct block without_metrics = *block;
	without_metrics.records.metric_count = 0;
	size_t column_bytes = split_block(&codec, &without_metrics, &encoded, &header).remaining;
	struct cursor body = split_block(&codec, block, &encoded, &header);

	buffer_append_varint(out, header.length);
	planes_encode_bytes(&codec.planes, header.data, header.length, out);
	buffer_append(out, body.data, column_bytes);
	const uint64_t *values = block->records.columns[COLUMN_START];
	buffer_append_varint(out, values[0]);
	planes_encode(&codec.planes, values + 1, block->records.count - 1, out);
	buffer_append(out, body.data + column_bytes, body.remaining - column_bytes);
	buffer_append(out, &(uint64_t){XXH3_64bits(out->data, out->length)}, CODEC_CHECKSUM_BYTES);
	buffer_release(&encoded);
	buffer_release(&header);
	codec_release(&codec);
}

static void send_batch(struct fixture *fixture, uint64_t number, bool goodbye, struct sums *sent)
{
	struct test_batch batch = {1, number, .count = RECORDS,
				   .start_ns = fixture->now_ns + number * SECOND_NS,
				   .goodbye = goodbye};
	ck_assert_int_eq(fixture_send(fixture, batch, sent), 0);
}

/* Gives a stored block a metric and the later column, and checks that it is read whole. */
static void rewrite_block(struct db *db, int64_t id, struct buffer *later)
{
	struct codec codec = {0};
	struct block before;
	struct block after;
	uint64_t *metric;
	ck_assert_int_eq(rows_read_block(db, &codec, id, &before), 0);
	ck_assert_int_eq(records_metric(&before.records, "cycles", &metric), 0);
	for (size_t row = 0; row < RECORDS; row++)
		metric[row] = row * row;
	encode_with_later_column(&before, later);
	DB_RUN(db, "UPDATE blocks SET data = ? WHERE id = ?", DB_BLOB(later->data, later->length),
	       DB_INT(id));

	ck_assert_int_eq(rows_read_block(db, &codec, id, &after), 0);
	ck_assert(before.skipped_columns == 0 && after.skipped_columns == 1);
	for (int column = COLUMN_SHAPE; column <= COLUMN_STREAM; column++)
		ck_assert_mem_eq(after.records.columns[column], before.records.columns[column],
				 RECORDS * sizeof(uint64_t));
	ck_assert_mem_eq(after.records.metrics[0].values, metric, RECORDS * sizeof(uint64_t));
	block_release(&before);
	block_release(&after);
	codec_release(&codec);
}

START_TEST(a_block_with_an_unknown_column_is_read_and_folded_but_not_merged)
{
	struct fixture fixture;
	struct sums sent = {0};
	fixture_make(&fixture, (struct retention){0});
	ck_assert_int_eq(fixture_open(&fixture), 0);
	for (uint64_t number = 1; number <= 4; number++)
		send_batch(&fixture, number, number == 4, &sent);
	struct db db;
	struct buffer later = {0};
	db_open(&db, fixture.path, SQLITE_OPEN_READWRITE);
	rewrite_block(&db, 2, &later);

	struct tally tally;
	ck_assert_int_eq(fixture_settle(&fixture), 0);
	ck_assert_int_eq(fixture_tally(&fixture, &tally), 0);
	ck_assert_mem_eq(&tally.blocks, &sent, sizeof(sent));
	ck_assert_mem_eq(&tally.hours, &sent, sizeof(sent));
	ck_assert_int_eq(DB_VALUE(&db, "SELECT count(*) FROM blocks"), 2);
	ck_assert_int_eq(DB_VALUE(&db, "SELECT id FROM blocks WHERE data = ?",
				  DB_BLOB(later.data, later.length)),
			 2);
	db_close(&db);
	buffer_release(&later);
	fixture_destroy(&fixture);
}
END_TEST

/* Two fields, with tags 1 and 300. No proper prefix of the first is a whole field. */
static const char tail[] = "\x01\x03xyz\xac\x02\x00";
#define TAIL_BYTES (sizeof(tail) - 1)
#define CUT_TAIL_BYTES 4

static void append_tail(struct buffer *encoded, size_t bytes)
{
	encoded->length -= sizeof(uint32_t);
	buffer_append(encoded, tail, bytes);
	ck_assert_int_eq(rollup_seal(encoded), 0);
}

START_TEST(a_rollup_s_unknown_fields_are_skipped_and_a_cut_one_is_damage)
{
	struct rollup rollup = ROLLUP_EMPTY;
	struct rollup decoded;
	struct buffer encoded = {0};
	ck_assert(rollup_add_times(&rollup, 5, 70) == 0 && rollup_add_times(&rollup, 9, 900) == 0);
	ck_assert_int_eq(rollup_encode(&rollup, 0, &encoded), 0);
	append_tail(&encoded, TAIL_BYTES);
	ck_assert_int_eq(rollup_decode(cursor_on(&encoded), 0, &decoded), 0);
	ck_assert(decoded.stats.count == 2 && decoded.stats.total_ns == 970);
	rollup_release(&decoded);

	append_tail(&encoded, CUT_TAIL_BYTES);
	ck_assert_int_eq(rollup_decode(cursor_on(&encoded), 0, &decoded), -EBADMSG);
	rollup_release(&decoded);
	rollup_release(&rollup);
	buffer_release(&encoded);
}
END_TEST

static void decode_busy(const struct buffer *encoded, struct busy_rollup *rollup)
{
	ck_assert_int_eq(busy_rollup_decode(cursor_on(encoded), 100, rollup), 0);
	ck_assert(rollup->extent.from_ns == 101 && rollup->extent.until_ns == 110);
	ck_assert(rollup->may_overcount && rollup->ns[BUSY_ANY] == 8 && rollup->overlap_count == 1);
	ck_assert(rollup->overlaps[0].source == 3 && rollup->overlaps[0].other_user);
	ck_assert_uint_eq(busy_rollup_exclusive_ns(rollup, BUSY_ANY), 6);
}

START_TEST(a_busy_rollup_is_the_same_in_version_1_and_with_unknown_fields)
{
	static const uint8_t version_1[] = {1, 9, 1, 8, 8, 0, 0, 8, 3 << 1 | 1, 2, 2, 0, 0, 2};
	struct buffer encoded = {0};
	struct busy_rollup rollup;
	buffer_append(&encoded, version_1, sizeof(version_1));
	ck_assert_int_eq(rollup_seal(&encoded), 0);
	decode_busy(&encoded, &rollup);

	ck_assert_int_eq(busy_rollup_encode(&rollup, 100, &encoded), 0);
	busy_rollup_release(&rollup);
	append_tail(&encoded, TAIL_BYTES);
	decode_busy(&encoded, &rollup);
	busy_rollup_release(&rollup);

	append_tail(&encoded, CUT_TAIL_BYTES);
	ck_assert_int_eq(busy_rollup_decode(cursor_on(&encoded), 100, &rollup), -EBADMSG);
	busy_rollup_release(&rollup);
	buffer_release(&encoded);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_block_with_an_unknown_column_is_read_and_folded_but_not_merged);
	tcase_add_test(tests, a_rollup_s_unknown_fields_are_skipped_and_a_cut_one_is_damage);
	tcase_add_test(tests, a_busy_rollup_is_the_same_in_version_1_and_with_unknown_fields);
}
