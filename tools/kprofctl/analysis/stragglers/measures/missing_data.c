/* Adds up a rank's dropped records, its gaps in tracing, and what has not arrived yet. */
#include "tools/kprofctl/analysis/stragglers/measures/missing_data.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/clock.h"
#include "proto/wire/source_state.h"

/* The newest records of a running program may take this long to be stored. */
#define ARRIVAL_NS (2 * SECOND_NS)
/* A rank that has less than this share of another's progress may be on a node that is late. */
#define CAUGHT_UP_SHARE 0.98

static const char dropped[] = "some of its records were dropped";
static const char untraced[] = "it was not traced all the time";
static const char late[] = "its data has not all arrived";

struct search {
	const struct inquiry *inquiry;
	const Kprof__Coverage *coverage;
	const struct members *members;
	struct missing *missing;
};

static void add(struct missing *missing, double time_ns, const char *what)
{
	missing->time_ns += time_ns;
	if (time_ns > missing->largest_ns) {
		missing->largest_ns = time_ns;
		missing->what = what;
	}
}

static void add_to_all(const struct search *search, double time_ns, const char *what)
{
	for (size_t i = 0; i < search->members->count; i++)
		add(&search->missing[i], time_ns, what);
}

static ptrdiff_t rank_of(const struct search *search, const Kprof__Source *source)
{
	return source->has_rank
		       ? members_find_rank(search->members, inquiry_job_of(search->inquiry, source),
					   source->rank)
		       : -1;
}

static double sum_of(const uint64_t *losses, size_t count)
{
	double sum = 0;
	for (size_t i = 0; i < count; i++)
		sum += (double)losses[i];
	return sum;
}

/* A record that was lost may have been as long as the longest that was not. */
static void add_losses(const struct search *search, struct kernel_slice kernels)
{
	double in_window = sum_of(search->coverage->losses, search->coverage->n_losses);
	uint64_t longest_ns = 0;
	for (size_t i = 0; i < kernels.count; i++)
		longest_ns = MAX(longest_ns, kernels.items[i].max_ns);
	const struct sources *sources = &search->inquiry->sources;
	for (size_t i = 0; in_window && i < sources->count; i++) {
		const Kprof__SourceStatus *status = sources->items[i];
		ptrdiff_t rank = rank_of(search, status->source);
		double lost = fmin(in_window, sum_of(status->losses, status->n_losses));
		if (rank >= 0)
			add(&search->missing[rank], lost * (double)longest_ns, dropped);
	}
}

/* Returns how much of the answer's time lies between two instants. An end that is 0 is open. */
static double overlap_ns(const struct search *search, uint64_t from_ns, uint64_t to_ns)
{
	from_ns = MAX(from_ns, search->coverage->from_ns);
	to_ns = MIN(to_ns ?: UINT64_MAX, search->coverage->to_ns);
	return to_ns > from_ns ? (double)(to_ns - from_ns) : 0;
}

static void add_gaps(const struct search *search)
{
	const Kprof__Coverage *coverage = search->coverage;
	for (size_t i = 0; i < coverage->n_gaps; i++) {
		const Kprof__Gap *gap = coverage->gaps[i];
		struct job job = {gap->job, .namespace = gap->pod_namespace};
		ptrdiff_t rank =
			gap->has_rank ? members_find_rank(search->members, job, gap->rank) : -1;
		/* Nothing is known of the time after the last record, which looks idle too. */
		if (rank >= 0)
			add(&search->missing[rank],
			    gap->has_to_ns ? overlap_ns(search, gap->from_ns, gap->to_ns)
					   : INFINITY,
			    untraced);
	}
	/* Gaps that are not listed, and the warnings of release 0.1.0, may be any rank's. */
	for (size_t i = 0; i < coverage->n_caveats; i++) {
		const Kprof__Caveat *caveat = coverage->caveats[i];
		if (!caveat->code || (coverage->gaps_left_out && !strncmp(caveat->code, "gap_", 4)))
			add_to_all(search, overlap_ns(search, caveat->from_ns, caveat->to_ns),
				   "the job was not traced all the time");
	}
}

static bool is_listed(const char *host, char *const *names, size_t count)
{
	for (size_t i = 0; host && i < count; i++)
		if (strcmp(host, names[i]) == 0)
			return true;
	return false;
}

/* A host may have another name than its node, so a rank that has come less far counts as well. */
static void add_late_nodes(const struct search *search, const struct step_time *times,
			   double slack_steps)
{
	const Kprof__FleetCoverage *fleet = search->coverage->fleet;
	if (!fleet || fleet->n_late_nodes + fleet->n_missing_nodes + fleet->unsent_records == 0)
		return;
	double most_steps = 0;
	for (size_t i = 0; i < search->members->count; i++)
		most_steps = fmax(most_steps, times[i].steps);
	for (size_t i = 0; i < search->members->count; i++) {
		const char *host = search->members->items[i].group->host;
		if (is_listed(host, fleet->late_nodes, fleet->n_late_nodes) ||
		    is_listed(host, fleet->missing_nodes, fleet->n_missing_nodes) ||
		    times[i].steps + slack_steps < CAUGHT_UP_SHARE * most_steps)
			add(&search->missing[i], INFINITY, late);
	}
}

/* The wall time of a running program reaches to now, and its records do not. */
static void add_newest(const struct search *search)
{
	const Kprof__FleetCoverage *fleet = search->coverage->fleet;
	uint64_t complete_ns =
		fleet && fleet->has_complete_ns ? fleet->complete_ns : clock_wall_ns();
	complete_ns -= MIN(complete_ns, ARRIVAL_NS);
	const struct sources *sources = &search->inquiry->sources;
	const struct busy_times *times = &search->inquiry->times;
	for (size_t i = 0; sources->connected_count && i < times->count; i++) {
		ptrdiff_t rank = rank_of(search, times->items[i]->source);
		if (rank >= 0 && times->items[i]->to_ns > complete_ns)
			add(&search->missing[rank], (double)(times->items[i]->to_ns - complete_ns),
			    late);
	}
}

/*
 * A rank whose records stop while the job goes on looks idle ever since, though no node is late.
 * Steps do not include that time, so it matters only to a rank that is judged without them.
 */
static void add_silences(const struct search *search, const struct step_time *times, bool by_steps)
{
	const struct sources *sources = &search->inquiry->sources;
	uint64_t latest_ns = 0;
	for (size_t i = 0; i < sources->count; i++)
		if (rank_of(search, sources->items[i]->source) >= 0)
			latest_ns = MAX(latest_ns, sources->items[i]->last_ns);
	for (size_t i = 0; i < sources->count; i++) {
		const Kprof__SourceStatus *status = sources->items[i];
		ptrdiff_t rank = rank_of(search, status->source);
		Kprof__SourceState state = source_state_of(status);
		if (rank < 0 || !status->has_last_ns || (by_steps && times[rank].steps > 0) ||
		    state == KPROF__SOURCE_STATE__SOURCE_FINISHED ||
		    state == KPROF__SOURCE_STATE__SOURCE_INCOMPLETE)
			continue;
		if (overlap_ns(search, status->last_ns + ARRIVAL_NS, latest_ns) > 0)
			add(&search->missing[rank], overlap_ns(search, status->last_ns, 0),
			    "its records end before those of the other ranks");
	}
}

static void add_late_for_steps(const struct search *search, const Kprof__Coverage *of_steps)
{
	for (size_t i = 0; i < of_steps->n_caveats; i++) {
		const Kprof__Caveat *caveat = of_steps->caveats[i];
		if (members_compare_texts(caveat->code, "steps_late") == 0)
			add_to_all(search, overlap_ns(search, caveat->from_ns, caveat->to_ns),
				   "some records came too late to be in a step");
	}
}

void missing_data_find(const struct inquiry *inquiry, const struct window_data *data,
		       const struct members *members, const struct step_time *times, bool by_steps,
		       struct missing *missing)
{
	struct search search = {inquiry, data->kernels.answer.coverage, members, missing};
	add_losses(&search,
		   kernel_sums_of_job(&data->kernels, job_of_group(members->items->group)));
	add_gaps(&search);
	add_late_nodes(&search, times, by_steps ? 1 : 0);
	add_silences(&search, times, by_steps);
	if (by_steps)
		add_late_for_steps(&search, data->steps.answer.coverage);
	else
		add_newest(&search);
}
