/* Tests that decimal microseconds become exact nanoseconds. */
#include <errno.h>
#include <string.h>

#include "proto/util/array.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/import/json/decimal.h"

static const struct {
	const char *microseconds;
	int rc;
	int64_t ns;
} cases[] = {
	{"0", 0, 0},
	{"-0.0", 0, 0},
	{"7", 0, 7000},
	{"7.", 0, 7000},
	{"12.5", 0, 12500},
	{"4458676848001.474", 0, 4458676848001474},
	{"1.0015", 0, 1002},
	{".5", -EINVAL, 0},
	{"1.2.3", -EINVAL, 0},
	{"9223372036854776.0", -ERANGE, 0},
	{"-1.5", 0, -1500},
	{"1712195495519689.047", 0, 1712195495519689047},
	{"1.712195495519689047e15", 0, 1712195495519689047},
	{"1712195495519689047E-3", 0, 1712195495519689047},
	{"1e+3", 0, 1000000},
	{"0.0004999", 0, 0},
	{"0.0005", 0, 1},
	{"5e-4", 0, 1},
	{"5e-5", 0, 0},
	{"2.0799999999999996", 0, 2080},
	{"0.000000000000000000000000000001e30", 0, 1000},
	{"0e99999999999999999999", 0, 0},
	{"1e-99999999999999999999", 0, 0},
	{"9223372036854775.807", 0, INT64_MAX},
	{"9223372036854775.8075", -ERANGE, 0},
	{"9223372036854776", -ERANGE, 0},
	{"1e999", -ERANGE, 0},
	{"", -EINVAL, 0},
	{"-", -EINVAL, 0},
	{"1e", -EINVAL, 0},
	{"1,5", -EINVAL, 0},
	{"12us", -EINVAL, 0},
};

START_TEST(microseconds_become_exact_nanoseconds)
{
	int64_t ns = 0;
	const char *text = cases[_i].microseconds;
	ck_assert_int_eq(decimal_parse(text, strlen(text), 3, &ns), cases[_i].rc);
	if (cases[_i].rc == 0)
		ck_assert_int_eq(ns, cases[_i].ns);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, microseconds_become_exact_nanoseconds, 0, ARRAY_LENGTH(cases));
}
