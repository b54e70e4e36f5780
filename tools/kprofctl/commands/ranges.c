/* Implements `kprofctl ranges`, which is a query over host ranges, grouped by name. */
#include "proto/util/array.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/question.h"

static const struct flag flags[] = {
	[QUESTION_BY] = {"by", "KEY,...",
			 "also split by job, rank, host, pid, user, namespace, minute or hour"},
	[QUESTION_SORT] =
		{"sort", "COLUMN",
		 "self (the default), total, count, avg, max, category, name or any other column"},
	[QUESTION_LIMIT] = QUESTION_LIMIT_FLAG,
	[QUESTION_EXACT] = QUESTION_EXACT_FLAG,
	[QUESTION_HISTOGRAM] = QUESTION_HISTOGRAM_FLAG,
};

static int run(const struct invocation *invocation)
{
	if (filter_list_value(&invocation->filters, FILTER_KIND))
		return report_usage(
			"ranges cannot take --kind; 'kprofctl query' shows other kinds");
	struct filter_list filters = {0};
	int status = filter_list_copy(&filters, &invocation->filters, 0);
	if (status == STATUS_OK)
		status = filter_list_add(&filters, FILTER_KIND, "range", 0);
	if (status == STATUS_OK)
		status = question_ask(invocation, &filters,
				      (struct grouping){.keys = {GROUP_KERNEL}, .count = 1});
	filter_list_release(&filters);
	return status;
}

const struct command ranges_command = {
	.name = "ranges",
	.summary = "statistics of host ranges, by category and name",
	.description =
		"Shows the ranges of NVTX, the C API and imported traces. SELF is the time that\n"
		"is in no range inside it. %CAT and %ALL are its share of the self time of its\n"
		"category and of all matching rows. --kernel selects ranges by name.\n",
	.examples = "  kprofctl ranges --job 4812\n"
		    "  kprofctl ranges --kernel forward --by rank\n"
		    "  kprofctl ranges --span 0 --sort metric_totals.PAPI_TOT_CYC\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
