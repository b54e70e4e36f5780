/* Makes a finding of each way in which some ranks hold up the others. Its cost is their waiting. */
#include <math.h>
#include <stdio.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/explain/pipeline.h"
#include "tools/kprofctl/analysis/stragglers/stragglers.h"
#include "tools/kprofctl/analysis/stragglers/verdicts/wording.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

static void write_title(struct buffer *title, const struct pattern *pattern)
{
	if (pattern->kind == PATTERN_ROTATING) {
		text_append(title, "A different rank is late in each step");
		return;
	}
	text_append(title, pattern->kind == PATTERN_GROUP
				   ? "The work is uneven, and the job waits for "
				   : "The job waits for ");
	wording_ranks(title, pattern->ranks, pattern->rank_count);
}

static bool has_slow_host(const struct stragglers *found, uint32_t rank)
{
	for (size_t i = 0; i < found->suspect_count; i++) {
		const struct suspect *suspect = &found->suspects[i];
		if (suspect->group->rank == rank && suspect->verdict.causes)
			return suspect->verdict.main_cause == CAUSE_HOST;
	}
	return false;
}

/* `stragglers` says only that the rank's GPU is idle. This adds what for, and sets *part to it. */
static int add_cause_of_host(const struct account *account, uint32_t slow_rank,
			     struct finding *finding, enum time_part *part)
{
	char rank[24];
	snprintf(rank, sizeof(rank), "%u", slow_rank);
	struct filter_list filters = {0};
	struct idle_split idle = {0};
	int status = filter_list_copy(&filters, &account->filters, FILTER_BIT(FILTER_RANK));
	if (status == STATUS_OK)
		status = filter_list_add(&filters, FILTER_RANK, rank, 0);
	if (status == STATUS_OK)
		status = idle_split_fetch(account->session, &filters, &idle);
	const struct cause_time *first = &idle.causes[0];
	*part = (enum time_part)first->cause;
	if (finding->rank.known && idle.count && first->cause != IDLE_UNEXPLAINED &&
	    first->idle_ns > idle.idle_ns / 2) {
		text_append_format(&finding->evidence, " Its GPU mostly waits for %s.",
				   idle_cause_meaning(first->cause));
		text_append_format(&finding->advice, " %s", idle_split_advice(&idle, first->cause));
	}
	idle_split_release(&idle);
	filter_list_release(&filters);
	return status;
}

/* The pattern's own sentence on the cost would repeat the title's. */
static void add_words(struct finding *finding, const struct pattern *pattern)
{
	const char *space = finding->evidence.length ? " " : "";
	text_append_format(&finding->evidence, "%s%.*s", space, (int)pattern->cost_offset - 1,
			   pattern->evidence);
	text_append_format(&finding->advice, "%s%s", space, pattern->advice);
}

static struct finding *add_finding(struct account *account, const struct pattern *pattern)
{
	struct finding *finding = account_add(account, "straggler", 0, "stragglers");
	if (!finding)
		return NULL;
	if (pattern->since_ns)
		finding->time = cell_number(pattern->since_ns);
	write_title(&finding->title, pattern);
	add_words(finding, pattern);
	return finding;
}

static int add_slow_ranks(struct account *account, const struct stragglers *found,
			  const struct pattern *pattern)
{
	uint64_t lost_ns = (uint64_t)pattern->lost_ns;
	bool goes_on = pattern->since_ns && !pattern->until_ns;
	if (!goes_on && account_percent(account, lost_ns) < FAULT_LEAST_PERCENT)
		return STATUS_OK;
	struct finding *finding = add_finding(account, pattern);
	if (!finding)
		return report_no_memory();
	if (pattern->rank_count == 1)
		finding->rank = cell_number(pattern->ranks[0]);
	int status = STATUS_OK;
	enum time_part own_part = PART_COMPUTE;
	if (has_slow_host(found, pattern->ranks[0]))
		status = add_cause_of_host(account, pattern->ranks[0], finding, &own_part);
	finding->lost_ns = account_take_delay(account, own_part, pattern->rank_count, lost_ns);
	account->straggling_ns += finding->lost_ns;
	return status;
}

/*
 * A long microbatch is long in every stage, so the stages' wait for each other grows by the same
 * factor as the slowest rank's own time. Returns that growth, which `stragglers` leaves out.
 */
static uint64_t take_passed_on(struct account *account, const struct pattern *rotating,
			       uint64_t uneven_ns)
{
	enum time_part part = pipeline_waiting_part(account);
	double slowest_ns = (double)account->whole_ns[PART_COMPUTE] + (double)uneven_ns;
	double share = fmin(1, rotating->lost_ns / slowest_ns);
	return account_take(account, part, (uint64_t)(share * (double)account->left_ns[part]));
}

/*
 * Uneven work is one finding, since the late ranks of a step are mostly those of the heavy group.
 * `second` is the smaller pattern, or NULL.
 */
static int add_uneven_work(struct account *account, const struct pattern *first,
			   const struct pattern *second)
{
	uint64_t lost_ns = (uint64_t)(first->lost_ns + (second ? second->lost_ns : 0));
	if (account_percent(account, lost_ns) < FINDING_LEAST_PERCENT)
		return STATUS_OK;
	struct finding *finding = add_finding(account, first);
	if (!finding)
		return report_no_memory();
	/* No rank loses time of its own: the work would only move to others. */
	finding->lost_ns = account_take_delay(account, PART_COMPUTE, 0, lost_ns);
	if (second) {
		add_words(finding, second);
		text_append_format(&finding->evidence,
				   " The first costs %.0f%%, the second %.0f%%.",
				   account_percent(account, (uint64_t)first->lost_ns),
				   account_percent(account, (uint64_t)second->lost_ns));
	}
	const struct pattern *rotating = first->kind == PATTERN_ROTATING ? first : second;
	uint64_t passed_on_ns = 0;
	if (rotating && account->is_pipeline)
		passed_on_ns = take_passed_on(account, rotating, lost_ns);
	if (account_percent(account, passed_on_ns) >= FAULT_LEAST_PERCENT)
		text_append_format(&finding->evidence,
				   " An estimated %.0f%% comes from stages passing delays on.",
				   account_percent(account, passed_on_ns));
	finding->lost_ns += passed_on_ns;
	account->straggling_ns += finding->lost_ns;
	return STATUS_OK;
}

/* A job has at most one group and one rotating pattern. The largest loss comes first. */
static int add_patterns(struct account *account, const struct stragglers *found)
{
	const struct pattern *uneven[2] = {NULL, NULL};
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < found->pattern_count; i++) {
		const struct pattern *pattern = &found->patterns[i];
		if (pattern->kind == PATTERN_RANK)
			status = add_slow_ranks(account, found, pattern);
		else if (!uneven[1])
			uneven[uneven[0] != NULL] = pattern;
	}
	if (status == STATUS_OK && uneven[0])
		status = add_uneven_work(account, uneven[0], uneven[1]);
	return status;
}

static void add_caveats(struct account *account, const struct stragglers *found)
{
	struct caveat_list *caveats = &account->explanation->caveats;
	const struct partial_job *partial = found->partial_jobs;
	account->lacks_ranks = found->partial_job_count > 0;
	if (account->lacks_ranks)
		caveat_list_add(caveats, "some_ranks",
				"This covers only %zu of %s%s, so the cause may lie with the rest.",
				partial->seen_ranks, partial->is_exact ? "" : "at least ",
				units_counted(partial->ranks, "rank").text);
	size_t withheld = 0;
	for (size_t i = 0; i < found->suspect_count; i++)
		withheld += found->suspects[i].verdict.withheld != NULL;
	if (withheld)
		caveat_list_add(caveats, "verdict_withheld",
				"The data of %s that may be slow is late, dropped or paused: "
				"see 'kprofctl stragglers'.",
				units_counted(withheld, "rank").text);
}

int find_stragglers(struct account *account)
{
	if (!account_has_ranks(account))
		return STATUS_OK;
	struct stragglers found;
	struct straggler_options options = {.threshold = STRAGGLERS_DEFAULT_THRESHOLD};
	int status = stragglers_find(account->session, &account->filters, options, &found);
	if (status == STATUS_OK)
		status = add_patterns(account, &found);
	if (status == STATUS_OK)
		add_caveats(account, &found);
	stragglers_release(&found);
	return status;
}
