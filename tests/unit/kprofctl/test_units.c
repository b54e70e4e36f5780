/* Tests how durations, sizes and times are written for people. */
#include <stdlib.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/output/units.h"

static const struct {
	struct short_text (*format)(uint64_t value);
	uint64_t value;
	const char *expected;
} cases[] = {
	{units_count, 0, "0"},
	{units_count, 999, "999"},
	{units_count, 1000, "1,000"},
	{units_count, UINT64_MAX, "18,446,744,073,709,551,615"},
	{units_duration, 0, "0ns"},
	{units_duration, 999, "999ns"},
	{units_duration, 1000, "1.00us"},
	{units_duration, 9996, "10.0us"},
	{units_duration, 99960, "100us"},
	{units_duration, 999499, "999us"},
	{units_duration, 999500, "1.00ms"},
	{units_duration, 187 * SECOND_NS, "187s"},
	{units_duration, 999600 * MILLISECOND_NS, "16m40s"},
	{units_duration, 2 * HOUR_NS - SECOND_NS, "2h00m"},
	{units_duration, UINT64_MAX, "5124095h35m"},
	{units_bytes, 512, "512B"},
	{units_bytes, 49152, "48.0KiB"},
	{units_bytes, UINT64_C(3) << 29, "1.50GiB"},
	{units_bytes, UINT64_MAX, "16.0EiB"},
	{units_rfc3339, 0, "1970-01-01T00:00:00.000000000Z"},
	{units_rfc3339, UINT64_C(1772334720000000001), "2026-03-01T03:12:00.000000001Z"},
};

START_TEST(numbers_read_well_at_the_edges_of_units)
{
	struct short_text spelled = cases[_i].format(cases[_i].value);
	ck_assert_str_eq(spelled.text, cases[_i].expected);
}
END_TEST

static const struct {
	struct short_text (*format)(double value);
	double value;
	const char *expected;
} signed_cases[] = {
	{units_change, -0.4, "0ns"},        {units_change, 4100, "+4.10us"},
	{units_change, -12.3e6, "-12.3ms"}, {units_percent_change, -0.04, "0.0%"},
	{units_percent_change, 8, "+8.0%"}, {units_amount, 0, "0"},
	{units_amount, -0.125, "-0.125"},   {units_amount, 99.96, "100"},
	{units_amount, 1002.4, "1,002"},    {units_amount, 999999.6, "1.00M"},
	{units_amount, 1e300, "1e+300"},
};

START_TEST(changes_and_amounts_keep_their_sign)
{
	struct short_text spelled = signed_cases[_i].format(signed_cases[_i].value);
	ck_assert_str_eq(spelled.text, signed_cases[_i].expected);
}
END_TEST

START_TEST(local_time_follows_the_zone_and_never_rounds_up)
{
	setenv("TZ", "IST-5:30", 1);
	tzset();
	struct short_text spelled = units_local(UINT64_C(1772334720999999999), "%T", 6);
	ck_assert_str_eq(spelled.text, "08:42:00.999999");
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, numbers_read_well_at_the_edges_of_units, 0, ARRAY_LENGTH(cases));
	tcase_add_loop_test(tests, changes_and_amounts_keep_their_sign, 0,
			    ARRAY_LENGTH(signed_cases));
	tcase_add_test(tests, local_time_follows_the_zone_and_never_rounds_up);
}
