/* Splits a job's GPU time into parts, runs the finders on them, and ranks what they find. */
#include "tools/kprofctl/analysis/explain/explanation.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/explain/account.h"
#include "tools/kprofctl/analysis/explain/pipeline.h"
#include "tools/kprofctl/client/unknown_class.h"
#include "tools/kprofctl/output/coverage.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* A daemon serves a user 32 requests at a time, and the dashboard runs several commands. */
#define THREADS 4
/* The fleet has the causes of idle time from steps, which a running job gets up to this late. */
#define STEPS_LATE_NS (5 * MINUTE_NS)

static int (*const finders[])(struct account *account) = {
	find_hang,          find_pipeline, find_stragglers,      find_changes, find_idle_time,
	find_communication, find_copies,   find_dominant_kernel, note_bubble,
};

/*
 * The fleet's busy time and losses are sorted by time, so a request with no window would read all
 * of them. Whole hours are named, since the fleet widens a window that cuts its statistics.
 */
static int make_request_filters(struct account *account)
{
	const struct gpu_time *time = &account->job->time;
	struct filter_list *filters = &account->filters;
	int status = filter_list_copy(filters, &account->shown_filters, 0);
	if (status != STATUS_OK || !account->session->fleet || !time->gpus)
		return status;
	uint64_t since_ns = time->from_ns / HOUR_NS * HOUR_NS;
	uint64_t until_ns = (time->to_ns / HOUR_NS + 1) * HOUR_NS;
	status = filter_list_add(filters, FILTER_SINCE, units_rfc3339(since_ns).text, 0);
	if (status == STATUS_OK && !listed_job_is_running(account->job))
		status = filter_list_add(filters, FILTER_UNTIL, units_rfc3339(until_ns).text, 0);
	return status;
}

/* Returns how much of the idle time with no cause is known not to be for lack of data. */
static uint64_t sure_unexplained_ns(const struct account *account, uint64_t unexplained_ns)
{
	const Kprof__Coverage *coverage = &account->idle.coverage;
	uint64_t doubtful_ns = 0;
	if (coverage->n_gaps || coverage_has_dropped(coverage))
		doubtful_ns = unexplained_ns;
	else if (account->session->fleet && listed_job_is_running(account->job))
		doubtful_ns = MIN(unexplained_ns, account->job->time.gpus * STEPS_LATE_NS);
	return MAX(unexplained_ns - doubtful_ns,
		   MIN(unexplained_ns, account->idle.traced_unexplained_ns));
}

/* Returns the idle time that no finding may take, since the GPU may have been busy in it. */
static uint64_t split_time(struct account *account)
{
	const struct gpu_time *time = &account->job->time;
	const struct idle_split *idle = &account->idle;
	uint64_t *left_ns = account->left_ns;
	left_ns[PART_COMPUTE] = time->compute_ns;
	left_ns[PART_COMMUNICATION] = time->communication_ns;
	left_ns[PART_COPY] = time->copy_ns;
	const Kprof__FleetCoverage *fleet = idle->coverage.fleet;
	if (!coverage_has_dropped(&idle->coverage) && !(fleet && fleet->n_late_nodes))
		left_ns[PART_STOPPED] = MIN(account->job->stopped_ns, time->idle_ns);

	/* Where processes share a GPU, one may wait while another keeps the GPU busy. */
	uint64_t rest_ns = time->idle_ns - left_ns[PART_STOPPED], explained_ns = 0;
	for (size_t i = 0; i < idle->count; i++)
		if (idle->causes[i].cause != IDLE_UNEXPLAINED)
			explained_ns += left_ns[idle->causes[i].cause] = idle->causes[i].idle_ns;
	double scale = explained_ns > rest_ns ? (double)rest_ns / (double)explained_ns : 1;
	for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++) {
		left_ns[cause] = MIN((uint64_t)(scale * (double)left_ns[cause]), rest_ns);
		rest_ns -= left_ns[cause];
	}
	left_ns[PART_UNEXPLAINED] = sure_unexplained_ns(account, rest_ns);
	memcpy(account->whole_ns, left_ns, sizeof(account->whole_ns));
	return time->untraced_ns + rest_ns - left_ns[PART_UNEXPLAINED];
}

static const char *verdict_without_findings(const struct account *account, uint64_t missing_ns)
{
	double missing_percent = account_percent(account, missing_ns);
	if (account->job->time.wall_ns == 0)
		return "No work on a GPU was recorded, so there is nothing to judge.";
	if (missing_percent >= 50)
		return "Too much of the time is missing or late to judge this job.";
	if (missing_percent >= FINDING_LEAST_PERCENT)
		return "Nothing stands out, but some of the time is missing or late.";
	return "Nothing stands out.";
}

int finding_compare(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;
	if (a->urgent != b->urgent)
		return a->urgent ? -1 : 1;
	return (a->lost_ns < b->lost_ns) - (a->lost_ns > b->lost_ns);
}

static int finish(struct explanation *explanation)
{
	caveat_list_attach(&explanation->caveats, &explanation->coverage);
	text_finish(&explanation->notes);
	bool failed = explanation->caveats.failed || explanation->notes.failed;
	for (size_t i = 0; i < explanation->count; i++) {
		struct finding *finding = &explanation->findings[i];
		struct buffer *texts[] = {&finding->title, &finding->evidence, &finding->advice,
					  &finding->command};
		for (size_t j = 0; j < ARRAY_LENGTH(texts); j++) {
			text_finish(texts[j]);
			failed |= texts[j]->failed;
		}
	}
	if (explanation->count)
		qsort(explanation->findings, explanation->count, sizeof(struct finding),
		      finding_compare);
	return failed ? report_no_memory() : STATUS_OK;
}

static int run_finders(struct account *account)
{
	struct explanation *explanation = account->explanation;
	int status = filter_list_copy(&account->work_filters, &account->filters, 0);
	if (status == STATUS_OK)
		status = account_ask_ahead(account);
	if (status == STATUS_OK)
		status = idle_split_fetch(account->session, &account->filters, &account->idle);
	if (status == STATUS_OK)
		status = account_fill_work(account);
	if (status != STATUS_OK)
		return status;
	caveat_list_merge(&explanation->caveats, &account->idle.coverage);
	if (account_may_lack_communication(account))
		unknown_class_warn(&explanation->caveats, &account->work.answer,
				   "counts as compute");
	explanation->verdict = verdict_without_findings(account, split_time(account));
	for (size_t i = 0; status == STATUS_OK && i < ARRAY_LENGTH(finders); i++)
		status = finders[i](account);

	explanation->coverage = account->idle.coverage;
	explanation->answer = account->idle.answer;
	account->idle.answer = (struct answer){0};
	return status;
}

static int explain(const struct session *session, const struct invocation *invocation,
		   const struct job_list *list, bool is_one_of_many,
		   struct explanation *explanation)
{
	const struct listed_job *job = explanation->job;
	explanation->gpu_ns = job->time.wall_ns;
	struct account account = {session, invocation, job, is_one_of_many,
				  .explanation = explanation};
	int status = listed_job_filters(job, &list->filters, &account.shown_filters);
	if (status == STATUS_OK)
		status = make_request_filters(&account);
	if (status == STATUS_OK)
		status = run_finders(&account);
	job_list_note_ignored_filters(list, &explanation->caveats);
	collectives_release(&account.collectives);
	groups_release(&account.work);
	groups_release(&account.copies);
	idle_split_release(&account.idle);
	filter_list_release(&account.filters);
	filter_list_release(&account.work_filters);
	filter_list_release(&account.shown_filters);
	return status == STATUS_OK ? finish(explanation) : status;
}

int explanation_make(const struct session *session, const struct invocation *invocation,
		     const struct job_list *list, const struct listed_job *job,
		     struct explanation *explanation)
{
	*explanation = (struct explanation){.job = job};
	return explain(session, invocation, list, false, explanation);
}

struct batch {
	const struct session *session;
	const struct invocation *invocation;
	const struct job_list *list;
	struct explanation *const *explanations;
	size_t count;
	atomic_size_t next;
	atomic_int status;
};

static void *work_on_batch(void *context)
{
	struct batch *batch = context;
	for (size_t i; batch->status == STATUS_OK && (i = batch->next++) < batch->count;) {
		int status = explain(batch->session, batch->invocation, batch->list, true,
				     batch->explanations[i]);
		if (status != STATUS_OK)
			batch->status = status;
	}
	return NULL;
}

int explanations_make(const struct session *session, const struct invocation *invocation,
		      const struct job_list *list, struct explanation *const *explanations,
		      size_t count)
{
	/* The jobs' requests overlap as it is. */
	struct session of_threads = *session;
	pthread_rwlock_t requests = PTHREAD_RWLOCK_INITIALIZER;
	of_threads.early = NULL;
	of_threads.of_threads = &requests;
	struct batch batch = {&of_threads, invocation, list, explanations, .count = count};
	pthread_t others[THREADS - 1];
	size_t started = 0;
	while (started < ARRAY_LENGTH(others) && started + 1 < count &&
	       pthread_create(&others[started], NULL, work_on_batch, &batch) == 0)
		started++;
	work_on_batch(&batch);
	while (started)
		pthread_join(others[--started], NULL);
	pthread_rwlock_destroy(&requests);
	return batch.status;
}

void explanation_release(struct explanation *explanation)
{
	for (size_t i = 0; i < explanation->count; i++) {
		buffer_release(&explanation->findings[i].title);
		buffer_release(&explanation->findings[i].evidence);
		buffer_release(&explanation->findings[i].advice);
		buffer_release(&explanation->findings[i].command);
	}
	free(explanation->findings);
	buffer_release(&explanation->notes);
	caveat_list_release(&explanation->caveats);
	answer_release(&explanation->answer);
	*explanation = (struct explanation){0};
}

/* Jobs that still run all end now, so among those the largest is chosen. */
static bool is_preferred(const struct listed_job *a, const struct listed_job *b)
{
	if (!a->time.gpus != !b->time.gpus)
		return a->time.gpus;
	if (listed_job_is_running(a) != listed_job_is_running(b))
		return listed_job_is_running(a);
	if (listed_job_is_running(a) || a->time.to_ns == b->time.to_ns)
		return a->time.wall_ns > b->time.wall_ns;
	return a->time.to_ns > b->time.to_ns;
}

const struct listed_job *explanation_choose_job(const struct job_list *list)
{
	const struct listed_job *chosen = NULL;
	for (size_t i = 0; i < list->count; i++)
		if (!chosen || is_preferred(&list->items[i], chosen))
			chosen = &list->items[i];
	return chosen;
}
