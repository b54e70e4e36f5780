/* Sorts the daemon's statistics and records of collectives by communicator and rank. */
#include <stdio.h>
#include <sys/param.h>

#include "proto/model/records.h"
#include "proto/util/array.h"
#include "tools/kprofctl/analysis/collectives/communicator.h"
#include "tools/kprofctl/output/report.h"

struct interned_text {
	UT_hash_handle hh;
	char text[];
};

/* Sets *copy to the one copy of the text, or to NULL for NULL. Returns false if memory runs out. */
static bool intern(struct collectives *found, const char *text, const char **copy)
{
	struct interned_text *entry = NULL;
	*copy = NULL;
	if (!text)
		return true;
	size_t length = strlen(text);
	HASH_FIND(hh, found->texts, text, length, entry);
	if (!entry && (entry = malloc(sizeof(*entry) + length + 1))) {
		memcpy(entry->text, text, length + 1);
		HASH_ADD_KEYPTR(hh, found->texts, entry->text, length, entry);
		if (!HASH_ADDED(entry)) {
			free(entry);
			return false;
		}
	}
	*copy = entry ? entry->text : NULL;
	return entry != NULL;
}

/* Sets `entry` to the table's one with that key, or else to a new one, or else to NULL. */
#define FIND_OR_ADD(table, field, wanted, entry)                                \
	do {                                                                    \
		HASH_FIND(hh, table, &(wanted), sizeof((entry)->field), entry); \
		if ((entry) || !((entry) = calloc(1, sizeof(*(entry)))))        \
			break;                                                  \
		(entry)->field = (wanted);                                      \
		HASH_ADD(hh, table, field, sizeof((entry)->field), entry);      \
		if (!HASH_ADDED(entry)) {                                       \
			free(entry);                                            \
			(entry) = NULL;                                         \
		}                                                               \
	} while (0)

/* The functions that find something add it if it is new, and return NULL if memory runs out. */

static struct collective_rank *find_rank(struct collectives *found, const Kprof__Source *source,
					 struct job job)
{
	struct collective_rank_key key = {
		.owner.uid = source->uid,
		.rank = source->has_rank ? source->rank : VALUE_UNKNOWN,
		.pid = source->has_pid ? source->pid : VALUE_UNKNOWN,
	};
	/* The tasks of an array that have one name, as from KPROF_JOB, may share a communicator. */
	if (!job_is_array_task(job))
		job.array_job = job.array_task = NULL;
	if (!intern(found, job.name, &key.owner.job) ||
	    !intern(found, job.array_job, &key.owner.array_job) ||
	    !intern(found, job.array_task, &key.owner.array_task) ||
	    !intern(found, job.namespace, &key.owner.namespace) ||
	    !intern(found, source->host, &key.host) ||
	    !intern(found, source->imported ? source->program : NULL, &key.program))
		return NULL;
	const struct collective_rank_key process = key;
	if (source->imported && source->has_rank)
		key = (struct collective_rank_key){.owner = key.owner, .rank = key.rank};
	struct collective_rank *rank;
	FIND_OR_ADD(found->ranks, key, key, rank);
	if (rank) {
		rank->rank = process.rank;
		rank->host = process.host;
		rank->pid = process.pid;
	}
	return rank;
}

static struct member *find_member(struct collectives *found, struct collective_rank *rank,
				  const char *name, struct communicator **communicator)
{
	struct communicator_key key = {.owner = rank->key.owner};
	if (!intern(found, name ?: "", &key.name))
		return NULL;
	FIND_OR_ADD(found->communicators, key, key, *communicator);
	if (!*communicator)
		return NULL;
	unsigned count = HASH_COUNT((*communicator)->members);
	struct member *member;
	FIND_OR_ADD((*communicator)->members, rank, rank, member);
	if (member && HASH_COUNT((*communicator)->members) > count)
		member->index = count;
	return member;
}

static void note_size(struct communicator *communicator, double size)
{
	if (size >= 1 && size <= INT32_MAX)
		communicator->size = MAX(communicator->size, (uint32_t)size);
}

static int add_group(struct collectives *found, const struct group *group)
{
	const Kprof__Group *message = group->message;
	const struct stats *stats = &group->stats;
	const Kprof__Source source = {.uid = message->uid,
				      .has_rank = message->has_rank,
				      .rank = message->rank,
				      .host = message->host,
				      .has_pid = message->has_pid,
				      .pid = message->pid};
	struct communicator *communicator;
	struct collective_rank *rank = find_rank(found, &source, job_of_group(message));
	struct member *member =
		rank ? find_member(found, rank, message->kernel->category, &communicator) : NULL;
	if (!member)
		return report_no_memory();
	for (size_t i = 0; i < stats->metric_count; i++)
		if (strcmp(stats->metrics[i].name, COLLECTIVE_RANKS) == 0)
			note_size(communicator,
				  stats->metrics[i].sum / (double)stats->metrics[i].count);

	const char *name = message->kernel->name;
	struct rank_sums *sums = &member->sums[collective_operation_find(name, strlen(name))];
	sums->count = stats_sum(sums->count, stats->count);
	sums->bytes_count = stats_sum(sums->bytes_count, stats->bytes_count);
	sums->bytes = stats_sum(sums->bytes, stats->bytes);
	if (!message->gpu && !stats->total_ns)
		return STATUS_OK;
	sums->min_ns = sums->timed_count ? MIN(sums->min_ns, stats->min_ns) : stats->min_ns;
	sums->timed_count = stats_sum(sums->timed_count, stats->count);
	sums->total_ns = stats_sum(sums->total_ns, stats->total_ns);
	return STATUS_OK;
}

int reading_add_statistics(struct collectives *found)
{
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < found->statistics.count; i++)
		if (found->statistics.items[i].message->kernel)
			status = add_group(found, &found->statistics.items[i]);
	return status;
}

bool reading_has_job(const struct collectives *found, struct job job)
{
	for (size_t i = 0; i < found->statistics.count; i++)
		if (job_compare(job_of_group(found->statistics.items[i].message), job) == 0)
			return true;
	return false;
}

/* What is looked up once for each source of a reply. */
struct known_source {
	struct collective_rank *rank;
	bool is_looked_up;
	bool has_collectives;
};

/* Returns 0 if the record lacks the metric, or its value is no count. */
static uint64_t metric_of(const Kprof__Record *record, const char *name)
{
	for (size_t i = 0; i < record->n_metrics; i++) {
		const Kprof__Metric *metric = record->metrics[i];
		if (strcmp(metric->name, name) == 0 && metric->value >= 1 && metric->value < 0x1p53)
			return (uint64_t)metric->value;
	}
	return 0;
}

static void note_sequence(struct member *member, uint64_t sequence, uint64_t calls)
{
	uint64_t before = sequence - MIN(calls, sequence);
	if (!member->numbered_calls || before < member->before_sequence)
		member->before_sequence = before;
	member->last_sequence = MAX(member->last_sequence, sequence);
	member->numbered_calls = stats_sum(member->numbered_calls, calls);
}

static int add_call(struct collectives *found, struct collective_rank *rank, const char *name,
		    enum collective_operation operation, const Kprof__Record *record)
{
	struct communicator *communicator;
	struct member *member = rank ? find_member(found, rank, name, &communicator) : NULL;
	if (!member || ARRAY_RESERVE(communicator->calls, communicator->call_capacity,
				     communicator->call_count + 1) < 0)
		return report_no_memory();
	struct rank_call *call = &communicator->calls[communicator->call_count++];
	*call = (struct rank_call){
		.start_ns = record->start_ns,
		.duration_ns = record->duration_ns,
		.bytes = record->has_bytes ? record->bytes : VALUE_UNKNOWN,
		.sequence = metric_of(record, COLLECTIVE_SEQUENCE),
		.member = member->index,
		.operation = operation,
		.is_timed = record->has_device || record->duration_ns,
	};
	note_size(communicator, (double)metric_of(record, COLLECTIVE_RANKS));
	if (call->sequence)
		note_sequence(member, call->sequence, metric_of(record, COLLECTIVE_CALLS) ?: 1);
	return STATUS_OK;
}

static int add_record(struct collectives *found, const Kprof__Records *records,
		      const Kprof__Record *record, struct known_source *known)
{
	const Kprof__Source *source = records->sources[record->source];
	const Kprof__Kernel *kernel = records->kernels[record->kernel];
	enum collective_operation operation =
		collective_operation_find(kernel->name, strlen(kernel->name));
	const char *communicator = kernel->category;
	char stream[40];
	if (kind_parse(kernel->kind) == KPROF__KIND__KIND_KERNEL) {
		if (!known->is_looked_up)
			known->has_collectives = reading_has_job(found, job_of_source(source));
		known->is_looked_up = true;
		if ((known->has_collectives && (source->imported || !record->has_graph)) ||
		    !collective_parse_kernel(kernel->name, strlen(kernel->name), &operation))
			return STATUS_OK;
		snprintf(stream, sizeof(stream), COMMUNICATOR_OF_STREAM "%" PRIu64, record->stream);
		communicator = stream;
	}
	if (!known->rank)
		known->rank = find_rank(found, source, job_of_source(source));
	return add_call(found, known->rank, communicator, operation, record);
}

static int take_reply(void *context, Kprof__Reply **reply)
{
	struct collectives *found = context;
	const Kprof__Records *records = (*reply)->records;
	if (!records || !records->n_records)
		return STATUS_OK;
	struct known_source *sources = calloc(records->n_sources + 1, sizeof(*sources));
	int status = sources ? STATUS_OK : report_no_memory();
	for (size_t i = 0; status == STATUS_OK && i < records->n_records; i++) {
		const Kprof__Record *record = records->records[i];
		if (record->kernel >= records->n_kernels || record->source >= records->n_sources)
			status = report_failure(
				"the daemon sent a record with an unknown name or source");
		else
			status = add_record(found, records, record, &sources[record->source]);
	}
	free(sources);
	return status;
}

int reading_add_records(const struct session *session, const struct filter_list *filters,
			struct collectives *found)
{
	Kprof__TraceRequest wanted = KPROF__TRACE_REQUEST__INIT;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_TRACE;
	request.trace = &wanted;
	return session_request(session, &request, filters, take_reply, found);
}

static void communicator_free(struct communicator *communicator)
{
	HASH_RELEASE(communicator->members, free);
	free(communicator->calls);
	free(communicator);
}

void reading_release(struct collectives *found)
{
	HASH_RELEASE(found->communicators, communicator_free);
	HASH_RELEASE(found->ranks, free);
	HASH_RELEASE(found->texts, free);
}
