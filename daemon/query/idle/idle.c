/*
 * The idle command. Busy time says how much idle time there is, and this finds causes for as much
 * of it as it can. The client calls the rest unexplained, so the causes always add up.
 *
 *   wall time   |<----------------------------------------------->|
 *               | sums of steps, from rollups | single records     |
 *
 * Records give the better answer: they name ranges, and cover the time outside steps. The sums
 * serve where the records are gone, or are too many to read while somebody waits.
 */
#include <errno.h>
#include <sys/param.h>

#include "daemon/query/idle/commands.h"
#include "daemon/query/idle/row.h"

/* The rows of an answer read about this many records between them, the latest ones. */
#define MAX_RECORDS 2e7
/* A loss is counted when it is noticed, which can be in another minute than the lost records. */
#define LOSS_SLACK_NS (5 * SECOND_NS)

struct idle_query {
	struct busy_query busy;
	struct tally tally;
};

struct untraced_search {
	struct idle_row *row;
	const struct stored_source *source;
};

static int add_gap(void *context, const struct gap *gap)
{
	const struct untraced_search *search = context;
	return intervals_add(&search->row->untraced,
			     gap_window(gap, stored_source_life(search->source)));
}

static bool has_dropped(const struct period *period)
{
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		if (cause != KPROF__LOSS_CAUSE__LOSS_INVALID && period->losses[cause])
			return true;
	return false;
}

static int add_if_dropped(void *context, const struct period *period)
{
	const struct untraced_search *search = context;
	struct window near = {MAX(period->window.from_ns, LOSS_SLACK_NS) - LOSS_SLACK_NS,
			      period->window.until_ns + LOSS_SLACK_NS};
	return has_dropped(period) ? intervals_add(&search->row->untraced, near) : 0;
}

static int add_drops_of_hour(void *context, const struct period *hour)
{
	const struct untraced_search *search = context;
	if (!has_dropped(hour) || hour->minutes_gone_ns > hour->window.from_ns)
		return add_if_dropped(context, hour);
	return snapshot_each_minute(search->row->answer->snapshot, hour->source, hour->window,
				    add_if_dropped, context);
}

int idle_row_find_untraced(struct idle_row *row)
{
	struct snapshot *snapshot = row->answer->snapshot;
	int rc = 0;
	for (const struct track *track = row->group->tracks; rc == 0 && track;
	     track = track->next_in_group) {
		struct untraced_search search = {row, &track->source->stored};
		rc = snapshot_each_gap_of(snapshot, track->key.source, add_gap, &search);
		/* An interval at an edge of the window can reach far beyond it. */
		if (rc == 0)
			rc = snapshot_each_hour(snapshot, track->key.source, WINDOW_ALL,
						add_drops_of_hour, &search);
	}
	return rc < 0 ? rc : intervals_settle(&row->untraced);
}

static uint64_t end_of_gone_records(const struct busy_group *group)
{
	uint64_t end_ns = group->wall.from_ns;
	for (const struct track *track = group->tracks; track; track = track->next_in_group) {
		struct window gone = window_overlap(track->stored.gone, group->wall);
		if (!window_is_empty(gone))
			end_ns = MAX(end_ns, gone.until_ns);
	}
	return end_ns;
}

/* Returns the part of the row's wall time that has records, and in which the program made any. */
static struct window window_with_records(const struct busy_group *group)
{
	struct window life = WINDOW_NONE;
	for (const struct track *track = group->tracks; track; track = track->next_in_group)
		life = window_hull(life, window_hull(track->stored.extent, track->unfolded_extent));
	return window_overlap(life,
			      (struct window){end_of_gone_records(group), group->wall.until_ns});
}

/* Takes each source's records to be spread evenly over its life. */
static double estimate_records(const struct busy_group *group)
{
	double records = 0;
	for (const struct track *track = group->tracks; track; track = track->next_in_group) {
		const struct stored_source *source = &track->source->stored;
		struct window life = {source->first_ns, source->end_ns};
		struct window read = window_overlap(life, window_with_records(group));
		if (!window_is_empty(read))
			records += (double)source->records * (double)window_length_ns(read) /
				   (double)window_length_ns(life);
	}
	return records;
}

/* `share` is the part of its records that the row may read. */
static int explain_row(struct idle_row *row, double share)
{
	struct coverage *coverage = &row->answer->coverage;
	struct window wall = row->group->wall;
	uint64_t gone_ns = end_of_gone_records(row->group);
	coverage_note_window(coverage, CAVEAT_IDLE_GONE, (struct window){wall.from_ns, gone_ns});

	uint64_t walk_from_ns = gone_ns;
	struct window records = window_with_records(row->group);
	if (share < 1 && !window_is_empty(records)) {
		uint64_t from_ns =
			records.until_ns - (uint64_t)(share * (double)window_length_ns(records));
		walk_from_ns = MAX(gone_ns, from_ns - from_ns % MINUTE_NS);
		coverage_note_window(coverage, CAVEAT_IDLE_TOO_LONG,
				     (struct window){gone_ns, walk_from_ns});
	}

	int rc = idle_row_find_untraced(row);
	/* Rollups cannot be cut to a span. */
	if (rc == 0 && walk_from_ns > wall.from_ns &&
	    !selection_uses(&row->answer->selection, FILTER_SPAN))
		rc = idle_row_sum_steps(row, &walk_from_ns);
	if (rc == 0 && walk_from_ns < wall.until_ns)
		rc = idle_row_walk(row, (struct window){walk_from_ns, wall.until_ns});
	return rc;
}

static int gather(struct answer *answer, void *context)
{
	struct idle_query *query = context;
	int rc = busy_query_gather(answer, &query->busy);
	double records = 0;
	for (const struct busy_group *group = query->busy.groups; group; group = group->hh.next)
		records += estimate_records(group);
	for (const struct busy_group *group = query->busy.groups; rc == 0 && group;
	     group = group->hh.next) {
		if (window_is_empty(group->wall) ||
		    (query->busy.needs_records && group->ns[BUSY_ANY] == 0))
			continue;
		struct idle_row row = {.answer = answer, .tally = &query->tally, .group = group};
		rc = explain_row(&row, MAX_RECORDS / MAX(records, MAX_RECORDS));
		intervals_release(&row.untraced);
	}
	return rc;
}

int answer_idle(struct answer *answer)
{
	const Kprof__Request *request = answer->request;
	Kprof__BusyRequest of_processes = KPROF__BUSY_REQUEST__INIT;
	Kprof__Request as_busy = *request;
	as_busy.command_case = KPROF__REQUEST__COMMAND_BUSY;
	as_busy.busy = &of_processes;
	answer->request = &as_busy;

	struct idle_query query = {0};
	int rc = busy_query_begin(&query.busy, answer);
	if (rc == 0)
		rc = answer_read(answer, gather, &query);
	rc = busy_query_end(&query.busy, rc);
	if (rc == 0)
		rc = tally_send(&query.tally, &answer->replies);
	tally_release(&query.tally);
	answer->request = request;
	return rc;
}
