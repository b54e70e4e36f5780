/*
 * Looks for the first record that the window can see. If that one is of the program's own time, the
 * earlier ones had a wrong clock or were backdated, and the time since then was not idle.
 */
#include "daemon/query/true_start.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/query/block_filter.h"
#include "proto/util/clock.h"

/* Records may be older than their source's row, after an outage of the daemon or a clear. */
#define EARLY_SLACK_NS DAY_NS

struct search {
	struct answer *answer;
	const struct track *track;
	/* What has ended before this time is passed over. */
	uint64_t from_ns;
	uint64_t first_ns;
};

static int take_hour(void *context, const struct busy_row *row)
{
	struct search *search = context;
	struct busy_rollup rollup = BUSY_ROLLUP_EMPTY;
	int rc = busy_rollup_decode(row->encoded, row->period.from_ns, &rollup);
	if (rc == 0 && rollup.extent.until_ns >= search->from_ns)
		search->first_ns = MIN(search->first_ns, rollup.extent.from_ns);
	busy_rollup_release(&rollup);
	/* Damage is reported when the hour is counted. */
	return rc == -EBADMSG ? 0 : rc;
}

static int take_new_block(void *context, const struct block_row *row)
{
	struct search *search = context;
	if (row->source != search->track->key.source || row->family != FAMILY_GPU)
		return 0;
	struct block block;
	int rc = block_filter_read_parts(search->answer, row, CODEC_TIMES, &block);
	for (size_t i = 0; rc == 0 && i < block.records.count; i++) {
		struct extent extent = extent_of_row(&block.records, i);
		if (records_value(&block.records, COLUMN_DEVICE, i) == search->track->key.device &&
		    extent.end_ns >= search->from_ns)
			search->first_ns = MIN(search->first_ns, extent.first_ns);
	}
	block_release(&block);
	return rc;
}

int true_start_find(struct answer *answer, struct track *track)
{
	const struct stored_source *source = &track->source->stored;
	struct window life = window_hull(track->stored.extent, track->unfolded_extent);
	uint64_t earliest_ns = source->hello_ns - MIN(source->hello_ns, EARLY_SLACK_NS);
	/* Records that are all backdated agree with each other. */
	if (source->identity->imported || life.from_ns >= earliest_ns ||
	    life.until_ns <= earliest_ns)
		return 0;

	struct window window = answer->selection.window;
	struct search search = {answer, track, MIN(window.from_ns, earliest_ns), life.until_ns};
	struct window later = {search.from_ns, life.until_ns};
	int rc =
		snapshot_each_new_busy_block(answer->snapshot, WINDOW_ALL, take_new_block, &search);
	if (rc == 0 && !window_is_empty(window_overlap(track->stored.extent, later)))
		rc = snapshot_each_busy_row(answer->snapshot, &track->stored, true, later,
					    take_hour, &search);
	/* Then it has no record of its own time, only some behind it and some ahead. */
	if (rc < 0 || search.first_ns >= stored_source_horizon_ns(source))
		return rc;
	if (search.first_ns >= earliest_ns)
		track->true_start_ns = search.first_ns;
	else if (window.until_ns > earliest_ns)
		coverage_note_window(&answer->coverage, CAVEAT_BUSY_BEHIND,
				     (struct window){search.first_ns, earliest_ns});
	return 0;
}
