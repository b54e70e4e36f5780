#include <unistd.h>

#include "proto/array.h"
#include "tools/kprofctl/cli/report.h"
#include "tools/kprofctl/commands/list.h"
#include "tools/kprofctl/rows/group_rows.h"
#include "tools/kprofctl/rows/no_match.h"

#define TERMINAL_ROWS 30

enum {
	FLAG_BY,
	FLAG_SORT,
	FLAG_LIMIT,
	FLAG_EXACT
};

static const struct flag flags[] = {
	[FLAG_BY] =
		{"by", "KEY,...",
		 "kernel (the default), base, class, shape, stream, range, gpu, job, rank, host, "
		 "pid, minute or hour"},
	[FLAG_SORT] = {"sort", "COLUMN",
		       "total (the default), count, min, avg, max, stddev, p50, p90, p99, name or "
		       "any other column"},
	[FLAG_LIMIT] = {"limit", "N",
			"at most N rows, or all (default: all, but 30 on a terminal)"},
	[FLAG_EXACT] = {"exact", NULL,
			"exact percentiles, from the records; otherwise within 1.1%"},
};

struct query {
	struct grouping grouping;
	struct view view;
	enum field order;
	uint64_t limit;
};

static int plan(const struct invocation *invocation, struct query *query)
{
	for (size_t i = 0; i < invocation->use_count; i++) {
		const struct flag_use *use = &invocation->uses[i];
		int status = use->flag == FLAG_BY ? grouping_parse(&query->grouping, use->value)
						  : STATUS_OK;
		if (status != STATUS_OK)
			return status;
	}
	grouping_complete(&query->grouping);
	group_rows_view(&query->view, &query->grouping);
	int status = group_rows_find_order(&query->view, invocation_flag(invocation, FLAG_SORT),
					   &query->order);
	if (status != STATUS_OK)
		return status;
	/* What the rows are sorted by must not be the column that has no room. */
	view_add(&query->view, &(struct view_field){query->order, 0, SHOWN}, 1);

	/* Of a series in time the end matters as much as the start. */
	bool series = query->order == FIELD_MINUTE || query->order == FIELD_HOUR;
	bool watched = invocation->format == FORMAT_TABLE && isatty(STDOUT_FILENO);
	query->limit = watched && !series ? TERMINAL_ROWS : UINT64_MAX;
	return invocation_limit(invocation, FLAG_LIMIT, &query->limit);
}

static int show(const struct invocation *invocation, struct query *query, struct groups *groups)
{
	int status = group_rows_sort(groups, query->order);
	if (status != STATUS_OK)
		return status;
	view_start(&query->view, invocation->format, stdout);
	status = group_rows_write(&query->view, groups, query->limit);
	output_release(&query->view.output);
	if (groups->count == 0)
		no_match_hint(&invocation->filters);
	return status;
}

static int run(const struct invocation *invocation)
{
	struct query query = {0};
	struct session session;
	int status = plan(invocation, &query);
	if (status == STATUS_OK)
		status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;

	struct groups groups;
	status = groups_fetch(&session, &invocation->filters, &query.grouping,
			      invocation_flag(invocation, FLAG_EXACT) != NULL, &groups);
	status = session_close(&session, status);
	if (status == STATUS_OK)
		status = show(invocation, &query, &groups);
	groups_release(&groups);
	return status;
}

const struct command query_command = {
	.name = "query",
	.summary = "statistics per kernel, or per shape, GPU, job, rank, minute...",
	.description = "Shows how often kernels ran and how long they took. % is the share of the\n"
		       "time of all matching rows, those beyond --limit included.\n",
	.examples = "  kprofctl query --kernel gemm --since 1h\n"
		    "  kprofctl query --kernel gemm --by shape\n"
		    "  kprofctl query --job 4812 --by rank,class --sort rank\n"
		    "  kprofctl query --kind memcpy --format json\n",
	.takes_format = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
