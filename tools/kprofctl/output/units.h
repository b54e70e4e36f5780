/* Numbers and instants, as text. */
#pragma once

#include <stdint.h>

/* Returned by value, so that a call can stand among the arguments of a printf. */
struct short_text {
	char text[72];
};

/* 1,234,567 */
struct short_text units_count(uint64_t count);
/* "1 source", "1,200 sources": the noun takes an s. */
struct short_text units_counted(uint64_t count, const char *noun);
/* Three digits and a unit: 950ns, 4.10us, 12.3ms, 187s. From 1000 s on, 16m40s and 27h46m. */
struct short_text units_duration(uint64_t duration_ns);
/* A duration with its sign: +4.10us, -12.3ms, 0ns. */
struct short_text units_change(double change_ns);
/* +8.0%, -0.4%, 0.0% */
struct short_text units_percent_change(double percent);
/* Of no known unit: 0.125, 1,002, 12.3M, 4.10G. */
struct short_text units_amount(double amount);
/* 512B, 48.0KiB, 1.50GiB */
struct short_text units_bytes(uint64_t bytes);

/* 2026-03-01T03:12:00.000000000Z */
struct short_text units_rfc3339(uint64_t instant_ns);
/* Local time, as strftime spells it, and then that many decimals of the second. */
struct short_text units_local(uint64_t instant_ns, const char *layout, int decimals);
