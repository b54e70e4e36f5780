/* Statistics over durations. Two of them merge without loss. Nothing here knows of records. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/control.pb-c.h"
#include "proto/model/histogram.h"

/* The percentiles that answers show, in the order of Group.exact_percentiles_ns. */
#define STATS_PERCENTILE_COUNT 3
extern const unsigned stats_percentiles[STATS_PERCENTILE_COUNT];

#define STATS_MAX_METRICS 256

struct metric_sum {
	char *name;
	uint64_t count;
	double sum;
};

/* All zeros is empty. Sums stop at UINT64_MAX. After a failure it is only good to release. */
struct stats {
	uint64_t count;
	uint64_t total_ns;
	uint64_t min_ns;
	uint64_t max_ns;
	double mean_ns;
	double m2;
	struct histogram histogram;
	/* Each sum is known only if every duration came with a value. */
	uint64_t self_count;
	uint64_t self_ns;
	uint64_t bytes_count;
	uint64_t bytes;
	size_t metric_count;
	struct metric_sum *metrics;
};

static inline uint64_t stats_sum(uint64_t a, uint64_t b)
{
	return a + b < a ? UINT64_MAX : a + b;
}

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

/* Past STATS_MAX_METRICS names, a new one is left out. */
int stats_add_metric(struct stats *stats, const char *name, uint64_t count, double sum);
int stats_merge(struct stats *into, const struct stats *from);
void stats_release(struct stats *stats);

/* These three need a count above zero. The deviation is the population's. */
uint64_t stats_average_ns(const struct stats *stats);
uint64_t stats_stddev_ns(const struct stats *stats);
uint64_t stats_percentile_ns(const struct stats *stats, unsigned percent);
/* Likewise, the rank-th shortest duration. */
uint64_t stats_at_rank_ns(const struct stats *stats, uint64_t rank);
/* The nearest rank of a percentile among `count` values, counting from 1. */
uint64_t stats_percentile_rank(uint64_t count, unsigned percent);

/* A new message, for kprof__statistics__free_unpacked. NULL: out of memory. */
Kprof__Statistics *stats_to_message(const struct stats *stats);
/* The caller releases *stats, also after a failure. -EBADMSG: it does not add up. */
int stats_from_message(const Kprof__Statistics *message, struct stats *stats);
