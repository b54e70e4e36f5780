#include "proto/histogram.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define STEPS_PER_DOUBLING 32
/* Added at the growing end of a window, so that a drift does not reallocate at every bucket. */
#define SPARE_BUCKETS 8

/* ceil(2^(63 + k/32)). Integer edges give the same bucket on every machine; log2 would not. */
static const uint64_t step_edges[STEPS_PER_DOUBLING] = {
	0x8000000000000000, 0x82cd8698ac2ba1d8, 0x85aac367cc487b15, 0x88980e8092da8528,
	0x8b95c1e3ea8bd6e7, 0x8ea4398b45cd53c1, 0x91c3d373ab11c337, 0x94f4efa8fef70962,
	0x9837f0518db8a970, 0x9b8d39b9d54e5539, 0x9ef5326091a111ae, 0xa27043030c496819,
	0xa5fed6a9b15138eb, 0xa9a15ab4ea7c0ef9, 0xad583eea42a14ac7, 0xb123f581d2ac2590,
	0xb504f333f9de6485, 0xb8fbaf4762fb9eea, 0xbd08a39f580c36bf, 0xc12c4cca66709457,
	0xc5672a115506dade, 0xc9b9bd866e2f27a3, 0xce248c151f8480e4, 0xd2a81d91f12ae45b,
	0xd744fccad69d6af5, 0xdbfbb797daf23756, 0xe0ccdeec2a94e112, 0xe5b906e77c8348a9,
	0xeac0c6e7dd24392f, 0xefe4b99bdcdaf5cc, 0xf5257d152486cc2d, 0xfa83b2db722a033b,
};

unsigned histogram_bucket(uint64_t duration_ns)
{
	if (duration_ns == 0)
		return 0;
	unsigned zeros = (unsigned)__builtin_clzll(duration_ns);
	uint64_t mantissa = duration_ns << zeros;
	unsigned step = 0;
#pragma GCC unroll 5
	for (unsigned half = STEPS_PER_DOUBLING / 2; half; half /= 2)
		step += (mantissa >= step_edges[step + half]) * half;
	return 1 + (63 - zeros) * STEPS_PER_DOUBLING + step;
}

uint64_t histogram_bucket_value_ns(unsigned bucket)
{
	return bucket ? (uint64_t)round(exp2((bucket - 0.5) / STEPS_PER_DOUBLING)) : 0;
}

/* Widens the window to hold the buckets from `first` up to, but not including, `end`. */
static int cover(struct histogram *histogram, unsigned first, unsigned end)
{
	unsigned old_first = histogram->first;
	unsigned old_end = old_first + histogram->length;
	if (histogram->length) {
		if (first >= old_first && end <= old_end)
			return 0;
		if (first >= old_first)
			first = old_first;
		else
			first = first > SPARE_BUCKETS ? first - SPARE_BUCKETS : 0;
		end = end <= old_end ? old_end : end + SPARE_BUCKETS;
	}
	uint64_t *counts = calloc(end - first, sizeof(*counts));
	if (!counts)
		return -ENOMEM;
	if (histogram->length)
		memcpy(counts + (old_first - first), histogram->counts,
		       histogram->length * sizeof(*counts));
	free(histogram->counts);
	*histogram = (struct histogram){counts, (uint16_t)first, (uint16_t)(end - first)};
	return 0;
}

int histogram_add(struct histogram *histogram, unsigned bucket, uint64_t count)
{
	if (bucket - histogram->first >= histogram->length) {
		int rc = cover(histogram, bucket, bucket + 1);
		if (rc < 0)
			return rc;
	}
	histogram->counts[bucket - histogram->first] += count;
	return 0;
}

int histogram_merge(struct histogram *into, const struct histogram *from)
{
	unsigned first = 0;
	unsigned end = from->length;
	while (first < end && from->counts[first] == 0)
		first++;
	while (first < end && from->counts[end - 1] == 0)
		end--;
	if (first == end)
		return 0;

	int rc = cover(into, from->first + first, from->first + end);
	for (unsigned i = first; rc == 0 && i < end; i++)
		into->counts[from->first + i - into->first] += from->counts[i];
	return rc;
}

unsigned histogram_bucket_of_rank(const struct histogram *histogram, uint64_t rank)
{
	unsigned i = 0;
	for (; i + 1 < histogram->length && rank > histogram->counts[i]; i++)
		rank -= histogram->counts[i];
	return histogram->first + i;
}

void histogram_release(struct histogram *histogram)
{
	free(histogram->counts);
	*histogram = (struct histogram){0};
}
