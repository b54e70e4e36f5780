/* Implements `kprofctl stragglers`, whose work is in analysis/stragglers/. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "proto/model/kinds.h"
#include "proto/util/array.h"
#include "tools/kprofctl/analysis/stragglers/suspect_rows.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/no_match.h"

#define TERMINAL_ROWS 20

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

static int read_flags(const struct invocation *invocation, struct straggler_options *options,
		      uint64_t *limit)
{
	const char *by = invocation_flag(invocation, FLAG_BY);
	bool on_terminal = invocation->format == FORMAT_TABLE && isatty(STDOUT_FILENO);
	options->by_gpu = by && strcmp(by, "gpu") == 0;
	*limit = on_terminal ? TERMINAL_ROWS : UINT64_MAX;
	if (by && !options->by_gpu && strcmp(by, "rank") != 0)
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
	double percent = 100 * STRAGGLERS_DEFAULT_THRESHOLD;
	int status = invocation_percent(invocation, FLAG_THRESHOLD, &percent);
	options->threshold = percent / 100;
	return status == STATUS_OK ? invocation_limit(invocation, FLAG_LIMIT, limit) : status;
}

static int run(const struct invocation *invocation)
{
	struct straggler_options options;
	uint64_t limit;
	struct session session;
	int status = read_flags(invocation, &options, &limit);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_ANALYSE, &session);
	if (status != STATUS_OK)
		return status;

	if (!options.by_gpu)
		status = stragglers_ask_ahead(&session, &invocation->filters);
	if (status != STATUS_OK)
		return session_close(&session, status);
	struct stragglers found;
	status = stragglers_find(&session, &invocation->filters, options, &found);
	status = session_close(&session, status);
	if (status == STATUS_OK) {
		status = suspect_rows_write(&found, limit, invocation->format);
		if (!found.has_kernels)
			no_match_hint(&invocation->filters, found.coverage);
	}
	stragglers_release(&found);
	return status;
}

const struct command stragglers_command = {
	.name = "stragglers",
	.summary = "which rank or GPU holds the others up, and why",
	.description =
		"Compares each rank with those that do the same work, step by step. It flags a\n"
		"rank that is slow in most steps, and says since when and at what cost. A group\n"
		"with more work, or a different slow rank each time, is told of but not flagged.\n"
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
