/*
 * Writes metrics in Prometheus's text format. Each function appends to `page`, and sets
 * page->failed if memory runs out.
 */
#pragma once

#include "daemon/metrics/counters.h"
#include "daemon/metrics/metrics.h"
#include "proto/util/buffer.h"

/* Adds the counters. Series of single kernels are added only with `kernel_names`. */
void page_add_counts(struct buffer *page, const struct counts *counts, bool kernel_names);
/*
 * Adds the steps of each job and GPU. They share a bound with kprof_job_info, which has
 * `job_series` series on this page.
 */
void page_add_steps(struct buffer *page, const struct totals *totals, size_t job_series);
/*
 * Reads the store, and adds the sources by state and the running jobs, whose counts are those of
 * `stored_ns`. Returns how many series the jobs have, or an error. A failure adds nothing.
 */
int page_add_sources(struct buffer *page, const struct store_file *file, uint64_t stored_ns,
		     struct failure *failure);
/* Adds the state of the store and of sending to the fleet, and the daemon's start and version. */
void page_add_health(struct buffer *page, const struct metrics_subjects *subjects,
		     uint64_t start_ns, bool reading_fails);
