/* Numbers the keys of groups, and keeps the groups' sums in one run of bytes. */
#include "daemon/query/statistics/group_packer.h"

#include <errno.h>
#include <sys/param.h>

#define GROUPS_PER_PIECE 256

struct numbered_keys {
	UT_hash_handle hh;
	uint64_t number;
	Kprof__Group message;
	uint64_t words[];
};

bool group_packer_is_allowed(const Kprof__QueryRequest *request)
{
	return request->may_pack && request->no_histograms && request->only_durations &&
	       !request->interval_ns && request->n_metrics <= STATS_MAX_METRICS;
}

/* Sets *number to that of the values of the keys in a mask, which get one if they are new. */
static int number_keys(struct group_packer *packer, struct key_values keys, unsigned mask,
		       uint64_t *number)
{
	uint64_t words[GROUP_KEY_COUNT + 3] = {mask};
	size_t count = 1;
	const union key_value *value = keys.values;
	for (unsigned rest = keys.keys; rest; rest &= rest - 1, value++)
		if (mask & GROUP_BIT(__builtin_ctz(rest)))
			words[count++] = value->number_plus_1;
	if (keys.keys & mask & GROUP_BIT(GROUP_JOB)) {
		words[count++] = (uintptr_t)keys.job->array_job;
		words[count++] = (uintptr_t)keys.job->array_task;
	}
	struct numbered_keys *known;
	HASH_FIND(hh, packer->keys, words, count * sizeof(*words), known);
	if (!known) {
		int rc = CATALOG_ADD_ENTRY(&packer->answer->catalog, packer->keys, words, words,
					   count * sizeof(*words), &known);
		if (rc < 0)
			return rc;
		known->number = HASH_COUNT(packer->keys) - 1;
		known->message = key_values_describe(keys, mask, NULL);
	}
	*number = known->number;
	return 0;
}

static size_t group_bytes(const struct group_packer *packer)
{
	return sizeof(struct packed_group) +
	       packer->answer->request->query->n_metrics * sizeof(struct packed_metric);
}

static struct packed_metric find_metric(const struct stats *stats, const char *name)
{
	for (size_t i = 0; i < stats->metric_count; i++)
		if (strcmp(stats->metrics[i].name, name) == 0)
			return (struct packed_metric){stats->metrics[i].count,
						      stats->metrics[i].sum};
	return (struct packed_metric){0};
}

void group_packer_list_metrics(const struct group_packer *packer, const struct stats *stats,
			       struct packed_metric *metrics)
{
	const Kprof__QueryRequest *request = packer->answer->request->query;
	for (size_t i = 0; i < request->n_metrics; i++)
		metrics[i] = find_metric(stats, request->metrics[i]);
}

int group_packer_add(struct group_packer *packer, struct key_values keys,
		     const struct rollup *rollup, const struct packed_metric *metrics,
		     uint64_t *other_keys)
{
	const Kprof__QueryRequest *request = packer->answer->request->query;
	const struct stats *stats = &rollup->stats;
	struct packed_group group = {
		.count = stats->count,
		.total_ns = stats->total_ns,
		.min_ns = stats->min_ns,
		.max_ns = stats->max_ns,
		.m2 = stats->m2,
		.last_start_ns = rollup->extent.last_ns,
	};
	int rc = number_keys(packer, keys, GROUPS_OF_WORK, &group.work_keys);
	if (rc == 0 && *other_keys == VALUE_UNKNOWN)
		rc = number_keys(packer, keys, ~GROUPS_OF_WORK, other_keys);
	if (rc < 0)
		return rc;
	group.other_keys = *other_keys;
	buffer_append(&packer->groups, &group, sizeof(group));
	buffer_append(&packer->groups, metrics, request->n_metrics * sizeof(*metrics));
	return packer->groups.failed
		       ? -ENOMEM
		       : catalog_count_memory(&packer->answer->catalog, group_bytes(packer));
}

int group_packer_send(const struct group_packer *packer)
{
	struct replies *replies = &packer->answer->replies;
	Kprof__Statistics none = KPROF__STATISTICS__INIT;
	int rc = 0;
	for (const struct numbered_keys *keys = packer->keys; rc == 0 && keys;
	     keys = keys->hh.next) {
		Kprof__Group message = keys->message;
		message.statistics = &none;
		Kprof__Reply reply = KPROF__REPLY__INIT;
		reply.n_group_keys = 1;
		reply.group_keys = (Kprof__Group *[]){&message};
		rc = replies_add(replies, &reply);
	}
	size_t piece_bytes = GROUPS_PER_PIECE * group_bytes(packer);
	for (size_t at = 0; rc == 0 && at < packer->groups.length; at += piece_bytes) {
		Kprof__Reply reply = KPROF__REPLY__INIT;
		reply.n_packed_groups =
			MIN(piece_bytes, packer->groups.length - at) / sizeof(uint64_t);
		reply.packed_groups = (uint64_t *)(packer->groups.data + at);
		rc = replies_add(replies, &reply);
	}
	return rc;
}

void group_packer_release(struct group_packer *packer)
{
	buffer_release(&packer->groups);
	HASH_RELEASE(packer->keys, free);
}
