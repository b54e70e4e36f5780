/* Rounds numbers and times, and gives them their units. */
#include "tools/kprofctl/output/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"

struct short_text units_count(uint64_t count)
{
	struct short_text out = {0};
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	for (int i = 0, at = 0; i < length; i++) {
		if (i > 0 && (length - i) % 3 == 0)
			out.text[at++] = ',';
		out.text[at++] = digits[i];
	}
	return out;
}

struct short_text units_counted(uint64_t count, const char *noun)
{
	struct short_text out = units_count(count);
	size_t used = strlen(out.text);
	snprintf(out.text + used, sizeof(out.text) - used, " %s%s", noun, count == 1 ? "" : "s");
	return out;
}

static struct short_text scaled(uint64_t value, double step, const char *const *names, size_t count)
{
	double number = (double)value;
	size_t unit = 0;
	for (; number >= 999.5 && unit + 1 < count; unit++)
		number /= step;
	int decimals = 2;
	if (unit == 0 || number >= 99.95)
		decimals = 0;
	else if (number >= 9.995)
		decimals = 1;
	struct short_text out;
	snprintf(out.text, sizeof(out.text), "%.*f%s", decimals, number, names[unit]);
	return out;
}

struct short_text units_duration(uint64_t duration_ns)
{
	static const char *const names[] = {"ns", "us", "ms", "s"};
	uint64_t seconds = duration_ns / SECOND_NS + (duration_ns % SECOND_NS >= SECOND_NS / 2);
	if (seconds < 1000)
		return scaled(duration_ns, 1000, names, ARRAY_LENGTH(names));

	struct short_text out;
	uint64_t minutes = (seconds + 30) / 60;
	if (seconds < 3600)
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "m%02" PRIu64 "s", seconds / 60,
			 seconds % 60);
	else
		snprintf(out.text, sizeof(out.text), "%" PRIu64 "h%02" PRIu64 "m", minutes / 60,
			 minutes % 60);
	return out;
}

static struct short_text signed_text(const char *sign, struct short_text magnitude)
{
	struct short_text out;
	snprintf(out.text, sizeof(out.text), "%s%.60s", sign, magnitude.text);
	return out;
}

struct short_text units_change(double change_ns)
{
	double size = round(fabs(change_ns));
	const char *sign = "";
	if (size != 0)
		sign = change_ns < 0 ? "-" : "+";
	return signed_text(sign, units_duration(size < 0x1p64 ? (uint64_t)size : UINT64_MAX));
}

struct short_text units_percent_change(double percent)
{
	struct short_text out = {"0.0%"};
	if (fabs(percent) >= 0.05)
		snprintf(out.text, sizeof(out.text), "%+.1f%%", percent);
	return out;
}

struct short_text units_amount(double amount)
{
	static const char *const names[] = {"", "k", "M", "G", "T", "P", "E"};
	double size = fabs(amount);
	struct short_text out;
	if (size < 99.95 || size >= 1e19)
		snprintf(out.text, sizeof(out.text), "%.3g", size);
	else if (size < 999999.5)
		out = units_count((uint64_t)round(size));
	else
		out = scaled((uint64_t)round(size), 1000, names, ARRAY_LENGTH(names));
	return signed_text(amount < 0 ? "-" : "", out);
}

struct short_text units_bytes(uint64_t bytes)
{
	static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
	return scaled(bytes, 1024, names, ARRAY_LENGTH(names));
}

static struct short_text format_time(const struct tm *time, const char *layout, uint64_t instant_ns,
				     int decimals, const char *ending)
{
	struct short_text out;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
	size_t used = strftime(out.text, sizeof(out.text), layout, time);
#pragma GCC diagnostic pop
	char fraction[16];
	snprintf(fraction, sizeof(fraction), ".%09" PRIu64, instant_ns % SECOND_NS);
	snprintf(out.text + used, sizeof(out.text) - used, "%.*s%s", decimals ? decimals + 1 : 0,
		 fraction, ending);
	return out;
}

struct short_text units_rfc3339(uint64_t instant_ns)
{
	time_t seconds = (time_t)(instant_ns / SECOND_NS);
	struct tm time;
	return format_time(gmtime_r(&seconds, &time), "%FT%T", instant_ns, 9, "Z");
}

struct short_text units_local(uint64_t instant_ns, const char *layout, int decimals)
{
	time_t seconds = (time_t)(instant_ns / SECOND_NS);
	struct tm time;
	return format_time(localtime_r(&seconds, &time), layout, instant_ns, decimals, "");
}
