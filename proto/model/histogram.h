/* Durations counted in buckets 2.2% wide, so that percentiles survive any merge. */
#pragma once

#include <stdint.h>

/* Bucket 0 holds zero; bucket 1 + floor(32 log2 ns) holds any other duration. */
#define HISTOGRAM_STEPS 32
#define HISTOGRAM_BUCKETS (1 + HISTOGRAM_STEPS * 64)

/* It holds only the `length` buckets from `first` on. A struct of all zeros is an empty one. */
struct histogram {
	uint64_t *counts;
	uint16_t first;
	uint16_t length;
};

/*
 * Each doubling has 32 steps. This holds the last mantissa of each step k, which is ceil(2^(63 + (k
 * + 1)/32)) - 1.
 */
extern const uint64_t histogram_step_ends[HISTOGRAM_STEPS];
/* This holds the step in which each 64th of a doubling begins. It ends there or in the next. */
extern const uint8_t histogram_first_steps[64];

static inline unsigned histogram_bucket(uint64_t duration_ns)
{
	if (duration_ns == 0)
		return 0;
	unsigned zeros = (unsigned)__builtin_clzll(duration_ns);
	uint64_t mantissa = duration_ns << zeros;
	unsigned step = histogram_first_steps[mantissa >> 57 & 63];
	return 1 + (63 - zeros) * HISTOGRAM_STEPS + step + (mantissa > histogram_step_ends[step]);
}

/*
 * Returns the duration that stands for a bucket. It is within 1.1% plus 1 ns of any duration in the
 * bucket.
 */
uint64_t histogram_bucket_value_ns(unsigned bucket);

/* Makes room for the buckets from `first` up to, but not including, `end`. Returns 0 or -ENOMEM. */
int histogram_widen(struct histogram *histogram, unsigned first, unsigned end);

/* Adds `count` durations to a bucket. Returns 0 or -ENOMEM. */
static inline int histogram_add(struct histogram *histogram, unsigned bucket, uint64_t count)
{
	if (bucket - histogram->first >= histogram->length) {
		int rc = histogram_widen(histogram, bucket, bucket + 1);
		if (rc < 0)
			return rc;
	}
	histogram->counts[bucket - histogram->first] += count;
	return 0;
}

/* Adds the counts of `from` to those of `into`. Returns 0 or -ENOMEM. */
int histogram_merge(struct histogram *into, const struct histogram *from);
/* Returns the bucket of the rank-th shortest duration, counting from 1. */
unsigned histogram_bucket_of_rank(const struct histogram *histogram, uint64_t rank);
void histogram_release(struct histogram *histogram);
