/* Implements `kprofctl fleet`, which creates the ClickHouse tables, drops their old data or lists
 * the nodes. */
#include <string.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tools/kprofctl/cli/times.h"
#include "tools/kprofctl/client/answer.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/output.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/rollout/fleet_nodes.h"

enum {
	FLAG_KEEP_MINUTES,
	FLAG_KEEP_HOURS
};

static const struct flag flags[] = {
	[FLAG_KEEP_MINUTES] = {"keep-minutes", "DURATION",
			       "init: keep minutes this long (default: as it is set, or 14d)"},
	[FLAG_KEEP_HOURS] = {"keep-hours", "DURATION",
			     "init: keep hours this long (default: as it is set, or 400d)"},
};

static const struct output_column columns[] = {
	{"keep_minutes_ns", .type = CELL_DURATION},
	{"keep_hours_ns", .type = CELL_DURATION},
	{"dropped_partitions", .type = CELL_COUNT},
};

static int show(const struct invocation *invocation, const struct answer *answer, bool init)
{
	const Kprof__Upkeep *upkeep = NULL;
	for (size_t i = 0; i < answer->count && !upkeep; i++)
		upkeep = answer->replies[i]->upkeep;
	if (!upkeep)
		return report_failure("the daemon did not say what it has done");

	struct output output;
	output_start(&output, invocation->format, stdout, columns, ARRAY_LENGTH(columns));
	if (invocation->format != FORMAT_TABLE)
		output_row(&output, (struct cell[]){cell_number(upkeep->keep_minutes_ns),
						    cell_number(upkeep->keep_hours_ns),
						    cell_number(upkeep->dropped_partitions)});
	if (init)
		output_remark(&output, "The fleet's tables are ready.");
	else
		output_remark(&output, "Dropped %s.",
			      units_counted(upkeep->dropped_partitions, "old partition").text);
	if (upkeep->lacks_replicas)
		report_note(
			"questions about one job stay slow until 'fleet init' is given the URLs "
			"of all replicas at once");
	output_remark(&output, "Days kept: %.4g of minutes, and %.4g of hours.",
		      (double)upkeep->keep_minutes_ns / DAY_NS,
		      (double)upkeep->keep_hours_ns / DAY_NS);
	int status = output_finish_briefly(&output, answer->coverage);
	output_release(&output);
	return status;
}

static int read_keep(const struct invocation *invocation, size_t flag, protobuf_c_boolean *given,
		     uint64_t *keep_ns)
{
	const char *text = invocation_flag(invocation, flag);
	*given = text != NULL;
	if (text && (times_parse_duration(text, keep_ns) < 0 || *keep_ns == 0))
		return report_usage("--%s: '%s' is not a length of time such as 14d or 52w",
				    flags[flag].name, text);
	return STATUS_OK;
}

static int read_request(const struct invocation *invocation, Kprof__UpkeepRequest *upkeep)
{
	const char *action = invocation->operands[0];
	upkeep->init = strcmp(action, "init") == 0;
	if (invocation->operand_count > 1 ||
	    !(upkeep->init || strcmp(action, "expire") == 0 || strcmp(action, "nodes") == 0))
		return report_usage("fleet takes one of init, expire and nodes; "
				    "to ask the fleet, give another command --fleet");
	if (!upkeep->init && invocation->use_count)
		return report_usage("how long data is kept is set by 'kprofctl fleet init'");
	int status = read_keep(invocation, FLAG_KEEP_MINUTES, &upkeep->has_keep_minutes_ns,
			       &upkeep->keep_minutes_ns);
	if (status != STATUS_OK)
		return status;
	return read_keep(invocation, FLAG_KEEP_HOURS, &upkeep->has_keep_hours_ns,
			 &upkeep->keep_hours_ns);
}

static int run(const struct invocation *invocation)
{
	Kprof__UpkeepRequest upkeep = KPROF__UPKEEP_REQUEST__INIT;
	int status = read_request(invocation, &upkeep);
	if (status != STATUS_OK)
		return status;
	if (strcmp(invocation->operands[0], "nodes") == 0)
		return fleet_nodes_show(invocation);
	Kprof__Request request = KPROF__REQUEST__INIT;
	request.command_case = KPROF__REQUEST__COMMAND_UPKEEP;
	request.upkeep = &upkeep;

	struct answer answer;
	status = answer_ask(invocation, SESSION_FLEET, &request, &answer);
	if (status == STATUS_OK)
		status = show(invocation, &answer, upkeep.init);
	answer_release(&answer);
	return status;
}

const struct command fleet_command = {
	.name = "fleet",
	.summary = "set up the fleet's tables, drop old data, or list the nodes",
	.description =
		"init makes the tables and columns that each given server lacks, and sets how\n"
		"long they keep data. It is safe to repeat. expire drops what is older, as\n"
		"each daemon does hourly on the server that it sends to, if its user may.\n"
		"nodes lists each node's version, policy, lag and errors.\n",
	.examples = "  kprofctl fleet init --clickhouse $URL\n"
		    "  kprofctl fleet init --keep-minutes 30d\n"
		    "  kprofctl fleet expire --clickhouse $URL\n"
		    "  kprofctl fleet nodes\n",
	.operands = "init|expire|nodes",
	.takes_format = true,
	.needs_daemon = true,
	.takes_clickhouse = true,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
