/*
 * Builds a source's identity. Its uid always comes from the socket, and so do the pid and the
 * cgroups of a live process, which a client therefore cannot choose.
 */
#include "daemon/ingest/hello.h"

#include <errno.h>
#include <string.h>
#include <sys/utsname.h>
#include <uv.h>

#include "daemon/ingest/decode.h"
#include "proto/wire/limits.h"
#include "proto/wire/message_copy.h"

/* A file has at most 1,024 processes, and each id costs the writer a look-up. */
#define OTHER_IDS_MAX 4096U

static bool are_source_ids(const ProtobufCBinaryData *ids, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (ids[i].len != SOURCE_ID_BYTES)
			return false;
	return true;
}

static int check_hello(Kprof__Hello *hello, struct failure *failure)
{
	if (hello->version != PROTOCOL_VERSION)
		return failure_set(failure, -EPROTO,
				   "the client speaks version %u of the protocol, and this daemon "
				   "version %d: upgrade the older one",
				   hello->version, PROTOCOL_VERSION);
	if (hello->n_former_ids > OTHER_IDS_MAX)
		return failure_set(failure, -E2BIG, "a source has more than %u ids", OTHER_IDS_MAX);
	if (!are_source_ids(&hello->source_id, 1) ||
	    !are_source_ids(&hello->content_id, hello->has_content_id) ||
	    !are_source_ids(hello->former_ids, hello->n_former_ids))
		return failure_set(failure, -EBADMSG, "a source id must have %d bytes",
				   SOURCE_ID_BYTES);
	if (hello->n_labels > LIMIT_LABELS)
		return failure_set(failure, -E2BIG, "a source has more than %u labels",
				   LIMIT_LABELS);
	decode_text(&hello->job, "the job", failure);
	decode_text(&hello->program, "the program's name", failure);
	decode_text(&hello->host, "the host's name", failure);
	for (size_t i = 0; i < hello->n_labels; i++) {
		decode_text(&hello->labels[i]->key, "a label's key", failure);
		decode_text(&hello->labels[i]->value, "a label's value", failure);
	}
	return failure->code;
}

/* This is a Source under construction, which borrows its texts. */
struct draft {
	Kprof__Source source;
	Kprof__Label labels[LIMIT_LABELS + CGROUP_FACT_COUNT];
	Kprof__Label *label_list[LIMIT_LABELS + CGROUP_FACT_COUNT];
	struct utsname system;
};

/* A later value of a key replaces the earlier one. */
static void set_label(struct draft *draft, const char *key, const char *value)
{
	size_t i = 0;
	while (i < draft->source.n_labels && strcmp(draft->labels[i].key, key) != 0)
		i++;
	draft->source.n_labels += i == draft->source.n_labels;
	kprof__label__init(&draft->labels[i]);
	draft->labels[i].key = (char *)key;
	draft->labels[i].value = (char *)value;
	draft->label_list[i] = &draft->labels[i];
}

static bool is_cgroup_label(const char *key)
{
	for (int fact = 0; fact < CGROUP_FACT_COUNT; fact++)
		if (strcmp(key, cgroup_labels[fact]) == 0)
			return true;
	return false;
}

static void take_from_hello(struct draft *draft, const Kprof__Hello *hello)
{
	Kprof__Source *source = &draft->source;
	source->job = hello->job && *hello->job ? hello->job : NULL;
	source->has_rank = hello->has_rank;
	source->rank = hello->rank;
	source->program = hello->program;
	source->has_imported = source->imported = hello->imported;
	source->host = hello->host;
	source->has_pid = hello->has_pid;
	source->pid = hello->pid;
	for (size_t i = 0; i < hello->n_labels; i++)
		if (!is_cgroup_label(hello->labels[i]->key))
			set_label(draft, hello->labels[i]->key, hello->labels[i]->value);
}

static void take_from_system(struct draft *draft, const struct peer *peer,
			     const struct cgroup_facts *cgroup)
{
	Kprof__Source *source = &draft->source;
	source->host = uname(&draft->system) == 0 ? draft->system.nodename : NULL;
	source->has_pid = peer->pid > 0;
	source->pid = (uint32_t)peer->pid;
	for (int fact = 0; fact < CGROUP_FACT_COUNT; fact++) {
		const char *value = cgroup->values[fact];
		if (*value)
			set_label(draft, cgroup_labels[fact], value);
		bool names_job = fact == CGROUP_SLURM_JOB || fact == CGROUP_SLURM_SLUID ||
				 fact == CGROUP_POD;
		if (*value && !source->job && names_job)
			source->job = (char *)value;
	}
}

int hello_identify(Kprof__Hello *hello, const struct peer *peer, const struct cgroup_facts *cgroup,
		   struct identity *identity, struct failure *failure)
{
	if (check_hello(hello, failure) < 0)
		return failure->code;
	struct draft draft = {.source = KPROF__SOURCE__INIT};
	draft.source.labels = draft.label_list;
	draft.source.has_uid = true;
	draft.source.uid = peer->uid;
	take_from_hello(&draft, hello);
	if (!hello->imported)
		take_from_system(&draft, peer, cgroup);

	memcpy(identity->source_id, hello->source_id.data, SOURCE_ID_BYTES);
	identity->began_ns = hello->began_ns;
	int rc =
		uv_random(NULL, NULL, &identity->connection, sizeof(identity->connection), 0, NULL);
	identity->connection |= 1;
	if (rc == 0)
		identity->source = message_copy(&draft.source.base);
	return failure_from_code(failure, identity->source ? 0 : -ENOMEM);
}
