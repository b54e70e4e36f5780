/*
 * Which job a source belongs to. A job is a name within a Kubernetes namespace, or within none.
 * Each task of a Slurm array has a job id of its own, and so is a job of its own.
 *
 * All but the name is read from the source's labels, which every release sends and stores.
 */
#pragma once

#include <stdbool.h>

#include "proto/control.pb-c.h"
#include "proto/util/buffer.h"

#define JOB_LABEL_NAMESPACE "POD_NAMESPACE"
#define JOB_LABEL_ARRAY_JOB "SLURM_ARRAY_JOB_ID"
#define JOB_LABEL_ARRAY_TASK "SLURM_ARRAY_TASK_ID"
#define JOB_LABEL_SLUID "SLURM_JOB_SLUID"
#define JOB_LABEL_CGROUP_SLUID "cgroup.slurm_sluid"
/* The filter on namespaces takes this for sources that have none. No namespace can be called so. */
#define JOB_NO_NAMESPACE "-"
/* Slurm's unique id of a job is an "s" and 13 digits of base 32. */
#define JOB_SLUID_LENGTH 14

/* The texts are borrowed. Each is NULL if it is not known. */
struct job {
	const char *name;
	const char *namespace;
	/* Slurm calls the task "array_job_array_task", as in 17_1. These do not tell jobs apart. */
	const char *array_job;
	const char *array_task;
};

struct job job_of_source(const Kprof__Source *source);
struct job job_of_group(const Kprof__Group *group);

/* Returns the number of ranks in the source's job, from its label WORLD_SIZE, or 0 if it has none.
 */
uint32_t job_world_size(const Kprof__Source *source);

/* Compares like strcmp, by name and then by namespace. What is not known comes last. */
int job_compare(struct job a, struct job b);
/* Returns whether Slurm's name for the task, such as 17_1, can stand for the job's own. */
bool job_is_array_task(struct job job);
/* Appends the job as a sentence names it: "4812", "17_1" or "train in namespace research". */
void job_format(struct buffer *out, struct job job);

/* Room for the labels that describe a job. */
struct job_labels {
	Kprof__Label items[3];
	Kprof__Label *list[3];
};

/* Replaces the source's job and all its labels. It then borrows from `job` and from *room. */
void job_set_in_source(Kprof__Source *source, struct job job, struct job_labels *room);

/* The labels that a source carries if one of Slurm's own names applies to it. */
struct slurm_name {
	size_t count;
	struct slurm_name_label {
		const char *key;
		char value[JOB_SLUID_LENGTH + 1];
	} labels[2];
	/* One of the labels is enough. Otherwise the source must have all. */
	bool any;
};

/*
 * Reads an array's task (17_1) or a SLUID, and with `whole_array` also an array (17). For any other
 * text the count is 0.
 */
struct slurm_name slurm_name_parse(const char *text, bool whole_array);
/* Returns whether the text starts with a SLUID. */
bool job_starts_with_sluid(const char *text);

/* Returns whether `text` is the job's name, or one that Slurm has for a source with these labels.
 */
bool job_has_name(const char *job, Kprof__Label *const *labels, size_t label_count,
		  const char *text, bool whole_array);
