/*
 * Implements `kprofctl run`, which runs a program traced. Each run gets a random label, by which
 * the summary finds its processes. If tracing cannot be set up, the program runs without it.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tools/kprofctl/analysis/explain/top_finding.h"
#include "tools/kprofctl/analysis/jobs/job_list.h"
#include "tools/kprofctl/commands/commands.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/run/program.h"
#include "tools/kprofctl/run/summary.h"
#include "tools/kprofctl/run/variables.h"

enum {
	FLAG_JOB,
	FLAG_RANK,
	FLAG_LABEL
};

static const struct flag flags[] = {
	[FLAG_JOB] = {"job", "JOB", "the job to record it under (default: the scheduler's)"},
	[FLAG_RANK] = {"rank", "N", "its rank (default: the launcher's)"},
	[FLAG_LABEL] = {"label", "K=V", "a label to find it by; may be repeated"},
};

static uint64_t new_run_id(void)
{
	uint64_t id;
	if (getrandom(&id, sizeof(id), GRND_NONBLOCK) == sizeof(id))
		return id;
	return clock_wall_ns() ^ (uint64_t)getpid() << 40;
}

static int run_untraced(char *const *command)
{
	report_note("running %s without tracing", command[0]);
	return program_become(command);
}

static int run_traced(const struct invocation *invocation, const struct identity *identity,
		      const char *run_label)
{
	struct session session;
	if (session_open(invocation, SESSION_INGEST, &session) != STATUS_OK)
		return run_untraced(invocation->operands);
	if (variables_set(identity, session.dir) < 0) {
		session_close(&session, report_no_memory());
		return run_untraced(invocation->operands);
	}

	struct program_end end = program_run(invocation->operands);
	if (end.started && summary_print(&session, run_label))
		top_finding_print(&session, invocation, run_label);
	session_close(&session, STATUS_OK);
	return program_end_alike(end);
}

static int run(const struct invocation *invocation)
{
	struct identity identity = {
		.job = invocation_flag(invocation, FLAG_JOB),
		.rank = invocation_flag(invocation, FLAG_RANK),
		.labels = calloc(invocation->use_count + 1, sizeof(*identity.labels)),
	};
	if (!identity.labels)
		return run_untraced(invocation->operands);
	for (size_t i = 0; i < invocation->use_count; i++)
		if (invocation->uses[i].flag == FLAG_LABEL)
			identity.labels[identity.label_count++] = invocation->uses[i].value;
	char run_label[32];
	snprintf(run_label, sizeof(run_label), RUN_LABEL "=%016" PRIx64, new_run_id());
	identity.labels[identity.label_count++] = run_label;

	int status = variables_check(&identity);
	if (status == STATUS_OK)
		status = run_traced(invocation, &identity, run_label);
	free(identity.labels);
	return status;
}

const struct command run_command = {
	.name = "run",
	.summary = "run a program traced, and show its top kernels and finding",
	.description =
		"Runs an unchanged program with tracing on, and prints on stderr its top kernels\n"
		"and the top finding of 'kprofctl explain'. Streams, signals and the exit status\n"
		"pass through. If kprof cannot record, it says why and the program still runs.\n",
	.examples = "  kprofctl run -- python train.py\n"
		    "  kprofctl run --db before.db --job baseline --label batch=64 -- ./bench\n",
	.operands = "PROGRAM [ARGUMENT...]",
	.wraps_program = true,
	.flags = flags,
	.flag_count = ARRAY_LENGTH(flags),
	.run = run,
};
