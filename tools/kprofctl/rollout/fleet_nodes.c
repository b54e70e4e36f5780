/* Prints a row for each node of the fleet, and sums up how far a rollout has come. */
#include "tools/kprofctl/rollout/fleet_nodes.h"

#include <string.h>

#include "proto/util/array.h"
#include "tools/kprofctl/client/answer.h"
#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* A table cuts long texts, so this many errors are also given in full. */
#define ERRORS_IN_FULL 5

static const struct output_column columns[] = {
	{"node", "NODE", .type = CELL_TEXT},
	{"version", "VERSION", CELL_TEXT, .even_if_empty = true},
	{"state", "STATE", .type = CELL_TEXT},
	{"policy", "POLICY", CELL_TEXT, .even_if_empty = true},
	{"fleet_policy", "FLEET POLICY", .type = CELL_TEXT},
	{"lag_ns", "LAG", .type = CELL_DURATION},
	{"interval_ns", "INTERVAL", CELL_DURATION, .dispensable = 4},
	{"seen", "SEEN", CELL_INSTANT, .dispensable = 3},
	{"error", "ERROR", CELL_TEXT, .dispensable = 1},
	{"last_error", .type = CELL_TEXT},
	{"last_error_time", "LAST FAILED", CELL_INSTANT, .dispensable = 2},
};

struct tally {
	size_t current;
	size_t following;
	size_t ahead;
	size_t ignoring;
	size_t unknown;
	size_t failing;
	const Kprof__FleetNode *first_failing[ERRORS_IN_FULL];
};

static bool is(const char *text, const char *word)
{
	return text && strcmp(text, word) == 0;
}

static void write_node(struct output *output, const Kprof__FleetNode *node, struct tally *tally)
{
	const struct cell cells[ARRAY_LENGTH(columns)] = {
		cell_text(node->name),          cell_text(node->version),
		cell_text(node->state),         cell_text(node->policy),
		cell_text(node->fleet_policy),  CELL_OF(node, lag_ns),
		cell_number(node->interval_ns), cell_number(node->seen_ns),
		cell_text(node->error),         cell_text(node->last_error),
		CELL_OF(node, last_error_ns),
	};
	output_row(output, cells);
	tally->current += is(node->state, "current");
	tally->following += is(node->fleet_policy, "current");
	tally->ahead += is(node->fleet_policy, "ahead");
	tally->ignoring += is(node->fleet_policy, "ignored");
	tally->unknown += !node->fleet_policy;
	if (node->error && tally->failing++ < ERRORS_IN_FULL)
		tally->first_failing[tally->failing - 1] = node;
}

static void sum_up(struct output *output, const struct tally *tally)
{
	for (size_t i = 0; i < tally->failing && i < ERRORS_IN_FULL; i++)
		output_remark(output, "%s: %s.", tally->first_failing[i]->name,
			      tally->first_failing[i]->error);
	if (tally->unknown) {
		output_remark(output,
			      "Total: %s, %s current. For their versions, policies and "
			      "errors, run 'kprofctl fleet init'.",
			      units_counted(output->rows, "node").text,
			      units_count(tally->current).text);
		return;
	}
	output_remark(output,
		      "Total: %s, %s current, %s with the fleet's policy, %s with an error.",
		      units_counted(output->rows, "node").text, units_count(tally->current).text,
		      units_count(tally->following).text, units_count(tally->failing).text);
	if (tally->ignoring)
		output_remark(
			output,
			"No version, so probably 0.1.0, which ignores the fleet's policy: %s.",
			units_counted(tally->ignoring, "node").text);
	if (tally->ahead)
		output_remark(output,
			      "Ahead, with rules that this server lacks: %s. If it has lost them, "
			      "set them again or use 'kprofctl policy --remove --all'.",
			      units_counted(tally->ahead, "node").text);
}

static int show(enum format format, const struct answer *answer)
{
	struct output output;
	struct tally tally = {0};
	output_start(&output, format, stdout, columns, ARRAY_LENGTH(columns));
	for (size_t i = 0; i < answer->count; i++)
		for (size_t j = 0; j < answer->replies[i]->n_nodes; j++)
			write_node(&output, answer->replies[i]->nodes[j], &tally);
	sum_up(&output, &tally);
	int status = output_finish_briefly(&output, answer->coverage);
	output_release(&output);
	return status;
}

int fleet_nodes_show(const struct invocation *invocation)
{
	Kprof__NodesRequest nodes = KPROF__NODES_REQUEST__INIT;
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_NODES;
	request.nodes = &nodes;
	struct answer answer;
	int status = answer_ask(invocation, SESSION_FLEET, &request, &answer);
	if (status == STATUS_OK)
		status = show(invocation->format, &answer);
	answer_release(&answer);
	return status;
}
