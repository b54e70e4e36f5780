/* Gathers the status of the sources that use NCCL, and has proto/hangs/ judge them. */
#include "daemon/metrics/silent_jobs.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/store/read/read_communicators.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

/* Ranks that have ended are looked for only once a job is this silent, since that reads more. */
#define SEARCH_AFTER_NS (3 * SECOND_NS)

struct counted_source {
	struct stored_source stored;
	struct source_status status;
};

static void free_source(struct counted_source *source)
{
	source_status_release(&source->status);
	stored_source_release(&source->stored);
	free(source);
}

int silent_jobs_add(struct silent_jobs *jobs, struct snapshot *snapshot, int64_t source)
{
	struct counted_source *added = calloc(1, sizeof(*added));
	if (!added)
		return -ENOMEM;
	int rc = snapshot_source(snapshot, source, &added->stored);
	if (rc == 0 && added->stored.identity->job)
		rc = source_status_read(snapshot, &added->stored, &added->status);
	bool wanted = rc == 0 && added->status.message.n_communicators;
	/* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers. */
	if (wanted && (rc = ARRAY_RESERVE(jobs->sources, jobs->capacity, jobs->count + 1)) == 0)
		jobs->sources[jobs->count++] = added;
	else
		free_source(added);
	return rc == -ENOENT ? 0 : rc;
}

static int find_runs(struct silent_jobs *jobs, uint64_t now_ns)
{
	const Kprof__SourceStatus **statuses =
		calloc(jobs->count + 1, sizeof(Kprof__SourceStatus *));
	if (!statuses)
		return -ENOMEM;
	for (size_t i = 0; i < jobs->count; i++)
		statuses[i] = &jobs->sources[i]->status.message;
	hang_runs_release(&jobs->runs);
	int rc = hang_runs_find(statuses, jobs->count, now_ns, &jobs->runs);
	free(statuses);
	return rc;
}

struct search {
	struct silent_jobs *jobs;
	struct snapshot *snapshot;
};

static int add_ended(void *context, int64_t source)
{
	const struct search *search = context;
	return silent_jobs_add(search->jobs, search->snapshot, source);
}

int silent_jobs_judge(struct silent_jobs *jobs, struct snapshot *snapshot, uint64_t now_ns)
{
	int rc = find_runs(jobs, now_ns);
	bool may_lack_ranks = false;
	for (const struct hang_run *run = jobs->runs.items;
	     rc == 0 && run < jobs->runs.items + jobs->runs.count; run++)
		may_lack_ranks |= hang_quiet_ns(run) >= SEARCH_AFTER_NS;
	if (!may_lack_ranks)
		return rc;
	rc = snapshot_each_ended_partner(snapshot, add_ended, &(struct search){jobs, snapshot});
	return rc == 0 ? find_runs(jobs, now_ns) : rc;
}

const Kprof__Communicator *silent_jobs_least_issued(const struct hang_run *run)
{
	const Kprof__Communicator *chosen = NULL;
	for (size_t i = 0; i < run->count; i++) {
		const Kprof__SourceStatus *status = run->processes[i].status;
		for (size_t j = 0; j < status->n_communicators; j++) {
			const Kprof__Communicator *each = status->communicators[j];
			if (!each->size || each->ended)
				continue;
			if (!chosen || each->size > chosen->size ||
			    (each->size == chosen->size && each->id < chosen->id) ||
			    (each->id == chosen->id && each->issued < chosen->issued))
				chosen = each;
		}
	}
	return chosen;
}

void silent_jobs_release(struct silent_jobs *jobs)
{
	hang_runs_release(&jobs->runs);
	for (size_t i = 0; i < jobs->count; i++)
		free_source(jobs->sources[i]);
	free(jobs->sources);
	*jobs = (struct silent_jobs){0};
}
