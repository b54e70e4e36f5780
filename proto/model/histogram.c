/* Grows, merges and searches histograms of durations. */
#include "proto/model/histogram.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A histogram grows by this many more, so that a drift does not reallocate at every bucket. */
#define SPARE_BUCKETS 8

/*
 * Each doubling has 32 steps. This holds the last mantissa of each step k, which is
 * ceil(2^(63 + (k + 1)/32)) - 1. Integer edges give the same bucket on every machine; log2 would
 * not.
 */
static const uint64_t step_ends[HISTOGRAM_STEPS] = {
	0x82cd8698ac2ba1d7, 0x85aac367cc487b14, 0x88980e8092da8527, 0x8b95c1e3ea8bd6e6,
	0x8ea4398b45cd53c0, 0x91c3d373ab11c336, 0x94f4efa8fef70961, 0x9837f0518db8a96f,
	0x9b8d39b9d54e5538, 0x9ef5326091a111ad, 0xa27043030c496818, 0xa5fed6a9b15138ea,
	0xa9a15ab4ea7c0ef8, 0xad583eea42a14ac6, 0xb123f581d2ac258f, 0xb504f333f9de6484,
	0xb8fbaf4762fb9ee9, 0xbd08a39f580c36be, 0xc12c4cca66709456, 0xc5672a115506dadd,
	0xc9b9bd866e2f27a2, 0xce248c151f8480e3, 0xd2a81d91f12ae45a, 0xd744fccad69d6af4,
	0xdbfbb797daf23755, 0xe0ccdeec2a94e111, 0xe5b906e77c8348a8, 0xeac0c6e7dd24392e,
	0xefe4b99bdcdaf5cb, 0xf5257d152486cc2c, 0xfa83b2db722a033a, 0xffffffffffffffff,
};

const uint64_t histogram_corrections[64] = {
	0x400000000000,  0x264f2cea7a8b,  0x4aa7930676f0,  0x800000000000,  0x6cfe2feda4af,
	0x8d47c382ae85,  0xc00000000000,  0xab78ce974655,  0xc785918a9dc7,  0x1000000000000,
	0xe1620ae0211e,  0x1000000000000, 0xf901f5ce48ea,  0x10e58c8c55635, 0x1400000000000,
	0x12159b3edcbdd, 0x1400000000000, 0x131f79f9e76d2, 0x140252ac9d5d8, 0x1800000000000,
	0x14bd4a962b07e, 0x1800000000000, 0x154f822b7abd6, 0x1800000000000, 0x15b814fc5aa7b,
	0x1800000000000, 0x15f619980c433, 0x1800000000000, 0x1608a1713a08c, 0x1800000000000,
	0x15eeb8c14fe79, 0x1800000000000, 0x15a7666b331ed, 0x1800000000000, 0x1531abdd55f24,
	0x1800000000000, 0x148c84f323a1b, 0x1800000000000, 0x1400000000000, 0x13b6e7d5c0f6f,
	0x1400000000000, 0x12afc4dc1daa3, 0x1400000000000, 0x1176066a52c52, 0x1400000000000,
	0x100890d04a1b9, 0x1400000000000, 0x1000000000000, 0xe664227aad63,  0x1000000000000,
	0xc8df23106f96,  0x1000000000000, 0xc00000000000,  0xa7e723045b78,  0xc00000000000,
	0x8368cc8464a1,  0xc00000000000,  0x800000000000,  0x5b505d5b6f26,  0x800000000000,
	0x400000000000,  0x2f89a491babf,  0x400000000000,  0x000000000000,
};

unsigned histogram_search_bucket(uint64_t duration_ns)
{
	if (duration_ns == 0)
		return 0;
	unsigned zeros = (unsigned)__builtin_clzll(duration_ns);
	unsigned step = 0;
	while (duration_ns << zeros > step_ends[step])
		step++;
	return 1 + (63 - zeros) * HISTOGRAM_STEPS + step;
}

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
