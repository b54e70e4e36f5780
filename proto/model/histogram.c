/* Grows, merges and searches histograms of durations. */
#include "proto/model/histogram.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A histogram grows by this many more, so that a drift does not reallocate at every bucket. */
#define SPARE_BUCKETS 8

/* Integer edges give the same bucket on every machine; log2 would not. */
const uint64_t histogram_step_ends[HISTOGRAM_STEPS] = {
	0x82cd8698ac2ba1d7, 0x85aac367cc487b14, 0x88980e8092da8527, 0x8b95c1e3ea8bd6e6,
	0x8ea4398b45cd53c0, 0x91c3d373ab11c336, 0x94f4efa8fef70961, 0x9837f0518db8a96f,
	0x9b8d39b9d54e5538, 0x9ef5326091a111ad, 0xa27043030c496818, 0xa5fed6a9b15138ea,
	0xa9a15ab4ea7c0ef8, 0xad583eea42a14ac6, 0xb123f581d2ac258f, 0xb504f333f9de6484,
	0xb8fbaf4762fb9ee9, 0xbd08a39f580c36be, 0xc12c4cca66709456, 0xc5672a115506dadd,
	0xc9b9bd866e2f27a2, 0xce248c151f8480e3, 0xd2a81d91f12ae45a, 0xd744fccad69d6af4,
	0xdbfbb797daf23755, 0xe0ccdeec2a94e111, 0xe5b906e77c8348a8, 0xeac0c6e7dd24392e,
	0xefe4b99bdcdaf5cb, 0xf5257d152486cc2c, 0xfa83b2db722a033a, 0xffffffffffffffff,
};

const uint8_t histogram_first_steps[64] = {
	0,  0,  1,  2,  2,  3,  4,  4,  5,  6,  6,  7,  7,  8,  9,  9,  10, 10, 11, 12, 12, 13,
	13, 14, 14, 15, 15, 16, 16, 17, 17, 18, 18, 19, 19, 20, 20, 21, 21, 21, 22, 22, 23, 23,
	24, 24, 25, 25, 25, 26, 26, 27, 27, 27, 28, 28, 29, 29, 29, 30, 30, 30, 31, 31,
};

uint64_t histogram_bucket_value_ns(unsigned bucket)
{
	return bucket ? (uint64_t)round(exp2((bucket - 0.5) / HISTOGRAM_STEPS)) : 0;
}

int histogram_widen(struct histogram *histogram, unsigned first, unsigned end)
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

	int rc = histogram_widen(into, from->first + first, from->first + end);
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
