/* Takes the causes of idle time from the rollups of steps, which outlive the records. */
#include <errno.h>
#include <sys/param.h>

#include "daemon/query/idle/row.h"
#include "proto/model/steps.h"

struct step_sums {
	struct idle_row *row;
	const struct track *track;
	struct window wanted;
	const struct period *period;
	/* This is the end of the latest step that was counted. */
	uint64_t end_ns;
};

static int add_steps(struct step_sums *sums, const struct rollup *rollup)
{
	struct idle_row *row = sums->row;
	struct extent extent = rollup->extent;
	struct window window = {extent.first_ns, extent.end_ns};
	if (!window_covers(row->group->wall, (struct window){extent.first_ns, extent.last_ns + 1}))
		return 0;
	if (intervals_touch(&row->untraced, window)) {
		coverage_note_window(&row->answer->coverage, CAVEAT_IDLE_UNTRACED, window);
		return 0;
	}
	row->tally->steps += rollup->stats.count;
	row->tally->step_ns = stats_sum(row->tally->step_ns, rollup->stats.total_ns);
	sums->end_ns = MAX(sums->end_ns, extent.end_ns);
	int rc = 0;
	for (int cause = 0; rc == 0 && cause < IDLE_CAUSE_COUNT; cause++) {
		uint64_t idle_ns =
			(uint64_t)steps_sum(&rollup->stats, steps_metric_of_cause(cause));
		rc = tally_add(row->tally, row->answer, (struct tally_key){.cause = cause}, idle_ns,
			       idle_ns);
	}
	return rc;
}

static int take_rollup(void *context, const struct rollup_row *stored)
{
	struct step_sums *sums = context;
	if (stored->device != sums->track->key.device)
		return 0;
	struct rollup rollup;
	int rc = rollup_decode(stored->encoded, sums->period->window.from_ns, &rollup);
	if (rc == 0)
		rc = add_steps(sums, &rollup);
	rollup_release(&rollup);
	coverage_note(&sums->row->answer->coverage, CAVEAT_DAMAGED_ROLLUP, rc == -EBADMSG,
		      sums->period->window);
	return rc == -EBADMSG ? 0 : rc;
}

static int take_period(void *context, const struct period *period)
{
	struct step_sums *sums = context;
	sums->period = period;
	return snapshot_each_rollup(sums->row->answer->snapshot, period, KPROF__KIND__KIND_STEP,
				    SNAPSHOT_ANY, take_rollup, sums);
}

static int take_hour(void *context, const struct period *hour)
{
	struct step_sums *sums = context;
	struct window part = window_overlap(sums->wanted, hour->occupied);
	if (window_is_empty(part))
		return 0;
	bool whole = window_covers(part, hour->occupied) &&
		     !intervals_touch(&sums->row->untraced, hour->window);
	if (whole || hour->minutes_gone_ns > part.from_ns)
		return take_period(sums, hour);
	return snapshot_each_minute(sums->row->answer->snapshot, hour->source, part, take_period,
				    sums);
}

int idle_row_sum_steps(struct idle_row *row, uint64_t *until_ns)
{
	struct step_sums sums = {
		.row = row, .wanted = {row->group->wall.from_ns, *until_ns}, .end_ns = *until_ns};
	int rc = 0;
	for (sums.track = row->group->tracks; rc == 0 && sums.track;
	     sums.track = sums.track->next_in_group)
		rc = snapshot_each_hour(row->answer->snapshot, sums.track->key.source, sums.wanted,
					take_hour, &sums);
	*until_ns = sums.end_ns;
	return rc;
}
