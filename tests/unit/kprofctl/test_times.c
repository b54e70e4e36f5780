/* Tests which texts are read as times, and as which instants. */
#include <errno.h>
#include <stdlib.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/wire/limits.h"
#include "tests/unit/unit.h"
#include "tools/kprofctl/cli/times.h"

/* The expected seconds come from `date -d ... +%s`. */
#define SECONDS(seconds) (UINT64_C(seconds) * SECOND_NS)
#define MARCH_1 SECONDS(1772323200)
#define NOW (MARCH_1 + 10 * HOUR_NS)
/* Spelled out, so that no zone files are needed. In 2026 clocks change on 03-29 and 10-25. */
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
/* Ireland calls summer its standard time. */
#define DUBLIN "IST-1GMT0,M10.5.0,M3.5.0/1"
#define MARCH_29 SECONDS(1774742400)
#define OCTOBER_25 SECONDS(1792886400)
#define AT(hours, minutes) ((hours)*HOUR_NS + (minutes)*MINUTE_NS)

static const struct {
	const char *zone;
	uint64_t now_ns;
	const char *text;
	uint64_t expected_ns;
} instants[] = {
	{"UTC", NOW, "now", NOW},
	{DUBLIN, NOW, "2026-10-25 01:30", OCTOBER_25 + AT(0, 30)},
	{DUBLIN, NOW, "2026-10-25 02:00", OCTOBER_25 + AT(2, 0)},
	{DUBLIN, NOW, "2026-03-29 01:30", MARCH_29 + AT(1, 30)},
	{DUBLIN, OCTOBER_25 + AT(1, 0), "01:30", OCTOBER_25 + AT(0, 30)},
	{DUBLIN, OCTOBER_25 + AT(5, 0), "01:30", OCTOBER_25 + AT(1, 30)},
	{"UTC", NOW, "15m", NOW - 15 * MINUTE_NS},
	{"UTC", NOW, "1.5h", NOW - 90 * MINUTE_NS},
	{"UTC", NOW, "1h30m", NOW - 90 * MINUTE_NS},
	{"UTC", NOW, "5 m", NOW - 5 * MINUTE_NS},
	{"UTC", NOW, "1.h", NOW - HOUR_NS},
	{"UTC", NOW, "250ms", NOW - 250 * MILLISECOND_NS},
	{"UTC", NOW, "2w", NOW - 14 * DAY_NS},
	{"UTC", NOW, "40000d", 0},
	{"UTC", NOW, "99999999999999999999999d", 0},
	{"UTC", NOW, "03:12", MARCH_1 + AT(3, 12)},
	{"UTC", NOW, "3:12:30.25", MARCH_1 + AT(3, 12) + 30250 * MILLISECOND_NS},
	{"UTC", NOW, "10:00", NOW},
	{"UTC", NOW, "10:00:01", NOW - DAY_NS + SECOND_NS},
	{"UTC", NOW, "2026-03-01", MARCH_1},
	{"UTC", NOW, "2026-03-01 03:12", MARCH_1 + AT(3, 12)},
	{"UTC", NOW, "2024-02-29", SECONDS(1709164800)},
	{"UTC", NOW, "1969-01-01", 0},
	{"UTC", NOW, "9999-12-31", LIMIT_TIME_NS},
	{"UTC", NOW, "1772323200", MARCH_1},
	{"UTC", NOW, "1772323200.000000001", MARCH_1 + 1},
	{BERLIN, NOW, "2026-03-01", MARCH_1 - HOUR_NS},
	{BERLIN, NOW, "03:12", MARCH_1 + AT(2, 12)},
	{BERLIN, NOW, "2026-07-01 12:00:00", SECONDS(1782900000)},
	{BERLIN, NOW, "2026-03-01T03:12:00.123456789Z", MARCH_1 + AT(3, 12) + 123456789},
	{BERLIN, NOW, "2026-03-01t03:12:00z", MARCH_1 + AT(3, 12)},
	{BERLIN, NOW, "2026-03-01T08:42:00+05:30", MARCH_1 + AT(3, 12)},
	{BERLIN, NOW, "2026-02-28 19:12:00 -0800", MARCH_1 + AT(3, 12)},
	/* 02:30 came twice, and then not at all. */
	{BERLIN, OCTOBER_25 + AT(1, 10), "02:30", OCTOBER_25 + AT(0, 30)},
	{BERLIN, OCTOBER_25 + AT(9, 0), "02:30", OCTOBER_25 + AT(1, 30)},
	{BERLIN, NOW, "2026-10-25 02:30", OCTOBER_25 + AT(0, 30)},
	{BERLIN, MARCH_29 + AT(9, 0), "02:30", MARCH_29 - DAY_NS + AT(1, 30)},
	{BERLIN, MARCH_29 + AT(9, 0), "23:00", MARCH_29 - DAY_NS + AT(22, 0)},
};

START_TEST(each_form_gives_its_instant)
{
	setenv("TZ", instants[_i].zone, 1);
	uint64_t instant_ns = 1;
	ck_assert_int_eq(times_parse_instant(instants[_i].text, instants[_i].now_ns, &instant_ns),
			 0);
	ck_assert_uint_eq(instant_ns, instants[_i].expected_ns);
}
END_TEST

static const char *const nonsense[] = {
	"",
	"yesterday",
	"-5m",
	"5x",
	"m",
	"1h30",
	".5h",
	"1e3",
	"24:00",
	"03:60",
	"03:1",
	"03:12pm",
	"2026-02-29",
	"2026-13-01",
	"2026-00-10",
	"2026-03-00",
	"26-03-01",
	"2026-03-01T",
	"2026-03-01 03",
	"2026-03-01T03:12:00+5",
	"2026-03-01T03:12:00Zx",
	"2026-03-01 03:12 CET",
};

START_TEST(what_is_no_time_is_refused)
{
	uint64_t instant_ns;
	ck_assert_int_eq(times_parse_instant(nonsense[_i], NOW, &instant_ns), -EINVAL);
}
END_TEST

START_TEST(milliseconds_are_not_taken_for_seconds)
{
	uint64_t instant_ns;
	ck_assert_int_eq(times_parse_instant("1772323200000", NOW, &instant_ns), -ERANGE);
	ck_assert_int_eq(times_parse_instant("18446744073709551617", NOW, &instant_ns), -ERANGE);
}
END_TEST

START_TEST(a_duration_needs_a_unit_and_has_a_limit)
{
	uint64_t duration_ns;
	ck_assert_int_eq(times_parse_duration("30", &duration_ns), -EINVAL);
	ck_assert_int_eq(times_parse_duration("999999d", &duration_ns), -ERANGE);
	ck_assert_int_eq(times_parse_duration("30m", &duration_ns), 0);
	ck_assert_uint_eq(duration_ns, 30 * MINUTE_NS);
}
END_TEST

static const struct {
	const char *text;
	const char *likely;
} numbers[] = {
	{"30", "30s or 30m"},
	{"1.5", "1.5s or 1.5m"},
	{"2026", "2026-01-01"},
	{"20260601", "2026-06-01"},
	{"2026060112", "2026-06-01T12:00"},
	{"20260601123059", "2026-06-01T12:30:59"},
	{"1772323200123", "1772323200.123"},
	{"0", NULL},
	{"30m", NULL},
	{"1772323200.5", NULL},
	{"4102444800", NULL},
};

START_TEST(an_unlikely_number_has_a_likely_spelling)
{
	struct times_spelling spelling;
	bool guessed = times_guess_spelling(numbers[_i].text, NOW, &spelling);
	ck_assert_pstr_eq(guessed ? spelling.text : NULL, numbers[_i].likely);
}
END_TEST

void unit_add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, each_form_gives_its_instant, 0, ARRAY_LENGTH(instants));
	tcase_add_loop_test(tests, what_is_no_time_is_refused, 0, ARRAY_LENGTH(nonsense));
	tcase_add_loop_test(tests, an_unlikely_number_has_a_likely_spelling, 0,
			    ARRAY_LENGTH(numbers));
	tcase_add_test(tests, milliseconds_are_not_taken_for_seconds);
	tcase_add_test(tests, a_duration_needs_a_unit_and_has_a_limit);
}
