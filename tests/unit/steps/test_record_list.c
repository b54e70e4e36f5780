/* Compares the list's sorting and dropping with the plain way, on records in awkward orders. */
#include <stdlib.h>

#include "daemon/steps/record_list.h"
#include "proto/util/array.h"
#include "tests/unit/unit.h"

#define COUNT 5000
#define NAMES 3

/* A record arrives up to this many places late. The last case has no order at all. */
static const size_t delays[] = {1, 4, 33, 200, 100 * COUNT};

struct arrival {
	uint64_t turn;
	struct gpu_record record;
};

static int compare_numbers(const uint64_t *a, const uint64_t *b, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (a[i] != b[i])
			return a[i] < b[i] ? -1 : 1;
	return 0;
}

static int compare_turns(const void *left, const void *right)
{
	return compare_numbers(left, right, 1);
}

/* The names' hashes rise with their numbers. */
static int compare_records(const void *left, const void *right)
{
	const struct gpu_record *a = left;
	const struct gpu_record *b = right;
#define KEY(r)                                                                                   \
	(uint64_t[])                                                                             \
	{                                                                                        \
		(r)->start_ns, (r)->correlation, (r)->end_ns, (r)->stream, (r)->name, (r)->bytes \
	}
	return compare_numbers(KEY(a), KEY(b), 6);
}

static void add_block(struct record_list *list, const struct arrival *arrivals, size_t count,
		      const uint32_t *labels)
{
	struct records block = {.count = count, .capacity = count};
	for (size_t row = 0; row < count; row++) {
		const struct gpu_record *record = &arrivals[row].record;
		records_column(&block, COLUMN_SHAPE)[row] = record->name;
		records_column(&block, COLUMN_START)[row] = record->start_ns;
		records_column(&block, COLUMN_DURATION)[row] = record->end_ns - record->start_ns;
		records_column(&block, COLUMN_STREAM)[row] = record->stream;
		if (record->correlation != VALUE_UNKNOWN)
			records_column(&block, COLUMN_CORRELATION)[row] = record->correlation;
		if (record->bytes != VALUE_UNKNOWN)
			records_column(&block, COLUMN_BYTES)[row] = record->bytes;
	}
	ck_assert_int_eq(record_list_add(list, &block, labels), 0);
	records_release(&block);
}

static void check_records(const struct record_list *list, const struct gpu_record *wanted,
			  size_t count)
{
	size_t wrong = 0;
	for (size_t i = 0; i < count && i < list->count; i++) {
		struct gpu_record record = gpu_record_at(&list->records, i);
		wrong += compare_records(&record, &wanted[i]) != 0;
	}
	ck_assert_uint_eq(list->count, count);
	ck_assert_uint_eq(wrong, 0);
}

START_TEST(the_order_of_arrival_does_not_matter)
{
	static struct arrival arrivals[COUNT];
	static struct gpu_record sorted[COUNT];
	uint64_t seed = (uint64_t)_i;
	for (size_t i = 0; i < COUNT; i++) {
		/* In every other stretch, starts are often equal. */
		uint64_t start_ns = 10 * (i / 500 % 2 ? i - i % 4 : i);
		uint32_t name = unit_random(&seed) % NAMES;
		sorted[i] = (struct gpu_record){
			.start_ns = start_ns,
			.end_ns = start_ns + (i % 97 ? unit_random(&seed) % 3 : 20000),
			.correlation = unit_random(&seed) % 2 ? 1 : VALUE_UNKNOWN,
			.bytes = name == 0 ? unit_random(&seed) % 3 - 1 : VALUE_UNKNOWN,
			.stream = unit_random(&seed) % 2,
			.name = name};
		sorted[i].stream = name == 0 ? gpu_size_number(sorted[i].bytes) : sorted[i].stream;
		arrivals[i] = (struct arrival){i + unit_random(&seed) % delays[_i], sorted[i]};
	}
	qsort(arrivals, COUNT, sizeof(*arrivals), compare_turns);
	qsort(sorted, COUNT, sizeof(*sorted), compare_records);

	struct record_list list = {0};
	uint32_t labels[NAMES];
	for (size_t i = 0; i < NAMES; i++) {
		struct timeline_name name = {i, i == 0 ? TRAIT_TO_HOST : TRAIT_KERNEL};
		ck_assert_int_eq(record_list_add_name(&list, name, &labels[i]), 0);
	}
	for (size_t first = 0, count; first < COUNT; first += count) {
		count = 1 + unit_random(&seed) % (COUNT - first) % 300;
		add_block(&list, &arrivals[first], count, labels);
		if (unit_random(&seed) % 8 == 0)
			ck_assert_int_eq(record_list_sort(&list), 0);
	}
	ck_assert_int_eq(record_list_sort(&list), 0);
	check_records(&list, sorted, COUNT);

	const uint64_t time_ns = 30001;
	size_t kept = 0;
	size_t running = 0;
	for (size_t i = 0; i < COUNT; i++) {
		running += sorted[i].start_ns < time_ns && sorted[i].end_ns >= time_ns;
		if (sorted[i].end_ns >= time_ns)
			sorted[kept++] = sorted[i];
	}
	ck_assert_uint_gt(running, 10);
	ck_assert_uint_eq(record_list_drop_before(&list, time_ns, COUNT), running);
	check_records(&list, sorted, kept);
	struct record_list emptied;
	size_t used = list.used;
	record_list_shrink(&list, &emptied);
	ck_assert_uint_eq(list.used, kept);
	ck_assert(emptied.count == 0 && emptied.used == used && emptied.capacity >= used);
	memset(emptied.records.starts_ns, 0, used * sizeof(uint64_t));
	record_list_release(&emptied);
	check_records(&list, sorted, kept);
	ck_assert_uint_eq(record_list_drop_before(&list, time_ns, 10), 10);
	ck_assert_uint_eq(list.count, kept - running + 10);
	record_list_release(&list);
}
END_TEST

START_TEST(a_size_is_held_exactly_or_to_the_kib)
{
	const uint64_t exact[] = {0, LARGE_SIZE_BYTES - 1, LARGE_SIZE_BYTES, UINT64_C(80) << 30,
				  VALUE_UNKNOWN};
	for (size_t i = 0; i < ARRAY_LENGTH(exact); i++)
		ck_assert_uint_eq(gpu_size_bytes(gpu_size_number(exact[i])), exact[i]);
	ck_assert_uint_eq(gpu_size_bytes(gpu_size_number(UINT32_MAX)), UINT32_MAX - 1023);
	ck_assert_uint_eq(gpu_size_bytes(gpu_size_number(UINT64_C(1) << 41)), VALUE_UNKNOWN);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_test(tests, a_size_is_held_exactly_or_to_the_kib);
	tcase_add_loop_test(tests, the_order_of_arrival_does_not_matter, 0, ARRAY_LENGTH(delays));
}
