/* Fetches each job's mean step time by the minute, and has its jumps found and explained. */
#include "tools/kprofctl/analysis/changes/step_changes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/changes/level_shifts.h"
#include "tools/kprofctl/cli/command_text.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* Other work that ends within this time is a phase of the job, such as an evaluation. */
#define LONGEST_PHASE_NS HOUR_NS
/* Steps take at least this share of a minute in which the job does nothing else. */
#define FULL_MINUTE_SHARE 0.9

struct search {
	const struct session *session;
	const struct filter_list *filters;
	double least_ratio;
	struct step_changes *changes;
};

static int compare_jobs(const Kprof__Group *a, const Kprof__Group *b)
{
	/* Processes with no job stay together, whatever their namespace. */
	return a->job || b->job ? job_compare(job_of_group(a), job_of_group(b)) : 0;
}

/* Statistics whose minute has expired come first, and the coverage mentions them. */
static int compare_minutes(const void *a, const void *b)
{
	const Kprof__Group *first = ((const struct group *)a)->message;
	const Kprof__Group *second = ((const struct group *)b)->message;
	int by_job = compare_jobs(first, second);
	if (by_job)
		return by_job;
	return (first->minute_ns > second->minute_ns) - (first->minute_ns < second->minute_ns);
}

static int fetch_minutes(const struct session *session, const struct filter_list *filters,
			 struct groups *minutes)
{
	static const struct grouping by_minute = {{GROUP_JOB, GROUP_MINUTE}, 2};
	int status = steps_fetch_sums(session, filters, &by_minute, 0, GROUPS_NO_EXTREMES, minutes);
	if (status == STATUS_OK)
		qsort(minutes->items, minutes->count, sizeof(*minutes->items), compare_minutes);
	return status;
}

/* Makes the filters that select only that job, or only that process if it has no job. */
static int select_job(const struct search *search, const Kprof__Group *whose,
		      struct filter_list *filters)
{
	unsigned replaced = whose->job ? 0 : FILTER_BIT(FILTER_HOST) | FILTER_BIT(FILTER_PID);
	int status = filter_list_copy(filters, search->filters, replaced);
	if (status != STATUS_OK)
		return status;
	return whose->job ? filter_list_add_job(filters, job_of_group(whose))
			  : change_select_process(filters, whose);
}

static bool ends_a_phase(const struct search *search, const struct step_change *began,
			 const struct step_change *change)
{
	double ratio = change->after_ns / began->before_ns;
	return began->whose == change->whose && began->cause.is_work && change->cause.is_work &&
	       change->time_ns - began->time_ns <= LONGEST_PHASE_NS &&
	       ratio < search->least_ratio && 1 / ratio < search->least_ratio;
}

static int add_change(struct search *search, const struct filter_list *filters,
		      const struct step_change *change)
{
	struct step_changes *changes = search->changes;
	if (ARRAY_RESERVE(changes->items, changes->capacity, changes->count + 1) < 0)
		return report_no_memory();
	struct step_change *added = &changes->items[changes->count++];
	*added = *change;
	int status = change_cause_find(search->session, filters, added->windows,
				       added->after_ns - added->before_ns, &added->cause);
	if (status == STATUS_OK && changes->count > 1 && ends_a_phase(search, added - 1, added)) {
		change_cause_release(&added[-1].cause);
		change_cause_release(&added->cause);
		changes->count -= 2;
	}
	return status;
}

/*
 * Returns the longest run of minutes in [first, end) that are typical of their level. The cause is
 * found from means, which one long step or an evaluation would spoil.
 */
static struct change_window typical_window(const struct group *minutes, size_t first, size_t end,
					   double level_ns, const struct level_shift *shift)
{
	double tolerance_ns = fabs(shift->after - shift->before) / 4;
	size_t best_first = first, best_count = 0;
	for (size_t i = first, run = 0; i < end; i++) {
		const struct stats *steps = &minutes[i].stats;
		/* A step counts in the minute of its start, so a full minute may lack one. */
		bool is_full =
			(double)steps->total_ns + level_ns >= FULL_MINUTE_SHARE * (double)MINUTE_NS;
		bool is_typical = fabs((double)stats_average_ns(steps) - level_ns) <= tolerance_ns;
		run = is_full && is_typical ? run + 1 : 0;
		if (run > best_count) {
			best_count = run;
			best_first = i + 1 - run;
		}
	}
	size_t last = best_count ? best_first + best_count - 1 : end - 1;
	return (struct change_window){minutes[best_first].message->minute_ns,
				      minutes[last].message->minute_ns + MINUTE_NS};
}

static ptrdiff_t find_shifts(const struct search *search, const struct group *minutes, size_t count,
			     struct level_shift **shifts)
{
	double *means_ns = calloc(count + 1, sizeof(*means_ns));
	if (!means_ns)
		return -1;
	for (size_t i = 0; i < count; i++)
		means_ns[i] = fmax(1, (double)stats_average_ns(&minutes[i].stats));
	ptrdiff_t found = level_shifts_find(means_ns, count, search->least_ratio, shifts);
	free(means_ns);
	return found;
}

/* `minutes` are those of one job, in sequence. */
static int search_job(struct search *search, const Kprof__Group *whose, const struct group *minutes,
		      size_t count)
{
	for (; count && !minutes->message->has_minute_ns; count--)
		minutes++;
	search->changes->jobs++;
	search->changes->short_jobs += count <= (size_t)2 * LEVEL_SHIFT_LASTING_POINTS;

	struct level_shift *shifts = NULL;
	struct filter_list filters = {0};
	ptrdiff_t found = find_shifts(search, minutes, count, &shifts);
	int status = found < 0 ? report_no_memory() : select_job(search, whose, &filters);
	for (ptrdiff_t i = 0; status == STATUS_OK && i < found; i++) {
		const struct level_shift *shift = &shifts[i];
		struct step_change change = {
			.whose = whose,
			.time_ns = minutes[(size_t)shift->place].message->minute_ns +
				   (uint64_t)(fmod(shift->place, 1) * 60) * SECOND_NS,
			.before_ns = shift->before,
			.after_ns = shift->after,
			.windows = {typical_window(minutes, shift->first, shift->index,
						   shift->before, shift),
				    typical_window(minutes, shift->index + 1, shift->end,
						   shift->after, shift)},
		};
		status = add_change(search, &filters, &change);
	}
	filter_list_release(&filters);
	free(shifts);
	return status;
}

static int search_process(struct search *search, const Kprof__Group *process)
{
	struct filter_list filters = {0};
	struct groups minutes = {0};
	int status = select_job(search, process, &filters);
	if (status == STATUS_OK)
		status = fetch_minutes(search->session, &filters, &minutes);
	/* The same pid may also have had a job. Those minutes come first. */
	size_t first = 0;
	while (first < minutes.count && minutes.items[first].message->job)
		first++;
	if (status == STATUS_OK)
		status = search_job(search, process, minutes.items + first, minutes.count - first);
	groups_release(&minutes);
	filter_list_release(&filters);
	return status;
}

/* Processes with no job have nothing in common, so each gets a series of its own. */
static int search_processes(struct search *search)
{
	static const struct grouping by_process = {{GROUP_JOB, GROUP_HOST, GROUP_PID}, 3};
	struct groups *processes = &search->changes->processes;
	int status = steps_fetch_sums(search->session, search->filters, &by_process, 0,
				      GROUPS_ONLY_SUMS, processes);
	for (size_t i = 0; status == STATUS_OK && i < processes->count; i++)
		if (!processes->items[i].message->job)
			status = search_process(search, processes->items[i].message);
	return status;
}

static int compare_times(const void *a, const void *b)
{
	const struct step_change *first = a, *second = b;
	if (first->time_ns != second->time_ns)
		return first->time_ns < second->time_ns ? -1 : 1;
	return compare_jobs(first->whose, second->whose);
}

int step_changes_find(const struct session *session, const struct filter_list *filters,
		      double least_ratio, struct step_changes *changes)
{
	*changes = (struct step_changes){0};
	struct search search = {session, filters, least_ratio, changes};
	int status = fetch_minutes(session, filters, &changes->minutes);
	const struct group *minutes = changes->minutes.items;
	size_t count = changes->minutes.count;
	for (size_t first = 0, end = 0; status == STATUS_OK && first < count; first = end) {
		const Kprof__Group *whose = minutes[first].message;
		while (end < count && compare_jobs(whose, minutes[end].message) == 0)
			end++;
		status = whose->job ? search_job(&search, whose, minutes + first, end - first)
				    : search_processes(&search);
	}
	if (changes->count)
		qsort(changes->items, changes->count, sizeof(*changes->items), compare_times);
	return status;
}

void step_changes_release(struct step_changes *changes)
{
	for (size_t i = 0; i < changes->count; i++)
		change_cause_release(&changes->items[i].cause);
	free(changes->items);
	groups_release(&changes->minutes);
	groups_release(&changes->processes);
	*changes = (struct step_changes){0};
}

static void append_side(struct buffer *out, const char *name, struct change_window window)
{
	text_append_format(out, " --%s since=%.19sZ,until=%.19sZ", name,
			   units_rfc3339(window.since_ns).text,
			   units_rfc3339(window.until_ns).text);
}

const char *step_change_command(struct buffer *out, const struct invocation *invocation,
				const struct step_change *change)
{
	const Kprof__Group *whose = change->whose;
	command_text_begin(out, invocation, "diff");
	job_append_flags(out, job_of_group(whose));
	command_text_add_flag(out, "host", whose->job ? NULL : whose->host);
	if (!whose->job && whose->has_pid)
		text_append_format(out, " --pid %u", whose->pid);
	if (change->cause.has_rank)
		text_append_format(out, " --rank %u", change->cause.rank);
	append_side(out, "base", change->windows[SIDE_BASE]);
	append_side(out, "new", change->windows[SIDE_NEW]);
	return text_finish(out);
}
