/*
 * An hour of slowness is lost in the means of a day. So each rank's series is searched for a
 * slowdown, and the job is then judged once more on just that time, which gives the cause and cost.
 */
#include "tools/kprofctl/analysis/stragglers/verdicts/jobs.h"

#include <stdlib.h>

#include "proto/util/clock.h"
#include "tools/kprofctl/analysis/stragglers/measures/window_totals.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/patterns.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/verdicts.h"
#include "tools/kprofctl/output/report.h"

/* This many different times of one job are judged on their own, the longest first. */
#define MAX_SLOWDOWNS 8
/* Two ranks have the same slowdown if its ends differ by at most this share of its length. */
#define SAME_SLOWDOWN_SHARE 0.1

/* Each array has an item for each member of `whole`. */
struct judging {
	struct job_window whole;
	struct patterns *patterns;
	struct step_time *totals;
	/* A span is zeros if the rank has no slowdown, or once that has been judged. */
	struct time_span *slowdowns;
	/* The rank was not found to be slow for only a part of the window. */
	bool *steady;
	double job_ns;
};

static void find_slowdowns(struct judging *judging)
{
	const struct job_window *whole = &judging->whole;
	for (size_t number = 0; number < whole->sets.count; number++) {
		const struct peer_set *set = &whole->sets.items[number];
		double noise = pace_series_noise(&whole->series, set);
		for (const size_t *rank = set->members; rank < set->members + set->count; rank++) {
			struct time_span span;
			if (pace_series_find_slowdown(&whole->series, *rank, noise,
						      whole->inquiry->threshold, &span))
				judging->slowdowns[*rank] = span;
		}
	}
}

/* Returns the span with its open ends at those of the series. */
static struct time_span closed(const struct judging *judging, struct time_span span)
{
	const struct step_series *series = &judging->whole.series.steps;
	return (struct time_span){span.since_ns ?: series->intervals[0].since_ns,
				  span.until_ns ?: series->intervals[series->count - 1].until_ns};
}

static double length_ns(const struct judging *judging, size_t rank)
{
	struct time_span span = judging->slowdowns[rank];
	if (!span.since_ns && !span.until_ns)
		return 0;
	span = closed(judging, span);
	return (double)(span.until_ns - span.since_ns);
}

static bool is_same_slowdown(const struct judging *judging, size_t rank, size_t other)
{
	struct time_span a = closed(judging, judging->slowdowns[rank]);
	struct time_span b = closed(judging, judging->slowdowns[other]);
	double apart_ns = fmax(fabs((double)a.since_ns - (double)b.since_ns),
			       fabs((double)a.until_ns - (double)b.until_ns));
	return length_ns(judging, other) > 0 &&
	       apart_ns <= SAME_SLOWDOWN_SHARE * length_ns(judging, rank);
}

/* Moves an end that is known to the hour to its minute, if the minutes around it are kept. */
static int sharpen(const struct job_window *whole, size_t rank, bool is_start, uint64_t *end_ns)
{
	if (whole->series.steps.unit != STEP_ROWS_OF_HOURS || *end_ns <= HOUR_NS)
		return STATUS_OK;
	struct pace_series minutes;
	struct time_span around = {*end_ns - HOUR_NS, *end_ns + HOUR_NS}, found;
	int status = job_window_fetch_series(whole, around, STEP_ROWS_OF_MINUTES, &minutes);
	const struct peer_set *set = &whole->sets.items[whole->members.items[rank].peer_set];
	if (status == STATUS_OK &&
	    pace_series_find_slowdown(&minutes, rank, pace_series_noise(&minutes, set),
				      whole->inquiry->threshold, &found))
		*end_ns = (is_start ? found.since_ns : found.until_ns) ?: *end_ns;
	pace_series_release(&minutes);
	return status;
}

/* Gives the ranks that `wanted` marks their verdicts from the part, where it finds them slow. */
static int adopt_verdicts(struct judging *judging, struct job_window *part, const bool *wanted)
{
	bool *chosen = calloc(part->members.count + 1, sizeof(*chosen));
	if (!chosen)
		return report_no_memory();
	for (size_t i = 0; i < part->members.count; i++) {
		ptrdiff_t rank =
			members_find(&judging->whole.members, part->members.items[i].group);
		struct verdict *verdict = &part->verdicts[i];
		if (rank < 0 || !wanted[rank] || !(verdict->causes || verdict->withheld))
			continue;
		chosen[i] = true;
		verdict->since_ns = part->span.since_ns;
		verdict->until_ns = part->span.until_ns;
		verdict->pattern = verdict->causes ? PATTERN_RANK : PATTERN_NONE;
		judging->whole.verdicts[rank] = *verdict;
		judging->steady[rank] = false;
	}
	int rc = patterns_add_ranks(judging->patterns, part, chosen, judging->job_ns);
	free(chosen);
	return rc < 0 ? report_no_memory() : STATUS_OK;
}

static int judge_span(struct judging *judging, struct time_span span, const bool *wanted)
{
	const struct inquiry *inquiry = judging->whole.inquiry;
	struct filter_list filters = {0};
	struct window_data data = {0};
	struct job_window part = {inquiry, &data, judging->whole.job, .span = span};
	int status = select_job_span(&inquiry->filters, part.job, span, &filters);
	if (status == STATUS_OK)
		status = window_data_fetch(inquiry, &filters, &data);
	if (status == STATUS_OK && job_window_list(&part) < 0)
		status = report_no_memory();
	if (status == STATUS_OK && part.by_steps)
		status = job_window_compare(&part, NULL);
	if (status == STATUS_OK && part.by_steps) {
		verdicts_decide(&part);
		status = adopt_verdicts(judging, &part, wanted);
	}
	job_window_release(&part);
	window_data_release(&data);
	filter_list_release(&filters);
	return status;
}

static int judge_slowdowns(struct judging *judging)
{
	size_t count = judging->whole.members.count;
	bool *wanted = calloc(count + 1, sizeof(*wanted));
	int status = wanted ? STATUS_OK : report_no_memory();
	find_slowdowns(judging);
	for (int round = 0; status == STATUS_OK && round < MAX_SLOWDOWNS; round++) {
		size_t longest = 0;
		for (size_t i = 0; i < count; i++)
			longest = length_ns(judging, i) > length_ns(judging, longest) ? i : longest;
		if (length_ns(judging, longest) == 0)
			break;
		struct time_span span = judging->slowdowns[longest];
		for (size_t i = 0; i < count; i++)
			wanted[i] = is_same_slowdown(judging, longest, i);
		for (size_t i = 0; i < count; i++)
			if (wanted[i])
				judging->slowdowns[i] = (struct time_span){0};
		status = sharpen(&judging->whole, longest, true, &span.since_ns);
		if (status == STATUS_OK)
			status = sharpen(&judging->whole, longest, false, &span.until_ns);
		if (status == STATUS_OK)
			status = judge_span(judging, span, wanted);
	}
	free(wanted);
	return status;
}

static int judge_whole(struct judging *judging)
{
	struct job_window *whole = &judging->whole;
	struct pace_series latest = {0};
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): jobs_judge frees the arrays. */
	int status = job_window_compare(whole, judging->totals);
	if (status != STATUS_OK)
		return status;
	verdicts_decide(whole);
	struct step_time total = job_window_total(whole);
	judging->job_ns = step_time_total_ns(&total);
	if (whole->by_steps)
		status = judge_slowdowns(judging);
	if (status == STATUS_OK && whole->by_steps)
		status = job_window_fetch_latest(whole, &latest);
	if (status == STATUS_OK &&
	    (patterns_add_ranks(judging->patterns, whole, judging->steady, judging->job_ns) < 0 ||
	     patterns_add_uneven(judging->patterns, whole, judging->steady, &latest) < 0))
		status = report_no_memory();
	pace_series_release(&latest);
	return status;
}

/* `totals` and `suspects` have an item for each of `compared`, which `whole` has as well. */
static int judge_suspects(struct judging *judging, const struct members *compared,
			  const struct step_time *totals, struct suspect *suspects)
{
	struct job_window *whole = &judging->whole;
	for (size_t i = 0; i < whole->members.count; i++) {
		ptrdiff_t place = members_find(compared, whole->members.items[i].group);
		judging->steady[i] = true;
		if (place >= 0) {
			whole->verdicts[i] = suspects[place].verdict;
			judging->totals[i] = totals[place];
		}
	}
	int status = judge_whole(judging);
	for (size_t i = 0; i < whole->members.count; i++) {
		ptrdiff_t place = members_find(compared, whole->members.items[i].group);
		if (place >= 0)
			suspects[place].verdict = whole->verdicts[i];
	}
	return status;
}

/* `members` may be those of the whole window, and `ratios` has room for an item for each. */
static int judge_members(struct judging *judging, const struct members *members,
			 struct kernel_ratios *ratios, struct suspect *suspects)
{
	const struct inquiry *inquiry = judging->whole.inquiry;
	struct step_time *totals = calloc(members->count + 1, sizeof(*totals));
	int status = STATUS_OK;
	if (!totals || !ratios ||
	    kernel_ratios_find(members, &members->samples, inquiry->threshold, ratios) < 0 ||
	    totals_judge(members, ratios, &inquiry->times, inquiry->threshold, suspects, totals) <
		    0)
		status = report_no_memory();
	else if (judging->whole.members.count)
		status = judge_suspects(judging, members, totals, suspects);
	free(totals);
	return status;
}

static int judge_chosen_kernels(struct judging *judging, struct kernel_slice kernels,
				struct suspect *suspects, size_t *count)
{
	struct members members;
	struct kernel_ratios *ratios = NULL;
	if (members_list(kernels, false, &members) == 0)
		ratios = calloc(members.count + 1, sizeof(*ratios));
	judging->whole.by_steps = false;
	int status = judge_members(judging, &members, ratios, suspects);
	*count = members.count;
	free(ratios);
	members_release(&members);
	return status;
}

int jobs_judge(const struct inquiry *inquiry, const struct kernel_sums *compared, struct job job,
	       struct suspect *suspects, size_t *count, struct patterns *patterns)
{
	struct judging judging = {{inquiry, &inquiry->data, .job = job}, .patterns = patterns};
	struct job_window *whole = &judging.whole;
	int rc = job_window_list(whole);
	*count = whole->members.count;
	judging.totals = calloc(*count + 1, sizeof(*judging.totals));
	judging.slowdowns = calloc(*count + 1, sizeof(*judging.slowdowns));
	judging.steady = calloc(*count + 1, sizeof(*judging.steady));
	whole->has_ratios_of_all = compared == &inquiry->data.kernels;
	int status;
	if (rc < 0 || !judging.totals || !judging.slowdowns || !judging.steady)
		status = report_no_memory();
	else if (whole->has_ratios_of_all)
		status = judge_members(&judging, &whole->members, whole->by_name, suspects);
	else
		status = judge_chosen_kernels(&judging, kernel_sums_of_job(compared, job), suspects,
					      count);
	free(judging.totals);
	free(judging.slowdowns);
	free(judging.steady);
	job_window_release(whole);
	return status;
}
