/* Durations counted in buckets 2.2% wide, so that percentiles survive any merge. */
#pragma once

#include <stdint.h>

/* Bucket 0 holds zero; bucket 1 + floor(32 log2 ns) holds any other duration. */
#define HISTOGRAM_STEPS 32
#define HISTOGRAM_BUCKETS (1 + HISTOGRAM_STEPS * 64)

/* Holds only a window of the buckets. All zeros is an empty one. */
struct histogram {
	uint64_t *counts;
	uint16_t first;
	uint16_t length;
};

/* The last mantissa of each step k of a doubling: ceil(2^(63 + (k + 1)/32)) - 1. */
extern const uint64_t histogram_step_ends[HISTOGRAM_STEPS];
/* The step in which each 64th of a doubling begins. None reaches past the next step. */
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

/* The duration that stands for a bucket: within 1.1% plus 1 ns of any in it. */
uint64_t histogram_bucket_value_ns(unsigned bucket);

/* Widens the window to hold the buckets from `first` up to, but not including, `end`. */
int histogram_widen(struct histogram *histogram, unsigned first, unsigned end);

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

int histogram_merge(struct histogram *into, const struct histogram *from);
/* The bucket of the rank-th shortest duration, counting from 1. */
unsigned histogram_bucket_of_rank(const struct histogram *histogram, uint64_t rank);
void histogram_release(struct histogram *histogram);
