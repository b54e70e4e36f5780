/* Sorts sources into runs, leaves out counts that no longer hold, and dates each run's silence. */
#include "proto/hangs/runs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/hangs/counts.h"
#include "proto/util/clock.h"
#include "proto/wire/source_state.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Ranks cannot go on for so long and so far without one that died. Only its connection was lost. */
#define OUTLIVED_NS MINUTE_NS
#define OUTLIVED_CALLS 1024

/* A source that has communicators. */
struct candidate {
	struct hang_process process;
	struct job job;
	/* Following these leads to the one candidate that stands for the run. */
	struct candidate *link;
	/* A later source has its counts. */
	bool replaced;
	/* This is its place among the runs' processes. */
	struct hang_process *placed;
};

struct entry {
	struct candidate *candidate;
	/* This is NULL once the entry is left out. */
	const Kprof__Communicator *counts;
};

struct finding {
	struct candidate *candidates;
	size_t candidate_count;
	struct entry *entries;
	size_t entry_count;
	struct candidate **order;
	struct membership *memberships;
};

static struct candidate *leader_of(struct candidate *candidate)
{
	while (candidate->link != candidate)
		candidate = candidate->link = candidate->link->link;
	return candidate;
}

static void add_candidate(struct finding *finding, const Kprof__SourceStatus *status)
{
	Kprof__SourceState state = source_state_of(status);
	struct candidate *candidate = &finding->candidates[finding->candidate_count++];
	*candidate = (struct candidate){
		{.status = status}, job_of_source(status->source), .link = candidate};
	struct hang_process *process = &candidate->process;
	process->connected = state != KPROF__SOURCE_STATE__SOURCE_FINISHED &&
			     state != KPROF__SOURCE_STATE__SOURCE_INCOMPLETE;
	if (state == KPROF__SOURCE_STATE__SOURCE_UNKNOWN)
		process->role = HANG_UNHEARD;
	for (size_t i = 0; i < status->n_communicators; i++) {
		const Kprof__Communicator *counts = status->communicators[i];
		finding->entries[finding->entry_count++] = (struct entry){candidate, counts};
		if (!process->last_used || counts->last_call_ns > process->last_used->last_call_ns)
			process->last_used = counts;
		/* Making a communicator is progress too, and aborting one is not. */
		process->quiet_since_ns =
			MAX(process->quiet_since_ns,
			    counts->ended ? counts->last_call_ns : counts->last_ns);
	}
}

static int compare_communicators(const struct entry *a, const struct entry *b)
{
	return COMPARE(a->counts->id, b->counts->id)
		       ?: job_compare(a->candidate->job, b->candidate->job);
}

static int compare_entries(const void *a, const void *b)
{
	return compare_communicators(a, b);
}

/* A process that changes its labels, or is started again, is a new source in the same place. */
static bool replaces(const struct entry *later, const struct entry *earlier)
{
	const Kprof__SourceStatus *old = earlier->candidate->process.status;
	const Kprof__Source *source = later->candidate->process.status->source;
	bool same_process = source->has_pid && old->source->has_pid &&
			    source->pid == old->source->pid &&
			    strcmp(source->host ?: "", old->source->host ?: "") == 0;
	if (same_process && source_state_of(old) == KPROF__SOURCE_STATE__SOURCE_FINISHED)
		return later->candidate->process.connected ||
		       later->candidate->process.status->state_since_ns > old->state_since_ns;
	return later->counts->has_rank && earlier->counts->has_rank &&
	       later->counts->rank == earlier->counts->rank &&
	       later->counts->last_ns > old->state_since_ns;
}

/* `first` to `end` are the entries of one communicator. */
static void examine_communicator(struct entry *first, struct entry *end)
{
	bool abandoned = false;
	const struct entry *furthest = first;
	for (const struct entry *each = first; each < end; each++) {
		abandoned |=
			each->counts->ended &&
			each->candidate->process.last_used->last_call_ns > each->counts->last_ns;
		if (each->counts->issued > furthest->counts->issued)
			furthest = each;
	}
	for (struct entry *each = first; each < end; each++) {
		struct hang_process *process = &each->candidate->process;
		if (process->connected)
			continue;
		for (const struct entry *other = first; other < end; other++)
			each->candidate->replaced |= other != each && replaces(other, each);
		if (furthest->counts->issued > each->counts->issued + OUTLIVED_CALLS &&
		    furthest->counts->last_call_ns > process->status->state_since_ns + OUTLIVED_NS)
			process->role = HANG_UNHEARD;
	}
	/* A job that gave a communicator up and went on has recovered from what happened there. */
	for (struct entry *each = first; each < end; each++) {
		if (abandoned)
			each->counts = NULL;
		else
			leader_of(each->candidate)->link = leader_of(first->candidate);
	}
}

static void link_candidates(struct finding *finding)
{
	struct entry *entries = finding->entries, *last = entries + finding->entry_count;
	qsort(entries, finding->entry_count, sizeof(*entries), compare_entries);
	for (struct entry *first = entries, *end = entries; first < last; first = end) {
		while (end < last && compare_communicators(first, end) == 0)
			end++;
		examine_communicator(first, end);
	}
	size_t kept = 0;
	for (const struct entry *each = entries; each < last; each++)
		if (each->counts && !each->candidate->replaced &&
		    each->candidate->process.role != HANG_UNHEARD)
			entries[kept++] = *each;
	finding->entry_count = kept;
	for (size_t i = 0; i < finding->candidate_count; i++)
		finding->candidates[i].link = leader_of(&finding->candidates[i]);
}

static int compare_runs(const struct candidate *a, const struct candidate *b)
{
	return job_compare(a->job, b->job) ?: COMPARE(a->link, b->link);
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = *(struct candidate *const *)left;
	const struct candidate *b = *(struct candidate *const *)right;
	return compare_runs(a, b)
		       ?: COMPARE(a->process.status->source->rank, b->process.status->source->rank)
				  ?: COMPARE(a, b);
}

static int compare_entries_by_run(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	return compare_runs(a->candidate, b->candidate) ?: COMPARE(a->counts->id, b->counts->id);
}

/*
 * Replays of a graph make no calls, so work on the GPUs is progress too. If ranks are behind, only
 * work on all of them is: one rank may evaluate or write a checkpoint while the others wait.
 */
static void date_run(struct hang_run *run, uint64_t now_ns)
{
	uint64_t heard_ns = UINT64_MAX, ended_ns = 0, all_worked_ns = UINT64_MAX, any_worked_ns = 0;
	run->finished = true;
	for (const struct hang_process *each = run->processes; each < run->processes + run->count;
	     each++) {
		const Kprof__SourceStatus *status = each->status;
		run->finished &= source_state_of(status) == KPROF__SOURCE_STATE__SOURCE_FINISHED;
		run->quiet_since_ns = MAX(run->quiet_since_ns, each->quiet_since_ns);
		if (each->role == HANG_UNHEARD)
			continue;
		if (each->connected)
			heard_ns = MIN(heard_ns, status->has_as_of_ns ? status->as_of_ns : now_ns);
		else
			ended_ns = MAX(ended_ns, status->state_since_ns);
		all_worked_ns = MIN(all_worked_ns, status->last_ns);
		any_worked_ns = MAX(any_worked_ns, status->last_ns);
	}
	run->until_ns = run->running ? heard_ns : ended_ns;
	uint64_t worked_ns = run->running && !run->behind_count ? any_worked_ns : all_worked_ns;
	run->quiet_since_ns = MAX(run->quiet_since_ns, MIN(worked_ns, run->until_ns));
}

static void make_runs(struct finding *finding, uint64_t now_ns, struct hang_runs *runs)
{
	size_t count = 0;
	for (size_t i = 0; i < finding->candidate_count; i++)
		if (!finding->candidates[i].replaced)
			finding->order[count++] = &finding->candidates[i];
	qsort(finding->order, count, sizeof(struct candidate *), compare_candidates);
	qsort(finding->entries, finding->entry_count, sizeof(struct entry), compare_entries_by_run);
	const struct entry *entry = finding->entries, *last = entry + finding->entry_count;
	for (size_t first = 0, end = 0; first < count; first = end) {
		const struct candidate *leader = finding->order[first]->link;
		struct hang_run *run = &runs->items[runs->count++];
		*run = (struct hang_run){leader->job, .processes = &runs->processes[first]};
		for (; end < count && finding->order[end]->link == leader; end++) {
			struct hang_process *process = &run->processes[run->count++];
			*process = finding->order[end]->process;
			finding->order[end]->placed = process;
			run->unheard_count += process->role == HANG_UNHEARD;
			run->running |= process->connected && process->role != HANG_UNHEARD;
			run->ranks = MAX(run->ranks, job_world_size(process->status->source));
		}
		size_t members = 0;
		for (; entry < last && entry->candidate->link == leader; entry++)
			finding->memberships[members++] =
				(struct membership){entry->candidate->placed, entry->counts};
		hang_compare_counts(run, finding->memberships, members);
		date_run(run, now_ns);
	}
}

int hang_runs_find(const Kprof__SourceStatus *const *sources, size_t count, uint64_t now_ns,
		   struct hang_runs *runs)
{
	size_t entries = 1;
	for (size_t i = 0; i < count; i++)
		entries += sources[i]->n_communicators;
	struct finding finding = {
		.candidates = calloc(count + 1, sizeof(struct candidate)),
		.entries = calloc(entries, sizeof(struct entry)),
		.order = calloc(count + 1, sizeof(struct candidate *)),
		.memberships = calloc(entries, sizeof(struct membership)),
	};
	*runs = (struct hang_runs){.items = calloc(count + 1, sizeof(struct hang_run)),
				   .processes = calloc(count + 1, sizeof(struct hang_process))};
	bool has_room = finding.candidates && finding.entries && finding.order &&
			finding.memberships && runs->items && runs->processes;
	if (has_room) {
		for (size_t i = 0; i < count; i++)
			if (sources[i]->n_communicators)
				add_candidate(&finding, sources[i]);
		link_candidates(&finding);
		make_runs(&finding, now_ns, runs);
	}
	free(finding.candidates);
	free(finding.entries);
	free(finding.order);
	free(finding.memberships);
	return has_room ? 0 : -ENOMEM;
}

void hang_runs_release(struct hang_runs *runs)
{
	free(runs->items);
	free(runs->processes);
	*runs = (struct hang_runs){0};
}
