/* Fetches the steps of one job's ranks, side by side: step by step, or by the minute or the hour.
 */
#pragma once

#include "tools/kprofctl/analysis/steps/step_rows.h"
#include "tools/kprofctl/analysis/stragglers/measures/members.h"

/* Holds sums over some steps of one rank. The three times add up to their duration. */
struct step_time {
	double steps;
	/* This is compute, and copies that nothing overlaps. */
	double work_ns;
	double idle_ns;
	/* This is communication that nothing overlaps. */
	double wait_ns;
};

void step_time_add(struct step_time *time, const struct mean_step *steps);

static inline double step_time_total_ns(const struct step_time *time)
{
	return time->work_ns + time->idle_ns + time->wait_ns;
}

/* The times from `since_ns` up to `until_ns`. A 0 leaves that end open. */
struct time_span {
	uint64_t since_ns;
	uint64_t until_ns;
};

/*
 * Fills an empty list with the filters that select, of what `filters` selects, one job in a span of
 * time. A job with no name narrows nothing. Returns an exit status, and prints any error.
 */
int select_job_span(const struct filter_list *filters, struct job job, struct time_span span,
		    struct filter_list *selected);

/* It owns its arrays. A zeroed one is empty. */
struct step_series {
	enum step_rows_unit unit;
	size_t ranks;
	/* An interval is one step, minute or hour. They are in the sequence of their times. */
	size_t count;
	struct time_span *intervals;
	struct step_time *times;
};

/* Returns the time of each rank in one interval. A rank that lacks the interval has 0 steps. */
static inline struct step_time *step_series_at(const struct step_series *series, size_t interval)
{
	return &series->times[interval * series->ranks];
}

/*
 * Fetches the steps of the members, which are the ranks of one job. The caller releases *series,
 * also after a failure. Returns an exit status, and prints any error.
 */
int step_series_fetch(const struct session *session, const struct filter_list *filters,
		      const struct members *members, enum step_rows_unit unit,
		      struct step_series *series);
void step_series_release(struct step_series *series);
