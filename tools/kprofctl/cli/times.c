/* Parses dates, times of day and relative times into nanoseconds since the Unix epoch. */
#include "tools/kprofctl/cli/times.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "proto/util/clock.h"
#include "proto/util/duration.h"
#include "proto/wire/limits.h"

/* Each take_ function moves *text past what it reads. After a failure *text is of no use. */
static bool take_one_of(const char **text, const char *characters)
{
	bool found = **text && strchr(characters, **text);
	*text += found;
	return found;
}

static bool take_field(const char **text, int fewest, int most, int max, int *value)
{
	int digits = 0;
	for (*value = 0; digits < most && isdigit((unsigned char)**text); digits++)
		*value = *value * 10 + *(*text)++ - '0';
	return digits >= fewest && *value <= max;
}

/* Reads an optional decimal point and its decimals, as billionths. */
static bool take_fraction(const char **text, uint64_t *billionths)
{
	*billionths = 0;
	if (!take_one_of(text, "."))
		return true;
	const char *first = *text;
	for (uint64_t weight = SECOND_NS / 10; isdigit((unsigned char)**text); weight /= 10)
		*billionths += weight * (uint64_t)(*(*text)++ - '0');
	return *text > first;
}

int times_parse_duration(const char *text, uint64_t *duration_ns)
{
	return duration_parse(text, LIMIT_TIME_NS, duration_ns);
}

static bool take_clock(const char **text, struct tm *time, uint64_t *fraction_ns)
{
	if (!take_field(text, 1, 2, 23, &time->tm_hour) || !take_one_of(text, ":") ||
	    !take_field(text, 2, 2, 59, &time->tm_min))
		return false;
	return !take_one_of(text, ":") ||
	       (take_field(text, 2, 2, 60, &time->tm_sec) && take_fraction(text, fraction_ns));
}

static bool take_date(const char **text, struct tm *time)
{
	if (!take_field(text, 4, 4, 9999, &time->tm_year) || !take_one_of(text, "-") ||
	    !take_field(text, 2, 2, 12, &time->tm_mon) || !take_one_of(text, "-") ||
	    !take_field(text, 2, 2, 31, &time->tm_mday))
		return false;
	time->tm_year -= 1900;
	time->tm_mon -= 1;
	struct tm normal = *time;
	timegm(&normal);
	return normal.tm_mon == time->tm_mon && normal.tm_mday == time->tm_mday;
}

static bool take_zone(const char **text, time_t *offset_seconds)
{
	int hours = 0;
	int minutes = 0;
	int sign = **text == '-' ? -1 : 1;
	if (!take_one_of(text, "Zz")) {
		if (!take_one_of(text, "+-") || !take_field(text, 2, 2, 23, &hours))
			return false;
		take_one_of(text, ":");
		if (!take_field(text, 2, 2, 59, &minutes))
			return false;
	}
	*offset_seconds = sign * (hours * 3600 + minutes * 60);
	return true;
}

static uint64_t clamped_ns(time_t seconds, uint64_t fraction_ns)
{
	if (seconds < 0)
		return 0;
	if ((uint64_t)seconds >= LIMIT_TIME_NS / SECOND_NS)
		return LIMIT_TIME_NS;
	return (uint64_t)seconds * SECOND_NS + fraction_ns;
}

/* Returns false if the local clock never showed that time, with summer time on or off as given. */
static bool local_seconds(struct tm time, int summer, time_t *seconds)
{
	struct tm normal = time;
	normal.tm_isdst = summer;
	normal.tm_sec = 0;
	*seconds = mktime(&normal) + time.tm_sec;
	return normal.tm_hour == time.tm_hour && normal.tm_min == time.tm_min;
}

/* When clocks go back a time comes twice, and when they go forward it may skip a day. */
static int parse_recent_clock(const char *text, uint64_t now_ns, uint64_t *instant_ns)
{
	time_t now = (time_t)(now_ns / SECOND_NS);
	uint64_t fraction_ns = 0;
	struct tm time;
	localtime_r(&now, &time);
	time.tm_sec = 0;
	if (!take_clock(&text, &time, &fraction_ns) || *text)
		return -EINVAL;

	*instant_ns = 0;
	for (int days_back = 0; days_back < 3; days_back++, time.tm_mday--) {
		for (int summer = 0; summer <= 1; summer++) {
			time_t seconds;
			if (!local_seconds(time, summer, &seconds))
				continue;
			uint64_t candidate_ns = clamped_ns(seconds, fraction_ns);
			if (candidate_ns <= now_ns && candidate_ns > *instant_ns)
				*instant_ns = candidate_ns;
		}
	}
	return 0;
}

static int parse_date(const char *text, uint64_t *instant_ns)
{
	struct tm time = {0};
	uint64_t fraction_ns = 0;
	if (!take_date(&text, &time))
		return -EINVAL;
	if (*text && !(take_one_of(&text, " Tt") && take_clock(&text, &time, &fraction_ns)))
		return -EINVAL;

	time_t seconds;
	if (*text) {
		time_t offset_seconds;
		take_one_of(&text, " ");
		if (!take_zone(&text, &offset_seconds) || *text)
			return -EINVAL;
		seconds = timegm(&time) - offset_seconds;
	} else if (!local_seconds(time, 1, &seconds)) {
		/* Summer time comes first, so a time that came twice means the earlier. */
		local_seconds(time, 0, &seconds);
	}
	*instant_ns = clamped_ns(seconds, fraction_ns);
	return 0;
}

int times_parse_instant(const char *text, uint64_t now_ns, uint64_t *instant_ns)
{
	tzset();
	if (strchr(text, '-'))
		return parse_date(text, instant_ns);
	if (strchr(text, ':'))
		return parse_recent_clock(text, now_ns, instant_ns);

	int rc = duration_parse_seconds(text, LIMIT_TIME_NS, instant_ns);
	if (rc != -EINVAL)
		return rc;
	uint64_t ago_ns = 0;
	rc = strcmp(text, "now") == 0 ? 0 : times_parse_duration(text, &ago_ns);
	*instant_ns = rc == 0 && ago_ns < now_ns ? now_ns - ago_ns : 0;
	return rc == -EINVAL ? rc : 0;
}
