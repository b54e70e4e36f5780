/* Reads the layout of proto/wire/packed_groups.h into a few arrays of messages. */
#include "tools/kprofctl/client/unpacked_groups.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/model/stats.h"
#include "proto/util/buffer.h"
#include "proto/wire/packed_groups.h"

struct unpacked_group {
	Kprof__Group message;
	Kprof__Statistics statistics;
	uint32_t bucket;
};

struct unpacking {
	const Kprof__QueryRequest *query;
	const Kprof__Group **keys;
	size_t key_count;
	struct unpacked_groups *groups;
	/* With a visitor, `groups` has room for only one. */
	group_visitor *visit;
	void *context;
};

static void unpack_metrics(const struct unpacking *unpacking, const uint8_t *packed,
			   Kprof__Statistics *statistics)
{
	const Kprof__QueryRequest *query = unpacking->query;
	size_t first = unpacking->groups->count * query->n_metrics;
	statistics->metrics = &unpacking->groups->metric_list[first];
	for (size_t i = 0; i < query->n_metrics; i++) {
		struct packed_metric sums;
		memcpy(&sums, packed + i * sizeof(sums), sizeof(sums));
		Kprof__MetricSum *metric = &unpacking->groups->metrics[first + i];
		*metric = (Kprof__MetricSum)KPROF__METRIC_SUM__INIT;
		metric->name = query->metrics[i];
		metric->count = sums.count;
		metric->sum = sums.sum;
		if (sums.count)
			statistics->metrics[statistics->n_metrics++] = metric;
	}
}

static int unpack_group(const struct unpacking *unpacking, const uint8_t *bytes)
{
	struct packed_group packed;
	memcpy(&packed, bytes, sizeof(packed));
	if (packed.work_keys >= unpacking->key_count || packed.other_keys >= unpacking->key_count ||
	    packed.count == 0)
		return -EBADMSG;
	struct unpacked_groups *groups = unpacking->groups;
	struct unpacked_group *group = &groups->items[groups->count];
	const Kprof__Group *work = unpacking->keys[packed.work_keys];
	Kprof__Group *message = &group->message;
	const Kprof__Group *whose = unpacking->keys[packed.other_keys];
	*message = *whose;
	message->kernel = work->kernel;
	message->has_minute_ns = work->has_minute_ns;
	message->minute_ns = work->minute_ns;
	message->has_hour_ns = work->has_hour_ns;
	message->hour_ns = work->hour_ns;
	message->has_last_start_ns = true;
	message->last_start_ns = packed.last_start_ns;

	Kprof__Statistics *statistics = message->statistics = &group->statistics;
	*statistics = (Kprof__Statistics)KPROF__STATISTICS__INIT;
	statistics->count = packed.count;
	statistics->total_ns = packed.total_ns;
	statistics->min_ns = packed.min_ns;
	statistics->max_ns = packed.max_ns;
	statistics->m2 = packed.m2;
	group->bucket = histogram_bucket(stats_average_ns(
		&(struct stats){.count = packed.count, .total_ns = packed.total_ns}));
	statistics->n_buckets = statistics->n_bucket_counts = 1;
	statistics->buckets = &group->bucket;
	statistics->bucket_counts = &statistics->count;
	unpack_metrics(unpacking, bytes + sizeof(packed), statistics);
	if (unpacking->visit)
		return unpacking->visit(unpacking->context, message,
					(struct lasting_keys){work, whose});
	groups->list[groups->count++] = message;
	return 0;
}

static int unpack_reply(const struct unpacking *unpacking, const Kprof__Reply *reply,
			size_t group_bytes)
{
	struct cursor rest = {(const uint8_t *)reply->packed_groups,
			      reply->n_packed_groups * sizeof(uint64_t), false};
	int rc = 0;
	while (rc == 0 && rest.remaining) {
		const uint8_t *bytes = cursor_take(&rest, group_bytes);
		rc = bytes ? unpack_group(unpacking, bytes) : -EBADMSG;
	}
	return rc;
}

static int unpack_all(struct unpacking unpacking, Kprof__Reply *const *replies, size_t reply_count)
{
	const Kprof__QueryRequest *query = unpacking.query;
	struct unpacked_groups *groups = unpacking.groups;
	size_t group_bytes =
		sizeof(struct packed_group) + query->n_metrics * sizeof(struct packed_metric);
	size_t key_count = 0, count = 0;
	for (size_t i = 0; i < reply_count; i++) {
		key_count += replies[i]->n_group_keys;
		count += replies[i]->n_packed_groups * sizeof(uint64_t) / group_bytes;
	}
	if (unpacking.visit)
		count = 1;
	*groups = (struct unpacked_groups){
		.list = calloc(count + 1, sizeof(Kprof__Group *)),
		.items = calloc(count + 1, sizeof(struct unpacked_group)),
		.metrics = calloc(count * query->n_metrics + 1, sizeof(Kprof__MetricSum)),
		.metric_list = calloc(count * query->n_metrics + 1, sizeof(Kprof__MetricSum *)),
	};
	unpacking.keys = calloc(key_count + 1, sizeof(Kprof__Group *));
	int rc = 0;
	if (!unpacking.keys || !groups->list || !groups->items || !groups->metrics ||
	    !groups->metric_list)
		rc = -ENOMEM;
	for (size_t i = 0; rc == 0 && i < reply_count; i++) {
		for (size_t j = 0; j < replies[i]->n_group_keys; j++)
			unpacking.keys[unpacking.key_count++] = replies[i]->group_keys[j];
		rc = unpack_reply(&unpacking, replies[i], group_bytes);
	}
	free(unpacking.keys);
	return rc;
}

int unpacked_groups_make(const Kprof__QueryRequest *query, Kprof__Reply *const *replies,
			 size_t reply_count, struct unpacked_groups *groups)
{
	return unpack_all((struct unpacking){query, .groups = groups}, replies, reply_count);
}

int unpacked_groups_visit(const Kprof__QueryRequest *query, Kprof__Reply *const *replies,
			  size_t reply_count, group_visitor *visit, void *context)
{
	struct unpacked_groups one;
	struct unpacking unpacking = {query, .groups = &one, .visit = visit, .context = context};
	int rc = unpack_all(unpacking, replies, reply_count);
	unpacked_groups_release(&one);
	return rc;
}

void unpacked_groups_release(struct unpacked_groups *groups)
{
	free(groups->list);
	free(groups->items);
	free(groups->metrics);
	free(groups->metric_list);
	*groups = (struct unpacked_groups){0};
}
