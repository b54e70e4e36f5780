/* Finds the sources, losses and gaps of an answer, and puts them into its last reply. */
#include "daemon/query/answer/coverage.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>

#include "daemon/store/read/read_expired.h"
#include "daemon/store/read/read_recoveries.h"
#include "daemon/store/read/read_steps.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/source_state.h"

void coverage_note(struct coverage *coverage, enum caveat caveat, uint64_t count,
		   struct window window)
{
	caveat_note_add(&coverage->caveats[caveat], count, window);
}

void coverage_note_window(struct coverage *coverage, enum caveat caveat, struct window window)
{
	coverage_note(coverage, caveat, !window_is_empty(window), window);
}

uint64_t coverage_ahead_from_ns(const struct selection *selection)
{
	if (selection->window.until_ns <= selection->now_ns && !selection_ends_now(selection))
		return 0;
	return selection->now_ns + AHEAD_SLACK_NS;
}

void coverage_note_ahead(struct coverage *coverage, const struct selection *selection,
			 struct window starts)
{
	struct window ahead = {coverage_ahead_from_ns(selection), LIMIT_TIME_NS - SECOND_NS};
	ahead = window_overlap(ahead, starts);
	if (selection->window.until_ns <= selection->now_ns + AHEAD_SLACK_NS)
		coverage_note_window(coverage, CAVEAT_AHEAD_LEFT_OUT, ahead);
	else
		coverage_note_window(coverage, CAVEAT_AHEAD,
				     window_overlap(ahead, selection->window));
}

void coverage_add_status(struct coverage *coverage, const Kprof__SourceStatus *status)
{
	coverage->incomplete_sources +=
		source_state_of(status) == KPROF__SOURCE_STATE__SOURCE_INCOMPLETE;
	if (status->has_first_ns)
		extent_merge(&coverage->extent,
			     (struct extent){status->first_ns, status->first_ns, status->last_ns});
	for (size_t cause = 0; cause < LOSS_CAUSE_COUNT && cause < status->n_losses; cause++)
		coverage->losses[cause] = stats_sum(coverage->losses[cause], status->losses[cause]);
}

void coverage_count_source(struct coverage *coverage, struct known_source *source)
{
	coverage->sources +=
		!source->counted && !members_have(&coverage->members, source->stored.id);
	source->counted = true;
}

int coverage_count_members(struct coverage *coverage, const struct members *members)
{
	size_t before = coverage->members.count;
	int rc = members_add(&coverage->members, members->items, members->count);
	coverage->sources += coverage->members.count - before;
	return rc;
}

struct coverage_scan {
	struct coverage *coverage;
	struct catalog *catalog;
	struct known_source *source;
};

/*
 * A source's losses may have been on any of its GPUs, so it is left out only if it has none of
 * those that are asked for.
 */
static bool may_have_gpu(struct coverage_scan *scan, const struct stored_source *source)
{
	const struct selection *selection = scan->catalog->selection;
	bool possible = source->device_count == 0;
	for (size_t i = 0; i < source->device_count; i++) {
		possible |= selection_has_device(selection, source->devices[i]);
		if (!source->devices[i]->has_index && selection_needs_index(selection))
			coverage_note(scan->coverage, CAVEAT_NO_GPU_INDEX, 1, selection->window);
	}
	return possible;
}

/* Sets scan->source. Returns 1 if it is selected somewhere in the window, 0 if not, or an error. */
static int find_selected_source(struct coverage_scan *scan, int64_t id, struct window window)
{
	int rc = catalog_source(scan->catalog, id, &scan->source);
	if (rc < 0)
		return rc;
	return known_source_touches(scan->source, window) &&
	       may_have_gpu(scan, &scan->source->stored);
}

static bool is_selected_whole(const struct known_source *source, struct window window)
{
	for (size_t i = 0; i < source->window_count; i++)
		if (window_covers(source->windows[i], window))
			return true;
	return false;
}

static int add_losses(void *context, const struct period *period)
{
	struct coverage_scan *scan = context;
	if (!known_source_touches(scan->source, period->window))
		return 0;
	/* Nothing has been lost yet in the rest of the current minute. */
	const struct selection *selection = scan->catalog->selection;
	struct window lost = period->window;
	if (selection_ends_now(selection) && lost.until_ns > selection->now_ns)
		lost.until_ns = selection->window.until_ns;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		scan->coverage->losses[cause] =
			stats_sum(scan->coverage->losses[cause], period->losses[cause]);
		if (period->losses[cause] == 0)
			continue;
		coverage_count_source(scan->coverage, scan->source);
		if (!is_selected_whole(scan->source, lost))
			coverage_note_window(scan->coverage, CAVEAT_LOSSES_WIDENED, period->window);
	}
	coverage_note(scan->coverage, CAVEAT_DAMAGED_ROLLUP, period->damaged, period->window);
	return loss_series_add(&scan->coverage->loss_series, period->window, period->losses);
}

static int scan_hour(void *context, const struct period *hour)
{
	struct coverage_scan *scan = context;
	int rc = find_selected_source(scan, hour->source, hour->window);
	if (rc <= 0)
		return rc;
	if (known_source_touches(scan->source, hour->occupied))
		coverage_count_source(scan->coverage, scan->source);
	coverage_note(scan->coverage, CAVEAT_EXPIRED, hour->expiring, hour->window);

	uint64_t missing = hour->damaged;
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++)
		missing |= hour->losses[cause];
	struct window part = window_overlap(scan->catalog->selection->window, hour->window);
	if (!missing || hour->minutes_gone_ns > part.from_ns)
		return add_losses(scan, hour);
	return snapshot_each_minute(scan->catalog->snapshot, hour->source, part, add_losses, scan);
}

static int scan_new_block(void *context, const struct block_row *row)
{
	struct coverage_scan *scan = context;
	int rc = find_selected_source(scan, row->source,
				      (struct window){row->first_ns, row->last_ns + 1});
	if (rc > 0)
		coverage_count_source(scan->coverage, scan->source);
	return rc < 0 ? rc : 0;
}

static int note_ahead(struct coverage_scan *scan, int64_t id, struct window starts)
{
	int rc = catalog_source(scan->catalog, id, &scan->source);
	if (rc == 0 && scan->source->selected)
		coverage_note_ahead(scan->coverage, scan->catalog->selection, starts);
	return rc;
}

static int scan_hour_ahead(void *context, const struct period *hour)
{
	return note_ahead(context, hour->source, hour->occupied);
}

static int scan_block_ahead(void *context, const struct block_row *row)
{
	return note_ahead(context, row->source, (struct window){row->first_ns, row->last_ns + 1});
}

static int scan_ahead(struct coverage_scan *scan)
{
	struct snapshot *snapshot = scan->catalog->snapshot;
	struct window ahead = {coverage_ahead_from_ns(scan->catalog->selection), INT64_MAX};
	if (ahead.from_ns == 0)
		return 0;
	int rc = snapshot_each_hour(snapshot, SNAPSHOT_ANY, ahead, scan_hour_ahead, scan);
	return rc == 0 ? snapshot_each_new_block(snapshot, ahead, scan_block_ahead, scan) : rc;
}

static int scan_unfinished(void *context, int64_t id)
{
	struct coverage_scan *scan = context;
	if (window_covers(scan->catalog->selection->window, WINDOW_ALL) &&
	    members_have(&scan->coverage->members, id)) {
		scan->coverage->incomplete_sources++;
		return 0;
	}
	int rc = catalog_source(scan->catalog, id, &scan->source);
	if (rc == 0 && scan->source->selected)
		rc = find_selected_source(scan, id, stored_source_life(&scan->source->stored));
	if (rc > 0) {
		coverage_count_source(scan->coverage, scan->source);
		scan->coverage->incomplete_sources++;
	}
	return rc < 0 ? rc : 0;
}

/* Returns NULL if there is no room for another state and reason. */
static struct gap_note *find_gap_note(struct coverage *coverage, const struct gap *gap)
{
	const char *reason = gap->reason ? gap->reason : "";
	for (size_t i = 0; i < coverage->gap_note_count; i++) {
		struct gap_note *note = &coverage->gap_notes[i];
		if (note->state == gap->state &&
		    strncmp(note->reason, reason, LIMIT_TEXT_BYTES) == 0)
			return note;
	}
	if (coverage->gap_note_count == COVERAGE_MAX_GAP_NOTES)
		return NULL;
	struct gap_note *note = &coverage->gap_notes[coverage->gap_note_count++];
	note->state = gap->state;
	note->first_source = gap->source;
	snprintf(note->reason, sizeof(note->reason), "%s", reason);
	return note;
}

static void add_to_gap_note(struct gap_note *note, int64_t source, struct window window,
			    struct window asked)
{
	if (note->note.count < COVERAGE_NAMED_WINDOWS) {
		size_t place = note->note.count;
		for (; place > 0 && note->windows[place - 1].from_ns > window.from_ns; place--)
			note->windows[place] = note->windows[place - 1];
		note->windows[place] = window;
	}
	caveat_note_add(&note->note, 1, window);
	note->several_sources |= source != note->first_source;
	if (window.until_ns > LIMIT_TIME_NS)
		window.until_ns = clock_wall_ns();
	struct window missing = window_overlap(window, asked);
	if (!window_is_empty(missing))
		note->missing_ns = stats_sum(note->missing_ns, missing.until_ns - missing.from_ns);
}

int coverage_note_gap(struct coverage *coverage, const struct gap *gap, struct window window,
		      const Kprof__Source *source, struct window asked)
{
	struct gap_note *note = find_gap_note(coverage, gap);
	if (note)
		add_to_gap_note(note, gap->source, window, asked);
	else
		coverage->other_gaps++;
	return gap_list_add(&coverage->gaps, gap, window, source);
}

static int scan_gap(void *context, const struct gap *gap)
{
	struct coverage_scan *scan = context;
	int rc = catalog_source(scan->catalog, gap->source, &scan->source);
	if (rc < 0 || !scan->source->selected)
		return rc;
	struct window window = gap_window(gap, stored_source_life(&scan->source->stored));
	rc = find_selected_source(scan, gap->source, window);
	if (rc <= 0)
		return rc;
	coverage_count_source(scan->coverage, scan->source);
	return coverage_note_gap(scan->coverage, gap, window, scan->source->stored.identity,
				 scan->catalog->selection->window);
}

static int note_expired_time(void *context, uint32_t uid, struct window window)
{
	struct coverage_scan *scan = context;
	const struct selection *selection = scan->catalog->selection;
	if (selection_has_user(selection, uid))
		coverage_note_window(scan->coverage, CAVEAT_EXPIRED,
				     window_overlap(window, selection->window));
	return 0;
}

static int read_if_member(void *context, int64_t id)
{
	struct coverage_scan *scan = context;
	if (!members_have(&scan->coverage->members, id))
		return 0;
	int rc = catalog_source(scan->catalog, id, &scan->source);
	if (rc == 0 && scan->source->selected)
		coverage_count_source(scan->coverage, scan->source);
	return rc;
}

/* Notes what the members' jobs have lost, and puts those that have lost hours into the catalog. */
static int scan_expired_members(struct coverage_scan *scan)
{
	struct snapshot *snapshot = scan->catalog->snapshot;
	const struct members *members = &scan->coverage->members;
	if (members->count == 0)
		return 0;
	coverage_note_window(scan->coverage, CAVEAT_EXPIRED,
			     (struct window){0, snapshot_jobs_expired_until_ns(snapshot, members)});
	return snapshot_each_partly_expired_source(snapshot, read_if_member, scan);
}

/* With no times, the question is about the jobs that are stored, and each may lack its start. */
static int scan_expired(struct coverage_scan *scan)
{
	struct snapshot *snapshot = scan->catalog->snapshot;
	struct window asked = scan->catalog->selection->window;
	if (!window_covers(asked, WINDOW_ALL)) {
		struct window before = {0, snapshot_facts(snapshot).expired_until_ns};
		coverage_note_window(scan->coverage, CAVEAT_EXPIRED, window_overlap(asked, before));
		return snapshot_each_expired_time(snapshot, asked, note_expired_time, scan);
	}
	int rc = scan_expired_members(scan);
	if (rc < 0)
		return rc;
	for (struct known_source *source = scan->catalog->sources; source;
	     source = source->hh.next) {
		if (!source->counted)
			continue;
		struct window expired = {0, snapshot_expired_until_ns(snapshot, &source->stored)};
		if (expired.until_ns && known_source_touches(source, expired))
			coverage_note_window(scan->coverage, CAVEAT_EXPIRED, expired);
	}
	return snapshot_check(snapshot);
}

static bool rests_only_on_later_sources(const struct catalog *catalog, uint64_t time_ns)
{
	bool any = false;
	for (const struct known_source *source = catalog->sources; source;
	     source = source->hh.next) {
		if (source->selected && source->stored.hello_ns <= time_ns)
			return false;
		any |= source->counted;
	}
	return any;
}

/* A job that began after a recovery has lost nothing to it, and its answers need no warning. */
static int note_recoveries(struct coverage *coverage, const struct catalog *catalog)
{
	struct recoveries recoveries;
	int rc = snapshot_recoveries(catalog->snapshot, &recoveries);
	const struct selection *selection = catalog->selection;
	uint64_t until_ns = recoveries.loss_ns;
	if (selection_uses(selection, FILTER_JOB) && rests_only_on_later_sources(catalog, until_ns))
		until_ns = recoveries.source_loss_ns;
	if (selection->window.from_ns < until_ns)
		coverage_note(coverage, CAVEAT_STORE_RECOVERED, 1, (struct window){0, until_ns});
	return rc;
}

static int scan_step_shortfall(void *context, const struct step_shortfall *shortfall)
{
	struct coverage_scan *scan = context;
	int rc = find_selected_source(scan, shortfall->source, shortfall->late);
	if (rc > 0)
		coverage_note(scan->coverage, CAVEAT_STEPS_LATE, shortfall->late_records,
			      shortfall->late);
	if (rc >= 0)
		rc = find_selected_source(scan, shortfall->source, shortfall->pending);
	if (rc > 0)
		coverage_note_window(scan->coverage, CAVEAT_STEPS_PENDING, shortfall->pending);
	return rc < 0 ? rc : 0;
}

int coverage_scan(struct coverage *coverage, struct catalog *catalog)
{
	assert(catalog->snapshot);
	struct coverage_scan scan = {coverage, catalog, NULL};
	struct snapshot *snapshot = catalog->snapshot;
	const struct selection *selection = catalog->selection;
	int rc = snapshot_each_other_hour(snapshot, selection->window, &coverage->summarized,
					  scan_hour, &scan);
	if (rc == 0)
		rc = snapshot_each_new_block(snapshot, selection->window, scan_new_block, &scan);
	if (rc == 0)
		rc = scan_ahead(&scan);
	if (rc == 0)
		rc = snapshot_each_unfinished_source(snapshot, selection->window.from_ns,
						     scan_unfinished, &scan);
	if (rc == 0)
		rc = snapshot_each_gap(snapshot, selection->window, scan_gap, &scan);
	if (rc == 0)
		rc = scan_expired(&scan);
	if (rc == 0 && kind_is_in(KPROF__KIND__KIND_STEP, selection->kinds))
		rc = snapshot_each_step_shortfall(snapshot, selection->window.from_ns,
						  scan_step_shortfall, &scan);
	coverage_note(coverage, CAVEAT_DAMAGED_SOURCE, catalog->damaged_sources, selection->window);
	return rc == 0 ? note_recoveries(coverage, catalog) : rc;
}

static const struct caveat_type caveat_types[CAVEAT_COUNT] = {
#define CAVEAT(name, code, text) {code, text},
#include "daemon/query/answer/caveats.def"
#undef CAVEAT
};

static const char *const gap_texts[] = {
	[KPROF__TRACING_STATE__STATE_PAUSED] = "Tracing was paused",
	[KPROF__TRACING_STATE__STATE_SILENT] = "Nothing was reported",
	[KPROF__TRACING_STATE__STATE_STOOD_DOWN] = "GPU tracing was off",
	[KPROF__TRACING_STATE__STATE_PARTIAL] = "Tracing was incomplete",
};

static void append_each_window(struct buffer *out, const struct gap_note *gap)
{
	caveat_fill(out, " {count} times", &gap->note);
	for (size_t i = 0; i < gap->note.count; i++) {
		text_append(out, i + 1 == gap->note.count ? " and" : ",");
		caveat_fill(out, " from {from} to {until}",
			    &(struct caveat_note){.window = gap->windows[i]});
	}
}

static void append_missing_time(struct buffer *out, const struct gap_note *gap)
{
	/* A gap that reaches back to an unknown start has no known length. */
	if (gap->note.window.from_ns == 0)
		return;
	double seconds = (double)gap->missing_ns / SECOND_NS;
	char text[64];
	snprintf(text, sizeof(text), seconds < 100 ? ", for %.3g s in all" : ", for %.0f s in all",
		 seconds);
	text_append(out, text);
	if (gap->several_sources)
		text_append(out, " (summed over sources)");
}

static void append_gap(struct buffer *out, const struct gap_note *gap)
{
	bool known = gap->state > 0 && gap->state <= KPROF__TRACING_STATE__STATE_PARTIAL;
	text_append(out, gap_texts[known ? gap->state : KPROF__TRACING_STATE__STATE_PARTIAL]);
	if (gap->note.count == 1) {
		caveat_fill(out, " in one source, from {from} to {until}", &gap->note);
	} else if (gap->note.count <= COVERAGE_NAMED_WINDOWS) {
		append_each_window(out, gap);
	} else {
		caveat_fill(out, " {count} times, between {from} and {until}", &gap->note);
		append_missing_time(out, gap);
	}
	text_append(out, *gap->reason ? ": " : "");
	text_append(out, gap->reason);
	text_append(out, ".");
}

static void list_caveats(const struct coverage *coverage, struct caveat_list *list)
{
	static const struct caveat_type other_gaps = {
		"other_gaps",
		"Tracing had gaps for other reasons too ({count}): see gaps in --format json."};
	for (int caveat = 0; caveat < CAVEAT_COUNT; caveat++)
		caveat_add(list, &caveat_types[caveat], &coverage->caveats[caveat]);
	list->failed |= coverage->further_caveats.failed;
	for (size_t i = 0; i < coverage->further_caveats.count; i++)
		caveat_list_copy(list, "", coverage->further_caveats.items[i]);
	for (size_t i = 0; i < coverage->gap_note_count; i++) {
		const struct gap_note *gap = &coverage->gap_notes[i];
		struct buffer text = {0};
		append_gap(&text, gap);
		caveat_add_written(list, gap_code(gap->state, gap->reason), &text, &gap->note);
	}
	caveat_add(list, &other_gaps, &(struct caveat_note){.count = coverage->other_gaps});
}

int coverage_send(struct coverage *coverage, struct replies *replies)
{
	Kprof__Coverage message = coverage->message;
	message.has_from_ns = message.has_to_ns =
		coverage->extent.first_ns <= coverage->extent.last_ns;
	message.from_ns = coverage->extent.first_ns;
	message.to_ns = coverage->extent.end_ns;
	message.sources = coverage->sources;
	message.incomplete_sources = coverage->incomplete_sources;
	message.n_losses = LOSS_CAUSE_COUNT;
	message.losses = (uint64_t *)coverage->losses;

	message.n_gaps = coverage->gaps.count;
	message.gaps = (Kprof__Gap **)coverage->gaps.items;
	message.has_gaps_left_out = true;
	message.gaps_left_out = coverage->gaps.left_out;

	if (loss_series_message(&coverage->loss_series, &message.loss_series) < 0)
		return -ENOMEM;

	Kprof__Reply reply = KPROF__REPLY__INIT;
	reply.coverage = &message;

	struct caveat_list caveats = {0};
	list_caveats(coverage, &caveats);
	caveat_list_attach(&caveats, &message);
	message.warnings = calloc(caveats.count + 1, sizeof(*message.warnings));
	for (size_t i = 0; message.warnings && i < caveats.count; i++)
		message.warnings[message.n_warnings++] = caveats.items[i]->text;
	int rc = message.warnings && !caveats.failed ? replies_add(replies, &reply) : -ENOMEM;
	free(message.warnings);
	caveat_list_release(&caveats);
	return rc == 0 ? replies_flush(replies) : rc;
}

void coverage_release(struct coverage *coverage)
{
	free(coverage->summarized.items);
	members_release(&coverage->members);
	gap_list_release(&coverage->gaps);
	loss_series_release(&coverage->loss_series);
	caveat_list_release(&coverage->further_caveats);
}
