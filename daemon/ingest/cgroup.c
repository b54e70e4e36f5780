/* Parses the cgroup paths that Slurm, Kubernetes and container runtimes make. */
#include "daemon/ingest/cgroup.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/wire/job.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define WORD DIGITS "abcdefghijklmnopqrstuvwxyz"
#define CONTAINER_ID_LENGTH 64
/* A UUID, or the bare hash of a static pod. */
#define MIN_POD_UID_LENGTH 32

const char *const cgroup_labels[CGROUP_FACT_COUNT] = {
	[CGROUP_SLURM_JOB] = "cgroup.slurm_job",    [CGROUP_SLURM_SLUID] = JOB_LABEL_CGROUP_SLUID,
	[CGROUP_SLURM_STEP] = "cgroup.slurm_step",  [CGROUP_POD] = "cgroup.pod_uid",
	[CGROUP_CONTAINER] = "cgroup.container_id",
};

/* The outermost cgroup decides, since a job can make cgroups of any name below its own. */
static void keep(struct cgroup_facts *facts, enum cgroup_fact fact, const char *text, size_t length)
{
	char *value = facts->values[fact];
	if (*value || length >= sizeof(facts->values[fact]))
		return;
	/* systemd's names spell a dash as an underscore. */
	for (size_t i = 0; i < length; i++)
		value[i] = (char)(text[i] == '_' ? '-' : text[i]);
}

static bool ends_part(const char *text)
{
	return strchr("/.\n", *text) != NULL;
}

static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static void take_slurm(const char *part, const char *prefix, const char *alphabet,
		       enum cgroup_fact fact, struct cgroup_facts *facts)
{
	const char *value = after(part, prefix);
	if (value && ends_part(value + strspn(value, alphabet)))
		keep(facts, fact, value, strspn(value, alphabet));
}

/* Since Slurm 26.05 a job's cgroup is named by its SLUID, unless CgroupJobIdPaths is set. */
static void take_slurm_job(const char *part, struct cgroup_facts *facts)
{
	if (*facts->values[CGROUP_SLURM_JOB] || *facts->values[CGROUP_SLURM_SLUID])
		return;
	take_slurm(part, "job_", DIGITS, CGROUP_SLURM_JOB, facts);
	if (job_starts_with_sluid(part) && ends_part(part + JOB_SLUID_LENGTH))
		keep(facts, CGROUP_SLURM_SLUID, part, JOB_SLUID_LENGTH);
}

/* A pod's cgroup is named pod<uid> or kubepods-burstable-pod<uid>.slice. */
static void take_pod(const char *part, size_t length, struct cgroup_facts *facts)
{
	const char *dashed = memmem(part, length, "-pod", 4);
	const char *uid = after(dashed ? dashed + 1 : part, "pod");
	size_t uid_length = uid ? strspn(uid, HEX_DIGITS "-_") : 0;
	if (uid_length >= MIN_POD_UID_LENGTH)
		keep(facts, CGROUP_POD, uid, uid_length);
}

/* A container's cgroup is named <id> or <runtime>-<id>.scope. */
static void take_container(const char *part, size_t length, struct cgroup_facts *facts)
{
	const char *dash = memrchr(part, '-', length);
	const char *id = dash ? dash + 1 : part;
	if (strspn(id, HEX_DIGITS) == CONTAINER_ID_LENGTH && ends_part(id + CONTAINER_ID_LENGTH))
		keep(facts, CGROUP_CONTAINER, id, CONTAINER_ID_LENGTH);
}

/* Adds what a line of /proc/PID/cgroup says. */
static void take_line(const char *line, struct cgroup_facts *facts)
{
	bool in_slurm = false;
	bool in_kubernetes = false;
	for (const char *part = strchr(line, '/'); part; part = strchr(part, '/')) {
		size_t length = strcspn(++part, "/\n");
		if (in_slurm && !*facts->values[CGROUP_SLURM_STEP]) {
			take_slurm_job(part, facts);
			take_slurm(part, "step_", WORD, CGROUP_SLURM_STEP, facts);
		}
		in_slurm |= after(part, "slurm") || memmem(part, length, "slurmstepd.scope", 16);
		/* A daemon that is itself in a pod sees "../" in place of the shared "kubepods". */
		in_kubernetes |= memmem(part, length, "kubepods", 8) || after(part, "../");
		if (in_kubernetes)
			take_pod(part, length, facts);
		take_container(part, length, facts);
	}
}

struct cgroup_facts cgroup_read(pid_t pid)
{
	struct cgroup_facts facts = {0};
	char path[32];
	snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
	FILE *file = fopen(path, "re");
	if (!file)
		return facts;
	char *line = NULL;
	size_t capacity = 0;
	while (getline(&line, &capacity, file) > 0)
		take_line(line, &facts);
	free(line);
	fclose(file);
	return facts;
}
