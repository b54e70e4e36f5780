/* Formats numbers and instants as short texts. */
#pragma once

#include <stdint.h>

/* This is returned by value, so that a call can stand among the arguments of a printf. */
struct short_text {
	char text[72];
};

/* Formats a count with commas: 1,234,567. */
struct short_text units_count(uint64_t count);

/* Formats a count and a noun whose plural ends in s: "1 source", "1,200 sources". */
struct short_text units_counted(uint64_t count, const char *noun);

/* Formats three digits and a unit: 950ns, 4.10us, 187s. From 1000 s on: 16m40s, 27h46m. */
struct short_text units_duration(uint64_t duration_ns);

/* Formats a duration with its sign: +4.10us, -12.3ms, 0ns. */
struct short_text units_change(double change_ns);

/* Formats a percentage with its sign: +8.0%, -0.4%, 0.0%. */
struct short_text units_percent_change(double percent);

/* Formats a value of no known unit: 0.125, 1,002, 12.3M, 4.10G. */
struct short_text units_amount(double amount);

/* Formats a size in powers of 1024: 512B, 48.0KiB, 1.50GiB. */
struct short_text units_bytes(uint64_t bytes);

/* Formats an instant in UTC: 2026-03-01T03:12:00.000000000Z. */
struct short_text units_rfc3339(uint64_t instant_ns);

/* Formats local time with a layout for strftime, followed by that many decimals of a second. */
struct short_text units_local(uint64_t instant_ns, const char *layout, int decimals);
