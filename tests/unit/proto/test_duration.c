/* Tests the one grammar of durations. */
#include <errno.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/duration.h"
#include "tests/unit/unit.h"

#define MAX_NS (1000 * DAY_NS)

static const struct {
	const char *text;
	uint64_t ns;
} valid[] = {
	{"0s", 0},
	{"500ms", 500 * MILLISECOND_NS},
	{"0.1s", 100 * MILLISECOND_NS},
	{"007m", 7 * MINUTE_NS},
	{"1.5h", 90 * MINUTE_NS},
	{"2w", 14 * DAY_NS},
	{"1d12h", 36 * HOUR_NS},
	{"1d 12h", 36 * HOUR_NS},
	{"1m1ms", MINUTE_NS + MILLISECOND_NS},
	{"36 \th", 36 * HOUR_NS},
	{"5.s", 5 * SECOND_NS},
	{"0.0000000001w", 60480},
	{"1000d", MAX_NS},
};

static const char *const invalid[] = {"",   "30",     "h",    ".5h",  "-1s", "+1s", "1e3s", "0x1s",
				      "6M", "1.2.3s", "1h30", "1 2h", " 1h", "1h ", "1m s", "1min"};

START_TEST(a_duration_is_a_sum_of_numbers_with_units)
{
	uint64_t duration_ns;
	ck_assert_int_eq(duration_parse(valid[_i].text, MAX_NS, &duration_ns), 0);
	ck_assert_uint_eq(duration_ns, valid[_i].ns);
}
END_TEST

START_TEST(other_text_is_refused)
{
	uint64_t duration_ns;
	ck_assert_int_eq(duration_parse(invalid[_i], MAX_NS, &duration_ns), -EINVAL);
}
END_TEST

START_TEST(too_long_a_time_does_not_wrap_around)
{
	uint64_t duration_ns;
	ck_assert_int_eq(duration_parse("1000d1ms", MAX_NS, &duration_ns), -ERANGE);
	ck_assert_int_eq(duration_parse("18446744073709551617s", MAX_NS, &duration_ns), -ERANGE);
}
END_TEST

START_TEST(seconds_have_no_unit)
{
	uint64_t duration_ns;
	ck_assert_int_eq(duration_parse_seconds("1.000000002", MAX_NS, &duration_ns), 0);
	ck_assert_uint_eq(duration_ns, SECOND_NS + 2);
	ck_assert_int_eq(duration_parse_seconds("1s", MAX_NS, &duration_ns), -EINVAL);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_duration_is_a_sum_of_numbers_with_units, 0,
			    ARRAY_LENGTH(valid));
	tcase_add_loop_test(tests, other_text_is_refused, 0, ARRAY_LENGTH(invalid));
	tcase_add_test(tests, too_long_a_time_does_not_wrap_around);
	tcase_add_test(tests, seconds_have_no_unit);
}
