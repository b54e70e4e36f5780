/* Finds which ranks or GPUs hold their jobs up, in which way, and at what cost. It prints no
 * answer. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/inquiry.h"
#include "tools/kprofctl/analysis/stragglers/measures/suspects.h"
#include "tools/kprofctl/client/unknown_class.h"

#define STRAGGLERS_DEFAULT_THRESHOLD 0.05

struct straggler_options {
	/* GPUs are compared across jobs, and not the ranks of each job. That gives no patterns. */
	bool by_gpu;
	/* 0.05 flags slowdowns above 5%. */
	double threshold;
};

/* A job of which only some ranks have kernels in the answer. */
struct partial_job {
	struct job job;
	size_t seen_ranks;
	/* If no process gave its WORLD_SIZE, this is only a lower bound. */
	uint64_t ranks;
	bool is_exact;
};

/* It owns everything in it. A zeroed one is empty. */
struct stragglers {
	struct straggler_options options;
	/* Flagged suspects come first, each part by slowdown. Those with no peer are last. */
	struct suspect *suspects;
	size_t suspect_count;
	size_t suspect_capacity;
	/* The largest loss comes first. */
	struct pattern *patterns;
	size_t pattern_count;
	struct partial_job *partial_jobs;
	size_t partial_job_count;
	size_t partial_job_capacity;
	/* These are the launches that were left out for having no rank, or no GPU. */
	uint64_t unplaced_records;
	bool mixed_models;
	struct class_times class_times;
	bool has_kernels;
	/* These are the coverages of the kernels that were compared, and of the busy time. */
	const Kprof__Coverage *coverage;
	const Kprof__Coverage *busy_coverage;
	/* All of the above borrow from these. */
	struct answer *answers;
	size_t answer_count;
	size_t answer_capacity;
};

/*
 * Has the fleet begin on what stragglers_find will need to compare ranks, if the session takes
 * early requests. Returns an exit status, and prints any error.
 */
int stragglers_ask_ahead(const struct session *session, const struct filter_list *filters);

/*
 * Fetches and judges what `filters` select. The caller releases *found, also after a failure.
 * Returns an exit status, and prints any error.
 */
int stragglers_find(const struct session *session, const struct filter_list *filters,
		    struct straggler_options options, struct stragglers *found);
void stragglers_release(struct stragglers *found);
