/* Grouped statistics: asking for them, and holding them. */
#pragma once

#include "proto/model/group_keys.h"
#include "proto/model/stats.h"
#include "tools/kprofctl/client/answer.h"

/* Group keys in the order in which they are shown. All zeros has none. */
struct grouping {
	enum group_key keys[GROUP_KEY_COUNT];
	size_t count;
};

bool grouping_has(const struct grouping *grouping, enum group_key key);
/* Appends the keys of a comma-separated list that it does not have yet. Reports. */
int grouping_parse(struct grouping *grouping, const char *list);
/* Puts `kernel` in front if there is no key, or if different kernels' shapes would share a row. */
void grouping_complete(struct grouping *grouping);

struct group {
	const Kprof__Group *message;
	struct stats stats; /* of at least one record */
	/* The self time of all groups of its category, after groups_sum_categories. */
	uint64_t category_self_ns;
};

/* Owns everything. All zeros is an empty one. */
struct groups {
	struct grouping grouping;
	struct group *items;
	size_t count;
	/* Over all groups. */
	uint64_t records;
	uint64_t total_ns;
	uint64_t self_ns; /* of those whose self time is known */
	struct answer answer;
};

/* In no order. The caller releases *groups, also after a failure. Reports. */
int groups_fetch(const struct session *session, const struct filter_list *filters,
		 const struct grouping *grouping, bool exact, struct groups *groups);
/* Changes their order. */
void groups_sum_categories(struct groups *groups);
void groups_release(struct groups *groups);
