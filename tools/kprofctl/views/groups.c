/* Parses --by, and collects the daemon's replies into groups with totals. */
#include "tools/kprofctl/views/groups.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/suggest.h"
#include "tools/kprofctl/output/report.h"

bool grouping_has(const struct grouping *grouping, enum group_key key)
{
	for (size_t i = 0; i < grouping->count; i++)
		if (grouping->keys[i] == key)
			return true;
	return false;
}

static int add_key(struct grouping *grouping, const char *name)
{
	int key = group_key_find(name);
	if (key < 0) {
		struct suggestion suggestion = {.typed = name};
		for (int i = 0; i < GROUP_KEY_COUNT; i++)
			suggestion_consider(&suggestion, group_key_definitions[i].name);
		return report_usage("--by: there is no key '%s'%s", name,
				    suggestion.best ? suggestion_text(&suggestion, "")
						    : "; --help lists them");
	}
	if (!grouping_has(grouping, key))
		grouping->keys[grouping->count++] = key;
	return STATUS_OK;
}

int grouping_parse(struct grouping *grouping, const char *list)
{
	char *copy = strdup(list);
	if (!copy)
		return report_no_memory();
	int status = STATUS_OK;
	for (char *rest = copy; rest && status == STATUS_OK;)
		status = add_key(grouping, strsep(&rest, ","));
	free(copy);
	return status;
}

void grouping_complete(struct grouping *grouping)
{
	bool names_kernels = grouping_has(grouping, GROUP_KERNEL) ||
			     grouping_has(grouping, GROUP_BASE) ||
			     grouping_has(grouping, GROUP_CLASS);
	if (names_kernels || (grouping->count > 0 && !grouping_has(grouping, GROUP_SHAPE)))
		return;
	memmove(grouping->keys + 1, grouping->keys, grouping->count++ * sizeof(*grouping->keys));
	grouping->keys[0] = GROUP_KERNEL;
}

static uint64_t known_self_ns(const struct group *group)
{
	return group->stats.self_count ? group->stats.self_ns : 0;
}

static int add_group(struct groups *groups, const Kprof__Group *message)
{
	if (message->statistics->count == 0)
		return STATUS_OK;
	struct group *group = &groups->items[groups->count++];
	group->message = message;
	int rc = stats_from_message(message->statistics, &group->stats);
	if (rc < 0)
		return report_failure("cannot read the daemon's statistics: %s", strerror(-rc));
	groups->records = stats_sum(groups->records, group->stats.count);
	groups->total_ns = stats_sum(groups->total_ns, group->stats.total_ns);
	groups->self_ns = stats_sum(groups->self_ns, known_self_ns(group));
	return STATUS_OK;
}

static int collect_groups(struct groups *groups)
{
	const struct answer *answer = &groups->answer;
	size_t count = 0;
	for (size_t i = 0; i < answer->count; i++)
		count += answer->replies[i]->n_groups;
	groups->items = calloc(count + 1, sizeof(*groups->items));
	if (!groups->items)
		return report_no_memory();

	int status = STATUS_OK;
	for (size_t i = 0; i < answer->count; i++)
		for (size_t j = 0; status == STATUS_OK && j < answer->replies[i]->n_groups; j++)
			status = add_group(groups, answer->replies[i]->groups[j]);
	return status;
}

static int fetch(const struct session *session, const struct filter_list *filters,
		 const struct grouping *grouping, Kprof__QueryRequest query,
		 struct groups_needs needs, struct groups *groups)
{
	char *names[GROUP_KEY_COUNT];
	for (size_t i = 0; i < grouping->count; i++)
		names[i] = (char *)group_key_definitions[grouping->keys[i]].name;
	query.n_by = grouping->count;
	query.by = names;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_QUERY;
	request.query = &query;

	*groups = (struct groups){.grouping = *grouping};
	if (needs.visit)
		return answer_visit_groups(session, &request, filters, needs.visit, needs.context,
					   &groups->answer);
	int status = answer_fetch(session, &request, filters, &groups->answer);
	return status == STATUS_OK ? collect_groups(groups) : status;
}

int groups_fetch(const struct session *session, const struct filter_list *filters,
		 const struct grouping *grouping, bool exact, struct groups *groups)
{
	Kprof__QueryRequest query = KPROF__QUERY_REQUEST__INIT;
	query.has_exact = query.exact = exact;
	return fetch(session, filters, grouping, query, (struct groups_needs){0}, groups);
}

int groups_fetch_some(const struct session *session, const struct filter_list *filters,
		      const struct grouping *grouping, struct groups_needs needs,
		      struct groups *groups)
{
	Kprof__QueryRequest query = KPROF__QUERY_REQUEST__INIT;
	/* A node leaves nothing out, but it too can pack the groups that are only visited. */
	if (session->fleet || needs.visit) {
		query.has_no_histograms = query.no_histograms =
			(needs.unused & GROUPS_NO_PERCENTILES) != 0;
		query.has_only_durations = query.only_durations =
			(needs.unused & GROUPS_ONLY_DURATIONS) != 0;
		query.has_no_coverage = query.no_coverage =
			(needs.unused & GROUPS_NO_COVERAGE) != 0;
		query.has_no_extremes = query.no_extremes =
			(needs.unused & GROUPS_NO_EXTREMES) != 0;
		query.has_may_pack = query.may_pack =
			session->command_id != 0 || (needs.visit && query.only_durations);
		query.n_metrics = needs.metric_count;
		query.metrics = (char **)needs.metrics;
	}
	return fetch(session, filters, grouping, query, needs, groups);
}

static const char *category_of(const struct group *group)
{
	const Kprof__Kernel *kernel = group->message->kernel;
	return kernel && kernel->category ? kernel->category : "";
}

static int compare_categories(const void *a, const void *b)
{
	return strcmp(category_of(a), category_of(b));
}

void groups_sum_categories(struct groups *groups)
{
	struct group *items = groups->items;
	qsort(items, groups->count, sizeof(*items), compare_categories);
	for (size_t first = 0, end = 0; first < groups->count;) {
		uint64_t sum_ns = 0;
		while (end < groups->count && compare_categories(&items[first], &items[end]) == 0)
			sum_ns = stats_sum(sum_ns, known_self_ns(&items[end++]));
		while (first < end)
			items[first++].category_self_ns = sum_ns;
	}
}

void groups_release(struct groups *groups)
{
	for (size_t i = 0; i < groups->count; i++)
		stats_release(&groups->items[i].stats);
	free(groups->items);
	answer_release(&groups->answer);
	*groups = (struct groups){0};
}
