/* Reads a clock and CLOCK_MONOTONIC at nearly the same instant. */
#include "tests/standin/clock_pair.h"

#include "proto/util/clock.h"

#include <stddef.h>

#define SAMPLES 512

struct clock_pair clock_pair_read(uint64_t (*read_clock)(void))
{
	struct {
		uint64_t before_ns, ticks, width_ns;
	} samples[SAMPLES];
	uint64_t narrowest_ns = UINT64_MAX;
	for (size_t i = 0; i < SAMPLES; i++) {
		samples[i].before_ns = clock_steady_ns();
		samples[i].ticks = read_clock();
		samples[i].width_ns = clock_steady_ns() - samples[i].before_ns;
		if (samples[i].width_ns < narrowest_ns)
			narrowest_ns = samples[i].width_ns;
	}

	/* A wide sample was interrupted. Sums are of differences, to keep their precision. */
	long double ticks = 0, steady_ns = 0, count = 0;
	for (size_t i = 0; i < SAMPLES; i++) {
		if (samples[i].width_ns > narrowest_ns + narrowest_ns / 4)
			continue;
		ticks += (int64_t)(samples[i].ticks - samples[0].ticks);
		steady_ns += samples[i].before_ns - samples[0].before_ns;
		steady_ns += samples[i].width_ns / 2.0L;
		count++;
	}
	return (struct clock_pair){samples[0].ticks + ticks / count,
				   samples[0].before_ns + steady_ns / count};
}

long double clock_pair_slope(struct clock_pair first, struct clock_pair last)
{
	return (last.ticks - first.ticks) / (last.steady_ns - first.steady_ns);
}
