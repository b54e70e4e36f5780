/* Makes a finding of a job that has stopped making progress. Its cost is the time since then. */
#include <stdlib.h>
#include <sys/param.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/explain/account.h"
#include "tools/kprofctl/analysis/hang/hang_text.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* With no rank behind, a shorter silence is taken for a pause. */
#define QUIET_LEAST_NS (5 * MINUTE_NS)

static uint64_t time_of(const struct account *account, enum filter_key key, uint64_t absent_ns)
{
	const char *value = filter_list_value(&account->shown_filters, key);
	return value ? strtoull(value, NULL, 10) : absent_ns;
}

/*
 * A job that was killed has no GPU time after its last record, though it held its GPUs until its
 * end. That part of the silence is added to the GPU time, and the rest is taken out of it.
 */
static uint64_t take_silence(struct account *account, const struct hang_run *run)
{
	const struct gpu_time *time = &account->job->time;
	uint64_t gpus = MIN(run->seen_ranks, time->gpus ?: UINT64_MAX);
	uint64_t from_ns = MAX(run->quiet_since_ns, time_of(account, FILTER_SINCE, 0));
	uint64_t until_ns =
		MAX(from_ns, MIN(run->until_ns, time_of(account, FILTER_UNTIL, UINT64_MAX)));
	uint64_t counted_until_ns = MIN(until_ns, MAX(from_ns, time->to_ns));
	uint64_t added_ns = gpus * (until_ns - counted_until_ns);
	uint64_t wanted_ns = gpus * (counted_until_ns - from_ns);
	account->explanation->gpu_ns = stats_sum(account->explanation->gpu_ns, added_ns);
	uint64_t taken_ns = account_take(account, PART_STOPPED, wanted_ns);
	taken_ns += account_take_delay(account, PART_STOPPED, 0, wanted_ns - taken_ns);
	/* The ranks' last records may come a little before the last call. */
	return added_ns + taken_ns + account_take(account, PART_STOPPED, UINT64_MAX);
}

static int add_hang(struct account *account, const struct hang *hang)
{
	const struct hang_run *run = hang->run;
	struct finding *finding = account_add(account, "hang", take_silence(account, run), "hang");
	if (!finding)
		return report_no_memory();
	finding->urgent = run->running;
	finding->time = cell_number(run->quiet_since_ns);
	for (size_t i = 0; run->suspect_count == 1 && i < run->count; i++)
		if (run->processes[i].role == HANG_SUSPECT)
			finding->rank = CELL_OF(run->processes[i].status->source, rank);
	text_append(&finding->title, run->running ? "The job has stopped making progress"
						  : "The job hung before it ended");
	hang_describe(&finding->evidence, hang);
	text_append(&finding->advice, hang_advice(hang));
	/* To the other analyses, ranks that wait in the silence would look like ranks with slow
	 * hosts. */
	return filter_list_add(&account->filters, FILTER_UNTIL,
			       units_rfc3339(run->quiet_since_ns).text, 0);
}

int find_hang(struct account *account)
{
	if (!account->job->has_communicators)
		return STATUS_OK;
	struct hangs hangs;
	uint64_t after_ns = account->is_one_of_many ? HANG_LISTED_AFTER_NS : HANG_NAMED_AFTER_NS;
	int status = hangs_find(account->session, &account->shown_filters, after_ns, &hangs);
	const struct hang *worst = status == STATUS_OK && hangs.count ? hangs.items : NULL;
	if (worst && (worst->state == HANG_HUNG ||
		      (worst->state == HANG_QUIET && hang_quiet_ns(worst->run) >= QUIET_LEAST_NS)))
		status = add_hang(account, worst);
	hangs_release(&hangs);
	return status;
}
