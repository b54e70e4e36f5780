/* Implements `kprofctl query`, which shows grouped statistics through views/question.h. */
#include "proto/model/group_keys.h"
#include "proto/util/array.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/views/question.h"

static const struct flag flags[] = {
	[QUESTION_BY] = {"by", "KEY,...", group_key_choices.text},
	[QUESTION_SORT] =
		{"sort", "COLUMN",
		 "total (the default), count, min, avg, max, stddev, p50, p90, p99, name or "
		 "any other column"},
	[QUESTION_LIMIT] = QUESTION_LIMIT_FLAG,
	[QUESTION_EXACT] = QUESTION_EXACT_FLAG,
	[QUESTION_HISTOGRAM] = QUESTION_HISTOGRAM_FLAG,
};

static int run(const struct invocation *invocation)
{
	return question_ask(invocation, &invocation->filters, (struct grouping){0});
}

const struct command query_command = {
	.name = "query",
	.summary = "statistics per kernel, or per shape, GPU, job, rank, minute...",
	.description =
		"Shows how often kernels ran and how long they took. % is the share of the\n"
		"time of all matching rows, those beyond --limit included. --by range tells\n"
		"which host range launched them; --by minute also draws a sparkline.\n",
	.examples = "  kprofctl query --kernel gemm --since 1h\n"
		    "  kprofctl query --kernel gemm --by shape\n"
		    "  kprofctl query --kernel flash_fwd --histogram\n"
		    "  kprofctl query --job 4812 --by rank,class --sort rank\n"
		    "  kprofctl query --fleet --kernel gemm --by host --since 1h\n"
		    "  kprofctl query --kind memcpy --format json\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
