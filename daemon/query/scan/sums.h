/*
 * Statistics of durations in the form that is fastest to add to: integers only, in so little memory
 * that thousands of them fit the processor's cache. They hold only so many durations.
 */
#pragma once

#include "proto/model/stats.h"

/* Start one as SUMS_EMPTY. */
struct sums {
	/* This is at most the square of total_ns, so it cannot overflow. */
	__extension__ unsigned __int128 squares;
	uint64_t total_ns;
	uint64_t min_ns;
	uint64_t max_ns;
	/* These are the histogram's buckets from first_bucket on. They cover min_ns to max_ns. */
	uint16_t *buckets;
	uint32_t first_bucket;
	uint32_t bucket_count;
	uint16_t count;
};

#define SUMS_EMPTY ((struct sums){.min_ns = UINT64_MAX})

static inline bool sums_would_overflow(const struct sums *sums, uint64_t duration_ns)
{
	return sums->count == UINT16_MAX || sums->total_ns + duration_ns < duration_ns;
}

/*
 * Adds the duration of each row from `row` up to `end` to all[of_row[row] - 1], and skips a row for
 * which of_row has 0. Returns `end`, or the first row that would overflow its sums or that is the
 * shortest or longest so far. That row needs sums_move or sums_widen first.
 */
size_t sums_add_rows(struct sums *all, const uint32_t *of_row, const uint64_t *durations_ns,
		     size_t row, size_t end);
/* Takes a duration that is about to be added into the range. Returns 0 or -ENOMEM. */
int sums_widen(struct sums *sums, uint64_t duration_ns);
/* Returns the statistics, whose histogram is kept in `counts`. The count must be above zero. */
struct stats sums_to_stats(const struct sums *sums, uint64_t counts[HISTOGRAM_BUCKETS]);
/* Moves the durations into the statistics, and keeps their range. Returns 0 or -ENOMEM. */
int sums_move(struct sums *sums, struct stats *into);
void sums_release(struct sums *sums);
