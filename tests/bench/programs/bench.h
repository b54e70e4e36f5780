/* What all of the benchmarks' programs share. Each prints one JSON object, or fails. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/util/clock.h"

static inline void expect(bool condition, const char *what)
{
	if (condition)
		return;
	fprintf(stderr, "cannot %s\n", what);
	exit(EXIT_FAILURE);
}

static inline uint64_t number_of(const char *text)
{
	char *end;
	uint64_t number = strtoull(text, &end, 10);
	expect(end != text && !*end, "read a number among the arguments");
	return number;
}

static inline uint64_t process_cpu_ns(void)
{
	return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
}

/* How many records were made, their durations' sum, and the CPU time that was measured. */
static inline void print_result(uint64_t count, uint64_t total_ns, uint64_t cpu_ns)
{
	printf("{\"count\": %" PRIu64 ", \"total_ns\": %" PRIu64 ", \"cpu_ns\": %" PRIu64 "}\n",
	       count, total_ns, cpu_ns);
}
