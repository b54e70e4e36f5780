/* Sorts launch calls and GPU records on disk by correlation id, and joins them in one pass. */
#include "tools/kprofctl/import/formats/launch_join.h"

#include <stdlib.h>

#include "tools/kprofctl/import/io/scratch.h"
#include "tools/kprofctl/import/spool/sorter.h"

/* Tracks whether some records all come from one process. A zeroed one has seen none. */
struct owner {
	bool seen;
	uint32_t process; /* PROCESS_UNKNOWN once they differ */
};

struct launch_join {
	struct spool *spool;
	bool by_process;
	struct sorter *held;
	struct owner of_ranges;
	struct owner of_calls;

	/* The calls with the correlation id at hand, which wait for GPU work to turn up. */
	uint64_t correlation;
	uint32_t process;
	struct owner of_waiting;
	struct scratch waiting;
};

static void note_owner(struct owner *owner, uint32_t process)
{
	owner->process = !owner->seen || owner->process == process ? process : PROCESS_UNKNOWN;
	owner->seen = true;
}

static bool is_call(const struct spool_record *record)
{
	return record->kind == KPROF__KIND__KIND_LAUNCH;
}

static int compare_calls_first(const void *first, const void *second)
{
	const struct spool_record *a = first;
	const struct spool_record *b = second;
	RETURN_IF_UNEQUAL(a->correlation, b->correlation);
	return is_call(b) - is_call(a);
}

static int compare_by_process(const void *first, const void *second)
{
	RETURN_IF_UNEQUAL(((const struct spool_record *)first)->process,
			  ((const struct spool_record *)second)->process);
	return compare_calls_first(first, second);
}

struct launch_join *launch_join_new(struct spool *spool, bool by_process)
{
	struct launch_join *join = calloc(1, sizeof(*join));
	if (!join)
		return NULL;
	join->spool = spool;
	join->by_process = by_process;
	join->held = sorter_new(sizeof(struct spool_record), SPOOL_RUN_RECORDS,
				by_process ? compare_by_process : compare_calls_first);
	if (!join->held) {
		launch_join_free(join);
		return NULL;
	}
	return join;
}

int launch_join_add(struct launch_join *join, const struct spool_record *record)
{
	if (record->kind == KPROF__KIND__KIND_RANGE) {
		note_owner(&join->of_ranges, record->process);
		return spool_add(join->spool, record);
	}
	if (is_call(record))
		note_owner(&join->of_calls, record->process);
	if (is_call(record) && record->correlation == VALUE_UNKNOWN)
		return 0;
	return sorter_add(join->held, record);
}

static uint32_t process_of_gpu_record(const struct launch_join *join)
{
	if (join->of_waiting.seen)
		return join->of_waiting.process;
	if (join->of_calls.seen)
		return join->of_calls.process;
	return join->of_ranges.seen ? join->of_ranges.process : PROCESS_UNKNOWN;
}

static int release_waiting(struct launch_join *join)
{
	struct spool_record call;
	int rc = 0;
	for (uint64_t at = 0; rc == 0 && at < scratch_size(&join->waiting); at += sizeof(call)) {
		rc = scratch_read(&join->waiting, at, &call, sizeof(call));
		if (rc == 0)
			rc = spool_add(join->spool, &call);
	}
	scratch_release(&join->waiting);
	return rc;
}

static int join_record(struct launch_join *join, struct spool_record *record)
{
	if (record->correlation != join->correlation ||
	    (join->by_process && record->process != join->process)) {
		join->process = record->process;
		join->correlation = record->correlation;
		join->of_waiting = (struct owner){0};
		scratch_release(&join->waiting);
	}
	if (is_call(record)) {
		note_owner(&join->of_waiting, record->process);
		return scratch_append(&join->waiting, record, sizeof(*record));
	}
	if (!join->by_process)
		record->process = process_of_gpu_record(join);
	int rc = release_waiting(join);
	return rc < 0 ? rc : spool_add(join->spool, record);
}

int launch_join_finish(struct launch_join *join)
{
	struct spool_record record;
	int rc;
	while ((rc = sorter_next(join->held, &record)) > 0) {
		rc = join_record(join, &record);
		if (rc < 0)
			break;
	}
	return rc;
}

void launch_join_free(struct launch_join *join)
{
	if (!join)
		return;
	sorter_free(join->held);
	scratch_release(&join->waiting);
	free(join);
}
