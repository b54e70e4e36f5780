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

/* Returns the bucket of any duration, by the definition. histogram_bucket is faster. */
unsigned histogram_search_bucket(uint64_t duration_ns);
/*
 * A double's exponent and the top 5 of its 52 bits of fraction are nearly 32 log2 of it. This has
 * what to add to its bits, in each 64th of a doubling, to make that exact. If the 64th begins in
 * step k, that is (k + 1) * 2^47 less the first fraction that is past that step or that 64th.
 */
extern const uint64_t histogram_corrections[64];

static inline unsigned histogram_bucket(uint64_t duration_ns)
{
	/* Zero has no logarithm, and a double would round what is above 2^53. */
	if (__builtin_expect(duration_ns - 1 >= UINT64_C(1) << 53, 0))
		return histogram_search_bucket(duration_ns);
	union {
		double real;
		uint64_t bits;
	} value = {(double)(int64_t)duration_ns};
	uint64_t corrected = value.bits + histogram_corrections[value.bits >> 46 & 63];
	return 1 + (unsigned)(corrected >> 47) - 1023 * HISTOGRAM_STEPS;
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
