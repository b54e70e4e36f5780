/* Durations counted in buckets 2.2% wide, so that percentiles survive any merge. */
#pragma once

#include <stdint.h>

/* Bucket 0 holds zero; bucket 1 + floor(32 log2 ns) holds any other duration. */
#define HISTOGRAM_BUCKETS (1 + 32 * 64)

/* Holds only a window of the buckets. All zeros is an empty one. */
struct histogram {
	uint64_t *counts;
	uint16_t first;
	uint16_t length;
};

unsigned histogram_bucket(uint64_t duration_ns);
/* The duration that stands for a bucket: within 1.1% plus 1 ns of any in it. */
uint64_t histogram_bucket_value_ns(unsigned bucket);

int histogram_add(struct histogram *histogram, unsigned bucket, uint64_t count);
int histogram_merge(struct histogram *into, const struct histogram *from);
/* The bucket of the rank-th shortest duration, counting from 1. */
unsigned histogram_bucket_of_rank(const struct histogram *histogram, uint64_t rank);
void histogram_release(struct histogram *histogram);
