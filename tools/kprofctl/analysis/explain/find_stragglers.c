/* Makes a finding of each way in which some ranks hold up the others. Its cost is their waiting. */
#include <stdio.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/explain/account.h"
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

static int add_pattern(struct account *account, const struct stragglers *found,
		       const struct pattern *pattern)
{
	bool of_rank = pattern->kind == PATTERN_RANK;
	uint64_t lost_ns = (uint64_t)pattern->lost_ns;
	double least_percent = FINDING_LEAST_PERCENT;
	if (of_rank)
		least_percent = pattern->since_ns && !pattern->until_ns ? 0 : FAULT_LEAST_PERCENT;
	if (account_percent(account, lost_ns) < least_percent)
		return STATUS_OK;
	struct finding *finding = account_add(account, "straggler", 0, "stragglers");
	if (!finding)
		return report_no_memory();
	if (of_rank && pattern->rank_count == 1)
		finding->rank = cell_number(pattern->ranks[0]);
	if (pattern->since_ns)
		finding->time = cell_number(pattern->since_ns);
	write_title(&finding->title, pattern);
	/* The pattern's own sentence on the cost would repeat the title's. */
	text_append_format(&finding->evidence, "%.*s", (int)pattern->cost_offset - 1,
			   pattern->evidence);
	text_append(&finding->advice, pattern->advice);

	int status = STATUS_OK;
	enum time_part own_part = PART_COMPUTE;
	if (of_rank && has_slow_host(found, pattern->ranks[0]))
		status = add_cause_of_host(account, pattern->ranks[0], finding, &own_part);
	/* With uneven work no rank loses time of its own: the work would only move to others. */
	finding->lost_ns =
		account_take_delay(account, own_part, of_rank ? pattern->rank_count : 0, lost_ns);
	return status;
}

static void add_caveats(struct account *account, const struct stragglers *found)
{
	struct caveat_list *caveats = &account->explanation->caveats;
	const struct partial_job *partial = found->partial_jobs;
	if (found->partial_job_count)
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
	/* On a node, a single rank may be one of many, which is worth a warning. */
	if (account->job->ranks < (account->session->fleet ? 2U : 1U) || !account->job->time.gpus)
		return STATUS_OK;
	struct stragglers found;
	struct straggler_options options = {.threshold = STRAGGLERS_DEFAULT_THRESHOLD};
	int status = stragglers_find(account->session, &account->filters, options, &found);
	for (size_t i = 0; status == STATUS_OK && i < found.pattern_count; i++)
		status = add_pattern(account, &found, &found.patterns[i]);
	if (status == STATUS_OK)
		add_caveats(account, &found);
	stragglers_release(&found);
	return status;
}
