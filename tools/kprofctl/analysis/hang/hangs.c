/* Asks for the sources, whose status has their counts, and decides what each run's silence means.
 */
#include "tools/kprofctl/analysis/hang/hangs.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/wire/source_state.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* A run whose processes all exited cleanly hung only if it was silent for this long. */
#define FINISHED_AFTER_NS MINUTE_NS
/* A kernel is looked for from this long before a process's last record. */
#define KERNEL_REACH_NS HOUR_NS

/* Calls of NCCL are counted even so, but a job that replays graphs makes none. */
static bool is_untraced(const struct hang_run *run)
{
	for (size_t i = 0; i < run->count; i++) {
		Kprof__SourceState state = source_state_of(run->processes[i].status);
		if (state != KPROF__SOURCE_STATE__SOURCE_PAUSED &&
		    state != KPROF__SOURCE_STATE__SOURCE_STOOD_DOWN)
			return false;
	}
	return true;
}

static enum hang_state state_of(const struct hang_run *run, uint64_t after_ns)
{
	bool is_uneven = run->behind_count || run->unheard_count;
	if (run->finished)
		return is_uneven && hang_quiet_ns(run) >= MAX(after_ns, FINISHED_AFTER_NS)
			       ? HANG_HUNG
			       : HANG_FINISHED;
	if (run->unheard_count == run->count)
		return HANG_UNKNOWN;
	if (hang_quiet_ns(run) < after_ns)
		return run->running ? HANG_RUNNING : HANG_ENDED;
	if (is_uneven)
		return HANG_HUNG;
	return is_untraced(run) ? HANG_UNKNOWN : HANG_QUIET;
}

static uint64_t time_of(const struct filter_list *filters, enum filter_key key, uint64_t absent_ns)
{
	const char *value = filter_list_value(filters, key);
	return value ? strtoull(value, NULL, 10) : absent_ns;
}

/* Another run of the job made calls after this one had ended. */
static bool was_restarted(const struct hang *hang, const struct hang *other)
{
	const struct hang_run *run = hang->run;
	return run->job.name && !run->running && other->run->quiet_since_ns > run->until_ns;
}

/* The items are sorted by job. */
static void keep_latest_runs(struct hangs *hangs)
{
	struct hang *items = hangs->items;
	size_t kept = 0;
	for (size_t first = 0, end = 0; first < hangs->count; first = end) {
		struct hang latest = items[first];
		for (; end < hangs->count && !job_compare(items[end].run->job, latest.run->job);
		     end++)
			if (items[end].run->quiet_since_ns > latest.run->quiet_since_ns)
				latest = items[end];
		uint64_t earlier_ns = 0;
		size_t kept_before = kept;
		for (size_t i = first; i < end; i++) {
			if (!was_restarted(&items[i], &latest) || items[i].run == latest.run)
				items[kept++] = items[i];
			else if (items[i].state == HANG_HUNG)
				earlier_ns = MAX(earlier_ns, items[i].run->until_ns);
		}
		items[kept_before].earlier_hang_ns = earlier_ns;
	}
	hangs->count = kept;
}

static int compare_hangs(const void *left, const void *right)
{
	const struct hang *a = left, *b = right;
	int order = COMPARE(b->state, a->state) ?: COMPARE(b->run->running, a->run->running);
	return order ?: COMPARE(b->run->quiet_since_ns, a->run->quiet_since_ns) ?: COMPARE(a->run, b->run);
}

/* Returns the time at which the counts of connected processes hold. */
static uint64_t counted_at_ns(const struct session *session, const struct sources *sources,
			      uint64_t asked_ns)
{
	/* A file may be a copy, in which programs that have long gone on are still connected. */
	if (session->db && !session->fleet)
		return 0;
	if (!sources->daemon)
		return asked_ns;
	return sources->daemon->write_error
		       ? 0
		       : asked_ns - MIN(asked_ns, sources->daemon->write_wait_ns);
}

int hangs_find(const struct session *session, const struct filter_list *filters, uint64_t after_ns,
	       struct hangs *hangs)
{
	*hangs = (struct hangs){.after_ns = after_ns};
	uint64_t asked_ns = clock_wall_ns();
	int status = sources_fetch_recent(session, filters, &hangs->sources);
	if (status != STATUS_OK)
		return status;
	const struct sources *sources = &hangs->sources;
	hangs->items = calloc(sources->count + 1, sizeof(*hangs->items));
	if (!hangs->items ||
	    hang_runs_find(sources->items, sources->count,
			   counted_at_ns(session, sources, asked_ns), &hangs->runs) < 0)
		return report_no_memory();
	for (size_t i = 0; i < hangs->runs.count; i++) {
		const struct hang_run *run = &hangs->runs.items[i];
		if (run->quiet_since_ns > time_of(filters, FILTER_UNTIL, UINT64_MAX) ||
		    (!run->running && run->until_ns < time_of(filters, FILTER_SINCE, 0)))
			continue;
		enum hang_state state = state_of(run, after_ns);
		hangs->items[hangs->count++] = (struct hang){
			run, state,
			.lost_ns = state >= HANG_QUIET ? hang_quiet_ns(run) * run->seen_ranks : 0};
	}
	keep_latest_runs(hangs);
	qsort(hangs->items, hangs->count, sizeof(*hangs->items), compare_hangs);
	return STATUS_OK;
}

void hangs_release(struct hangs *hangs)
{
	free(hangs->items);
	hang_runs_release(&hangs->runs);
	sources_release(&hangs->sources);
	*hangs = (struct hangs){0};
}

static int compare_processes(const void *left, const void *right)
{
	const Kprof__Group *a = ((const struct group *)left)->message;
	const Kprof__Group *b = ((const struct group *)right)->message;
	return COMPARE(a->pid, b->pid) ?: COMPARE(a->rank, b->rank) ?: strcmp(a->host ?: "", b->host ?: "");
}

/* Leaves one group for each process, sorted by compare_processes. */
static void keep_last_kernels(struct groups *kernels)
{
	struct group *items = kernels->items;
	qsort(items, kernels->count, sizeof(*items), compare_processes);
	size_t kept = 0;
	for (size_t i = 0; i < kernels->count; i++) {
		stats_release(&items[i].stats);
		if (!items[i].message->kernel)
			continue;
		if (kept == 0 || compare_processes(&items[kept - 1], &items[i]) != 0)
			kept++;
		else if (items[i].message->last_start_ns <= items[kept - 1].message->last_start_ns)
			continue;
		items[kept - 1] = (struct group){.message = items[i].message};
	}
	kernels->count = kept;
}

int hang_fetch_kernels(const struct session *session, const struct hang_run *run,
		       struct groups *kernels)
{
	static const struct grouping by_process = {
		{GROUP_KERNEL, GROUP_RANK, GROUP_HOST, GROUP_PID}, 4};
	static const struct groups_needs needs = {
		.unused = GROUPS_NO_PERCENTILES | GROUPS_ONLY_DURATIONS | GROUPS_NO_COVERAGE};
	*kernels = (struct groups){0};
	uint64_t since_ns = UINT64_MAX;
	for (size_t i = 0; i < run->count; i++)
		if (run->processes[i].status->has_last_ns)
			since_ns = MIN(since_ns, run->processes[i].status->last_ns);
	if (since_ns == UINT64_MAX)
		return STATUS_OK;
	/* Whole hours are read from their rollups alone. */
	since_ns -= MIN(since_ns, KERNEL_REACH_NS);
	since_ns -= since_ns % HOUR_NS;
	struct filter_list filters = {0};
	int status = filter_list_add(&filters, FILTER_SINCE, units_rfc3339(since_ns).text, 0);
	if (status == STATUS_OK && run->job.name)
		status = filter_list_add_job(&filters, run->job);
	if (status == STATUS_OK)
		status = groups_fetch_some(session, &filters, &by_process, needs, kernels);
	if (status == STATUS_OK)
		keep_last_kernels(kernels);
	filter_list_release(&filters);
	return status;
}

const Kprof__Group *hang_last_kernel(const struct groups *kernels,
				     const struct hang_process *process)
{
	const Kprof__Source *source = process->status->source;
	const Kprof__Group whose = {.pid = source->pid, .rank = source->rank, .host = source->host};
	const struct group wanted = {.message = &whose}, *last = NULL;
	if (kernels->count)
		last = bsearch(&wanted, kernels->items, kernels->count, sizeof(wanted),
			       compare_processes);
	return last ? last->message : NULL;
}
