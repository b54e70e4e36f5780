/* Tests the importer's sort on disk against qsort. */
#include <errno.h>
#include <stdlib.h>

#include "proto/util/array.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/import/spool/sorter.h"

#define RUN_ITEMS 64

/* Around the counts at which a run is spilled, and at which another pass is needed. */
static const size_t counts[] = {0, 1, 64, 65, 128, 4096, 4097, 64 * 4096 + 7};

static int compare(const void *first, const void *second)
{
	const uint64_t *a = first;
	const uint64_t *b = second;
	return (*a > *b) - (*a < *b);
}

START_TEST(any_number_of_items_comes_out_as_from_qsort)
{
	size_t count = counts[_i];
	uint64_t *items = calloc(count + 1, sizeof(*items));
	struct sorter *sorter = sorter_new(sizeof(*items), RUN_ITEMS, compare);
	uint64_t seed = count;
	int failures = 0;
	for (size_t i = 0; i < count; i++) {
		items[i] = unit_random(&seed) % count;
		failures += sorter_add(sorter, &items[i]) != 0;
	}
	qsort(items, count, sizeof(*items), compare);

	uint64_t item;
	for (size_t i = 0; i < count; i++)
		failures += sorter_next(sorter, &item) != 1 || item != items[i];
	ck_assert_int_eq(failures, 0);
	ck_assert_int_eq(sorter_next(sorter, &item), 0);
	sorter_free(sorter);
	free(items);
}
END_TEST

START_TEST(a_folder_that_takes_no_file_is_an_error)
{
	setenv("TMPDIR", "/dev/null", 1);
	struct sorter *sorter = sorter_new(sizeof(uint64_t), RUN_ITEMS, compare);
	int rc = 0;
	for (uint64_t item = 0; rc == 0 && item < 1000000; item++)
		rc = sorter_add(sorter, &item);
	unsetenv("TMPDIR");
	ck_assert_int_eq(rc, -ENOTDIR);
	sorter_free(sorter);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, any_number_of_items_comes_out_as_from_qsort, 0,
			    ARRAY_LENGTH(counts));
	tcase_add_test(tests, a_folder_that_takes_no_file_is_an_error);
}
