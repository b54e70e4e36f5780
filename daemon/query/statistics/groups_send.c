/* Sends complete groups, each as a message or all of them packed. */
#include <assert.h>
#include <errno.h>
#include <sys/param.h>

#include "daemon/query/statistics/group.h"
#include "daemon/query/statistics/groups.h"
#include "proto/util/compare.h"

static void take_percentiles(struct group *group, uint64_t *percentiles_ns)
{
	uint64_t count = group->rollup.stats.count;
	qsort(group->durations_ns, count, sizeof(uint64_t), compare_uint64);
	for (size_t i = 0; i < STATS_PERCENTILE_COUNT; i++)
		percentiles_ns[i] =
			group->durations_ns[stats_percentile_rank(count, stats_percentiles[i]) - 1];
}

static void count_complete_group(struct groups *groups, const struct rollup *rollup)
{
	extent_merge(&groups->answer->coverage.extent, rollup->extent);
	groups->total_ns = stats_sum(groups->total_ns, rollup->stats.total_ns);
}

int groups_add_whole_group(struct groups *groups, const struct group_values *facts,
			   const struct rollup *rollup, const struct packed_metric *metrics,
			   uint64_t *other_keys)
{
	assert(groups->packs);
	unsigned keys = *other_keys == VALUE_UNKNOWN ? groups->keys : groups->keys & GROUPS_OF_WORK;
	union key_value values[GROUP_KEY_COUNT] = {0};
	int rc = key_values_take(&groups->answer->catalog, keys, facts, values);
	if (rc < 0)
		return rc;
	coverage_count_source(&groups->answer->coverage, facts->source);
	count_complete_group(groups, rollup);
	return group_packer_add(&groups->packer,
				(struct key_values){keys, values, &facts->source->job}, rollup,
				metrics, other_keys);
}

static struct key_values keys_of(const struct groups *groups, const struct group *group)
{
	return (struct key_values){groups->keys, group->values, &group->job};
}

static int pack_group(struct groups *groups, const struct group *group)
{
	struct packed_metric metrics[STATS_MAX_METRICS];
	group_packer_list_metrics(&groups->packer, &group->rollup.stats, metrics);
	return group_packer_add(&groups->packer, keys_of(groups, group), &group->rollup, metrics,
				&(uint64_t){VALUE_UNKNOWN});
}

static int send_group(struct groups *groups, struct group *group)
{
	Kprof__Shape shape;
	Kprof__Group message = key_values_describe(keys_of(groups, group), groups->keys, &shape);
	uint64_t percentiles_ns[STATS_PERCENTILE_COUNT];
	if (groups->exact && group->rollup.stats.count) {
		take_percentiles(group, percentiles_ns);
		message.n_exact_percentiles_ns = STATS_PERCENTILE_COUNT;
		message.exact_percentiles_ns = percentiles_ns;
	}
	uint64_t total_ns = group->rollup.stats.total_ns;
	message.has_running_ns = groups->interval_ns != 0;
	message.running_ns =
		stats_sum(total_ns - MIN(total_ns, group->carried_out_ns), group->carried_in_ns);
	message.has_last_start_ns = group->rollup.stats.count > 0;
	message.last_start_ns = group->rollup.extent.last_ns;
	message.statistics = stats_to_message(&group->rollup.stats);

	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.n_groups = 1;
	reply.groups = (Kprof__Group *[]){&message};
	int rc = message.statistics ? replies_add(&groups->answer->replies, &reply) : -ENOMEM;
	kprof__statistics__free_unpacked(message.statistics, NULL);
	return rc;
}

int groups_send(struct groups *groups)
{
	int rc = 0;
	for (struct group *group = groups->table; rc == 0 && group; group = group->hh.next) {
		count_complete_group(groups, &group->rollup);
		rc = groups->packs ? pack_group(groups, group) : send_group(groups, group);
	}
	coverage_note(&groups->answer->coverage, CAVEAT_SATURATED, groups->total_ns == UINT64_MAX,
		      WINDOW_ALL);
	return rc == 0 && groups->packs ? group_packer_send(&groups->packer) : rc;
}
