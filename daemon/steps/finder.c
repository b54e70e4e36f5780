/*
 * Tries the ways to cut a timeline in turn, and decides where the next timeline begins.
 *
 *     steps were found         it begins where the last one ended
 *     none, or no sure ones    it begins at the same time, and is four times as long
 *     none at the full size    it begins in the last quarter of this one
 *
 * A timeline of a fast job is first tried *brief*, with only enough records for some steps, since
 * those can be held in memory as they come. If its steps are not steady, it is tried again with
 * more.
 */
#include "daemon/steps/finder.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/steps/interruptions.h"
#include "proto/util/clock.h"

#define MIN_LENGTH_NS (15 * SECOND_NS)
/* A timeline of this length is enough to tell what a step is. */
#define ENOUGH_LENGTH_NS (4 * MINUTE_NS)
#define MAX_LENGTH_NS (16 * MINUTE_NS)
#define STEPS_PER_TIMELINE 8
#define BRIEF_RECORDS (1U << 15)
/* Each timeline has some work for each name of its pattern, which this many records outweigh. */
#define BRIEF_RECORDS_PER_NAME 48
#define BRIEF_STEPS 12
/* The host is taken to run at most this far ahead of the GPU, until a mark says more. */
#define HOST_LEAD_NS (5 * SECOND_NS)
/* The marks have ended if there was none for this many steps. */
#define STEPS_WITHOUT_MARK 4

static uint64_t length_ns(const struct finder *finder)
{
	return MIN(MAX(finder->length_ns, MIN_LENGTH_NS), MAX_LENGTH_NS);
}

struct time_span finder_next_span(const struct finder *finder, uint64_t first_ns)
{
	return (struct time_span){finder->mark.time_ns ? finder->until_ns : first_ns,
				  first_ns + length_ns(finder)};
}

size_t finder_max_records(const struct finder *finder)
{
	return MIN(MAX(finder->max_records, BRIEF_RECORDS), FINDER_MAX_RECORDS);
}

uint64_t finder_host_from_ns(const struct finder *finder, uint64_t from_ns)
{
	from_ns -= MIN(from_ns, HOST_LEAD_NS);
	return finder->mark.time_ns ? MIN(finder->mark.time_ns, from_ns) : from_ns;
}

void finder_skip_to(struct finder *finder, uint64_t time_ns)
{
	finder->until_ns = time_ns;
	finder->mark = (struct mark_position){0};
}

/* One attempt at a timeline. Its `mark` and `known` become the finder's if it gives pieces. */
struct attempt {
	struct main_stream stream;
	bool seen_enough;
	/* A longer timeline may give a better answer, so no other way is to be tried. */
	bool waits;
	enum cut_method method;
	struct pieces pieces;
	struct mark_position mark;
	struct known_pattern *known;
};

static void copy_known(struct known_pattern *to, const struct known_pattern *from)
{
	to->sure = from->sure;
	pattern_copy(&to->pattern, &from->pattern);
}

/* A program may have several optimizers, and any one of them marks its steps. */
static struct mark_position first_position(const struct finder *finder,
					   const struct timeline *timeline, enum mark_kind kind)
{
	if (finder->mark.time_ns && finder->mark.kind == kind)
		return finder->mark;
	struct mark_position position = {.kind = kind, .optimizer = UINT64_MAX};
	for (size_t i = 0; i < timeline->mark_count; i++)
		if (timeline->marks[i].kind == kind)
			position.optimizer = MIN(position.optimizer, timeline->marks[i].optimizer);
	return position;
}

static bool marks_may_go_on(const struct finder *finder, const struct timeline *timeline)
{
	uint64_t last_ns = timeline_record(timeline, timeline->count - 1).start_ns;
	return timeline->last && finder->mark.time_ns &&
	       (last_ns - MIN(last_ns, timeline->span.from_ns)) / STEPS_WITHOUT_MARK <=
		       finder->step_ns;
}

static int try_marks(const struct finder *finder, struct attempt *attempt)
{
	const struct timeline *timeline = attempt->stream.timeline;
	attempt->method = CUT_BY_MARKS;
	for (int kind = 0; kind < MARK_KIND_COUNT && !attempt->waits; kind++) {
		attempt->mark = first_position(finder, timeline, kind);
		bool is_known = attempt->mark.time_ns != 0;
		int rc = cut_by_marks(&attempt->stream, &attempt->mark, &attempt->pieces);
		if (rc < 0 || attempt->pieces.count)
			return rc < 0 ? rc : 0;
		if (timeline->last)
			attempt->waits = is_known && marks_may_go_on(finder, timeline);
		else
			attempt->waits = rc > 0 && !attempt->seen_enough;
	}
	attempt->mark = (struct mark_position){0};
	attempt->pieces.pause_first = false;
	return 0;
}

static int cut(const struct finder *finder, struct attempt *attempt)
{
	struct pieces *pieces = &attempt->pieces;
	int rc = try_marks(finder, attempt);
	if (rc < 0 || pieces->count || attempt->waits)
		return rc;
	attempt->method = CUT_BY_GRAPHS;
	rc = cut_by_graphs(&attempt->stream, pieces);
	if (rc < 0 || pieces->count)
		return rc;
	attempt->method = CUT_BY_PATTERNS;
	rc = cut_by_patterns(&attempt->stream, attempt->seen_enough, attempt->known, pieces);
	if (!attempt->known->sure && !attempt->stream.timeline->last)
		pieces->count = 0;
	return rc;
}

/* Returns whether a longer timeline would give the same kind of pieces, and the same usual one. */
static bool is_steady(const struct finder *finder, const struct attempt *attempt)
{
	if (attempt->pieces.count < STEPS_PER_TIMELINE)
		return false;
	const struct known_pattern *before = &finder->known;
	const struct pattern *pattern = &attempt->known->pattern;
	if (attempt->method == CUT_BY_GRAPHS)
		return finder->step_ns && !finder->mark.time_ns && !before->pattern.kernels;
	if (attempt->method == CUT_BY_PATTERNS && before->sure)
		return pattern->rule.boundary == before->pattern.rule.boundary &&
		       pattern->kernels == before->pattern.kernels;
	/* A new pattern may get a worse boundary if something else fills much of the timeline. */
	size_t kernels = attempt->pieces.count * pattern->kernels;
	return attempt->method == CUT_BY_MARKS ||
	       (attempt->known->sure && kernels * 4 >= attempt->stream.count * 3);
}

static size_t brief_records(const struct attempt *attempt)
{
	const struct timeline *timeline = attempt->stream.timeline;
	const struct pieces *pieces = &attempt->pieces;
	size_t records = timeline_find(timeline, pieces->items[pieces->count - 1].span.until_ns) -
			 timeline_find(timeline, pieces->items[0].span.from_ns);
	return MAX(records / pieces->count * BRIEF_STEPS,
		   attempt->known->pattern.name_count * BRIEF_RECORDS_PER_NAME);
}

static void move_on(struct finder *finder, const struct timeline *timeline, uint64_t until_ns)
{
	name_set_add_until(&finder->called, timeline, until_ns);
	finder->until_ns = MAX(until_ns, finder->until_ns + 1);
}

static int take_steps(struct finder *finder, struct attempt *attempt, struct found_steps *found)
{
	const struct timeline *timeline = attempt->stream.timeline;
	struct pieces *pieces = &attempt->pieces;
	struct piece last = pieces->items[pieces->count - 1];
	uint64_t until_ns = last.span.until_ns;
	size_t max_records = brief_records(attempt);
	uint64_t step_ns = interruptions_remove(&attempt->stream, attempt->method, pieces);
	/* What interrupts the last step may be the beginning of a new pattern. */
	if (attempt->method == CUT_BY_PATTERNS && last.interrupted && pieces->count &&
	    pieces->items[pieces->count - 1].from == last.from)
		until_ns = pieces->items[pieces->count - 1].span.until_ns;
	found->found_by =
		attempt->method == CUT_BY_MARKS ? STEP_FOUND_BY_MARKS : STEP_FOUND_BY_KERNELS;
	found->items = calloc(pieces->count + 1, sizeof(*found->items));
	if (!found->items)
		return -ENOMEM;
	for (; found->count < pieces->count; found->count++)
		found->items[found->count].span = pieces->items[found->count].span;
	step_parts_measure(timeline, finder->called, found->items, found->count);

	move_on(finder, timeline, until_ns);
	finder->step_ns = step_ns;
	finder->length_ns = MIN(step_ns, MAX_LENGTH_NS) * STEPS_PER_TIMELINE;
	finder->max_records = max_records;
	finder->mark = attempt->mark;
	copy_known(&finder->known, attempt->known);
	return 0;
}

/* A brief timeline may have had too few steps only because they are long. */
static void take_more_records(struct finder *finder, const struct attempt *attempt)
{
	size_t records = attempt->pieces.count ? brief_records(attempt) : 0;
	bool is_more = records > finder_max_records(finder) / 8 * 9;
	finder->max_records = is_more ? records : FINDER_MAX_RECORDS;
}

static void look_further(struct finder *finder, const struct timeline *timeline)
{
	finder->max_records = FINDER_MAX_RECORDS;
	if (!timeline->full && length_ns(finder) < MAX_LENGTH_NS) {
		finder->length_ns = length_ns(finder) * 4;
		return;
	}
	struct time_span span = timeline->span;
	move_on(finder, timeline, span.until_ns - (span.until_ns - span.from_ns) / 4);
	finder->mark = (struct mark_position){0};
}

int finder_run(struct finder *finder, const struct timeline *timeline, struct found_steps *found)
{
	*found = (struct found_steps){0};
	bool is_cut_brief = timeline->full && finder_is_brief(finder);
	struct known_pattern known;
	copy_known(&known, &finder->known);
	struct attempt attempt = {
		.seen_enough = timeline->full
				       ? !is_cut_brief
				       : !timeline->last && length_ns(finder) >= ENOUGH_LENGTH_NS,
		.known = &known};
	int rc = main_stream_init(&attempt.stream, timeline);
	if (rc == 0 && attempt.stream.count)
		rc = cut(finder, &attempt);
	if (rc == 0 && (is_cut_brief ? is_steady(finder, &attempt) : attempt.pieces.count > 0))
		rc = take_steps(finder, &attempt, found);
	else if (rc == 0 && is_cut_brief)
		take_more_records(finder, &attempt);
	else if (rc == 0 && !timeline->last)
		look_further(finder, timeline);
	main_stream_release(&attempt.stream);
	free(attempt.pieces.items);
	return rc;
}
