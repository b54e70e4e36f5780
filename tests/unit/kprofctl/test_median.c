/* Tests the median that stragglers selects against that of a sorted array. */
#include <math.h>
#include <stdlib.h>

#include "tests/unit/unit.h"
#include "tools/kprofctl/analysis/stragglers/measures/members.h"

#define MOST_VALUES 70

static int compare_values(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* The loop's index says how many different values there are, so most rounds have ties. */
START_TEST(the_median_is_the_lower_middle_of_the_finite_values)
{
	unsigned seed = (unsigned)_i;
	for (size_t count = 0; count <= MOST_VALUES; count++) {
		double values[MOST_VALUES], finite[MOST_VALUES];
		size_t kept = 0;
		for (size_t i = 0; i < count; i++) {
			values[i] = rand_r(&seed) % (1 << _i) - 3;
			if (rand_r(&seed) % 8)
				finite[kept++] = values[i];
			else
				values[i] = i % 2 ? NAN : -INFINITY;
		}
		qsort(finite, kept, sizeof(*finite), compare_values);
		double median = members_median(values, count);
		ck_assert(kept ? median == finite[(kept - 1) / 2] : isnan(median));
	}
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, the_median_is_the_lower_middle_of_the_finite_values, 0, 10);
}
