/*
 * Each rank has a few measurements, its symptoms. It is blamed if one of them is both over the
 * user's threshold and an outlier among the ranks of the job.
 */
#include "tools/kprofctl/analysis/stragglers/measures/window_totals.h"

#include <errno.h>
#include <stdlib.h>

/* What is measured of each suspect. More is worse, and NAN is not known. */
enum symptom {
	SYMPTOM_KERNELS,
	/* Those below are scaled to the typical number of calls. */
	SYMPTOM_IDLE,
	SYMPTOM_OWN_TIME, /* wall time, less that in which it only waited for others */
	SYMPTOM_LATENESS, /* how much less it waited than is typical */
	SYMPTOM_COUNT
};

struct symptoms {
	double of[SYMPTOM_COUNT];
};

static void add_busy_times(const struct members *members, const struct busy_times *times,
			   struct step_time *totals)
{
	for (size_t i = 0; i < times->count; i++) {
		const Kprof__Busy *busy = times->items[i];
		if (!busy->source->has_rank || busy->compute_ns + busy->communication_ns == 0)
			continue;
		ptrdiff_t rank =
			members_find_rank(members, job_of_source(busy->source), busy->source->rank);
		if (rank < 0 || !members_same_device(busy->gpu, members->items[rank].group->gpu))
			continue;
		totals[rank].work_ns += (double)(busy->busy_ns - busy->exposed_communication_ns);
		totals[rank].idle_ns += (double)(busy->to_ns - busy->from_ns - busy->busy_ns);
		totals[rank].wait_ns += (double)busy->exposed_communication_ns;
	}
}

static struct symptoms symptoms_of(const struct kernel_ratios *ratios,
				   const struct step_time *total)
{
	double own_ns = total->work_ns + total->idle_ns;
	double progress = own_ns > 0 ? ratios->progress : NAN;
	struct spent waiting = ratios->waiting;
	return (struct symptoms){{
		[SYMPTOM_KERNELS] = spent_ratio(ratios->compute),
		[SYMPTOM_IDLE] = total->idle_ns / progress,
		[SYMPTOM_OWN_TIME] = own_ns / progress,
		[SYMPTOM_LATENESS] = waiting.typical_ns > 0
					     ? (waiting.typical_ns - waiting.own_ns) / progress
					     : NAN,
	}};
}

static void blame(struct suspect *suspect, enum cause cause, double slowdown)
{
	if (!suspect->verdict.causes || slowdown > suspect->slowdown) {
		suspect->slowdown = slowdown;
		suspect->verdict.main_cause = cause;
	}
	suspect->verdict.causes |= 1U << cause;
}

static struct suspect judge_rank(const struct kernel_ratios *ratios, const double *own,
				 const struct norm *norms, double threshold)
{
	/* Idle time that only makes up for faster kernels is waiting too. */
	double usual_ns = norms[SYMPTOM_OWN_TIME].typical;
	double host = 1 + fmin(own[SYMPTOM_IDLE] - norms[SYMPTOM_IDLE].typical,
			       own[SYMPTOM_OWN_TIME] - usual_ns) /
				  usual_ns;
	double kernels = own[SYMPTOM_KERNELS];
	double late = 1 + own[SYMPTOM_LATENESS] / usual_ns;

	struct suspect suspect = {
		.slowdown = fmax(kernels, host),
		.kernel_ratio = kernels,
		.gap_ratio = own[SYMPTOM_IDLE] / norms[SYMPTOM_IDLE].typical,
		.wait_ratio = spent_ratio(ratios->waiting),
		.shared_kernels = ratios->shared_kernels,
		.verdict = VERDICT_NONE,
	};
	if (kernels > 1 + threshold && kernels > norms[SYMPTOM_KERNELS].limit)
		blame(&suspect, CAUSE_KERNEL, kernels);
	if (host > 1 + threshold && own[SYMPTOM_IDLE] > norms[SYMPTOM_IDLE].limit)
		blame(&suspect, CAUSE_HOST, host);
	if (!suspect.verdict.causes && late > 1 + threshold &&
	    suspect.wait_ratio < TOTALS_LATE_WAIT_RATIO &&
	    own[SYMPTOM_LATENESS] > norms[SYMPTOM_LATENESS].limit)
		blame(&suspect, CAUSE_LATE, late);
	suspect.verdict.kernel_ratio = kernels;
	suspect.verdict.gap_ratio = suspect.gap_ratio;
	verdict_set_worst_kernel(&suspect.verdict, ratios);
	return suspect;
}

int totals_judge(const struct members *members, const struct kernel_ratios *ratios,
		 const struct busy_times *times, double threshold, struct suspect *suspects,
		 struct step_time *totals)
{
	size_t count = members->count;
	struct symptoms *symptoms = calloc(count + 1, sizeof(*symptoms));
	double *values = calloc(count + 1, sizeof(*values));
	int rc = symptoms && values ? 0 : -ENOMEM;
	if (rc == 0) {
		add_busy_times(members, times, totals);
		for (size_t i = 0; i < count; i++) {
			symptoms[i] = symptoms_of(&ratios[i], &totals[i]);
			totals[i].steps = isfinite(ratios[i].progress) ? ratios[i].progress : 0;
		}
		struct norm norms[SYMPTOM_COUNT];
		for (int symptom = 0; symptom < SYMPTOM_COUNT; symptom++) {
			for (size_t i = 0; i < count; i++)
				values[i] = symptoms[i].of[symptom];
			norms[symptom] = members_norm(values, count);
		}
		for (size_t i = 0; i < count; i++) {
			suspects[i] = judge_rank(&ratios[i], symptoms[i].of, norms, threshold);
			suspects[i].group = members->items[i].group;
		}
	}
	free(symptoms);
	free(values);
	return rc;
}
