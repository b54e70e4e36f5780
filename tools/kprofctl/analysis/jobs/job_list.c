/*
 * Three answers make the list: the sources, the busy time of each process on each GPU, and the
 * steps of each process. Only the sources have all labels, so the rows of the other two are first
 * matched to a source. All are then sorted by job, and each run of them is folded into one.
 */
#include "tools/kprofctl/analysis/jobs/job_list.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/text.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/source_state.h"
#include "tools/kprofctl/output/cell.h"
#include "tools/kprofctl/output/coverage.h"
#include "tools/kprofctl/output/report.h"

/* What one of the answers says of one process. */
struct member {
	struct job job;
	const char *host;
	struct cell rank;
	struct cell pid;
	const Kprof__Source *source;
	const char *run;
	/* Exactly one of these is set. */
	const Kprof__SourceStatus *status;
	const Kprof__Busy *busy;
	const struct stats *steps;
};

static int compare_texts(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) : !a - !b;
}

static int compare_processes(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	int order = job_compare(a->job, b->job) ?: compare_texts(a->host, b->host);
	order = order ?: cell_compare(CELL_NUMBER, &a->pid, &b->pid);
	return order ?: cell_compare(CELL_NUMBER, &a->rank, &b->rank);
}

static int compare_jobs(const struct member *a, const struct member *b)
{
	int order = job_compare(a->job, b->job) ?: compare_texts(a->run, b->run);
	order = order ?: (a->source->uid > b->source->uid) - (a->source->uid < b->source->uid);
	if (order || a->job.name || a->run)
		return order;
	return compare_texts(a->host, b->host) ?: cell_compare(CELL_NUMBER, &a->pid, &b->pid);
}

static int by_job_and_process(const void *left, const void *right)
{
	return compare_jobs(left, right) ?: compare_processes(left, right);
}

static struct member member_of(const Kprof__Source *source)
{
	struct member member = {job_of_source(source), source->host, CELL_OF(source, rank),
				CELL_OF(source, pid), .source = source};
	for (size_t i = 0; !source->job && i < source->n_labels; i++)
		if (strcmp(source->labels[i]->key, RUN_LABEL) == 0)
			member.run = source->labels[i]->value;
	return member;
}

/* `members` has room for a row of each answer. Returns how many it holds, sorted by job. */
static size_t gather_members(const struct job_list *list, struct member *members)
{
	size_t sources = list->sources.count, count = sources;
	for (size_t i = 0; i < sources; i++) {
		members[i] = member_of(list->sources.items[i]->source);
		members[i].status = list->sources.items[i];
	}
	qsort(members, sources, sizeof(*members), compare_processes);
	for (size_t i = 0; i < list->busy.count; i++) {
		struct member row = member_of(list->busy.items[i]->source);
		const struct member *known =
			bsearch(&row, members, sources, sizeof(row), compare_processes);
		if (known && known->source->uid == row.source->uid)
			row = member_of(known->source);
		row.busy = list->busy.items[i];
		members[count++] = row;
	}
	for (size_t i = 0; i < list->steps.count; i++) {
		const Kprof__Group *group = list->steps.items[i].message;
		const struct member wanted = {job_of_group(group), group->host,
					      CELL_OF(group, rank), .pid = CELL_OF(group, pid)};
		const struct member *known =
			bsearch(&wanted, members, sources, sizeof(wanted), compare_processes);
		if (!known)
			continue;
		members[count] = member_of(known->source);
		members[count++].steps = &list->steps.items[i].stats;
	}
	qsort(members, count, sizeof(*members), by_job_and_process);
	return count;
}

static bool is_connected(const Kprof__SourceStatus *status)
{
	Kprof__SourceState state = source_state_of(status);
	return state != KPROF__SOURCE_STATE__SOURCE_FINISHED &&
	       state != KPROF__SOURCE_STATE__SOURCE_INCOMPLETE &&
	       state != KPROF__SOURCE_STATE__SOURCE_UNKNOWN;
}

bool listed_job_is_running(const struct listed_job *job)
{
	return job->status && is_connected(job->status);
}

/* The process with the highest weight gives the job its state. */
static int weight_of(const Kprof__SourceStatus *status)
{
	static const Kprof__SourceState rising[] = {
		KPROF__SOURCE_STATE__SOURCE_FINISHED, KPROF__SOURCE_STATE__SOURCE_INCOMPLETE,
		KPROF__SOURCE_STATE__SOURCE_UNKNOWN,  KPROF__SOURCE_STATE__SOURCE_STOOD_DOWN,
		KPROF__SOURCE_STATE__SOURCE_PAUSED,   KPROF__SOURCE_STATE__SOURCE_SILENT,
		KPROF__SOURCE_STATE__SOURCE_TRACING};
	int weight = 0;
	for (int i = 0; i < (int)ARRAY_LENGTH(rising); i++)
		if (rising[i] == source_state_of(status))
			weight = i;
	/* A loader's workers have no GPU, and are often killed when a job ends well. */
	return status->n_devices ? weight + (int)ARRAY_LENGTH(rising) : weight;
}

/* The list has more sources than those that had a part in the window. */
static bool is_in_window(const Kprof__SourceStatus *status, const struct filter_list *filters)
{
	uint64_t since_ns = 0, until_ns = UINT64_MAX;
	text_parse_unsigned(filter_list_value(filters, FILTER_SINCE) ?: "0", UINT64_MAX, &since_ns);
	if (filter_list_value(filters, FILTER_UNTIL))
		text_parse_unsigned(filter_list_value(filters, FILTER_UNTIL), UINT64_MAX,
				    &until_ns);
	uint64_t from_ns = status->has_first_ns ? status->first_ns : status->state_since_ns;
	uint64_t to_ns = status->has_last_ns ? status->last_ns : status->state_since_ns;
	return from_ns < until_ns && (is_connected(status) || to_ns >= since_ns);
}

static void add_status(struct listed_job *job, const Kprof__SourceStatus *status)
{
	if (!job->status || weight_of(status) > weight_of(job->status))
		job->status = status;
	job->reason = job->reason ?: status->reason;
	job->has_communicators |= status->n_communicators > 0;
	if (status->n_devices)
		job->last_record_ns = MAX(job->last_record_ns, status->last_ns);
}

static void measure_stop(struct listed_job *job, const Kprof__Busy *const *rows, size_t count)
{
	if (!job->last_record_ns ||
	    source_state_of(job->status) != KPROF__SOURCE_STATE__SOURCE_TRACING)
		return;
	for (size_t i = 0; i < count; i++) {
		uint64_t from_ns = MAX(rows[i]->from_ns, job->last_record_ns);
		job->stopped_ns += MAX(rows[i]->to_ns, from_ns) - from_ns;
	}
	job->stopped_ns -= MIN(job->stopped_ns, job->time.untraced_ns);
}

/* Keeps *common only while every value equals it. */
static void agree(const char **common, const char *value, bool first)
{
	*common = first || compare_texts(*common, value) == 0 ? value : NULL;
}

static int by_number(const void *left, const void *right)
{
	return (*(const uint32_t *)left > *(const uint32_t *)right) -
	       (*(const uint32_t *)left < *(const uint32_t *)right);
}

/* Counts the processes with GPU records, or all of them if there is none such. */
static int count_processes(struct listed_job *job, const struct member *members, size_t count)
{
	uint32_t *ranks = calloc(count, sizeof(*ranks));
	if (!ranks)
		return report_no_memory();
	size_t ranked = 0;
	const struct member *last = NULL;
	for (const struct member *member = members; member < members + count; member++) {
		if (job->time.gpus && !member->busy)
			continue;
		job->processes += !last || compare_processes(last, member) != 0;
		job->hosts += member->host && (!last || compare_texts(last->host, member->host));
		agree(&job->host, member->host, !last);
		agree(&job->program, member->source->program, !last);
		if (member->busy)
			agree(&job->gpu_name, member->busy->gpu ? member->busy->gpu->name : NULL,
			      !last);
		if (member->rank.known)
			ranks[ranked++] = member->source->rank;
		job->source = member->source;
		last = member;
	}
	qsort(ranks, ranked, sizeof(*ranks), by_number);
	for (size_t i = 0; i < ranked; i++)
		job->ranks += i == 0 || ranks[i] != ranks[i - 1];
	free(ranks);
	return STATUS_OK;
}

static int measure_shared_gpus(const struct session *session, struct job_list *list,
			       struct listed_job *job, const Kprof__Busy **rows, size_t count)
{
	struct filter_list filters = {0};
	struct busy_times whole_gpus = {0};
	int status = listed_job_filters(job, &list->filters, &filters);
	if (status == STATUS_OK)
		status = busy_times_fetch(session, &filters, true, &whole_gpus);
	if (status == STATUS_OK) {
		job->time = gpu_time_of(rows, count, list->busy.answer.coverage, &whole_gpus);
		caveat_list_merge(&list->caveats, whole_gpus.answer.coverage);
	}
	busy_times_release(&whole_gpus);
	filter_list_release(&filters);
	return status;
}

/* A job with no GPU record is listed too, unless it is only a process that has ended. */
static bool is_worth_listing(const struct listed_job *job, const struct filter_list *filters)
{
	if (job->time.gpus)
		return true;
	return job->status && !filter_list_value(filters, FILTER_GPU) &&
	       !filter_list_value(filters, FILTER_SPAN) &&
	       (job->job.name || job->reason || is_connected(job->status));
}

/* `rows` has room for all rows of busy time. */
static int add_job(const struct session *session, struct job_list *list,
		   const struct member *members, size_t count, const Kprof__Busy **rows,
		   bool has_namesake)
{
	if (ARRAY_RESERVE(list->items, list->capacity, list->count + 1) < 0)
		return report_no_memory();
	struct listed_job *job = &list->items[list->count++];
	*job = (struct listed_job){members->job, .run = members->run, .has_namesake = has_namesake};
	size_t row_count = 0;
	for (const struct member *member = members; member < members + count; member++) {
		if (member->busy)
			rows[row_count++] = member->busy;
		if (member->steps && stats_merge(&job->steps, member->steps) < 0)
			return report_no_memory();
		if (member->status && is_in_window(member->status, &list->filters))
			add_status(job, member->status);
	}
	job->time = gpu_time_of(rows, row_count, list->busy.answer.coverage, NULL);
	measure_stop(job, rows, row_count);
	int status = count_processes(job, members, count);
	if (status == STATUS_OK && job->time.shared)
		status = measure_shared_gpus(session, list, job, rows, row_count);
	if (!is_worth_listing(job, &list->filters))
		stats_release(&list->items[--list->count].steps);
	return status;
}

static bool share_name(const struct member *a, const struct member *b)
{
	return a->job.name && compare_texts(a->job.name, b->job.name) == 0;
}

static int add_jobs(const struct session *session, struct job_list *list)
{
	struct member *members = calloc(
		list->sources.count + list->busy.count + list->steps.count + 1, sizeof(*members));
	const Kprof__Busy **rows = calloc(list->busy.count + 1, sizeof(Kprof__Busy *));
	int status = members && rows ? STATUS_OK : report_no_memory();
	size_t count = status == STATUS_OK ? gather_members(list, members) : 0;
	for (size_t first = 0, end = 0; status == STATUS_OK && first < count; first = end) {
		while (end < count && compare_jobs(&members[first], &members[end]) == 0)
			end++;
		bool has_namesake =
			(first > 0 && share_name(&members[first], &members[first - 1])) ||
			(end < count && share_name(&members[first], &members[end]));
		status = add_job(session, list, members + first, end - first, rows, has_namesake);
	}
	free(rows);
	free(members);
	return status;
}

void job_list_note_ignored_filters(const struct job_list *list, struct caveat_list *caveats)
{
	filter_keys_note_ignored(list->ignored_filters, "A job is judged by all its work", caveats);
}

static int add_caveats(struct job_list *list)
{
	list->coverage = *list->busy.answer.coverage;
	caveat_list_merge(&list->caveats, &list->coverage);
	const Kprof__Coverage *of_steps = list->steps.answer.coverage;
	if (!of_steps)
		caveat_list_add(&list->caveats, "old_daemon",
				"This daemon is too old to find steps or to list its gaps, so time "
				"that was not traced counts as idle.");
	for (size_t i = 0; of_steps && i < of_steps->n_caveats; i++)
		if (strcmp(of_steps->caveats[i]->code ?: "", "steps_pending") == 0)
			caveat_list_copy(&list->caveats, "", of_steps->caveats[i]);
	job_list_note_ignored_filters(list, &list->caveats);
	bool lacks_records = coverage_has_dropped(&list->coverage);
	for (size_t i = 0; i < list->coverage.n_gaps; i++)
		lacks_records |= gap_is_partial(list->coverage.gaps[i]);
	if (lacks_records)
		caveat_list_add(&list->caveats, "dropped_counts_as_idle",
				"The time of dropped or missing records counts as idle.");
	if (list->coverage.gaps_left_out)
		caveat_list_add(&list->caveats, "untraced_counts_as_idle",
				"Tracing had too many gaps to list, and the later ones count as "
				"idle: ask about one job, or a shorter window.");
	caveat_list_attach(&list->caveats, &list->coverage);
	return list->caveats.failed ? report_no_memory() : STATUS_OK;
}

/* Of their coverage only steps_pending is used, which a node sends in any case. */
static int fetch_steps(const struct session *session, struct job_list *list)
{
	static const struct grouping by_process = {{GROUP_JOB, GROUP_HOST, GROUP_PID, GROUP_RANK},
						   4};
	return steps_fetch_sums(session, &list->filters, &by_process, STEP_METRIC_COUNT,
				GROUPS_ONLY_SUMS, &list->steps);
}

int job_list_fetch(const struct session *session, const struct filter_list *filters,
		   struct job_list *list)
{
	*list = (struct job_list){.ignored_filters =
					  filter_list_keys(filters) & steps_ignored_filters()};
	int status = filter_list_copy(&list->filters, filters, steps_ignored_filters());
	if (status == STATUS_OK) {
		struct session ahead = session_ahead(session);
		fetch_steps(&ahead, list);
		status = busy_times_fetch(session, &list->filters, false, &list->busy);
	}
	if (status == STATUS_OK && steps_are_known(list->busy.answer.coverage))
		status = fetch_steps(session, list);
	/* The sources come last, so that they include any that has begun meanwhile. */
	if (status == STATUS_OK)
		status = sources_fetch_recent(session, &list->filters, &list->sources);
	if (status == STATUS_OK)
		status = add_jobs(session, list);
	return status == STATUS_OK ? add_caveats(list) : status;
}

void job_list_release(struct job_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		stats_release(&list->items[i].steps);
	free(list->items);
	filter_list_release(&list->filters);
	caveat_list_release(&list->caveats);
	busy_times_release(&list->busy);
	groups_release(&list->steps);
	sources_release(&list->sources);
	*list = (struct job_list){0};
}

int listed_job_filters(const struct listed_job *job, const struct filter_list *filters,
		       struct filter_list *narrowed)
{
	struct buffer texts[FILTER_KEY_COUNT] = {0};
	if (job_is_array_task(job->job))
		text_append_format(&texts[FILTER_JOB], "%s_%s", job->job.array_job,
				   job->job.array_task);
	else if (job->job.name)
		text_append(&texts[FILTER_JOB], job->job.name);
	else if (job->run)
		text_append_format(&texts[FILTER_LABEL], RUN_LABEL "=%s", job->run);
	else if (job->source->has_pid)
		text_append_number(&texts[FILTER_PID], job->source->pid);
	if (!job->job.name && !job->run && job->host)
		text_append(&texts[FILTER_HOST], job->host);
	if (job->job.namespace || job->has_namesake)
		text_append(&texts[FILTER_NAMESPACE], job->job.namespace ?: JOB_NO_NAMESPACE);
	if (job->has_namesake)
		text_append_number(&texts[FILTER_USER], job->source->uid);

	/* Filters of one key are alternatives, so the job's replace the caller's. Labels add up. */
	unsigned replaced = job->job.name ? FILTER_BIT(FILTER_EXACT_JOB) : 0;
	for (int key = 0; key < FILTER_KEY_COUNT; key++)
		if (texts[key].length && key != FILTER_LABEL)
			replaced |= FILTER_BIT(key);
	int status = filters ? filter_list_copy(narrowed, filters, replaced) : STATUS_OK;
	for (int key = 0; key < FILTER_KEY_COUNT; key++) {
		const char *text = text_finish(&texts[key]);
		if (status == STATUS_OK && texts[key].failed)
			status = report_no_memory();
		if (status == STATUS_OK && *text &&
		    compare_texts(text, filter_list_value(narrowed, key)) != 0)
			status = filter_list_add(narrowed, key, text, 0);
		buffer_release(&texts[key]);
	}
	return status;
}
