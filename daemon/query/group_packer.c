/* Numbers the keys of groups, and keeps the groups' sums in one run of bytes. */
#include "daemon/query/group_packer.h"

#include <errno.h>
#include <sys/param.h>

#include "proto/wire/packed_groups.h"

#define GROUPS_PER_PIECE 256

struct numbered_keys {
	UT_hash_handle hh;
	uint64_t number;
	Kprof__Group message;
	uint8_t bytes[];
};

bool group_packer_is_allowed(const Kprof__QueryRequest *request)
{
	return request->may_pack && request->no_histograms && request->only_durations &&
	       !request->interval_ns && request->n_metrics <= STATS_MAX_METRICS;
}

bool group_packer_find_keys(const struct group_packer *packer, const void *bytes, size_t length,
			    uint64_t *number)
{
	struct numbered_keys *known;
	HASH_FIND(hh, packer->keys, bytes, length, known);
	if (known)
		*number = known->number;
	return known != NULL;
}

int group_packer_add_keys(struct group_packer *packer, const void *bytes, size_t length,
			  Kprof__Group keys, uint64_t *number)
{
	int rc = catalog_count_memory(&packer->answer->catalog,
				      sizeof(struct numbered_keys) + length);
	struct numbered_keys *known = rc == 0 ? malloc(sizeof(*known) + length) : NULL;
	if (!known)
		return rc < 0 ? rc : -ENOMEM;
	*number = known->number = HASH_COUNT(packer->keys);
	known->message = keys;
	memcpy(known->bytes, bytes, length);
	HASH_ADD_KEYPTR(hh, packer->keys, known->bytes, length, known);
	if (!HASH_ADDED(known)) {
		free(known);
		return -ENOMEM;
	}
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
