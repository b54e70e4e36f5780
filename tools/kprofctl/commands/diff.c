/* Implements `kprofctl diff`: fetches two runs, compares them, and applies --fail-above. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "tools/kprofctl/analysis/diff/diff_rows.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"

#define TERMINAL_ROWS 20
#define DEFAULT_THRESHOLD_PERCENT 5

/* --fail-above fails if more than this share of the base's time is in kernels that are gone. */
#define MAX_GONE_SHARE 0.5

enum {
	FLAG_BASE = SIDE_BASE,
	FLAG_NEW = SIDE_NEW,
	FLAG_FAIL_ABOVE,
	FLAG_THRESHOLD,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_BASE] = {"base", "FILTERS", "the earlier run: job=4790, or since=2d,until=1d"},
	[FLAG_NEW] = {"new", "FILTERS", "the later run, selected in the same way"},
	[FLAG_FAIL_ABOVE] = {"fail-above", "P%",
			     "exit with 3 if the kernels in both runs are over P% slower"},
	[FLAG_THRESHOLD] = {"threshold", "P%",
			    "a smaller change counts as no change (default: 5%)"},
	[FLAG_LIMIT] = {"limit", "N",
			"at most N rows, or all (default: all, but 20 on a terminal)"},
};

struct plan {
	struct filter_list filters[SIDE_COUNT];
	/* This is NAN without --fail-above. */
	double gate_percent;
	double threshold_percent;
	uint64_t limit;
};

static int plan_side(const struct invocation *invocation, enum side side,
		     struct filter_list *filters)
{
	int status = STATUS_OK;
	for (size_t i = 0; status == STATUS_OK && i < invocation->use_count; i++)
		if (invocation->uses[i].flag == side)
			status = filter_list_parse(filters, side_names[side],
						   invocation->uses[i].value, invocation->now_ns);
	if (status != STATUS_OK)
		return status;
	if (filters->count == 0)
		return report_usage("diff needs --base and --new, "
				    "as in 'kprofctl diff --base job=4790 --new job=4812'");

	/* A shared filter of the same key would be an alternative, and so widen the side. */
	unsigned replaced = 0;
	for (int key = 0; key < FILTER_KEY_COUNT; key++) {
		enum filter_type type = filter_definitions[key].type;
		if (filter_list_value(filters, key) && type != FILTER_TYPE_LABEL &&
		    type != FILTER_TYPE_TIME)
			replaced |= FILTER_BIT(key);
	}
	return filter_list_copy(filters, &invocation->filters, replaced);
}

static int make_plan(const struct invocation *invocation, struct plan *plan)
{
	bool on_terminal = invocation->format == FORMAT_TABLE && isatty(STDOUT_FILENO);
	*plan = (struct plan){
		.gate_percent = NAN,
		.threshold_percent = DEFAULT_THRESHOLD_PERCENT,
		.limit = on_terminal ? TERMINAL_ROWS : UINT64_MAX,
	};
	int status = invocation_percent(invocation, FLAG_FAIL_ABOVE, &plan->gate_percent);
	if (status == STATUS_OK)
		status = invocation_percent(invocation, FLAG_THRESHOLD, &plan->threshold_percent);
	if (status == STATUS_OK)
		status = invocation_limit(invocation, FLAG_LIMIT, &plan->limit);
	for (int side = 0; status == STATUS_OK && side < SIDE_COUNT; side++)
		status = plan_side(invocation, side, &plan->filters[side]);
	return status;
}

static int fetch(const struct invocation *invocation, const struct plan *plan,
		 struct diff_sides *sides)
{
	static const struct grouping by_kernel = {.keys = {GROUP_KERNEL}, .count = 1};
	static const struct grouping by_gpu = {.keys = {GROUP_GPU}, .count = 1};
	struct session session;
	int status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;
	for (int side = 0; status == STATUS_OK && side < SIDE_COUNT; side++) {
		const struct filter_list *filters = &plan->filters[side];
		status = groups_fetch(&session, filters, &by_kernel, false, &sides->kernels[side]);
		if (status == STATUS_OK)
			status =
				groups_fetch(&session, filters, &by_gpu, false, &sides->gpus[side]);
	}
	return session_close(&session, status);
}

/* A gate that had little or nothing to look at must not let a deployment through. */
static int judge(double gate_percent, const struct comparison *comparison)
{
	double slowdown_percent = comparison->slowdown_percent;
	if (isnan(slowdown_percent))
		return report_failure("--fail-above cannot judge: "
				      "the sides share no kernel that took any time");
	/* The margin is for rounding, so that exactly 5% is not above 5%. */
	if (slowdown_percent > gate_percent + 1e-9) {
		report_note("kernels in both runs are %.2f%% slower, which is above %g%%",
			    slowdown_percent, gate_percent);
		return STATUS_GATE;
	}
	double gone = comparison->unshared_ns[SIDE_BASE] / comparison->total_ns[SIDE_BASE];
	if (gone > MAX_GONE_SHARE)
		return report_failure("--fail-above cannot judge: %.0f%% of the base's time is in "
				      "kernels that the new run lacks",
				      100 * gone);
	return STATUS_OK;
}

static int compare(const struct plan *plan, const struct diff_sides *sides, enum format format)
{
	struct pairs pairs;
	struct comparison comparison = {0};
	int rc = pairs_find(sides->kernels, &pairs);
	if (rc == 0)
		rc = comparison_make(&pairs, plan->threshold_percent, &comparison);
	int status = rc < 0 ? report_failure("cannot compare the sides: %s", strerror(-rc))
			    : diff_rows_write(&comparison, sides, format, plan->limit);
	for (int side = 0; side < SIDE_COUNT; side++)
		if (sides->kernels[side].count == 0)
			report_note("nothing matches --%s; 'kprofctl status' shows what is stored",
				    side_names[side]);
	if (!isnan(plan->gate_percent) && (status == STATUS_OK || status == STATUS_READER_LEFT)) {
		int verdict = judge(plan->gate_percent, &comparison);
		status = verdict == STATUS_OK ? status : verdict;
	}
	comparison_release(&comparison);
	pairs_release(&pairs);
	return status;
}

static int run(const struct invocation *invocation)
{
	struct plan plan;
	struct diff_sides sides = {0};
	int status = make_plan(invocation, &plan);
	if (status == STATUS_OK)
		status = fetch(invocation, &plan, &sides);
	if (status == STATUS_OK)
		status = compare(&plan, &sides, invocation->format);
	for (int side = 0; side < SIDE_COUNT; side++) {
		groups_release(&sides.kernels[side]);
		groups_release(&sides.gpus[side]);
		filter_list_release(&plan.filters[side]);
	}
	return status;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "what got slower from one run to another",
	.description =
		"Ranks kernels by how much of the change they explain. AVG is the ratio of their\n"
		"average calls, and CALLS that of their number. The runs may differ in length:\n"
		"CHANGE and CALLS are scaled to the base's length. Filters apply to both sides.\n",
	.examples = "  kprofctl diff --base job=4790 --new job=4812\n"
		    "  kprofctl diff --job 4812 --base since=2d,until=1d --new since=1h\n"
		    "  kprofctl diff --base label=build=41 --new label=build=42 --fail-above 5%\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
