/* Numbers the keys of groups as they are sent, and sends the groups' sums in batches. */
#include "daemon/query/group_packer.h"

#include <errno.h>

#include "proto/wire/packed_groups.h"

#define BATCH_BYTES (64U << 10)

struct sent_keys {
	UT_hash_handle hh;
	uint64_t number;
	uint8_t bytes[];
};

bool group_packer_is_allowed(const Kprof__QueryRequest *request)
{
	return request->may_pack && request->no_histograms && request->only_durations &&
	       !request->exact && !request->interval_ns && request->n_metrics <= STATS_MAX_METRICS;
}

bool group_packer_find_keys(const struct group_packer *packer, const void *bytes, size_t length,
			    uint64_t *number)
{
	struct sent_keys *sent;
	HASH_FIND(hh, packer->keys, bytes, length, sent);
	if (sent)
		*number = sent->number;
	return sent != NULL;
}

int group_packer_add_keys(struct group_packer *packer, const void *bytes, size_t length,
			  Kprof__Group keys, uint64_t *number)
{
	int rc = catalog_count_memory(&packer->answer->catalog, sizeof(struct sent_keys) + length);
	struct sent_keys *sent = rc == 0 ? malloc(sizeof(*sent) + length) : NULL;
	if (!sent)
		return rc < 0 ? rc : -ENOMEM;
	*number = sent->number = HASH_COUNT(packer->keys);
	memcpy(sent->bytes, bytes, length);
	HASH_ADD_KEYPTR(hh, packer->keys, sent->bytes, length, sent);
	if (!HASH_ADDED(sent)) {
		free(sent);
		return -ENOMEM;
	}
	Kprof__Statistics none = KPROF__STATISTICS__INIT;
	keys.statistics = &none;
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_group_keys = 1;
	reply.group_keys = (Kprof__Group *[]){&keys};
	return replies_add(&packer->answer->replies, &reply);
}

static int send_batch(struct group_packer *packer)
{
	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_packed_groups = packer->groups.length / sizeof(uint64_t);
	reply.packed_groups = (uint64_t *)packer->groups.data;
	int rc = packer->groups.failed ? -ENOMEM : replies_add(&packer->answer->replies, &reply);
	buffer_clear(&packer->groups);
	return rc;
}

static struct packed_metric find_metric(const struct stats *stats, const char *name)
{
	for (size_t i = 0; i < stats->metric_count; i++)
		if (strcmp(stats->metrics[i].name, name) == 0)
			return (struct packed_metric){stats->metrics[i].count,
						      stats->metrics[i].sum};
	return (struct packed_metric){0};
}

int group_packer_add(struct group_packer *packer, uint64_t work_keys, uint64_t other_keys,
		     const struct rollup *rollup)
{
	const Kprof__QueryRequest *request = packer->answer->request->query;
	const struct stats *stats = &rollup->stats;
	struct packed_group group = {
		.work_keys = work_keys,
		.other_keys = other_keys,
		.count = stats->count,
		.total_ns = stats->total_ns,
		.min_ns = stats->min_ns,
		.max_ns = stats->max_ns,
		.m2 = stats->m2,
		.last_start_ns = rollup->extent.last_ns,
	};
	buffer_append(&packer->groups, &group, sizeof(group));
	for (size_t i = 0; i < request->n_metrics; i++) {
		struct packed_metric metric = find_metric(stats, request->metrics[i]);
		buffer_append(&packer->groups, &metric, sizeof(metric));
	}
	return packer->groups.length >= BATCH_BYTES ? send_batch(packer) : 0;
}

int group_packer_end(struct group_packer *packer, int rc)
{
	if (rc == 0)
		rc = send_batch(packer);
	buffer_release(&packer->groups);
	HASH_RELEASE(packer->keys, free);
	return rc;
}
