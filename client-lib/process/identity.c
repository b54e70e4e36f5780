/* Reads the identity from the variables of schedulers and launchers, and makes a hello of it. */
#include "client-lib/process/identity.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client-lib/base/log.h"
#include "client-lib/base/schedulers.h"
#include "client-lib/process/settings.h"
#include "client-lib/sender/notes.h"
#include "proto/util/array.h"
#include "proto/wire/job.h"
#include "proto/wire/limits.h"
#include "proto/wire/message_copy.h"

static const char *const rank_variables[] = {
	"KPROF_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
};

/* Each becomes a label of the same name. Nothing else of the environment is sent. */
static const char *const scheduler_variables[] = {
	"SLURM_CLUSTER_NAME", "SLURM_JOB_PARTITION",  "SLURM_JOB_ACCOUNT",
	"SLURM_JOB_NAME",     "SLURM_JOB_SLUID",      "SLURM_STEP_ID",
	"SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID",  "TORCHELASTIC_RESTART_COUNT",
	"LOCAL_RANK",         "WORLD_SIZE",           "POD_NAME",
	"POD_NAMESPACE",      "JOB_COMPLETION_INDEX",
};

static int replace_text(char text[LIMIT_TEXT_BYTES + 1], const char *new_text)
{
	size_t length = strnlen(new_text, LIMIT_TEXT_BYTES + 1);
	if (length > LIMIT_TEXT_BYTES)
		return -E2BIG;
	if (strcmp(text, new_text) == 0)
		return 0;
	memcpy(text, new_text, length + 1);
	return 1;
}

int identity_set_job(struct identity *identity, const char *job)
{
	int rc = replace_text(identity->job, job);
	identity->job_chosen |= rc >= 0;
	return rc;
}

int identity_set_rank(struct identity *identity, uint32_t rank)
{
	bool changed = !identity->has_rank || identity->rank != rank;
	identity->rank = rank;
	identity->has_rank = identity->rank_chosen = true;
	return changed;
}

static struct label *find_label(struct identity *identity, const char *key)
{
	for (size_t i = 0; i < identity->label_count; i++)
		if (strcmp(identity->labels[i].key, key) == 0)
			return &identity->labels[i];
	return NULL;
}

static void remove_label(struct identity *identity, struct label *label)
{
	memmove(label, &identity->labels[--identity->label_count], sizeof(*label));
}

static int put_label(struct identity *identity, const char *key, const char *value, bool chosen)
{
	struct label *label = find_label(identity, key);
	if (label && label->chosen && !chosen)
		return 0;
	if (label) {
		int rc = replace_text(label->value, value);
		label->chosen |= rc >= 0 && chosen;
		return rc;
	}
	if (identity->label_count == LIMIT_LABELS)
		return -E2BIG;
	label = &identity->labels[identity->label_count];
	if (replace_text(label->key, key) < 0 || replace_text(label->value, value) < 0)
		return -E2BIG;
	label->chosen = chosen;
	identity->label_count++;
	return 1;
}

int identity_set_label(struct identity *identity, const char *key, const char *value)
{
	if (value)
		return put_label(identity, key, value, true);
	struct label *label = find_label(identity, key);
	if (label)
		remove_label(identity, label);
	return label != NULL;
}

/* The name may be written to `room`. */
static const char *job_from_environment(char room[SCHEDULER_TEXT_BYTES])
{
	const char *job = settings_variable("KPROF_JOB");
	if (job || (job = settings_variable("SLURM_JOB_ID")))
		return job;
	job = settings_variable("TORCHELASTIC_RUN_ID");
	if (job && strcmp(job, "none") != 0)
		return job;
	return kubernetes_job(room) ?: "";
}

static void load_job(struct identity *identity)
{
	char room[SCHEDULER_TEXT_BYTES];
	const char *job = job_from_environment(room);
	if ((size_t)snprintf(identity->job, sizeof(identity->job), "%s", job) > LIMIT_TEXT_BYTES)
		log_line("the job's name is cut to %u bytes", LIMIT_TEXT_BYTES);
}

static void load_rank(struct identity *identity)
{
	bool found = false;
	for (size_t i = 0; !found && i < ARRAY_LENGTH(rank_variables); i++)
		found = rank_from_variable(rank_variables[i], &identity->rank);
	identity->has_rank =
		found || slurm_rank(&identity->rank) || kubernetes_rank(&identity->rank);
	if (!identity->has_rank)
		identity->rank = 0;
}

static int load_pair(struct identity *identity, const char *text, size_t length)
{
	char pair[2 * (LIMIT_TEXT_BYTES + 1)];
	if (length >= sizeof(pair))
		return -E2BIG;
	*(char *)mempcpy(pair, text, length) = '\0';
	char *equals = strchr(pair, '=');
	if (!equals || equals == pair)
		return -EINVAL;
	*equals = '\0';
	return put_label(identity, pair, equals + 1, false);
}

static void load_labels(struct identity *identity)
{
	for (size_t i = identity->label_count; i-- > 0;)
		if (!identity->labels[i].chosen)
			remove_label(identity, &identity->labels[i]);

	const char *list = settings_variable("KPROF_LABELS");
	while (list && *(list += strspn(list, ", "))) {
		size_t length = strcspn(list, ",");
		int rc = load_pair(identity, list, length);
		if (rc < 0)
			log_line("KPROF_LABELS: ignoring '%.*s', which is %s", (int)length, list,
				 rc == -EINVAL ? "not key=value" : "over a limit");
		list += length;
	}
	for (size_t i = 0; i < ARRAY_LENGTH(scheduler_variables); i++) {
		const char *key = scheduler_variables[i];
		const char *value = settings_variable(key);
		if (strstr(key, "SLURM_ARRAY_") && slurm_array_is_inherited())
			continue;
		if (value && !find_label(identity, key) &&
		    put_label(identity, key, value, false) < 0)
			log_line("ignoring %s, which is over a limit", key);
	}
	char namespace[SCHEDULER_TEXT_BYTES];
	if (!find_label(identity, JOB_LABEL_NAMESPACE) && kubernetes_read_namespace(namespace) &&
	    put_label(identity, JOB_LABEL_NAMESPACE, namespace, false) < 0)
		log_line("ignoring the pod's namespace, which is over a limit");
}

void identity_load_environment(struct identity *identity)
{
	if (!identity->job_chosen)
		load_job(identity);
	if (!identity->rank_chosen)
		load_rank(identity);
	load_labels(identity);
}

/* argv[0] is not used: it is part of the command line, and programs overwrite it with anything. */
static char *program_name(char path[PATH_MAX])
{
	ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - 1);
	if (length <= 0)
		return NULL;
	path[length] = '\0';
	char *slash = strrchr(path, '/');
	return slash ? slash + 1 : NULL;
}

Kprof__Hello *identity_hello(const struct identity *identity)
{
	Kprof__Label labels[LIMIT_LABELS];
	Kprof__Label *list[LIMIT_LABELS];
	for (size_t i = 0; i < identity->label_count; i++) {
		kprof__label__init(&labels[i]);
		labels[i].key = (char *)identity->labels[i].key;
		labels[i].value = (char *)identity->labels[i].value;
		list[i] = &labels[i];
	}
	uint8_t id[SOURCE_ID_BYTES] = {0};
	char path[PATH_MAX];
	Kprof__Hello hello = KPROF__HELLO__INIT;
	hello.version = PROTOCOL_VERSION;
	hello.source_id = (ProtobufCBinaryData){.data = id, .len = sizeof(id)};
	hello.job = *identity->job ? (char *)identity->job : NULL;
	hello.has_rank = identity->has_rank;
	hello.rank = identity->rank;
	hello.n_labels = identity->label_count;
	hello.labels = list;
	hello.program = program_name(path);
	return message_copy(&hello.base);
}
