/* Reads from a process's cgroups which Slurm job, pod or container it runs in. */
#pragma once

#include <sys/types.h>

enum cgroup_fact {
	CGROUP_SLURM_JOB,
	CGROUP_SLURM_SLUID,
	CGROUP_SLURM_STEP,
	CGROUP_POD,
	CGROUP_CONTAINER,
	CGROUP_FACT_COUNT
};

/* This holds the key of the label that each fact becomes. */
extern const char *const cgroup_labels[CGROUP_FACT_COUNT];

/* A value has only letters, digits and dashes. It is empty if it is not known. */
struct cgroup_facts {
	char values[CGROUP_FACT_COUNT][72];
};

/* Reads /proc/PID/cgroup. All values are empty if that fails. */
struct cgroup_facts cgroup_read(pid_t pid);
