/* What a process's cgroups say about whose work it is. */
#pragma once

#include <sys/types.h>

enum cgroup_fact {
	CGROUP_SLURM_JOB,
	CGROUP_SLURM_STEP,
	CGROUP_POD,
	CGROUP_CONTAINER,
	CGROUP_FACT_COUNT
};

/* The label that each becomes. */
extern const char *const cgroup_labels[CGROUP_FACT_COUNT];

/* Empty where it is not known. Letters, digits and dashes only. */
struct cgroup_facts {
	char values[CGROUP_FACT_COUNT][72];
};

struct cgroup_facts cgroup_read(pid_t pid);
