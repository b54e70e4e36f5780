/* Makes a finding of each cause of idle time that is large after the other findings have had
 * theirs. */
#include "proto/model/kinds.h"
#include "proto/util/clock.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/explain/pipeline.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* A range that holds less of a cause than this is one of many that the host passes through. */
#define TELLING_RANGE_PERCENT 50
/* Records can be this late, so a shorter silence says nothing. */
#define STOPPED_LEAST_NS MINUTE_NS

static const struct {
	/* The title follows "The GPU waits", and the evidence "It is idle for 5ms of each step". */
	const char *title;
	const char *evidence;
} wordings[IDLE_CAUSE_COUNT] = {
	[IDLE_UNEXPLAINED] = {"for no known cause", ", in gaps that fit no known pattern."},
	[IDLE_INPUT] = {"for input", ", until data is copied from the host."},
	[IDLE_SYNC] = {"after the host synchronises",
		       ", after the host has waited for a result and so has nothing queued."},
	[IDLE_LAUNCH] = {"for the host to launch kernels", ", in many short gaps."},
	[IDLE_STARTUP] = {"for first calls of kernels",
			  ", before kernels that had never run: compiling, autotuning or loading."},
};

/* Merging a job's histograms is the fleet's longest task, so it waits until they are needed. */
static int append_kernel_length(const struct account *account, struct buffer *evidence)
{
	struct groups fetched = {0};
	struct stats launches = {0};
	bool fleet = account->session->fleet;
	int status =
		fleet ? account_fetch_work(account, KINDS_BUSY, GROUPS_ONLY_DURATIONS, &fetched)
		      : STATUS_OK;
	if (status == STATUS_OK)
		status = steps_merge(fleet ? &fetched : &account->work, &launches);
	groups_release(&fetched);
	if (launches.count && status == STATUS_OK)
		text_append_format(evidence, " Half of all launches run for %s or less",
				   units_duration(stats_percentile_ns(&launches, 50)).text);
	const struct stats *steps = &account->job->steps;
	if (launches.count && steps->count)
		text_append_format(
			evidence, ", and a step has %s",
			units_counted(steps_mean(steps).parts[STEP_KERNELS], "kernel").text);
	text_append(evidence, launches.count ? "." : "");
	stats_release(&launches);
	return status;
}

static bool has_telling_range(const struct cause_time *time)
{
	return time->range && time->range_ns >= time->idle_ns / 100 * TELLING_RANGE_PERCENT;
}

/* Returns whether the cause is at least half as common in steps as it is in the whole time. */
static bool lies_in_steps(const struct account *account, const struct cause_time *time)
{
	const struct idle_split *idle = &account->idle;
	return idle->step_ns && time->cause != IDLE_STARTUP &&
	       2 * (double)time->in_steps_ns / (double)idle->step_ns >=
		       (double)time->idle_ns / (double)idle->wall_ns;
}

static bool is_pauses(const struct account *account, const struct cause_time *time)
{
	return time->cause == IDLE_UNEXPLAINED && account->idle.steps &&
	       !lies_in_steps(account, time);
}

/* Returns whether the time may be that in which the stages of a pipeline wait for each other. */
static bool may_be_bubble(const struct account *account, const struct cause_time *time)
{
	return time->cause == IDLE_UNEXPLAINED && lies_in_steps(account, time) &&
	       !account->idle.unexplained_meaning && account->is_pipeline;
}

static const char *advice_on(const struct account *account, const struct cause_time *time)
{
	const struct idle_split *idle = &account->idle;
	if (time->cause == IDLE_INPUT && !idle->steps && !has_telling_range(time))
		return "Prepare the next data while the GPU works, and copy it from pinned memory.";
	if (time->cause == IDLE_UNEXPLAINED && has_telling_range(time))
		return "Find what the host does in that range, as with py-spy or perf.";
	if (may_be_bubble(account, time))
		return "In a pipeline, " ADVICE_ON_BUBBLE
		       ". Otherwise trace launch calls too (KPROF_TRACE=launch).";
	if (is_pauses(account, time))
		return "See when the GPUs pause. Checkpoints can be written in the background.";
	return idle_split_advice(idle, time->cause);
}

static int write_evidence(const struct account *account, const struct cause_time *time,
			  struct finding *finding)
{
	struct buffer *evidence = &finding->evidence;
	double left_share = (double)finding->lost_ns / (double)account->whole_ns[time->cause];
	bool in_steps = lies_in_steps(account, time);
	text_append(evidence, account_word(account, "It is idle for ", "They are idle for "));
	account_append_share(account, evidence,
			     in_steps ? (uint64_t)(left_share * (double)time->in_steps_ns) : 0,
			     finding->lost_ns);
	if (is_pauses(account, time))
		text_append(evidence,
			    ", mostly outside steps: in start-up, checkpoints or evaluation.");
	else if (may_be_bubble(account, time))
		text_append_format(evidence,
				   ". The ranks send to each other as the stages of a pipeline "
				   "do, so this is probably its bubble.%s",
				   pipeline_other_cause(account));
	else if (time->cause == IDLE_UNEXPLAINED && account->idle.unexplained_meaning)
		text_append_format(evidence, ", %s.", account->idle.unexplained_meaning);
	else
		text_append(evidence, wordings[time->cause].evidence);

	int status =
		time->cause == IDLE_LAUNCH ? append_kernel_length(account, evidence) : STATUS_OK;
	if (time->call)
		text_append_format(evidence, " The call was mostly %s.", time->call);
	if (has_telling_range(time))
		text_append_format(evidence, " For %.0f%% of that time the host was in %.100s.",
				   100 * (double)time->range_ns / (double)time->idle_ns,
				   time->range);
	return status;
}

static int add_cause(struct account *account, const struct cause_time *time)
{
	enum time_part part = (enum time_part)time->cause;
	if (account_percent(account, account->left_ns[part]) < FINDING_LEAST_PERCENT ||
	    (may_be_bubble(account, time) && pipeline_set_bubble_aside(account, part)))
		return STATUS_OK;
	struct finding *finding = account_add(
		account, idle_cause_name(time->cause), account_take(account, part, UINT64_MAX),
		is_pauses(account, time) ? "overview --by minute" : "idle");
	if (!finding)
		return report_no_memory();
	text_append_format(&finding->title, "%s %s",
			   account_word(account, "The GPU waits", "The GPUs wait"),
			   may_be_bubble(account, time) ? "for other stages, probably"
							: wordings[time->cause].title);
	text_append(&finding->advice, advice_on(account, time));
	return write_evidence(account, time, finding);
}

static int add_stopped(struct account *account)
{
	const struct listed_job *job = account->job;
	uint64_t stopped_ns = account->left_ns[PART_STOPPED];
	if (stopped_ns / job->time.gpus < STOPPED_LEAST_NS ||
	    account_percent(account, stopped_ns) < FINDING_LEAST_PERCENT)
		return STATUS_OK;
	struct finding *finding = account_add(account, idle_cause_name(IDLE_UNEXPLAINED),
					      account_take(account, PART_STOPPED, stopped_ns),
					      "overview --by minute");
	if (!finding)
		return report_no_memory();
	finding->time = cell_number(job->last_record_ns);
	text_append_format(&finding->title, "The job holds %s but has stopped using %s",
			   account_word(account, "a GPU", "GPUs"),
			   account_word(account, "it", "them"));
	text_append_format(&finding->evidence,
			   "It is still traced, and nothing has finished on %s since %s.",
			   account_word(account, "its GPU", "any of its GPUs"),
			   units_local(job->last_record_ns, "%F %T", 0).text);
	text_append(&finding->advice, "End it if it is forgotten. If it should be working, look at "
				      "its stacks, as with py-spy dump.");
	return STATUS_OK;
}

int find_idle_time(struct account *account)
{
	int status = account->job->time.gpus ? add_stopped(account) : STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < account->idle.count; i++)
		status = add_cause(account, &account->idle.causes[i]);
	return status;
}
