/* Gathers what is known of the ranks of one job in one window of time, for verdicts and patterns.
 */
#pragma once

#include "tools/kprofctl/analysis/stragglers/measures/missing_data.h"
#include "tools/kprofctl/analysis/stragglers/measures/paces.h"

/* It borrows the inquiry and the data, and owns the rest. Each array has an item for each member.
 */
struct job_window {
	const struct inquiry *inquiry;
	const struct window_data *data;
	struct job job;
	struct time_span span;
	struct members members;
	struct peer_sets sets;
	/* Its ranks each hold a part of the model, so their work may differ by design. */
	bool holds_parts;
	/* These compare kernels with the peers'. `by_shape` is zeros if shapes were not read. */
	struct kernel_ratios *by_name;
	struct kernel_ratios *by_shape;
	/* The caller has filled `by_name` as if all members were peers, which they often are. */
	bool has_ratios_of_all;
	struct kernel_sums shapes;
	/* These are each rank's steps. If `by_steps` is unset, the caller's totals stand in. */
	struct step_time *steps;
	bool by_steps;
	const struct step_time *times;
	struct pace *paces;
	/* This is the standard deviation of the duration of steps. */
	double step_spread_ns;
	/* With `by_steps`, this covers the window as finely as its size and the store allow. */
	struct pace_series series;
	struct missing *missing;
	struct verdict *verdicts;
	/* This is scratch space. */
	double *values;
};

/*
 * Lists the members of window->job in window->data, and their steps. The caller has set the first
 * four fields, and releases the window, also after a failure. Returns 0 or -ENOMEM.
 */
int job_window_list(struct job_window *window);

/*
 * Finds the peers, and compares each rank with them. `totals` stand in for steps if `by_steps` is
 * unset. Returns an exit status, and prints any error.
 */
int job_window_compare(struct job_window *window, const struct step_time *totals);

/*
 * Fetches the paces of the window's ranks in a span of time. The caller releases *series, also
 * after a failure. Returns an exit status, and prints any error.
 */
int job_window_fetch_series(const struct job_window *window, struct time_span span,
			    enum step_rows_unit unit, struct pace_series *series);

/*
 * Fetches the window's last steps more finely than window->series has them, if it can. Otherwise
 * *series stays empty. The caller releases it, also after a failure. Returns an exit status.
 */
int job_window_fetch_latest(const struct job_window *window, struct pace_series *series);

/*
 * Asks the fleet ahead for the series that will probably be fetched, if the inquiry's steps are
 * those of one job. It needs no kernels.
 */
void job_window_ask_ahead(const struct inquiry *inquiry);

/* Returns whether a rank's kernels are known to be slower because of its GPU. */
bool job_window_has_slow_gpu(const struct job_window *window, size_t rank);

/* Returns the sum of window->times over all ranks. */
struct step_time job_window_total(const struct job_window *window);
void job_window_release(struct job_window *window);
