/*
 * A batch selects its jobs by their names. No filter selects the processes that have no job, so
 * they are selected by their pids. Those of them that have a rank are compared with each other, and
 * must all be in the first batch. Sources are listed by time, so a batch has few hours to read.
 */
#include "tools/kprofctl/analysis/stragglers/measures/job_batches.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/util/array.h"
#include "proto/util/hash.h"
#include "tools/kprofctl/output/report.h"

/* A daemon takes 256 filters. A batch may add this many to as many of the user's. */
#define MAX_ADDED_FILTERS 120

/* The value of one filter: a job's name or a pid. A hash table keeps them in their sequence. */
struct selector {
	UT_hash_handle hh;
	size_t gpus;
	char text[];
};

static int add_selector(struct selector **table, const char *text, size_t gpus)
{
	size_t length = strlen(text);
	struct selector *selector;
	HASH_FIND(hh, *table, text, length, selector);
	if (!selector && (selector = calloc(1, sizeof(*selector) + length + 1))) {
		memcpy(selector->text, text, length + 1);
		HASH_ADD_KEYPTR(hh, *table, selector->text, length, selector);
	}
	if (!selector || !HASH_ADDED(selector)) {
		free(selector);
		return report_no_memory();
	}
	selector->gpus += gpus;
	return STATUS_OK;
}

struct selectors {
	struct selector *names;
	struct selector *pids;
	bool lacks_pid;
};

/* Lists the sources that have a rank but no job, or else all the others. */
static int list_selectors(const struct sources *sources, bool of_ranks_without_job,
			  struct selectors *selectors)
{
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < sources->count; i++) {
		const Kprof__Source *source = sources->items[i]->source;
		bool has_job = source->job && *source->job;
		if ((source->has_rank && !has_job) != of_ranks_without_job)
			continue;
		char pid[16];
		snprintf(pid, sizeof(pid), "%u", source->pid);
		selectors->lacks_pid |= !has_job && !source->has_pid;
		status = has_job ? add_selector(&selectors->names, source->job,
						sources->items[i]->n_devices)
				 : add_selector(&selectors->pids, pid, 0);
	}
	return status;
}

/* A batch's filters of that key replace the user's, which all of the sources have passed. */
static int add_batches(const struct selector *next, enum filter_key key,
		       const struct filter_list *filters, struct job_batches *batches)
{
	int status = STATUS_OK;
	while (status == STATUS_OK && next) {
		if (ARRAY_RESERVE(batches->items, batches->capacity, batches->count + 1) < 0)
			return report_no_memory();
		struct job_batch *batch = &batches->items[batches->count++];
		*batch = (struct job_batch){.is_of_no_job = key == FILTER_PID};
		status = filter_list_copy(&batch->filters, filters, FILTER_BIT(key));
		for (size_t added = 0, gpus = 0; status == STATUS_OK && next &&
						 added < MAX_ADDED_FILTERS && gpus < JOB_BATCH_GPUS;
		     next = next->hh.next, added++) {
			status = filter_list_add(&batch->filters, key, next->text, 0);
			gpus += next->gpus;
		}
	}
	return status;
}

int job_batches_plan(const struct sources *sources, const struct filter_list *filters,
		     struct job_batches *batches)
{
	*batches = (struct job_batches){0};
	struct selectors selectors = {0};
	int status = list_selectors(sources, true, &selectors);
	bool fits = HASH_COUNT(selectors.pids) <= MAX_ADDED_FILTERS &&
		    filters->count <= MAX_ADDED_FILTERS;
	if (status == STATUS_OK)
		status = list_selectors(sources, false, &selectors);
	if (status == STATUS_OK && fits && !selectors.lacks_pid)
		status =
			add_batches(selectors.pids, FILTER_PID, filters, batches)
				?: add_batches(selectors.names, FILTER_EXACT_JOB, filters, batches);
	HASH_RELEASE(selectors.names, free);
	HASH_RELEASE(selectors.pids, free);
	return status;
}

void job_batches_release(struct job_batches *batches)
{
	for (size_t i = 0; i < batches->count; i++)
		filter_list_release(&batches->items[i].filters);
	free(batches->items);
	*batches = (struct job_batches){0};
}
