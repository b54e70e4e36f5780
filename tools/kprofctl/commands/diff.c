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
#include "tools/kprofctl/output/units.h"

#define TERMINAL_ROWS 20
#define DEFAULT_THRESHOLD_PERCENT 5

/* --fail-above fails if more than this share of the base's time is in kernels that are gone. */
#define MAX_GONE_SHARE 0.5

enum {
	FLAG_BASE = SIDE_BASE,
	FLAG_NEW = SIDE_NEW,
	FLAG_BY,
	FLAG_FAIL_ABOVE,
	FLAG_GATE,
	FLAG_THRESHOLD,
	FLAG_LIMIT
};

static const struct flag flags[] = {
	[FLAG_BASE] = {"base", "FILTERS", "the earlier run: job=4790, or since=2d,until=1d"},
	[FLAG_NEW] = {"new", "FILTERS", "the later run, selected in the same way"},
	[FLAG_BY] =
		{"by", "KEY",
		 "what a row is: kernel (the default), class, range, range:outer, shape or user"},
	[FLAG_FAIL_ABOVE] = {"fail-above", "P%", "exit with 3 if the new run is over P% slower"},
	[FLAG_GATE] =
		{"gate", "WHAT",
		 "what --fail-above judges: kernels (those in both runs; the default) or step"},
	[FLAG_THRESHOLD] = {"threshold", "P%",
			    "a smaller change counts as no change (default: 5%)"},
	[FLAG_LIMIT] = {"limit", "N",
			"at most N rows, or all (default: all, but 20 on a terminal)"},
};

struct plan {
	struct filter_list filters[SIDE_COUNT];
	enum group_key by;
	bool gates_step;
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

static int plan_rows(const char *by, struct plan *plan)
{
	int key = by ? group_key_find(by) : GROUP_KERNEL;
	if (key != GROUP_KERNEL && key != GROUP_CLASS && key != GROUP_RANGE &&
	    key != GROUP_OUTER_RANGE && key != GROUP_SHAPE && key != GROUP_USER)
		return report_usage(
			"--by: diff takes kernel, class, range, range:outer, shape or user, not '%s'",
			by);
	plan->by = key;
	return STATUS_OK;
}

static int plan_gate(const char *gate, struct plan *plan)
{
	if (!gate)
		return STATUS_OK;
	plan->gates_step = strcmp(gate, "step") == 0;
	if (!plan->gates_step && strcmp(gate, "kernels") != 0)
		return report_usage("--gate takes kernels or step, not '%s'", gate);
	for (int side = 0; plan->gates_step && side < SIDE_COUNT; side++)
		if (!diff_side_is_whole(&plan->filters[side]))
			return report_usage(
				"--gate step judges whole steps, "
				"so it takes no filter that selects some of their kernels");
	if (isnan(plan->gate_percent))
		report_note("--gate judges nothing without --fail-above");
	return STATUS_OK;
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
	if (status == STATUS_OK)
		status = plan_rows(invocation_flag(invocation, FLAG_BY), plan);
	if (status == STATUS_OK)
		status = plan_gate(invocation_flag(invocation, FLAG_GATE), plan);
	return status;
}

static int fetch(const struct invocation *invocation, const struct plan *plan,
		 struct diff_sides *sides)
{
	struct session session;
	int status = session_open(invocation, SESSION_READ, &session);
	if (status != STATUS_OK)
		return status;
	return session_close(&session, diff_sides_fetch(&session, plan->filters, plan->by, sides));
}

/* The margin is for rounding, so that exactly 5% is not above 5%. */
static bool is_above(double percent, double limit_percent)
{
	return percent > limit_percent + 1e-9;
}

/* A gate that had little or nothing to look at must not let a deployment through. */
static int judge_kernels(const struct plan *plan, const struct diff_result *result)
{
	const struct comparison *comparison = &result->comparison;
	double slowdown_percent = comparison->slowdown_percent;
	if (isnan(slowdown_percent))
		return report_failure("--fail-above cannot judge: "
				      "the sides share no kernel that took any time");
	if (is_above(slowdown_percent, plan->gate_percent)) {
		report_note("kernels in both runs are %.2f%% slower, which is above %g%%",
			    slowdown_percent, plan->gate_percent);
		if (result->causes.mix_matters && isfinite(result->causes.like_slowdown_percent))
			report_note(
				"the gate counts their changed mix; like calls take %s",
				units_percent_change(result->causes.like_slowdown_percent).text);
		return STATUS_GATE;
	}
	double gone = comparison_unshared_share(comparison, SIDE_BASE);
	if (gone > MAX_GONE_SHARE)
		return report_failure("--fail-above cannot judge: %.0f%% of the base's time is in "
				      "kernels that the new run lacks",
				      100 * gone);
	if (is_above(result->step_change_percent,
		     fmin(plan->gate_percent, plan->threshold_percent)))
		report_note("kernels pass, but steps are %.1f%% slower; --gate step judges those",
			    result->step_change_percent);
	return STATUS_OK;
}

static int judge_steps(const struct plan *plan, const struct diff_result *result)
{
	if (result->sides->steps_refused)
		return report_failure("--gate step cannot judge: this daemon is too old to find "
				      "steps; upgrade it, or use --gate kernels");
	for (int side = 0; side < SIDE_COUNT; side++)
		if (result->steps[side].duration_ns == 0)
			return report_failure("--gate step cannot judge: --%s has no steps; "
					      "see 'kprofctl steps', or use --gate kernels",
					      side_names[side]);
	if (!is_above(result->step_change_percent, plan->gate_percent))
		return STATUS_OK;
	report_note("steps are %.2f%% slower, which is above %g%%", result->step_change_percent,
		    plan->gate_percent);
	return STATUS_GATE;
}

static int compare(const struct plan *plan, const struct diff_sides *sides, enum format format)
{
	if (plan->by != GROUP_KERNEL && diff_sides_have_kind(sides, "range"))
		return report_usage("host ranges are compared by name: leave out --by, "
				    "or leave out --kind for the kernels that they launched");
	struct diff_result result;
	int rc = diff_result_make(sides, plan->by, plan->threshold_percent, &result);
	int status = rc < 0 ? report_failure("cannot compare the sides: %s", strerror(-rc))
			    : diff_rows_write(&result, format, plan->limit);
	for (int side = 0; side < SIDE_COUNT; side++)
		if (sides->kernels[side].count == 0)
			report_note("nothing matches --%s; 'kprofctl status' shows what is stored",
				    side_names[side]);
	if (!isnan(plan->gate_percent) && (status == STATUS_OK || status == STATUS_READER_LEFT)) {
		int verdict = plan->gates_step ? judge_steps(plan, &result)
					       : judge_kernels(plan, &result);
		status = verdict == STATUS_OK ? status : verdict;
	}
	diff_result_release(&result);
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
	diff_sides_release(&sides);
	for (int side = 0; side < SIDE_COUNT; side++)
		filter_list_release(&plan.filters[side]);
	return status;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "what got slower from one run to another",
	.description =
		"Says how the step changed, if both runs have one, and ranks kernels by how much\n"
		"of the change they explain. AVG is the ratio of their average calls, and CALLS\n"
		"that of their number. The runs may differ in length: the new run is scaled to\n"
		"the base's. Filters apply to both sides.\n",
	.examples = "  kprofctl diff --base job=4790 --new job=4812\n"
		    "  kprofctl diff --base job=4790 --new job=4812 --by class\n"
		    "  kprofctl diff --job 4812 --base since=2d,until=1d --new since=1h\n"
		    "  kprofctl diff --base label=build=41 --new label=build=42 --fail-above 5%\n",
	.takes_format = true,
	.takes_clickhouse = true,
	.filters = FILTERS_ALL,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
