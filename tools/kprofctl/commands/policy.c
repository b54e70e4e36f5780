/* Implements `kprofctl policy`, which shows and changes the rules on which jobs are traced. */
#include <pwd.h>

#include "proto/policy/edit.h"
#include "proto/util/array.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/sockets.h"
#include "tools/kprofctl/client/answer.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/rollout/policy_files.h"

enum {
	FLAG_TRACE,
	FLAG_REMOVE,
	FLAG_ALL
};

static const struct flag flags[] = {
	[FLAG_TRACE] = {"trace", "on|off|P%", "trace all, none or a share of the chosen jobs"},
	[FLAG_REMOVE] = {"remove", NULL, "remove the rule that has exactly these filters"},
	[FLAG_ALL] = {"all", NULL, "with --remove: every rule"},
};

static const struct output_column columns[] = {
	{"origin", "ORIGIN", .type = CELL_TEXT},
	{NULL, "FOR", CELL_TEXT, .readable_width = 40},
	{"trace", "TRACE", .type = CELL_TEXT},
	{"percent", .type = CELL_PERCENT},
	{"user", .type = CELL_TEXT},
	{"uid", .type = CELL_NUMBER},
	{"job", .type = CELL_TEXT},
	{"labels", .type = CELL_LABELS},
	{"overridden", "OVERRIDDEN", CELL_BOOLEAN, .only_if_varied = true},
	{"set_at", "SET", CELL_INSTANT, .dispensable = 1},
	{"set_by", "BY UID", CELL_NUMBER, .dispensable = 2},
};

static const struct output_column effect_columns[] = {
	{"paused", .type = CELL_COUNT},
	{"allowed", .type = CELL_COUNT},
	{"unanswered", .type = CELL_COUNT},
	{"still_untraced", .type = CELL_COUNT},
};

/* Returns how many of the rules are overridden. */
static size_t write_rules(struct output *output, const char *origin, Kprof__Rule *const *rules,
			  size_t count)
{
	size_t overridden_count = 0;
	for (size_t i = 0; i < count; i++) {
		const Kprof__Rule *rule = rules[i];
		const struct passwd *user = rule->has_uid ? getpwuid(rule->uid) : NULL;
		struct buffer whom = {0};
		struct buffer trace = {0};
		policy_format_conditions(&whom, rule);
		if (user)
			text_append_format(&whom, " (%s)", user->pw_name);
		policy_format_share(&trace, rule->share);
		bool overridden = policy_is_overridden(rules, count, i);
		const struct cell cells[ARRAY_LENGTH(columns)] = {
			cell_text(origin),
			cell_text(text_finish(&whom)),
			cell_text(text_finish(&trace)),
			cell_real(100.0 * rule->share / POLICY_FULL_SHARE),
			cell_text(user ? user->pw_name : NULL),
			CELL_OF(rule, uid),
			cell_text(rule->job),
			cell_list(rule->labels, rule->n_labels),
			cell_number(overridden),
			rule->set_ns ? cell_number(rule->set_ns) : (struct cell){0},
			rule->set_ns ? cell_number(rule->set_by) : (struct cell){0},
		};
		output_row(output, cells);
		overridden_count += overridden;
		buffer_release(&whom);
		buffer_release(&trace);
	}
	return overridden_count;
}

static void write_policy(struct output *output, const Kprof__Policy *policy, bool of_fleet)
{
	size_t overridden = write_rules(output, "node", policy->rules, policy->n_rules);
	overridden += write_rules(output, "fleet", policy->fleet_rules, policy->n_fleet_rules);
	if (output->rows == 0)
		output_remark(output, of_fleet ? "The fleet has no rule, so each node's own decide."
					       : "There is no rule, so every job is traced.");
	if (overridden)
		output_remark(output,
			      "Overridden by a newer 'off', for as long as that stands: %s.",
			      units_counted(overridden, "rule").text);
	if (policy->n_fleet_rules)
		output_remark(
			output,
			"A job is traced only if its node's rules and the fleet's both allow it.");
}

static void write_effect(struct output *output, const Kprof__PolicyReport *report)
{
	const struct cell cells[ARRAY_LENGTH(effect_columns)] = {
		cell_number(report->paused), cell_number(report->allowed),
		cell_number(report->unanswered), cell_number(report->still_untraced)};
	output_object(output, "summary", effect_columns, cells, ARRAY_LENGTH(cells));
	output_remark(output, "Running sources: %s paused, %s allowed again.",
		      units_count(report->paused).text, units_count(report->allowed).text);
	if (report->still_untraced)
		output_remark(output, "Started untraced, and traced only if started again: %s.",
			      units_counted(report->still_untraced, "source").text);
}

static int show_answer(const struct invocation *invocation, const struct answer *answer, bool edits,
		       bool of_fleet)
{
	const Kprof__PolicyReport *report = NULL;
	for (size_t i = 0; i < answer->count && !report; i++)
		report = answer->replies[i]->policy;
	if (!report)
		return report_failure("the daemon did not send its policy");

	struct output output;
	output_start(&output, invocation->format, stdout, columns, ARRAY_LENGTH(columns));
	write_policy(&output, report->policy, of_fleet);
	if (edits && of_fleet)
		output_remark(&output, "Each node follows within its sending interval; "
				       "'kprofctl fleet nodes' shows which have.");
	else if (edits)
		write_effect(&output, report);
	int status = output_finish_briefly(&output, answer->coverage);
	output_release(&output);
	if (report->old_nodes)
		report_note(
			"the fleet's policy is ignored by %s with no version, as of release 0.1.0; "
			"'kprofctl fleet nodes' lists them",
			units_counted(report->old_nodes, "node").text);
	if (report->unanswered)
		status = report_failure("the rules are set, but %s did not answer in time; "
					"check whether the program is stopped or stuck",
					units_counted(report->unanswered, "source").text);
	return report->error ? report_failure("%s", report->error) : status;
}

static int ask_daemon(const struct invocation *invocation, Kprof__PolicyRequest *wanted,
		      bool of_fleet)
{
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_POLICY;
	request.policy = wanted;
	struct answer answer;
	int status =
		answer_ask(invocation, of_fleet ? SESSION_FLEET : SESSION_LIVE, &request, &answer);
	if (status == STATUS_OK)
		status = show_answer(invocation, &answer, policy_request_edits(wanted), of_fleet);
	answer_release(&answer);
	return status;
}

static int ask_files(const struct invocation *invocation, Kprof__PolicyRequest *wanted,
		     const char *dir)
{
	Kprof__Policy *policy;
	int status = policy_files_ask(dir, wanted, &invocation->filters, &policy);
	if (status == STATUS_OK) {
		struct output output;
		output_start(&output, invocation->format, stdout, columns, ARRAY_LENGTH(columns));
		write_policy(&output, policy, false);
		status = output_finish_briefly(&output, &(Kprof__Coverage)KPROF__COVERAGE__INIT);
		output_release(&output);
		report_note("no daemon answers in %s; %s", dir,
			    policy_request_edits(wanted)
				    ? "excluded programs pause within two seconds, but those "
				      "with the library of 0.1.0 only once it is back"
				    : "these are the rules that programs read");
	}
	kprof__policy__free_unpacked(policy, NULL);
	return status;
}

static int read_request(const struct invocation *invocation, Kprof__PolicyRequest *wanted)
{
	const char *trace = invocation_flag(invocation, FLAG_TRACE);
	wanted->has_share = trace != NULL;
	wanted->has_remove = wanted->remove = invocation_flag(invocation, FLAG_REMOVE) != NULL;
	wanted->has_all = wanted->all = invocation_flag(invocation, FLAG_ALL) != NULL;
	if (trace && policy_parse_share(trace, &wanted->share) < 0)
		return report_usage("--trace: '%s' is not on, off, or a share from 0%% to 100%% "
				    "such as 10%% or 0.25%%",
				    trace);
	if (trace && wanted->remove)
		return report_usage("policy takes either --trace or --remove, not both");
	if (!policy_request_edits(wanted) && (invocation->filters.count || wanted->all))
		return report_usage("say what to do with these jobs: --trace on|off|P%%, or "
				    "--remove; with no flag the rules are shown");
	return STATUS_OK;
}

static int run(const struct invocation *invocation)
{
	Kprof__PolicyRequest wanted = KPROF__POLICY_REQUEST__INIT;
	int status = read_request(invocation, &wanted);
	if (status != STATUS_OK)
		return status;
	bool of_fleet = invocation->clickhouse || invocation->common[COMMON_FLEET];
	const char *dir = invocation->dir ? invocation->dir : sockets_dir();
	if (of_fleet || invocation->db || policy_files_daemon_answers(dir))
		return ask_daemon(invocation, &wanted, of_fleet);
	return ask_files(invocation, &wanted, dir);
}

const struct command policy_command = {
	.name = "policy",
	.summary = "choose which jobs are traced, now and later",
	.description =
		"Shows the rules. With --trace, an administrator sets the rule for everybody, or\n"
		"for a --user, --job, --namespace or --label. Running jobs that it excludes are\n"
		"paused, and new ones never load CUPTI, even while the daemon is down.\n"
		"The most specific rule decides, but an off overrides all older rules.\n"
		"A share picks whole jobs, and the same ones on every node.\n"
		"The rules of --fleet are for all nodes, and only narrow what a node's own allow.\n",
	.examples = "  kprofctl policy\n"
		    "  kprofctl policy --trace off\n"
		    "  kprofctl policy --trace 10% --label SLURM_JOB_PARTITION=debug\n"
		    "  kprofctl policy --remove --all\n",
	.takes_format = true,
	.needs_daemon = true,
	.takes_clickhouse = true,
	.filters = FILTERS_OF_SOURCES,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
