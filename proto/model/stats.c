/* Merges statistics, derives figures from them, and converts them to and from messages. */
#include "proto/model/stats.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const unsigned stats_percentiles[STATS_PERCENTILE_COUNT] = {50, 90, 99};

int stats_add_metric(struct stats *stats, const char *name, uint64_t count, double sum)
{
	for (size_t i = 0; i < stats->metric_count; i++) {
		if (strcmp(stats->metrics[i].name, name) == 0) {
			stats->metrics[i].count += count;
			stats->metrics[i].sum += sum;
			return 0;
		}
	}
	if (stats->metric_count == STATS_MAX_METRICS)
		return 0;

	struct metric_sum *metrics =
		reallocarray(stats->metrics, stats->metric_count + 1, sizeof(*metrics));
	if (!metrics)
		return -ENOMEM;
	stats->metrics = metrics;
	char *copy = strdup(name);
	if (!copy)
		return -ENOMEM;
	metrics[stats->metric_count++] = (struct metric_sum){copy, count, sum};
	return 0;
}

/* This is Chan's pairwise update of the mean and M2. */
static void merge_spread(struct stats *into, const struct stats *from)
{
	double share = (double)from->count / ((double)into->count + (double)from->count);
	double difference = from->mean_ns - into->mean_ns;
	into->m2 += from->m2 + difference * difference * (double)into->count * share;
	into->mean_ns += difference * share;
}

int stats_merge(struct stats *into, const struct stats *from)
{
	if (from->count == 0)
		return 0;
	if (into->count == 0 || from->min_ns < into->min_ns)
		into->min_ns = from->min_ns;
	if (from->max_ns > into->max_ns)
		into->max_ns = from->max_ns;
	merge_spread(into, from);
	into->count += from->count;
	into->total_ns = stats_sum(into->total_ns, from->total_ns);
	into->self_count += from->self_count;
	into->self_ns = stats_sum(into->self_ns, from->self_ns);
	into->bytes_count += from->bytes_count;
	into->bytes = stats_sum(into->bytes, from->bytes);

	int rc = histogram_merge(&into->histogram, &from->histogram);
	for (size_t i = 0; rc == 0 && i < from->metric_count; i++)
		rc = stats_add_metric(into, from->metrics[i].name, from->metrics[i].count,
				      from->metrics[i].sum);
	return rc;
}

void stats_release(struct stats *stats)
{
	histogram_release(&stats->histogram);
	for (size_t i = 0; i < stats->metric_count; i++)
		free(stats->metrics[i].name);
	free(stats->metrics);
	*stats = (struct stats){0};
}

uint64_t stats_average_ns(const struct stats *stats)
{
	assert(stats->count > 0);
	uint64_t remainder = stats->total_ns % stats->count;
	return stats->total_ns / stats->count + (remainder >= stats->count - remainder);
}

uint64_t stats_stddev_ns(const struct stats *stats)
{
	/*
	 * M2 comes from a file or a socket and may be any double, so the range bounds the result.
	 */
	uint64_t range_ns = stats->max_ns - stats->min_ns;
	double deviation_ns = stats->m2 > 0 ? round(sqrt(stats->m2 / (double)stats->count)) : 0;
	return deviation_ns < (double)range_ns ? (uint64_t)deviation_ns : range_ns;
}

uint64_t stats_percentile_rank(uint64_t count, unsigned percent)
{
	return count / 100 * percent + (count % 100 * percent + 99) / 100;
}

uint64_t stats_percentile_ns(const struct stats *stats, unsigned percent)
{
	return stats_at_rank_ns(stats, stats_percentile_rank(stats->count, percent));
}

uint64_t stats_at_rank_ns(const struct stats *stats, uint64_t rank)
{
	if (rank <= 1)
		return stats->min_ns;
	if (rank >= stats->count)
		return stats->max_ns;
	uint64_t value =
		histogram_bucket_value_ns(histogram_bucket_of_rank(&stats->histogram, rank));
	if (value < stats->min_ns)
		return stats->min_ns;
	return value > stats->max_ns ? stats->max_ns : value;
}

static int buckets_to_message(const struct histogram *histogram, Kprof__Statistics *message)
{
	message->buckets = calloc(histogram->length + 1U, sizeof(*message->buckets));
	message->bucket_counts = calloc(histogram->length + 1U, sizeof(*message->bucket_counts));
	if (!message->buckets || !message->bucket_counts)
		return -ENOMEM;
	for (unsigned i = 0; i < histogram->length; i++) {
		if (histogram->counts[i] == 0)
			continue;
		message->buckets[message->n_buckets++] = histogram->first + i;
		message->bucket_counts[message->n_bucket_counts++] = histogram->counts[i];
	}
	return 0;
}

static int metrics_to_message(const struct stats *stats, Kprof__Statistics *message)
{
	if (stats->metric_count == 0)
		return 0;
	message->metrics = calloc(stats->metric_count, sizeof(*message->metrics));
	if (!message->metrics)
		return -ENOMEM;
	for (size_t i = 0; i < stats->metric_count; i++) {
		Kprof__MetricSum *metric = malloc(sizeof(*metric));
		if (!metric)
			return -ENOMEM;
		kprof__metric_sum__init(metric);
		message->metrics[message->n_metrics++] = metric;
		metric->count = stats->metrics[i].count;
		metric->sum = stats->metrics[i].sum;
		metric->name = strdup(stats->metrics[i].name);
		if (!metric->name)
			return -ENOMEM;
	}
	return 0;
}

Kprof__Statistics *stats_to_message(const struct stats *stats)
{
	Kprof__Statistics *message = malloc(sizeof(*message));
	if (!message)
		return NULL;
	kprof__statistics__init(message);
	message->count = stats->count;
	message->total_ns = stats->total_ns;
	message->min_ns = stats->min_ns;
	message->max_ns = stats->max_ns;
	message->m2 = stats->m2;
	message->has_self_ns = stats->self_count == stats->count;
	message->self_ns = stats->self_ns;
	message->has_bytes = stats->bytes_count == stats->count;
	message->bytes = stats->bytes;
	if (buckets_to_message(&stats->histogram, message) < 0 ||
	    metrics_to_message(stats, message) < 0) {
		kprof__statistics__free_unpacked(message, NULL);
		return NULL; /* NOLINT(clang-analyzer-unix.Malloc): protobuf-c has freed it */
	}
	return message;
}

static int buckets_from_message(const Kprof__Statistics *message, struct histogram *histogram)
{
	if (message->n_buckets != message->n_bucket_counts)
		return -EBADMSG;
	uint64_t count = 0;
	for (size_t i = 0; i < message->n_buckets; i++) {
		if (message->buckets[i] >= HISTOGRAM_BUCKETS)
			return -EBADMSG;
		int rc = histogram_add(histogram, message->buckets[i], message->bucket_counts[i]);
		if (rc < 0)
			return rc;
		count += message->bucket_counts[i];
	}
	return count == message->count ? 0 : -EBADMSG;
}

int stats_from_message(const Kprof__Statistics *message, struct stats *stats)
{
	*stats = (struct stats){
		.count = message->count,
		.total_ns = message->total_ns,
		.min_ns = message->min_ns,
		.max_ns = message->max_ns,
		.mean_ns = message->count ? (double)message->total_ns / (double)message->count : 0,
		.m2 = message->m2,
		.self_count = message->has_self_ns ? message->count : 0,
		.self_ns = message->self_ns,
		.bytes_count = message->has_bytes ? message->count : 0,
		.bytes = message->bytes,
	};
	int rc = buckets_from_message(message, &stats->histogram);
	for (size_t i = 0; rc == 0 && i < message->n_metrics; i++)
		rc = stats_add_metric(stats, message->metrics[i]->name, message->metrics[i]->count,
				      message->metrics[i]->sum);
	return rc;
}
