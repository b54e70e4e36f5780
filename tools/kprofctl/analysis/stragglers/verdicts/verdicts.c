/*
 * A rank is flagged if it is slower than its peers by more than the threshold, is an outlier among
 * them, and is so in most steps. The flag is then withdrawn if other work or missing data could
 * explain it.
 */
#include "tools/kprofctl/analysis/stragglers/verdicts/verdicts.h"

#define BIT(cause) (1U << (cause))

/* A flagged rank is slower in this share of its steps. */
#define MOST_STEPS (2.0 / 3)
/* With fewer intervals, only the peers can tell how much a ratio varies. */
#define LEAST_OWN_INTERVALS 3

/* What is usual among one set of peers. */
struct usual {
	struct norm ratio;
	/* These are sums over the ranks that have steps. */
	double variances;
	double ranks;
};

static struct usual usual_in(const struct job_window *window, const struct peer_set *set)
{
	struct usual usual = {0};
	for (size_t i = 0; i < set->count; i++) {
		window->values[i] = window->paces[set->members[i]].ratio;
		struct steadiness own = pace_series_steadiness(&window->series, set->members[i], 0);
		usual.variances += own.intervals ? own.variance : 0;
		usual.ranks += own.intervals > 0;
	}
	usual.ratio = members_norm(window->values, set->count);
	return usual;
}

static bool is_always_slow(const struct job_window *window, size_t rank, const struct usual *usual)
{
	double threshold = window->inquiry->threshold;
	double ratio = window->paces[rank].ratio;
	struct steadiness own = pace_series_steadiness(&window->series, rank, threshold);
	if (window->series.steps.unit == STEP_ROWS_OF_STEPS)
		window->verdicts[rank].slow_share = own.slow_share;
	double others_variance = fmax(0, usual->variances - own.variance) / (usual->ranks - 1);
	double excess = ratio - usual->ratio.typical;
	return ratio > 1 + threshold && ratio > usual->ratio.limit &&
	       own.slow_share >= MOST_STEPS &&
	       paces_beyond_chance(excess, others_variance / own.intervals,
				   (usual->ranks - 1) * (own.intervals - 1)) &&
	       (own.intervals < LEAST_OWN_INTERVALS ||
		paces_beyond_chance(excess, own.variance / own.intervals, own.intervals - 1));
}

static void judge_by_steps(const struct job_window *window, size_t rank, const struct usual *usual)
{
	struct verdict *verdict = &window->verdicts[rank];
	const struct pace *pace = &window->paces[rank];
	double slow_ratio = 1 + window->inquiry->threshold;
	*verdict = VERDICT_NONE;
	verdict->step_ratio = pace->ratio;
	verdict->gap_ratio = pace->gap_ratio;
	verdict->kernel_ratio = spent_ratio(window->by_name[rank].compute);
	verdict_set_worst_kernel(verdict, &window->by_name[rank]);
	if (!is_always_slow(window, rank, usual))
		return;
	if (pace->work_ratio > slow_ratio) {
		/* If the same calls are not slower, it must make more of them. */
		bool calls_are_slower = verdict->kernel_ratio - 1 > (pace->work_ratio - 1) / 2;
		verdict->main_cause = calls_are_slower ? CAUSE_KERNEL : CAUSE_LATE;
		verdict->causes |= BIT(verdict->main_cause);
	}
	if (pace->host_ratio > slow_ratio)
		verdict->causes |= BIT(CAUSE_HOST);
	if (pace->host_ratio > pace->work_ratio)
		verdict->main_cause = CAUSE_HOST;
}

/* Leaves any other cause as the main one. */
static void withdraw(struct verdict *verdict, unsigned causes)
{
	verdict->causes &= ~causes;
	if (verdict->causes && !(verdict->causes & BIT(verdict->main_cause)))
		verdict->main_cause = (enum cause)__builtin_ctz(verdict->causes);
}

static void examine_work(const struct job_window *window, size_t rank)
{
	struct verdict *verdict = &window->verdicts[rank];
	const struct member *member = &window->members.items[rank];
	if (verdict->causes & BIT(CAUSE_KERNEL) && job_window_has_slow_gpu(window, rank)) {
		verdict->causes ^= BIT(CAUSE_KERNEL) | BIT(CAUSE_GPU);
		if (verdict->main_cause == CAUSE_KERNEL)
			verdict->main_cause = CAUSE_GPU;
		verdict->lacked_shapes = window->by_shape[rank].all_compute_ns == 0;
		return;
	}
	/* A rank that holds a part of the model is at fault only if others hold the same part. */
	bool has_copies = !member->unlike && verdict->peers > 1;
	unsigned by_design = has_copies ? BIT(CAUSE_LATE) : BIT(CAUSE_LATE) | BIT(CAUSE_KERNEL);
	/* The window's totals compare it with all ranks, and so may blame a whole group. */
	bool is_like_peers = verdict->peers + 1 < window->members.count &&
			     window->paces[rank].work_ratio <= 1 + window->inquiry->threshold;
	unsigned explained = window->holds_parts ? by_design : 0;
	if (is_like_peers)
		explained = BIT(CAUSE_LATE) | BIT(CAUSE_KERNEL);
	verdict->other_work = verdict->causes & explained;
	withdraw(verdict, explained);
}

/* Records that are missing look like gaps, or like less work. They cannot make kernels slower. */
static void examine_data(const struct job_window *window, size_t rank, double peers_missing_ns)
{
	struct verdict *verdict = &window->verdicts[rank];
	const struct pace *pace = &window->paces[rank];
	const struct missing *missing = &window->missing[rank];
	double excess_ns = (pace->own_ns - pace->typical_ns) * window->times[rank].steps;
	unsigned explained = 0;
	if (missing->what && !(missing->time_ns < excess_ns / 2))
		explained = BIT(CAUSE_HOST) | BIT(CAUSE_LATE);
	else if (peers_missing_ns > 0 && !(peers_missing_ns < excess_ns / 2))
		explained = BIT(CAUSE_LATE);
	if (verdict->causes && !(verdict->causes & ~explained))
		verdict->withheld = explained & BIT(CAUSE_HOST)
					    ? missing->what
					    : "records of its peers are missing";
	withdraw(verdict, explained);
}

/* Returns the time that at least half of the set may lack. */
static double missing_in_half_ns(const struct job_window *window, const struct peer_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		window->values[i] = -fmin(window->missing[set->members[i]].time_ns, UINT64_MAX);
	return -members_median(window->values, set->count);
}

void verdicts_decide(struct job_window *window)
{
	for (size_t number = 0; number < window->sets.count; number++) {
		const struct peer_set *set = &window->sets.items[number];
		struct usual usual = usual_in(window, set);
		double peers_missing_ns = missing_in_half_ns(window, set);
		for (const size_t *rank = set->members; rank < set->members + set->count; rank++) {
			struct verdict *verdict = &window->verdicts[*rank];
			if (window->by_steps && isfinite(window->paces[*rank].ratio))
				judge_by_steps(window, *rank, &usual);
			verdict->peers = set->count - 1;
			verdict->steps = (uint64_t)window->steps[*rank].steps;
			examine_work(window, *rank);
			examine_data(window, *rank, peers_missing_ns);
		}
	}
}
