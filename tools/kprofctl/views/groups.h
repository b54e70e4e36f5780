/* Fetches statistics that are grouped by keys such as kernel, GPU or rank. */
#pragma once

#include "proto/model/group_keys.h"
#include "proto/model/stats.h"
#include "tools/kprofctl/client/answer.h"

/* Lists group keys from left to right, as they are shown. A zeroed one has no keys. */
struct grouping {
	enum group_key keys[GROUP_KEY_COUNT];
	size_t count;
};

bool grouping_has(const struct grouping *grouping, enum group_key key);

/*
 * Appends the keys of a comma-separated list, skipping repeats. Returns an exit status, and prints
 * any error.
 */
int grouping_parse(struct grouping *grouping, const char *list);
/* Puts `kernel` in front if there is no key, or if different kernels' shapes would share a row. */
void grouping_complete(struct grouping *grouping);

struct group {
	const Kprof__Group *message;
	/* These statistics cover at least one record. */
	struct stats stats;
	/* groups_sum_categories sets this to the self time of all groups of the category. */
	uint64_t category_self_ns;
};

/* Owns its groups and the replies that they point into. A zeroed one is empty. */
struct groups {
	struct grouping grouping;
	struct group *items;
	size_t count;
	/* These are sums over all groups. An unknown self time counts as 0. */
	uint64_t records;
	uint64_t total_ns;
	uint64_t self_ns;
	struct answer answer;
};

/*
 * Fetches the groups, unsorted. With `exact`, percentiles are computed from the records. The caller
 * releases *groups, also after a failure. Returns an exit status, and prints any error.
 */
int groups_fetch(const struct session *session, const struct filter_list *filters,
		 const struct grouping *grouping, bool exact, struct groups *groups);

/* What a caller does not use, and the fleet then need not work out. A node sends it all the same.
 */
enum groups_unused {
	GROUPS_NO_PERCENTILES = 1 << 0,
	/* Self time, bytes and metrics. */
	GROUPS_ONLY_DURATIONS = 1 << 1,
	/* Sources, losses and gaps. */
	GROUPS_NO_COVERAGE = 1 << 2,
	/* The least duration and the last start, and with no coverage the greatest duration. */
	GROUPS_NO_EXTREMES = 1 << 3,
	/* This leaves counts, totals, spreads and the metrics that are named. */
	GROUPS_ONLY_SUMS = GROUPS_NO_PERCENTILES | GROUPS_ONLY_DURATIONS | GROUPS_NO_COVERAGE |
			   GROUPS_NO_EXTREMES,
};

/* The caller uses none of the things in `unused`, except for these metrics. Their names
 * must outlive the groups. */
struct groups_needs {
	unsigned unused;
	size_t metric_count;
	const char *const *metrics;
	/* If this is set, it gets each group as in answer_visit_groups, and only the answer is
	 * kept. */
	group_visitor *visit;
	void *context;
};

/* Fetches as groups_fetch does. Release 0.1.0 refuses `unused` for the fleet or a visitor. */
int groups_fetch_some(const struct session *session, const struct filter_list *filters,
		      const struct grouping *grouping, struct groups_needs needs,
		      struct groups *groups);

/* Sets category_self_ns in every group. This leaves the groups sorted by category. */
void groups_sum_categories(struct groups *groups);
void groups_release(struct groups *groups);
