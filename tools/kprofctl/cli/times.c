/* Parses dates, times of day and relative times into nanoseconds since the Unix epoch. */
#include "tools/kprofctl/cli/times.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/clock.h"
#include "proto/util/duration.h"
#include "proto/wire/limits.h"

#define DAY_SECONDS 86400
/* Unix seconds below this are before March 1973, which nobody means. */
#define PLAUSIBLE_SECONDS 100000000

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

static time_t zone_offset_at(time_t seconds)
{
	struct tm local = {0};
	localtime_r(&seconds, &local);
	return local.tm_gmtoff;
}

/*
 * Reads a local time with the zone's offset of a day before it, or of a day after it. Returns false
 * if the local clock never showed that time with that offset. tm_isdst could not tell the two
 * apart: Ireland sets it in winter, and zones have also changed their standard time.
 */
static bool local_seconds(struct tm time, bool day_after, time_t *seconds)
{
	int second = time.tm_sec;
	time.tm_sec = 0;
	time_t shown = timegm(&time);
	time_t offset = zone_offset_at(day_after ? shown + DAY_SECONDS : shown - DAY_SECONDS);
	*seconds = shown - offset + second;
	return zone_offset_at(shown - offset) == offset;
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
		for (int day_after = 0; day_after <= 1; day_after++) {
			time_t seconds;
			if (!local_seconds(time, day_after, &seconds))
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
	} else {
		/* A time that came twice, or never, is read with the offset before the change. */
		time_t later;
		if (!local_seconds(time, false, &seconds) && local_seconds(time, true, &later))
			seconds = later;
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

bool times_is_relative(const char *text)
{
	uint64_t ns;
	return !strchr(text, '-') && duration_parse_seconds(text, LIMIT_TIME_NS, &ns) == -EINVAL;
}

/* Puts the punctuation into YYYYMMDD[hh[mm[ss]]], and returns whether that is a date. */
static bool spell_date(const char *digits, struct times_spelling *spelling)
{
	size_t length = strlen(digits);
	if (length < 8 || length > 14 || length % 2 || strncmp(digits, "20", 2) != 0)
		return false;
	char *text = spelling->text;
	text += sprintf(text, "%.4s-%.2s-%.2s", digits, digits + 4, digits + 6);
	if (length >= 10)
		text += sprintf(text, "T%.2s:%.2s", digits + 8, length > 10 ? digits + 10 : "00");
	if (length == 14)
		sprintf(text, ":%.2s", digits + 12);
	uint64_t instant_ns;
	return parse_date(spelling->text, &instant_ns) == 0;
}

bool times_guess_spelling(const char *text, uint64_t now_ns, struct times_spelling *spelling)
{
	size_t length = strlen(text);
	if (length == 0 || length > 19 || text[strspn(text, "0123456789.")])
		return false;
	bool whole = !strchr(text, '.');
	uint64_t number = strtoull(text, NULL, 10);
	bool plausible = number >= PLAUSIBLE_SECONDS && number <= now_ns / SECOND_NS;
	if (plausible || !text[strspn(text, "0.")])
		return false;
	if (whole && spell_date(text, spelling))
		return true;

	size_t room = sizeof(spelling->text);
	if (whole && (length == 13 || length == 16 || length == 19))
		snprintf(spelling->text, room, "%.10s.%.9s", text, text + 10);
	else if (number >= PLAUSIBLE_SECONDS)
		return false;
	else if (whole && length == 4 && strncmp(text, "20", 2) == 0)
		snprintf(spelling->text, room, "%.4s-01-01", text);
	else
		snprintf(spelling->text, room, "%.19ss or %.19sm", text, text);
	return true;
}
