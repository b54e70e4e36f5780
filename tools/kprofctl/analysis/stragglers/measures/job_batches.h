/* Divides many jobs into batches, so that only one batch's kernels are in memory at a time. */
#pragma once

#include "tools/kprofctl/views/sources.h"

/* A batch ends with the job that brings it to this many pairs of a process and a GPU. */
#define JOB_BATCH_GPUS 512

struct job_batch {
	/* These select all that the user's filters select of the batch's jobs. */
	struct filter_list filters;
	/* This is a batch of processes with no job. Its filters may select others too. */
	bool is_of_no_job;
};

/* It owns its batches. A zeroed one is empty. */
struct job_batches {
	struct job_batch *items;
	size_t count;
	size_t capacity;
};

/*
 * Puts each job of the sources into one batch. There is none if filters cannot tell them apart. The
 * caller releases *batches, also after a failure. Returns an exit status, and prints any error.
 */
int job_batches_plan(const struct sources *sources, const struct filter_list *filters,
		     struct job_batches *batches);
void job_batches_release(struct job_batches *batches);
