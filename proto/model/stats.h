/* Statistics over durations. Two of them merge without loss. Nothing here knows of records. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/control.pb-c.h"
#include "proto/model/histogram.h"

/* Answers show these percentiles, in the sequence of Group.exact_percentiles_ns. */
#define STATS_PERCENTILE_COUNT 3
extern const unsigned stats_percentiles[STATS_PERCENTILE_COUNT];

#define STATS_MAX_METRICS 256

struct metric_sum {
	char *name;
	uint64_t count;
	double sum;
};

/*
 * A struct of all zeros is empty. Sums stop at UINT64_MAX. After a function has failed, the struct
 * may only be released.
 */
struct stats {
	uint64_t count;
	uint64_t total_ns;
	uint64_t min_ns;
	uint64_t max_ns;
	double mean_ns;
	/* This is the sum of squared differences from the mean. */
	double m2;
	struct histogram histogram;
	/* The sums of self time and of bytes are known only if their own counts equal `count`. */
	uint64_t self_count;
	uint64_t self_ns;
	uint64_t bytes_count;
	uint64_t bytes;
	size_t metric_count;
	struct metric_sum *metrics;
};

/* Returns a + b, or UINT64_MAX if that overflows. */
static inline uint64_t stats_sum(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

/* Adds one duration. Returns 0 or -ENOMEM. */
static inline int stats_add(struct stats *stats, uint64_t duration_ns)
{
	if (stats->count == 0 || duration_ns < stats->min_ns)
		stats->min_ns = duration_ns;
	if (duration_ns > stats->max_ns)
		stats->max_ns = duration_ns;
	stats->count++;
	stats->total_ns = stats_sum(stats->total_ns, duration_ns);

	double difference = (double)duration_ns - stats->mean_ns;
	stats->mean_ns += difference / (double)stats->count;
	stats->m2 += difference * ((double)duration_ns - stats->mean_ns);
	return histogram_add(&stats->histogram, histogram_bucket(duration_ns), 1);
}

/*
 * Adds `count` values of a metric, and copies its name. Once there are STATS_MAX_METRICS names, a
 * new one is left out. Returns 0 or -ENOMEM.
 */
int stats_add_metric(struct stats *stats, const char *name, uint64_t count, double sum);
/* Adds all of `from` to `into`. Returns 0 or -ENOMEM. */
int stats_merge(struct stats *into, const struct stats *from);
void stats_release(struct stats *stats);

/* Returns roughly how much memory the struct holds beside itself. */
static inline size_t stats_held_bytes(const struct stats *stats)
{
	return stats->histogram.length * sizeof(uint64_t) +
	       stats->metric_count * 4 * sizeof(struct metric_sum);
}

/* Returns the mean, rounded. The count must be above zero. */
uint64_t stats_average_ns(const struct stats *stats);
/* Returns the population's standard deviation. The count must be above zero. */
uint64_t stats_stddev_ns(const struct stats *stats);
/* Returns a percentile as the histogram estimates it. The count must be above zero. */
uint64_t stats_percentile_ns(const struct stats *stats, unsigned percent);
/* Returns an estimate of the rank-th shortest duration. The count must be above zero. */
uint64_t stats_at_rank_ns(const struct stats *stats, uint64_t rank);
/* Returns the nearest rank of a percentile among `count` values, counting from 1. */
uint64_t stats_percentile_rank(uint64_t count, unsigned percent);

/*
 * Returns a new message, which the caller frees with kprof__statistics__free_unpacked, or NULL if
 * there is no memory.
 */
Kprof__Statistics *stats_to_message(const struct stats *stats);
/*
 * Fills *stats, which the caller releases even after a failure. Returns 0, -ENOMEM, or -EBADMSG if
 * the buckets do not add up to the count.
 */
int stats_from_message(const Kprof__Statistics *message, struct stats *stats);
