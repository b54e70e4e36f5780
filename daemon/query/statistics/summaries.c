/*
 * A summary has lost the sources, devices and times of its rollups, and keeps only a list of its
 * sources. So it is used where the question does not tell those apart:
 *
 *     by names and users only     always, and its sources are counted without being read
 *     also by other facts of      if all its sources are selected and fall into the same group, or
 *     sources, such as the job    if none is selected
 *     also by long intervals      if it lies in one interval, and none of its records runs on
 *                                 into the next
 *     by GPUs, hours or minutes   never
 */
#include "daemon/query/statistics/summaries.h"

#include <errno.h>
#include <sys/param.h>

#define KEYS_OF_NAMES (GROUP_BIT(GROUP_KERNEL) | GROUP_BIT(GROUP_BASE) | GROUP_BIT(GROUP_CLASS))

struct reading {
	const struct groups *groups;
	struct answer *answer;
	summary_reader *read;
	void *context;
	/* The question needs more of a source than its user. */
	bool reads_sources;
};

/*
 * Sets *first to the summary's first source if all are selected, and to NULL if none is. Returns 1
 * if the summary can then stand for them, 0 if not, or an error.
 */
static int judge(const struct reading *reading, const struct summary_head *head,
		 struct known_source **first)
{
	struct catalog *catalog = &reading->answer->catalog;
	*first = NULL;
	if (!selection_has_user(catalog->selection, head->uid))
		return 1;
	struct known_source *leader;
	int rc = catalog_source(catalog, head->members.items[0].source, &leader);
	if (rc < 0)
		return rc;
	*first = leader->selected ? leader : NULL;
	if (!reading->reads_sources)
		return leader->selected;
	for (size_t i = 1; i < head->members.count; i++) {
		struct known_source *other;
		rc = catalog_source(catalog, head->members.items[i].source, &other);
		if (rc < 0 || other->selected != leader->selected)
			return rc;
		if (!leader->selected)
			continue;
		rc = key_values_join_sources(catalog, reading->groups->keys,
					     &(struct group_values){.source = leader},
					     &(struct group_values){.source = other});
		if (rc <= 0)
			return rc;
	}
	return 1;
}

/* Returns the end of the interval that holds the span's start. */
static uint64_t interval_end_ns(const struct reading *reading, struct window span)
{
	uint64_t length_ns = reading->groups->interval_ns;
	return MIN(span.from_ns - span.from_ns % length_ns + length_ns,
		   reading->answer->selection.window.until_ns);
}

/*
 * Returns 1 if all records of the wanted kinds end in their interval, 0 if not, or an error. Only
 * the rollups of single hours and sources can say how much time goes to the next one.
 */
static int ends_in_interval(const struct reading *reading, const struct stored_summary *summary)
{
	struct window span = summary->head.span;
	struct cursor entries = summary->entries;
	int ends = 1;
	for (struct summary_entry entry; ends > 0 && summary_entry_take(&entries, &entry);) {
		if (!kind_is_in(entry.kind, reading->answer->selection.kinds))
			continue;
		struct rollup rollup;
		ends = rollup_decode(entry.encoded, span.from_ns, &rollup)
			       ?: rollup.extent.end_ns <= interval_end_ns(reading, span);
		rollup_release(&rollup);
	}
	return ends;
}

/* Reads a summary's entries. Returns 1 if they can be used, 0 if not, or an error. */
static int read_entries(const struct reading *reading, struct stored_summary *summary)
{
	int rc = snapshot_read_entries(reading->answer->snapshot, summary);
	if (rc < 0)
		return rc;
	return reading->groups->interval_ns ? ends_in_interval(reading, summary) : 1;
}

static int add_to_coverage(const struct reading *reading, const struct summary_head *head)
{
	if (reading->groups->interval_ns)
		return 0;
	struct coverage *coverage = &reading->answer->coverage;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		coverage->losses[cause] = stats_sum(coverage->losses[cause], head->losses[cause]);
	if (!reading->reads_sources)
		return coverage_count_members(coverage, &head->members);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < head->members.count; i++) {
		struct known_source *source;
		rc = catalog_source(&reading->answer->catalog, head->members.items[i].source,
				    &source);
		if (rc == 0)
			coverage_count_source(coverage, source);
	}
	return rc;
}

/* Nothing is added before the whole span is known to be usable and undamaged. */
static int take_span(void *context, struct span_summaries *summaries)
{
	const struct reading *reading = context;
	if (reading->groups->interval_ns &&
	    summaries->span.until_ns > interval_end_ns(reading, summaries->span))
		return 0;
	struct known_source **firsts = calloc(summaries->count, sizeof(struct known_source *));
	int usable = firsts ? 1 : -ENOMEM;
	for (size_t i = 0; usable > 0 && i < summaries->count; i++)
		usable = judge(reading, &summaries->items[i].head, &firsts[i]);
	for (size_t i = 0; usable > 0 && i < summaries->count; i++)
		if (firsts[i])
			usable = read_entries(reading, &summaries->items[i]);
	for (size_t i = 0; usable > 0 && i < summaries->count; i++) {
		const struct stored_summary *summary = &summaries->items[i];
		if (firsts[i])
			usable = add_to_coverage(reading, &summary->head)
					 ?: reading->read(reading->context, firsts[i], summaries->span,
							  summary->entries)
					 ?: 1;
	}
	free(firsts);
	if (usable <= 0)
		return usable;
	return taken_spans_add(&reading->answer->coverage.summarized, summaries->span) ?: 1;
}

static int read_summaries(const struct groups *groups, summary_reader *read, void *context)
{
	struct answer *answer = groups->answer;
	const struct selection *selection = &answer->selection;
	unsigned keys = groups->keys & ~(groups->interval_ns ? GROUP_BIT(GROUP_HOUR) : 0);
	if (groups->needs_records || selection_uses(selection, FILTER_GPU) ||
	    keys & ~(KEYS_OF_NAMES | GROUPS_OF_SOURCES))
		return 0;
	struct reading reading = {groups, answer, read, context,
				  keys & ~(KEYS_OF_NAMES | GROUP_BIT(GROUP_USER)) ||
					  selection_needs_identity(selection)};
	return snapshot_offer_spans(answer->snapshot, selection->window, take_span, &reading);
}

int summaries_read(const struct groups *groups, summary_reader *read, void *context)
{
	struct answer *answer = groups->answer;
	/* A series has its losses by the hour, so its coverage must not pass over any. */
	if (groups->interval_ns)
		return coverage_scan(&answer->coverage, &answer->catalog)
			       ?: read_summaries(groups, read, context);
	return read_summaries(groups, read, context)
		       ?: coverage_scan(&answer->coverage, &answer->catalog);
}
