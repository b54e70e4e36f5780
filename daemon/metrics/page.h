/* The metrics, in Prometheus's text format. These append to `page`; check page->failed at the end.
 */
#pragma once

#include "daemon/metrics/counters.h"
#include "daemon/metrics/metrics.h"
#include "proto/util/buffer.h"

void page_add_counts(struct buffer *page, const struct counts *counts, bool kernel_names);
/* The sources by state, and the jobs that are running. After a failure it has added nothing. */
int page_add_sources(struct buffer *page, const struct store_file *file, struct failure *failure);
void page_add_health(struct buffer *page, const struct metrics_subjects *subjects,
		     uint64_t start_ns, bool reading_fails);
