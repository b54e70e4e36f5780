/* Implements `kprofctl stragglers`, which fetches the data for analysis/stragglers/. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/model/kinds.h"
#include "proto/util/array.h"
#include "tools/kprofctl/analysis/stragglers/suspect_rows.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/no_match.h"

#define TERMINAL_ROWS 20
#define DEFAULT_THRESHOLD_PERCENT 5

enum {
	FLAG_BY,
	FLAG_THRESHOLD,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_BY] = {"by", "KEY",
		     "rank (the default): the ranks of each job; gpu: each GPU, across jobs"},
	[FLAG_THRESHOLD] = {"threshold", "P%", "flag only a slowdown above this (default: 5%)"},
	[FLAG_LIMIT] = {"limit", "N",
			"at most N rows, or all (default: all, but 20 on a terminal)"},
};

static int read_flags(const struct invocation *invocation, struct straggler_analysis *analysis)
{
	const char *by = invocation_flag(invocation, FLAG_BY);
	bool on_terminal = invocation->format == FORMAT_TABLE && isatty(STDOUT_FILENO);
	*analysis = (struct straggler_analysis){.by_gpu = by && strcmp(by, "gpu") == 0,
						.threshold_percent = DEFAULT_THRESHOLD_PERCENT,
						.limit = on_terminal ? TERMINAL_ROWS : UINT64_MAX};
	if (by && !analysis->by_gpu && strcmp(by, "rank") != 0)
		return report_usage("--by: stragglers takes rank or gpu, not '%s'", by);
	for (size_t i = 0; i < invocation->filters.count; i++) {
		const Kprof__Filter *filter = invocation->filters.items[i];
		int kind = filter_find(filter->key) == FILTER_KIND ? kind_parse(filter->value)
								   : -EINVAL;
		if (kind >= 0 && !kind_is_in(kind, KINDS_GPU))
			return report_usage(
				"stragglers compares the work of GPUs: --kind takes %s; "
				"for host time, try 'kprofctl ranges --by rank'",
				kinds_list(KINDS_GPU, 0).text);
	}
	int status = invocation_percent(invocation, FLAG_THRESHOLD, &analysis->threshold_percent);
	return status == STATUS_OK ? invocation_limit(invocation, FLAG_LIMIT, &analysis->limit)
				   : status;
}

static int fetch(const struct invocation *invocation, struct straggler_analysis *analysis)
{
	struct session session;
	int status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;
	status = groups_fetch(&session, &invocation->filters, &suspects_grouping, false,
			      &analysis->groups);

	/* A GPU is idle only while nothing at all runs, whichever kernels are compared. */
	struct filter_list all_records = {0};
	if (status == STATUS_OK)
		status = filter_list_copy(&all_records, &invocation->filters,
					  FILTER_BIT(FILTER_KERNEL) | FILTER_BIT(FILTER_KIND) |
						  FILTER_BIT(FILTER_CLASS) |
						  FILTER_BIT(FILTER_RANGE));
	if (status == STATUS_OK && !analysis->by_gpu)
		status = busy_times_fetch(&session, &all_records, false, &analysis->times);
	filter_list_release(&all_records);
	return session_close(&session, status);
}

static int judge(struct straggler_analysis *analysis)
{
	double threshold = analysis->threshold_percent / 100;
	int rc = analysis->by_gpu
			 ? suspects_of_gpus(&analysis->groups, threshold, &analysis->suspects)
			 : suspects_of_ranks(&analysis->groups, &analysis->times, threshold,
					     &analysis->suspects);
	return rc < 0 ? report_no_memory() : STATUS_OK;
}

static int run(const struct invocation *invocation)
{
	struct straggler_analysis analysis;
	int status = read_flags(invocation, &analysis);
	if (status == STATUS_OK)
		status = fetch(invocation, &analysis);
	if (status == STATUS_OK)
		status = judge(&analysis);
	if (status == STATUS_OK) {
		status = suspect_rows_write(&analysis, invocation->format);
		if (analysis.groups.count == 0)
			no_match_hint(&invocation->filters);
	}
	free(analysis.suspects.items);
	busy_times_release(&analysis.times);
	groups_release(&analysis.groups);
	return status;
}

const struct command stragglers_command = {
	.name = "stragglers",
	.summary = "which rank or GPU holds the others up, and why",
	.description =
		"Compares the ranks of each job on the kernels that they share, worst first.\n"
		"KERNELS is high for a slow GPU, and GAPS for a slow host. Time in a collective\n"
		"is mostly waiting, so the slow rank is the one with the least WAIT.\n",
	.examples = "  kprofctl stragglers --job 4812 --since 10m\n"
		    "  kprofctl stragglers --fleet --job 4812 --since 10m\n"
		    "  kprofctl stragglers --by gpu --since 7d\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
