/*
 * A step ends when its slowest rank does, so a job is as fast as its highest level of own time. The
 * patterns divide the distance from the mean rank to that level, and so share no time:
 *
 *   the slowest rank of a step  --+
 *                                 | rotating
 *   the highest flagged rank    --+
 *                                 | rank
 *   the heaviest group          --+
 *                                 | group
 *   the mean rank               --+
 *
 * The model leaves out how a pipeline passes a delay on. No loss is put above the time for which
 * the ranks did wait.
 */
#include "tools/kprofctl/analysis/stragglers/verdicts/patterns.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/wording.h"
#include "tools/kprofctl/output/units.h"

/* A group has more work in this share of the intervals. */
#define GROUP_SHARE 0.9
/* Fewer intervals do not tell how much that varies. */
#define GROUP_LEAST_INTERVALS 3
/* Ranks that take turns at being late make steps vary, by at least this share of the loss. */
#define ROTATING_SPREAD 0.2
#define ROTATING_LEAST_STEPS 6
/* The evidence of flagged ranks has a sentence for this many. */
#define EXPLAINED_RANKS 3

/* Returns the work that is normal for a rank, or NAN if it has no steps. */
static double normal_ns(const struct job_window *window, size_t rank)
{
	const struct pace *pace = &window->paces[rank];
	const struct step_time *time = &window->times[rank];
	double work_ns = time->work_ns / time->steps;
	if (window->verdicts[rank].other_work)
		return work_ns;
	/* The peers of a rank that is unlike all others may be a heavier stage. */
	return window->members.items[rank].unlike && work_ns < pace->typical_ns ? work_ns
										: pace->typical_ns;
}

static double level_ns(const struct job_window *window, size_t rank)
{
	return window->verdicts[rank].causes ? window->paces[rank].own_ns : normal_ns(window, rank);
}

/* Returns whether the window is the user's, and not that of one slowdown within it. */
static bool is_whole(const struct job_window *window)
{
	return !window->span.since_ns && !window->span.until_ns;
}

static bool lacks_data(const struct job_window *window, size_t rank)
{
	return window->missing[rank].time_ns >
	       window->inquiry->threshold / 2 * step_time_total_ns(&window->times[rank]);
}

/* Appends a pattern of the ranks that `chosen` marks, with no evidence yet. Returns it, or NULL. */
static struct pattern *add_pattern(struct patterns *patterns, const struct job_window *window,
				   enum pattern_kind kind, const bool *chosen, double lost_ns)
{
	uint32_t *ranks = calloc(window->members.count + 1, sizeof(*ranks));
	if (!ranks || ARRAY_RESERVE(patterns->items, patterns->capacity, patterns->count + 1) < 0) {
		free(ranks);
		return NULL;
	}
	struct step_time total = job_window_total(window);
	double waited_ns = total.idle_ns + total.wait_ns;
	for (size_t i = 0; i < patterns->count; i++) {
		const struct pattern *other = &patterns->items[i];
		if (job_compare(other->job, window->job) == 0 && is_whole(window))
			waited_ns -= other->lost_ns;
	}
	double all_lost_ns = fmax(0, fmin(lost_ns * total.steps, waited_ns));
	struct pattern *pattern = &patterns->items[patterns->count++];
	*pattern = (struct pattern){
		.kind = kind,
		.job = window->job,
		.ranks = ranks,
		.step_ns = window->by_steps ? step_time_total_ns(&total) / total.steps : NAN,
		.lost_per_step_ns = window->by_steps ? all_lost_ns / total.steps : NAN,
		.lost_ns = all_lost_ns,
		.lost_percent = 100 * all_lost_ns / fmax(1, step_time_total_ns(&total)),
		.since_ns = window->span.since_ns,
		.until_ns = window->span.until_ns,
		.advice = wording_advice(kind, CAUSE_GPU),
	};
	for (size_t i = 0; i < window->members.count; i++) {
		if (!chosen[i])
			continue;
		ranks[pattern->rank_count++] = window->members.items[i].group->rank;
		if (!window->verdicts[i].pattern)
			window->verdicts[i].pattern = kind;
	}
	return pattern;
}

static struct short_text duration(double time_ns)
{
	return units_duration((uint64_t)llround(time_ns));
}

/* Ends the evidence with the cost, and gives it to the pattern. */
static int finish_pattern(struct pattern *pattern, struct buffer *evidence)
{
	pattern->cost_offset = evidence->length + 1;
	if (pattern->lost_percent < 0.5)
		text_append(evidence, " That costs the job under 1% of its time.");
	else if (isfinite(pattern->step_ns))
		text_append_format(
			evidence, " That costs %s%s of each %s step (%.0f%%).",
			/* A pipeline passes a slow batch on through each of its stages. */
			pattern->kind == PATTERN_ROTATING ? "at least " : "",
			duration(pattern->lost_per_step_ns).text, duration(pattern->step_ns).text,
			pattern->lost_percent);
	else
		text_append_format(evidence, " That costs the job about %.0f%% of its time.",
				   pattern->lost_percent);
	const char *text = text_finish(evidence);
	pattern->evidence = evidence->failed ? NULL : strdup(text);
	buffer_release(evidence);
	return pattern->evidence ? 0 : -ENOMEM;
}

static void describe_flagged(struct buffer *out, const struct job_window *window,
			     const bool *flagged)
{
	size_t count = 0;
	for (size_t i = 0; i < window->members.count; i++) {
		const Kprof__Group *group = window->members.items[i].group;
		if (!flagged[i] || count++ >= EXPLAINED_RANKS)
			continue;
		text_append_format(out, "%sRank %u%s%s: ", count > 1 ? " " : "", group->rank,
				   group->host ? " on " : "", group->host ?: "");
		wording_causes(out, &window->verdicts[i]);
		text_append(out, ".");
	}
	if (count > EXPLAINED_RANKS)
		text_append_format(out, " In all, %zu ranks are slow.", count);
}

int patterns_add_ranks(struct patterns *patterns, const struct job_window *window,
		       const bool *chosen, double job_ns)
{
	bool *flagged = calloc(window->members.count + 1, sizeof(*flagged));
	if (!flagged)
		return -ENOMEM;
	ptrdiff_t worst = -1;
	double others_ns = 0;
	for (size_t i = 0; i < window->members.count; i++) {
		others_ns = fmax(others_ns, normal_ns(window, i));
		flagged[i] = chosen[i] && window->verdicts[i].causes;
		/* What another slow rank costs at the same time is in that rank's pattern. */
		if (!flagged[i] && !is_whole(window))
			others_ns = fmax(others_ns, level_ns(window, i));
		if (flagged[i] &&
		    (worst < 0 || level_ns(window, i) > level_ns(window, (size_t)worst)))
			worst = (ptrdiff_t)i;
	}
	int rc = 0;
	if (worst >= 0) {
		double lost_ns = fmax(0, level_ns(window, (size_t)worst) - others_ns);
		struct pattern *pattern =
			add_pattern(patterns, window, PATTERN_RANK, flagged, lost_ns);
		rc = -ENOMEM;
		if (pattern) {
			struct buffer evidence = {0};
			describe_flagged(&evidence, window, flagged);
			rc = finish_pattern(pattern, &evidence);
			pattern->advice =
				wording_advice(PATTERN_RANK, window->verdicts[worst].main_cause);
			pattern->lost_percent = 100 * pattern->lost_ns / fmax(1, job_ns);
		}
	}
	free(flagged);
	return rc;
}

/* The mean work of a group, and of the other ranks. Both are indexed by being in the group. */
struct sides {
	double sum_ns[2];
	double ranks[2];
};

static void sides_add(struct sides *sides, bool in_group, double work_ns)
{
	if (isfinite(work_ns)) {
		sides->sum_ns[in_group] += work_ns;
		sides->ranks[in_group]++;
	}
}

static double side_ns(const struct sides *sides, bool in_group)
{
	return sides->sum_ns[in_group] / sides->ranks[in_group];
}

/* With few steps, ranks that take turns may look like two groups in the mean. */
static bool is_always_heavier(const struct job_window *window, const bool *heavy)
{
	const struct step_series *series = &window->series.steps;
	double compared = 0, heavier = 0, sum = 0, squares = 0;
	for (size_t i = 0; i < series->count; i++) {
		const struct step_time *times = step_series_at(series, i);
		struct sides sides = {0};
		for (size_t rank = 0; rank < series->ranks; rank++)
			if (!window->verdicts[rank].causes)
				sides_add(&sides, heavy[rank],
					  times[rank].work_ns / times[rank].steps);
		double excess = side_ns(&sides, true) / side_ns(&sides, false) - 1;
		if (isfinite(excess)) {
			compared++;
			heavier += excess > 0;
			sum += excess;
			squares += excess * excess;
		}
	}
	double mean = sum / compared;
	double variance = fmax(0, squares - mean * sum) / (compared - 1);
	return heavier >= GROUP_SHARE * compared &&
	       (compared < GROUP_LEAST_INTERVALS ||
		paces_beyond_chance(mean, variance / compared, compared - 1));
}

static int add_group(struct patterns *patterns, const struct job_window *window, bool *heavy)
{
	size_t count = window->members.count, lacking = 0;
	double threshold = window->inquiry->threshold;
	double most_ns = 0;
	/* Without steps, only a rank that would have been flagged makes a group worth telling. */
	bool is_clear = window->by_steps;
	for (size_t i = 0; i < count; i++) {
		most_ns = fmax(most_ns, normal_ns(window, i));
		is_clear |= window->verdicts[i].other_work;
		lacking += lacks_data(window, i);
	}
	struct sides sides = {0};
	for (size_t i = 0; i < count; i++) {
		heavy[i] = normal_ns(window, i) * (1 + threshold) > most_ns;
		sides_add(&sides, heavy[i], normal_ns(window, i));
	}
	double mean_ns = (sides.sum_ns[true] + sides.sum_ns[false]) /
			 (sides.ranks[true] + sides.ranks[false]);
	if (!is_clear || 2 * lacking >= count || !(most_ns > mean_ns * (1 + threshold)) ||
	    !is_always_heavier(window, heavy))
		return 0;
	struct pattern *pattern =
		add_pattern(patterns, window, PATTERN_GROUP, heavy, most_ns - mean_ns);
	if (!pattern)
		return -ENOMEM;
	struct buffer evidence = {0};
	text_append(&evidence, "There is more work on ");
	wording_ranks(&evidence, pattern->ranks, pattern->rank_count);
	text_append_format(&evidence, ": %.0f%% more than on the rest, as with uneven %s.",
			   percent_more(side_ns(&sides, true) / side_ns(&sides, false)),
			   window->holds_parts ? "pipeline stages or shards" : "shards");
	return finish_pattern(pattern, &evidence);
}

static int describe_rotating(struct pattern *pattern, const struct job_window *window,
			     const struct pace_series *series, const double *parts_ns)
{
	size_t most = 0;
	double sum_ns = 0;
	for (size_t i = 0; i < window->members.count; i++) {
		sum_ns += parts_ns[i];
		most = parts_ns[i] > parts_ns[most] ? i : most;
	}
	struct buffer evidence = {0};
	text_append(&evidence, "The slowest rank changes from step to step");
	if (series->steps.unit != STEP_ROWS_OF_STEPS)
		text_append(&evidence, ", as estimated from the means of minutes.");
	else if (parts_ns[most] > sum_ns * 2 / 3)
		text_append_format(&evidence, ", but rank %u causes %.0f%% of the waiting.",
				   window->members.items[most].group->rank,
				   100 * parts_ns[most] / sum_ns);
	else
		text_append_format(&evidence,
				   " (%zu ranks in %zu steps), as with uneven inputs or garbage "
				   "collection.",
				   pattern->rank_count, series->steps.count);
	return finish_pattern(pattern, &evidence);
}

static int add_rotating(struct patterns *patterns, const struct job_window *window,
			const bool *steady, const struct pace_series *series, bool *slowest)
{
	size_t count = window->members.count;
	double *parts_ns = calloc(count + 1, sizeof(*parts_ns));
	if (!parts_ns)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		window->values[i] = steady[i] && !lacks_data(window, i) ? level_ns(window, i) : NAN;
	double lost_ns = pace_series_rotation_ns(series, window->values, parts_ns);
	int rc = lost_ns < 0 ? -ENOMEM : 0;
	struct step_time total = job_window_total(window);
	if (series->steps.unit != STEP_ROWS_OF_STEPS)
		lost_ns = fmin(lost_ns, window->step_spread_ns / ROTATING_SPREAD);
	double all_lost_ns = fmin(lost_ns * total.steps, total.idle_ns + total.wait_ns);
	if (rc == 0 && all_lost_ns > window->inquiry->threshold * step_time_total_ns(&total)) {
		for (size_t i = 0; i < count; i++)
			slowest[i] = parts_ns[i] > 0;
		struct pattern *pattern =
			add_pattern(patterns, window, PATTERN_ROTATING, slowest, lost_ns);
		rc = pattern ? describe_rotating(pattern, window, series, parts_ns) : -ENOMEM;
	}
	free(parts_ns);
	return rc;
}

int patterns_add_uneven(struct patterns *patterns, const struct job_window *window,
			const bool *steady, const struct pace_series *latest)
{
	bool *marks = calloc(window->members.count + 1, sizeof(*marks));
	int rc = marks ? add_group(patterns, window, marks) : -ENOMEM;
	const struct pace_series *series =
		latest->steps.count >= ROTATING_LEAST_STEPS ? latest : &window->series;
	bool is_fine = series->steps.unit == STEP_ROWS_OF_MINUTES ||
		       (series->steps.unit == STEP_ROWS_OF_STEPS &&
			series->steps.count >= ROTATING_LEAST_STEPS);
	if (rc == 0 && window->by_steps && is_fine)
		rc = add_rotating(patterns, window, steady, series, marks);
	free(marks);
	return rc;
}

static int compare_patterns(const void *left, const void *right)
{
	const struct pattern *a = left;
	const struct pattern *b = right;
	return COMPARE(b->lost_ns, a->lost_ns) ?: job_compare(a->job, b->job)
						  ?: COMPARE(a->kind, b->kind);
}

void patterns_sort(struct patterns *patterns)
{
	if (patterns->count)
		qsort(patterns->items, patterns->count, sizeof(*patterns->items), compare_patterns);
}

void patterns_release(struct patterns *patterns)
{
	for (size_t i = 0; i < patterns->count; i++) {
		free(patterns->items[i].ranks);
		free(patterns->items[i].evidence);
	}
	free(patterns->items);
	*patterns = (struct patterns){0};
}
