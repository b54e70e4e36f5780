/* Lists the jobs that some filters select, with their owners, their GPUs and their times. */
#pragma once

#include "proto/wire/caveat_list.h"
#include "proto/wire/job.h"
#include "tools/kprofctl/analysis/jobs/gpu_time.h"
#include "tools/kprofctl/views/sources.h"
#include "tools/kprofctl/views/steps.h"

/* `kprofctl run` gives this label to every process that it starts, with a value of its own. */
#define RUN_LABEL "kprof.run"

/*
 * One user's job. Processes that have no job count as one if `kprofctl run` started them together,
 * and otherwise each counts alone. The texts are borrowed from the list.
 */
struct listed_job {
	struct job job;
	/* This is one of its processes, and one with a GPU if it has any. */
	const Kprof__Source *source;
	/* This is the value of RUN_LABEL, if that is what holds the processes together. */
	const char *run;
	/* Another job of the list has the same name. */
	bool has_namesake;
	/* Each text is NULL unless all its processes, or all its GPUs, agree. */
	const char *host;
	const char *program;
	const char *gpu_name;
	size_t hosts;
	size_t ranks;
	size_t processes;
	/* This is the process whose state stands for the job's. It may be NULL. */
	const Kprof__SourceStatus *status;
	/* This says why some of the job is not traced, or is NULL. */
	const char *reason;
	/* Some process has told of its calls of NCCL. */
	bool has_communicators;
	struct gpu_time time;
	/* Its last record ended then. If it is still traced, so much of its wall time came after.
	 */
	uint64_t last_record_ns;
	uint64_t stopped_ns;
	/* These are the steps of all its GPUs. The list owns them. */
	struct stats steps;
};

/* Owns the jobs and the answers that they point into. A zeroed one is empty. */
struct job_list {
	/* They are sorted by name. */
	struct listed_job *items;
	size_t count;
	size_t capacity;
	/* These are the caller's filters, without those that select only some of a GPU's work. */
	struct filter_list filters;
	/* Each filter that was given and left out has its FILTER_BIT here. */
	unsigned ignored_filters;
	/* This is the coverage of the busy time, with the caveats below attached. */
	Kprof__Coverage coverage;
	struct caveat_list caveats;
	struct busy_times busy;
	struct groups steps;
	struct sources sources;
};

/* The caller releases *list, also after a failure. Returns an exit status, and prints any error. */
int job_list_fetch(const struct session *session, const struct filter_list *filters,
		   struct job_list *list);
void job_list_release(struct job_list *list);

/* Adds a caveat for each filter that had no effect. */
void job_list_note_ignored_filters(const struct job_list *list, struct caveat_list *caveats);

/*
 * Fills an empty list with `filters`, narrowed to this job. With no `filters` it holds just what
 * tells the job from the others of its list. Returns an exit status, and prints any error.
 */
int listed_job_filters(const struct listed_job *job, const struct filter_list *filters,
		       struct filter_list *narrowed);

/* Returns whether any of the job's processes is still connected to its daemon. */
bool listed_job_is_running(const struct listed_job *job);
