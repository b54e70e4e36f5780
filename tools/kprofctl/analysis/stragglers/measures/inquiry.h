/* Holds what one run of `stragglers` has fetched for all of its jobs. */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/step_series.h"
#include "tools/kprofctl/views/busy.h"
#include "tools/kprofctl/views/sources.h"

/* The statistics of one window of time. It owns them. A zeroed one is empty. */
struct window_data {
	/* Both are sorted by job. The steps are grouped by job and rank. */
	struct kernel_sums kernels;
	struct groups steps;
};

/* Some neighbouring items of a `struct groups`. */
struct group_slice {
	const struct group *items;
	size_t count;
};

/* It borrows the session, and owns the rest. */
struct inquiry {
	const struct session *session;
	/* These are the user's filters, less those that select only some of a GPU's work. */
	struct filter_list filters;
	/* 0.05 flags slowdowns above 5%. */
	double threshold;
	struct window_data data;
	struct busy_times times;
	struct sources sources;
};

/*
 * Begins an inquiry, with only the busy time. The caller releases it, also after a failure. Returns
 * an exit status, and prints any error.
 */
int inquiry_open(const struct session *session, const struct filter_list *filters, double threshold,
		 struct inquiry *inquiry);
/* Fetches the sources, in place of any that it has. Returns an exit status, and prints any error.
 */
int inquiry_fetch_sources(const struct session *session, struct inquiry *inquiry);
/* Fetches all but the busy time. Returns an exit status, and prints any error. */
int inquiry_complete(struct inquiry *inquiry);
/*
 * Asks ahead for what an inquiry will need, and fetches all of that but the kernels, which take
 * longest. The caller releases *inquiry, also after a failure. Returns an exit status.
 */
int inquiry_open_ahead(const struct session *session, const struct filter_list *filters,
		       struct inquiry *inquiry);
void inquiry_release(struct inquiry *inquiry);

/*
 * Fetches the kernels and the steps that `filters` select. The caller releases *data, also after a
 * failure. Returns an exit status, and prints any error.
 */
int window_data_fetch(const struct inquiry *inquiry, const struct filter_list *filters,
		      struct window_data *data);
void window_data_release(struct window_data *data);

/* Fetches kernels as window_data_fetch does. The caller releases *kernels, also after a failure. */
int kernels_fetch_by_job(const struct inquiry *inquiry, const struct filter_list *filters,
			 struct kernel_sums *kernels);

/* Returns the groups of one job, or of the processes that have none. They must be sorted by job. */
struct group_slice groups_of_job(const struct groups *groups, struct job job);

/* Returns whether the daemon is of release 0.1.0, which knows no steps and no namespaces. */
bool inquiry_asks_first_release(const struct inquiry *inquiry);

/* Returns the job of a source, as the daemon's groups name it. */
struct job inquiry_job_of(const struct inquiry *inquiry, const Kprof__Source *source);

/* Returns the latest time in the window at which the job had work, or 0. */
uint64_t inquiry_job_end_ns(const struct inquiry *inquiry, struct job job);

/*
 * Fetches a job's kernels by shape, from single records: all in the span if they are few, and
 * otherwise the last ones. *shapes stays empty in the fleet and with a daemon of 0.1.0. The caller
 * releases it, also after a failure. Returns an exit status, and prints any error.
 */
int inquiry_fetch_shapes(const struct inquiry *inquiry, struct job job, struct time_span span,
			 struct kernel_slice kernels, struct kernel_sums *shapes);
