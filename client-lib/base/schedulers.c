/* Works out ranks, jobs and namespaces from what Slurm and Kubernetes put in the environment. */
#include "client-lib/base/schedulers.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client-lib/base/log.h"
#include "client-lib/base/variable.h"
#include "proto/util/text.h"

#define NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
#define NAMESPACE_ALPHABET "abcdefghijklmnopqrstuvwxyz0123456789-"
/* The API server ends a generated name with so many random characters. */
#define RANDOM_SUFFIX_LENGTH 5
/* Slurm numbers its special steps from here on, such as the shell of salloc. */
#define FIRST_SPECIAL_STEP 0xfffffff0

bool rank_from_variable(const char *name, uint32_t *rank)
{
	const char *text = settings_variable(name);
	uint64_t number;
	if (!text)
		return false;
	if (text_parse_unsigned(text, UINT32_MAX, &number) < 0) {
		log_line("%s: ignoring '%s', which is not a rank", name, text);
		return false;
	}
	*rank = (uint32_t)number;
	return true;
}

/*
 * Returns whether this is a batch script or an interactive shell, and not a task of srun. A missing
 * step is not enough, since a container may have been given only some of Slurm's variables.
 */
static bool is_in_slurm_script(void)
{
	const char *step = settings_variable("SLURM_STEP_ID") ?: settings_variable("SLURM_STEPID");
	uint64_t number;
	if (step)
		return text_parse_unsigned(step, FIRST_SPECIAL_STEP - 1, &number) < 0;
	const char *environment = settings_variable("ENVIRONMENT");
	return settings_variable("SLURM_TASK_PID") ||
	       (environment && strcmp(environment, "BATCH") == 0);
}

bool slurm_rank(uint32_t *rank)
{
	if (!rank_from_variable("SLURM_PROCID", rank))
		return false;
	/*
	 * A script is task 0, and every worker that it starts inherits that. It runs on one node,
	 * so a rank within the node is one within the job.
	 */
	return *rank != 0 || !is_in_slurm_script() || rank_from_variable("LOCAL_RANK", rank);
}

/* The task prolog notes ARRAY_TASK=JOB, and leaves that alone in a job that inherits the three. */
bool slurm_array_is_inherited(void)
{
	const char *noted = settings_variable("KPROF_SLURM_ARRAY_TASK");
	const char *array = settings_variable("SLURM_ARRAY_JOB_ID");
	const char *task = settings_variable("SLURM_ARRAY_TASK_ID");
	const char *job = settings_variable("SLURM_JOB_ID");
	if (!noted || !array || !task || !job)
		return false;
	char name[SCHEDULER_TEXT_BYTES];
	size_t length = (size_t)snprintf(name, sizeof(name), "%s_%s=", array, task);
	return length < sizeof(name) && strncmp(noted, name, length) == 0 &&
	       strcmp(noted + length, job) != 0;
}

bool kubernetes_rank(uint32_t *rank)
{
	uint32_t index, local_rank, workers;
	if (!rank_from_variable("JOB_COMPLETION_INDEX", &index))
		return false;
	*rank = index;
	if (!rank_from_variable("LOCAL_RANK", &local_rank))
		return true;
	/* The pod's other workers must not all take its index. */
	if (!rank_from_variable("LOCAL_WORLD_SIZE", &workers))
		return local_rank == 0;
	return local_rank < workers && !__builtin_mul_overflow(index, workers, rank) &&
	       !__builtin_add_overflow(*rank, local_rank, rank);
}

/* Returns the length of JOB in a name of the form JOB-INDEX, or 0 if it has another form. */
static size_t length_before_index(const char *name, size_t length, const char *index)
{
	size_t index_length = strlen(index);
	if (length < index_length + 2 || length >= SCHEDULER_TEXT_BYTES)
		return 0;
	const char *dash = name + length - index_length - 1;
	return *dash == '-' && memcmp(dash + 1, index, index_length) == 0 ? (size_t)(dash - name)
									  : 0;
}

/*
 * The pods of an Indexed Job are named JOB-INDEX-RANDOM, with a long JOB cut short, and their hosts
 * JOB-INDEX. With hostNetwork the host is the node, so its name counts only if the pod's agrees.
 */
static const char *indexed_job(const char *pod, const char *host, char room[SCHEDULER_TEXT_BYTES])
{
	const char *index = settings_variable("JOB_COMPLETION_INDEX");
	if (!index)
		return NULL;
	const char *name = host;
	size_t length = host ? length_before_index(host, strlen(host), index) : 0;
	const char *random = pod ? strrchr(pod, '-') : NULL;
	size_t in_pod = random && strlen(random + 1) == RANDOM_SUFFIX_LENGTH
				? length_before_index(pod, (size_t)(random - pod), index)
				: 0;
	if (pod && (in_pod == 0 || length < in_pod || strncmp(host, pod, in_pod) != 0)) {
		name = pod;
		length = in_pod;
	}
	if (length == 0)
		return NULL;
	snprintf(room, SCHEDULER_TEXT_BYTES, "%.*s", (int)length, name);
	return room;
}

const char *kubernetes_job(char room[SCHEDULER_TEXT_BYTES])
{
	const char *pod = settings_variable("POD_NAME");
	const char *host =
		settings_variable("KUBERNETES_SERVICE_HOST") ? settings_variable("HOSTNAME") : NULL;
	return indexed_job(pod, host, room) ?: pod ?: host;
}

bool kubernetes_read_namespace(char namespace[SCHEDULER_TEXT_BYTES])
{
	if (!settings_variable("KUBERNETES_SERVICE_HOST"))
		return false;
	int fd = open(NAMESPACE_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return false;
	ssize_t length = read(fd, namespace, SCHEDULER_TEXT_BYTES - 1);
	close(fd);
	namespace[length > 0 ? length : 0] = '\0';
	namespace[strcspn(namespace, "\n")] = '\0';
	return *namespace && namespace[strspn(namespace, NAMESPACE_ALPHABET)] == '\0';
}
