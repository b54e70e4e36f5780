/*
 * Finds the last true record of a track in its hours. Only a period that has records on both sides
 * of the horizon is read more finely, by the minute and then from its blocks.
 */
#include "daemon/query/true_end.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/query/block_filter.h"

struct search {
	struct answer *answer;
	struct track *track;
	uint64_t horizon_ns;
	/* These are the records of the period that the horizon cuts, if there is one. */
	struct window cut;
};

static void note_end(const struct search *search, uint64_t end_ns)
{
	struct track *track = search->track;
	track->true_end_ns = MAX(track->true_end_ns, MIN(end_ns, search->horizon_ns));
}

static int take_period(void *context, const struct busy_row *row)
{
	struct search *search = context;
	struct busy_rollup rollup = BUSY_ROLLUP_EMPTY;
	int rc = busy_rollup_decode(row->encoded, row->period.from_ns, &rollup);
	if (rc == 0 && rollup.extent.until_ns <= search->horizon_ns)
		note_end(search, rollup.extent.until_ns);
	else if (rc == 0 && rollup.extent.from_ns < search->horizon_ns)
		search->cut = rollup.extent;
	busy_rollup_release(&rollup);
	/* Damage is reported when the period is counted. */
	return rc == -EBADMSG ? 0 : rc;
}

static int take_block(void *context, const struct block_row *row)
{
	struct search *search = context;
	if (row->source != search->track->key.source || row->family != FAMILY_GPU)
		return 0;
	struct block block;
	int rc = block_filter_read_parts(search->answer, row, CODEC_TIMES, &block);
	uint64_t *const *columns = block.records.columns;
	for (size_t i = 0; rc == 0 && i < block.records.count; i++) {
		uint64_t device =
			columns[COLUMN_DEVICE] ? columns[COLUMN_DEVICE][i] : VALUE_UNKNOWN;
		uint64_t start_ns = columns[COLUMN_START][i];
		if (device == search->track->key.device && start_ns < search->horizon_ns)
			note_end(search,
				 start_ns + MIN(columns[COLUMN_DURATION][i], BUSY_MAX_RECORD_NS));
	}
	block_release(&block);
	return rc;
}

int true_end_find(struct answer *answer, struct track *track, uint64_t horizon_ns)
{
	struct snapshot *snapshot = answer->snapshot;
	struct search search = {answer, track, horizon_ns, WINDOW_NONE};
	struct window before = {0, horizon_ns};
	int rc = snapshot_each_new_busy_block(snapshot, before, take_block, &search);
	if (rc == 0 && track->stored.extent.from_ns < horizon_ns)
		rc = snapshot_each_busy_row(snapshot, &track->stored, true, before, take_period,
					    &search);
	struct window hour = window_overlap(search.cut, before);
	if (rc < 0 || window_is_empty(hour))
		return rc;

	search.cut = WINDOW_NONE;
	rc = snapshot_each_busy_row(snapshot, &track->stored, false, hour, take_period, &search);
	struct window rest = window_overlap(search.cut, before);
	/* If the minutes have expired, the hour is all that is known. */
	if (track->true_end_ns < hour.from_ns)
		rest = hour;
	if (rc < 0 || window_is_empty(rest))
		return rc;
	if (!window_is_empty(window_overlap(track->stored.gone, rest))) {
		note_end(&search, horizon_ns);
		return 0;
	}
	rc = snapshot_each_block(snapshot, track->key.source, rest, take_block, &search);
	/* Then a record from before this period was still running at the horizon. */
	if (track->true_end_ns < rest.from_ns)
		note_end(&search, horizon_ns);
	return rc;
}
