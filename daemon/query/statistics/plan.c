/* Walks the hours of a window, and goes down to minutes and blocks where the window cuts one. */
#include "daemon/query/statistics/plan.h"

#include <assert.h>

/* The part of the selection's window that is being read. */
struct part {
	const struct plan *plan;
	struct known_source *source;
	const struct period *hour;
	struct window window;
};

static int read_block(void *context, const struct block_row *row)
{
	const struct part *part = context;
	return part->plan->read_block(part->plan->context, row, part->window);
}

static int read_if_folded(void *context, const struct block_row *row)
{
	const struct part *part = context;
	return row->id <= snapshot_facts(part->plan->answer->snapshot).folded_block
		       ? read_block(context, row)
		       : 0;
}

/* Reads a period that cannot be used whole from its blocks. If they are gone, it is used whole. */
static int read_from_blocks(const struct part *whole, const struct period *period)
{
	const struct plan *plan = whole->plan;
	struct part part = *whole;
	part.window = window_overlap(whole->window, period->occupied);
	if (part.hour->blocks_gone_ns <= part.window.from_ns)
		return snapshot_each_block(plan->answer->snapshot, period->source, part.window,
					   read_if_folded, &part);

	struct coverage *coverage = &plan->answer->coverage;
	coverage_note(coverage, CAVEAT_WIDENED, !window_covers(whole->window, period->occupied),
		      period->window);
	coverage_note(coverage, CAVEAT_MINUTES_GONE, plan->by_minute && period == part.hour,
		      period->window);
	return plan->read_period(plan->context, part.source, period);
}

static int read_minute(void *context, const struct period *minute)
{
	const struct part *part = context;
	if (window_is_empty(window_overlap(part->window, minute->occupied)))
		return 0;
	if (window_covers(part->window, minute->occupied))
		return part->plan->read_period(part->plan->context, part->source, minute);
	return read_from_blocks(part, minute);
}

static int read_hour(void *context, const struct period *hour)
{
	const struct plan *plan = context;
	struct answer *answer = plan->answer;
	struct part part = {plan, NULL, hour,
			    window_overlap(answer->selection.window, hour->occupied)};
	if (window_is_empty(part.window))
		return 0;
	int rc = catalog_source(&answer->catalog, hour->source, &part.source);
	if (rc < 0 || !part.source->selected)
		return rc;

	if (!plan->by_minute && window_covers(part.window, hour->occupied))
		return plan->read_period(plan->context, part.source, hour);
	if (hour->minutes_gone_ns > part.window.from_ns)
		return read_from_blocks(&part, hour);
	return snapshot_each_minute(answer->snapshot, hour->source, part.window, read_minute,
				    &part);
}

int plan_run(const struct plan *plan)
{
	assert(plan->answer->has_snapshot);
	struct snapshot *snapshot = plan->answer->snapshot;
	struct part all = {.plan = plan, .window = plan->answer->selection.window};
	int rc = snapshot_each_other_hour(snapshot, all.window, &plan->answer->coverage.summarized,
					  read_hour, (void *)plan);
	return rc == 0 ? snapshot_each_new_block(snapshot, all.window, read_block, &all) : rc;
}
