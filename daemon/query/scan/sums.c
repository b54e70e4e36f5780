/* Adds durations to sums, and turns the exact sum of their squares into a spread at the end. */
#include "daemon/query/scan/sums.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A histogram has this many spare buckets on either side, and more as it grows. */
#define SPARE_BUCKETS 4
/* The buckets of this many rows are fetched from memory side by side, and are then counted. */
#define BATCH_ROWS 64

__extension__ typedef unsigned __int128 wide_sum;

static size_t add_batch(struct sums *all, const uint32_t *of_row, const uint64_t *durations_ns,
			size_t row, size_t end)
{
	uint16_t *buckets[BATCH_ROWS];
	size_t count = 0;
	for (; row < end; row++) {
		if (!of_row[row])
			continue;
		struct sums *sums = &all[of_row[row] - 1];
		uint64_t duration_ns = durations_ns[row];
		if (duration_ns < sums->min_ns || duration_ns > sums->max_ns ||
		    sums_would_overflow(sums, duration_ns))
			break;
		buckets[count] =
			sums->buckets + (histogram_bucket(duration_ns) - sums->first_bucket);
		__builtin_prefetch(buckets[count++]);
		sums->count++;
		sums->total_ns += duration_ns;
		sums->squares += (wide_sum)duration_ns * duration_ns;
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		++*buckets[i];
	return row;
}

size_t sums_add_rows(struct sums *all, const uint32_t *of_row, const uint64_t *durations_ns,
		     size_t row, size_t end)
{
	for (size_t batch_end = row; row == batch_end && row < end;) {
		batch_end = MIN(end, row + BATCH_ROWS);
		row = add_batch(all, of_row, durations_ns, row, batch_end);
	}
	return row;
}

int sums_widen(struct sums *sums, uint64_t duration_ns)
{
	sums->min_ns = MIN(sums->min_ns, duration_ns);
	sums->max_ns = MAX(sums->max_ns, duration_ns);
	if (histogram_bucket(duration_ns) - sums->first_bucket < sums->bucket_count)
		return 0;
	unsigned spare = SPARE_BUCKETS + MIN(sums->bucket_count / 4, HISTOGRAM_STEPS);
	unsigned first = histogram_bucket(sums->min_ns);
	unsigned end = histogram_bucket(sums->max_ns) + 1;
	first -= MIN(first, spare);
	end = MIN(end + spare, HISTOGRAM_BUCKETS);
	uint16_t *buckets = calloc(end - first, sizeof(*buckets));
	if (!buckets)
		return -ENOMEM;
	/* The spare buckets only grow in number, so the new range includes the old one. */
	if (sums->buckets)
		memcpy(buckets + (sums->first_bucket - first), sums->buckets,
		       sums->bucket_count * sizeof(*buckets));
	free(sums->buckets);
	sums->buckets = buckets;
	sums->first_bucket = first;
	sums->bucket_count = end - first;
	return 0;
}

struct stats sums_to_stats(const struct sums *sums, uint64_t counts[HISTOGRAM_BUCKETS])
{
	assert(sums->count > 0);
	for (size_t i = 0; i < sums->bucket_count; i++)
		counts[i] = sums->buckets[i];
	/* The squares are first taken around the mean's whole part, which loses no digit. */
	uint64_t whole_ns = sums->total_ns / sums->count;
	uint64_t remainder_ns = sums->total_ns % sums->count;
	wide_sum around_whole =
		sums->squares - whole_ns * ((wide_sum)sums->total_ns + remainder_ns);
	double fraction_ns = (double)remainder_ns / (double)sums->count;
	return (struct stats){
		.count = sums->count,
		.total_ns = sums->total_ns,
		.min_ns = sums->min_ns,
		.max_ns = sums->max_ns,
		.mean_ns = (double)whole_ns + fraction_ns,
		.m2 = (double)around_whole - fraction_ns * (double)remainder_ns,
		.histogram = {counts, (uint16_t)sums->first_bucket, (uint16_t)sums->bucket_count},
	};
}

int sums_move(struct sums *sums, struct stats *into)
{
	uint64_t counts[HISTOGRAM_BUCKETS];
	struct stats stats = sums_to_stats(sums, counts);
	sums->squares = sums->total_ns = sums->count = 0;
	memset(sums->buckets, 0, sums->bucket_count * sizeof(*sums->buckets));
	return stats_merge(into, &stats);
}

void sums_release(struct sums *sums)
{
	free(sums->buckets);
	*sums = SUMS_EMPTY;
}
