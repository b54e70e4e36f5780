/* Hashes a file's digest or a process's records into source ids. */
#include "tools/kprofctl/import/source_ids.h"

#include <assert.h>
#include <endian.h>
#include <string.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/wire/limits.h"

static void add_id(struct source_ids *ids, XXH128_hash_t hash)
{
	assert(ids->count < SOURCE_IDS_MAX);
	XXH128_canonical_t *id = &ids->ids[ids->count];
	XXH128_canonicalFromHash(id, hash);
	ids->fields[ids->count++] =
		(ProtobufCBinaryData){.data = id->digest, .len = SOURCE_ID_BYTES};
}

static void add_file_id(struct source_ids *ids, const struct spool_facts *facts, uint32_t process)
{
	struct {
		uint8_t digest[INPUT_DIGEST_BYTES];
		uint32_t owner;
		uint32_t process;
	} identity = {.owner = htole32(geteuid()), .process = htole32(process)};
	memcpy(identity.digest, facts->digest, sizeof(identity.digest));
	add_id(ids, XXH3_128bits(&identity, sizeof(identity)));
}

/* Processes of one file are never the same, so those with equal records are numbered. */
static uint64_t count_earlier_equals(struct spool *spool, const struct spool_process *process)
{
	size_t count;
	struct spool_process *const *processes = spool_processes(spool, &count);
	uint64_t equals = 0;
	for (size_t i = 0; i < count && processes[i]->id != process->id; i++)
		equals += processes[i]->pid == process->pid &&
			  processes[i]->unmerged_rank == process->unmerged_rank &&
			  memcmp(processes[i]->record_hash_sum, process->record_hash_sum,
				 sizeof(process->record_hash_sum)) == 0;
	return equals;
}

static void add_content_id(struct source_ids *ids, struct spool *spool,
			   const struct spool_process *process)
{
	/* A merged trace names only its first rank's host, so a pid has to do if there is one. */
	const char *host = process->pid == VALUE_UNKNOWN ? process->host : "";
	uint64_t fields[] = {process->record_hash_sum[0],
			     process->record_hash_sum[1],
			     spool_facts(spool)->origin_ns,
			     process->pid,
			     count_earlier_equals(spool, process),
			     XXH3_64bits(host, strlen(host)),
			     geteuid()};
	for (size_t i = 0; i < ARRAY_LENGTH(fields); i++)
		fields[i] = htole64(fields[i]);
	add_id(ids, XXH3_128bits(fields, sizeof(fields)));
}

static void add_former_ids(struct source_ids *ids, struct spool *spool)
{
	const struct spool_facts *facts = spool_facts(spool);
	size_t count;
	struct spool_process *const *processes = spool_processes(spool, &count);
	add_file_id(ids, facts, PROCESS_UNKNOWN);
	for (size_t i = 0; i < facts->former_process_count; i++)
		add_file_id(ids, facts, facts->former_processes[i]);
	for (size_t i = 0; i < count; i++)
		if (!processes[i]->is_merged)
			add_file_id(ids, facts, processes[i]->id);
}

void source_ids_set(struct source_ids *ids, struct spool *spool,
		    const struct spool_process *process, uint64_t given_rank, Kprof__Hello *hello)
{
	const struct spool_facts *facts = spool_facts(spool);
	ids->count = 0;
	add_file_id(ids, facts, process->id);
	hello->source_id = ids->fields[0];
	/* An export is imported to have a copy, and its processes may have equal records. */
	if (facts->as_first_release || facts->is_export)
		return;

	add_content_id(ids, spool, process);
	hello->content_id = ids->fields[1];
	hello->has_content_id = true;
	uint64_t rank = process->is_merged ? process->unmerged_rank : process->rank;
	if (given_rank != VALUE_UNKNOWN)
		rank = given_rank;
	hello->has_content_rank = rank != VALUE_UNKNOWN;
	hello->content_rank = (uint32_t)rank;

	if (facts->differs_from_first_release)
		add_former_ids(ids, spool);
	hello->former_ids = &ids->fields[2];
	hello->n_former_ids = ids->count - 2;
}
