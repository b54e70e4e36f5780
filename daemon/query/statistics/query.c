/* The query command: grouped statistics, from rollups where they will do. */
#include <errno.h>

#include "daemon/query/attribution.h"
#include "daemon/query/commands.h"
#include "daemon/query/scan/scan.h"
#include "daemon/query/statistics/groups.h"
#include "daemon/query/statistics/plan.h"
#include "daemon/query/statistics/summaries.h"
#include "daemon/store/read/read_busy.h"
#include "daemon/store/read/read_running.h"
#include "proto/util/clock.h"

/* With no more names than this, each is looked up in a period, instead of reading all of it. */
#define FEW_NAMES 16
/* Records of these kinds are only on devices that have a busy track. */
#define KINDS_ON_TRACKS (KINDS_BUSY | KIND_BIT(KPROF__KIND__KIND_STEP))

struct query {
	struct answer *answer;
	struct groups groups;
	struct block_scan scan;
	/* If this is above FEW_NAMES, the list is incomplete and any name may be selected. */
	size_t name_count;
	struct block_name names[FEW_NAMES];
	/* The period that is being read. */
	struct known_source *source;
	const struct period *period;
};

static int list_if_selected(void *context, const struct stored_name *name)
{
	struct query *query = context;
	int selected = selection_has_name(&query->answer->selection, name);
	if (selected <= 0)
		return selected;
	if (query->name_count < FEW_NAMES)
		query->names[query->name_count] = (struct block_name){name->id, name->kind};
	return ++query->name_count > FEW_NAMES;
}

static int list_names(struct query *query)
{
	const struct selection *selection = &query->answer->selection;
	/* A range may be hidden in "(other)", which has to be noticed. */
	if (selection_uses(selection, FILTER_KERNEL) &&
	    !(selection->kinds & 1U << KPROF__KIND__KIND_RANGE))
		return snapshot_each_name(query->answer->snapshot, SNAPSHOT_ANY, list_if_selected,
					  query);
	query->name_count = FEW_NAMES + 1;
	return 0;
}

static int add_rollup(struct query *query, const struct group_values *facts, struct cursor encoded)
{
	const struct period *period = query->period;
	struct rollup rollup;
	int rc = rollup_decode(encoded, period->window.from_ns, &rollup);
	if (rc == 0)
		rc = groups_add_rollup(&query->groups, facts, &rollup);
	rollup_release(&rollup);
	coverage_note(&query->answer->coverage, CAVEAT_DAMAGED_ROLLUP, rc == -EBADMSG,
		      period->window);
	return rc == -EBADMSG ? 0 : rc;
}

static int read_rollup(void *context, const struct rollup_row *row)
{
	struct query *query = context;
	struct catalog *catalog = &query->answer->catalog;
	struct window period = query->period->window;
	struct group_values facts = {
		.source = query->source,
		.shape = &shape_none,
		.stream = VALUE_UNKNOWN,
		.graph = VALUE_UNKNOWN,
		.minute_ns = period.until_ns - period.from_ns == MINUTE_NS ? period.from_ns
									   : VALUE_UNKNOWN,
		.hour_ns = period.from_ns - period.from_ns % HOUR_NS,
	};
	int rc = catalog_name(catalog, row->name, &facts.name);
	if (rc == 0)
		rc = catalog_device(catalog, query->source, row->device, &facts.device);
	if (rc < 0 || !catalog_device_selected(catalog, facts.device))
		return rc;
	const Kprof__Kernel *kernel = &facts.name->kernel;
	if (kernel->kind == kind_name(KPROF__KIND__KIND_RANGE) &&
	    strcmp(kernel->name, ROLLUP_OTHER_RANGES) == 0)
		coverage_note(&query->answer->coverage, CAVEAT_OTHER_RANGES, 1, period);
	return facts.name->selected ? add_rollup(query, &facts, row->encoded) : 0;
}

static bool may_be_selected(const struct query *query, const struct summary_entry *entry)
{
	if (query->name_count > FEW_NAMES)
		return kind_is_in(entry->kind, query->answer->selection.kinds);
	for (size_t i = 0; i < query->name_count; i++)
		if (query->names[i].id == entry->name)
			return true;
	return false;
}

static int read_summary(void *context, struct known_source *source, struct window span,
			struct cursor entries)
{
	struct query *query = context;
	struct period period = {.window = span};
	query->source = source;
	query->period = &period;
	int rc = 0;
	for (struct summary_entry entry; rc == 0 && summary_entry_take(&entries, &entry);)
		if (may_be_selected(query, &entry))
			rc = read_rollup(query, &(struct rollup_row){entry.name, VALUE_UNKNOWN,
								     entry.encoded});
	query->period = NULL;
	return rc;
}

/* A device that its source has not described has no UUID, and its ordinal stands for its index. */
static bool may_have_selected_gpu(const struct answer *answer, const struct stored_source *source)
{
	const struct selection *selection = &answer->selection;
	if (!selection_uses(selection, FILTER_GPU) || selection->kinds & ~KINDS_ON_TRACKS)
		return true;
	for (size_t i = 0; i < source->device_count; i++)
		if (selection_has_device(selection, source->devices[i]))
			return true;
	for (size_t i = 0; i < selection->count; i++) {
		const struct condition *condition = &selection->conditions[i];
		if (condition->key == FILTER_GPU && !condition->exact &&
		    snapshot_has_busy_track(answer->snapshot, source->id, condition->number))
			return true;
	}
	return false;
}

static int read_period(void *context, struct known_source *source, const struct period *period)
{
	struct query *query = context;
	struct snapshot *snapshot = query->answer->snapshot;
	if (!may_have_selected_gpu(query->answer, &source->stored))
		return 0;
	query->source = source;
	query->period = period;
	int rc = 0;
	for (size_t i = 0; rc == 0 && query->name_count <= FEW_NAMES && i < query->name_count; i++)
		rc = snapshot_each_rollup(snapshot, period, query->names[i].kind,
					  query->names[i].id, read_rollup, query);
	for (int kind = 0; rc == 0 && query->name_count > FEW_NAMES && kind < KIND_COUNT; kind++)
		if (query->answer->selection.kinds & 1U << kind)
			rc = snapshot_each_rollup(snapshot, period, kind, SNAPSHOT_ANY, read_rollup,
						  query);
	return rc;
}

static int add_subtotal(void *context, const struct subtotal_key *key, const struct rollup *rollup)
{
	struct query *query = context;
	struct catalog *catalog = &query->answer->catalog;
	struct group_values facts = {
		.source = key->place.source,
		.shape = &key->shape,
		.stream = key->place.stream,
		.graph = key->place.graph,
		.minute_ns = key->place.minute_ns,
		.hour_ns = key->place.minute_ns - key->place.minute_ns % HOUR_NS,
	};
	int rc = catalog_name(catalog, key->name, &facts.name);
	if (rc < 0 || !facts.name->selected)
		return rc;
	rc = catalog_device(catalog, key->place.source, key->place.device, &facts.device);
	if (rc < 0 || !catalog_device_selected(catalog, facts.device))
		return rc;
	return groups_add_rollup(&query->groups, &facts, rollup);
}

/* Finds the range of each selected row if the groups need it, and has `add` take the rows. */
static int add_rows(struct query *query, const struct filtered_block *filtered,
		    int (*add)(struct groups *groups, const struct filtered_block *filtered,
			       const struct known_name *const *ranges))
{
	if (!filtered->count || !(query->groups.keys & GROUPS_OF_RANGES))
		return add(&query->groups, filtered, NULL);
	const struct known_name **ranges = calloc(filtered->count, sizeof(struct known_name *));
	if (!ranges)
		return -ENOMEM;
	bool outer = query->groups.keys & GROUP_BIT(GROUP_OUTER_RANGE);
	int rc = attribution_find(query->answer, filtered,
				  outer ? RANGE_OUTERMOST : RANGE_INNERMOST, ranges);
	if (rc == 0)
		rc = add(&query->groups, filtered, ranges);
	free(ranges);
	return rc;
}

static unsigned needed_parts(const struct query *query)
{
	return subtotals_needed_parts(query->scan.split) |
	       (query->groups.keys & GROUPS_OF_RANGES ? ATTRIBUTION_PARTS : 0);
}

static int read_block(void *context, const struct block_row *row, struct window window)
{
	struct query *query = context;
	if (!query->groups.needs_each_record) {
		struct known_source *source;
		int rc = block_filter_source(query->answer, row, &source);
		return rc <= 0 ? rc : block_scan_add(&query->scan, row, source, window);
	}
	struct filtered_block filtered;
	int rc = block_filter_apply(query->answer, row, window, needed_parts(query), &filtered);
	if (rc == 0)
		rc = add_rows(query, &filtered, groups_add_block);
	filtered_block_release(&filtered);
	return rc;
}

static int read_whole_block(void *context, const struct block_row *row)
{
	return read_block(context, row, WINDOW_ALL);
}

static int read_earlier_block(void *context, const struct block_row *row, uint64_t count)
{
	(void)count;
	struct query *query = context;
	struct filtered_block filtered;
	int rc = block_filter_running(query->answer, row, needed_parts(query), &filtered);
	if (rc == 0)
		rc = attribution_filter_rows(query->answer, &filtered);
	if (rc == 0)
		rc = add_rows(query, &filtered, groups_add_earlier_block);
	filtered_block_release(&filtered);
	return rc;
}

/* Finds the source's records that started before the window, and are still running at its start. */
static int read_earlier_blocks(void *context, int64_t id)
{
	struct query *query = context;
	struct answer *answer = query->answer;
	struct window start = {answer->selection.window.from_ns, answer->selection.window.from_ns};
	struct known_source *source;
	int rc = catalog_source(&answer->catalog, id, &source);
	for (int family = 0; rc == 0 && source->selected && family < FAMILY_COUNT; family++)
		if (block_filter_wants_family(&answer->selection, family))
			rc = snapshot_each_running_block(answer->snapshot, id, family, start,
							 read_earlier_block, query);
	return rc;
}

static int gather(struct answer *answer, void *context)
{
	struct query *query = context;
	struct window window = answer->selection.window;
	int rc = selection_resolve(&answer->selection, answer->snapshot);
	if (rc == 0)
		rc = list_names(query);
	if (rc == 0)
		rc = summaries_read(&query->groups, read_summary, query);
	if (rc == 0 && query->groups.needs_records)
		rc = block_filter_note_gone(answer, window);
	if (rc == 0 && query->groups.interval_ns)
		rc = snapshot_each_running_source(answer->snapshot,
						  (struct window){window.from_ns, window.from_ns},
						  read_earlier_blocks, query);
	if (rc < 0 || query->name_count == 0)
		return rc;
	if (query->groups.needs_records)
		rc = snapshot_each_block(answer->snapshot, SNAPSHOT_ANY, window, read_whole_block,
					 query);
	else
		rc = plan_run(&(struct plan){answer, query->groups.keys & GROUP_BIT(GROUP_MINUTE),
					     read_period, read_block, query});
	return rc < 0 ? rc : block_scan_flush(&query->scan);
}

int answer_query(struct answer *answer)
{
	struct query query = {.answer = answer};
	int rc = groups_begin(&query.groups, answer);
	query.scan = (struct block_scan){.answer = answer,
					 .split = groups_split(&query.groups),
					 .visit = add_subtotal,
					 .context = &query};
	if (rc == 0)
		rc = answer_read(answer, gather, &query);
	block_scan_release(&query.scan);
	if (rc == 0)
		rc = groups_send(&query.groups);
	groups_release(&query.groups);
	return rc;
}
