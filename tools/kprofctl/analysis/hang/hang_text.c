/* Says who is behind and for how long. A checkpoint looks the same, so it does not say "broken". */
#include "tools/kprofctl/analysis/hang/hang_text.h"

#include "proto/model/collectives.h"
#include "proto/util/text_buffer.h"
#include "proto/wire/source_state.h"
#include "tools/kprofctl/output/units.h"

#define NAMED_PROCESSES 8
/* A process that ends this long before its run does not end with it. */
#define ENDED_FIRST_NS SECOND_NS
/* Records that end this long after a run's last call are work, and not the rest of its last step.
 */
#define STILL_WORKING_NS (10 * SECOND_NS)

const char *const hang_state_names[HANG_STATE_COUNT] = {
	[HANG_FINISHED] = "finished", [HANG_ENDED] = "ended", [HANG_UNKNOWN] = "unknown",
	[HANG_RUNNING] = "running",   [HANG_QUIET] = "quiet", [HANG_HUNG] = "hung",
};

static struct short_text local_time(uint64_t time_ns)
{
	return units_local(time_ns, "%Y-%m-%d %H:%M:%S", 0);
}

/* It ended without exiting cleanly, while others of its run went on. */
static bool died_first(const struct hang_run *run, const struct hang_process *process)
{
	const Kprof__SourceStatus *status = process->status;
	return source_state_of(status) == KPROF__SOURCE_STATE__SOURCE_INCOMPLETE &&
	       status->state_since_ns + ENDED_FIRST_NS < run->until_ns;
}

/* Processes are chosen by their role, or by this: they died first, but their counts clear them. */
#define DEAD_AND_NO_SUSPECT (-1)

static bool is_chosen(const struct hang_run *run, const struct hang_process *process, int choice)
{
	if (choice == DEAD_AND_NO_SUSPECT)
		return process->role < HANG_SUSPECT && died_first(run, process);
	return (int)process->role == choice;
}

static size_t count_chosen(const struct hang_run *run, int choice)
{
	size_t count = 0;
	for (size_t i = 0; i < run->count; i++)
		count += is_chosen(run, &run->processes[i], choice);
	return count;
}

/* Appends "rank 9 on n1 and rank 14 on n2". */
static void append_processes(struct buffer *out, const struct hang_run *run, int choice)
{
	size_t count = count_chosen(run, choice), named = 0;
	for (size_t i = 0; i < run->count && named < NAMED_PROCESSES; i++) {
		const Kprof__Source *source = run->processes[i].status->source;
		if (!is_chosen(run, &run->processes[i], choice))
			continue;
		if (named++)
			text_append(out, named == count ? " and " : ", ");
		text_append_format(out, source->has_rank ? "rank %u" : "pid %u",
				   source->has_rank ? source->rank : source->pid);
		if (source->host)
			text_append_format(out, " on %s", source->host);
	}
	if (named < count)
		text_append_format(out, " and %zu more", count - named);
}

static void describe_blame(struct buffer *out, const struct hang_run *run)
{
	size_t unsure = count_chosen(run, HANG_MAY_WAIT);
	if (run->suspect_count) {
		text_append(out,
			    run->running ? " The others wait for " : " The others waited for ");
		append_processes(out, run, HANG_SUSPECT);
		text_append(out, ".");
	}
	if (unsure) {
		text_append(out, " Behind, but perhaps only waiting: ");
		append_processes(out, run, HANG_MAY_WAIT);
		text_append(out, ".");
	}
	if (run->unheard_count) {
		text_append(out, " There are no current counts of ");
		append_processes(out, run, HANG_UNHEARD);
		text_append(out, ".");
	}
	if (run->behind_count && !run->suspect_count && !unsure)
		text_append(out,
			    " Each rank that is behind waits for another, so none is a suspect.");
	if (!run->behind_count)
		text_append_format(out, " No rank%s is behind.",
				   run->seen_ranks < run->ranks ? " that is seen" : "");
	/* A rank may die after it has issued a call, and before its GPU has done its part. */
	if (!run->suspect_count && count_chosen(run, DEAD_AND_NO_SUSPECT)) {
		text_append(out, " But ");
		append_processes(out, run, DEAD_AND_NO_SUSPECT);
		text_append(out, " died before the others.");
	}
}

static void describe_state(struct buffer *out, const struct hang *hang)
{
	const struct hang_run *run = hang->run;
	struct short_text quiet = units_duration(hang_quiet_ns(run));
	struct short_text since = local_time(run->quiet_since_ns);
	if (hang->state == HANG_FINISHED)
		text_append_format(out, " finished at %s.", local_time(run->until_ns).text);
	else if (hang->state == HANG_ENDED)
		text_append_format(out, " was killed or crashed at %s, %s after its last progress.",
				   local_time(run->until_ns).text, quiet.text);
	else if (hang->state == HANG_UNKNOWN && !run->unheard_count)
		text_append(out,
			    " cannot be judged: it makes no calls of NCCL, and its kernels are "
			    "not being traced.");
	else if (hang->state == HANG_UNKNOWN)
		text_append(out, " cannot be judged: its nodes have stopped reporting.");
	else if (hang->state == HANG_RUNNING)
		text_append_format(out, " is not known to hang: it last made progress at %s.",
				   since.text);
	else if (run->running)
		text_append_format(out, " has made no progress for %s, since %s.", quiet.text,
				   since.text);
	else
		text_append_format(out, " made no progress for %s, from %s until it ended.",
				   quiet.text, since.text);
}

void hang_describe(struct buffer *out, const struct hang *hang)
{
	const struct hang_run *run = hang->run;
	if (run->job.name) {
		text_append(out, "Job ");
		job_format(out, run->job);
	} else {
		text_append_format(out, "The program of pid %u",
				   run->processes->status->source->pid);
	}
	describe_state(out, hang);
	if (hang->state >= HANG_QUIET)
		describe_blame(out, run);
	if (hang->earlier_hang_ns)
		text_append_format(out, " An earlier run of it hung, which --until %s shows.",
				   units_rfc3339(hang->earlier_hang_ns).text);
}

const char *hang_advice(const struct hang *hang)
{
	const struct hang_run *run = hang->run;
	if (hang->state < HANG_QUIET)
		return NULL;
	if (run->suspect_count && run->running)
		return "A rank that writes a checkpoint looks the same for a while. If it lasts, look "
		       "at the suspect's log and stack (py-spy dump), and at its GPU.";
	if (run->suspect_count)
		return "Look at the suspect's log, and at its node's kernel log for errors of the GPU.";
	if (count_chosen(run, DEAD_AND_NO_SUSPECT))
		return "Look at the log of the rank that died first, and at its node's kernel log.";
	if (run->unheard_count)
		return "Check whether the nodes that are not heard from are up.";
	if (run->seen_ranks < run->ranks)
		return "The cause may be among the ranks that are not seen here.";
	if (count_chosen(run, HANG_MAY_WAIT))
		return "Look at the stacks of the ranks that are behind (py-spy dump).";
	if (run->behind_count)
		return "Check whether the ranks call their collectives in different orders.";
	return "It pauses, or else the network or a kernel is stuck; "
	       "'kprofctl flush --force' lists the kernels that have not ended.";
}

static void describe_fate(struct buffer *out, const struct hang_run *run,
			  const struct hang_process *process)
{
	const Kprof__SourceStatus *status = process->status;
	if (!process->connected && status->state_since_ns + ENDED_FIRST_NS < run->until_ns)
		text_append_format(out, "; it %s at %s",
				   source_state_of(status) == KPROF__SOURCE_STATE__SOURCE_FINISHED
					   ? "exited"
					   : "died",
				   local_time(status->state_since_ns).text);
	else if (status->last_ns > run->quiet_since_ns + STILL_WORKING_NS)
		text_append_format(out, "; it had other work until %s",
				   local_time(status->last_ns).text);
}

void hang_describe_process(struct buffer *out, const struct hang_run *run,
			   const struct hang_process *process)
{
	switch (process->role) {
	case HANG_LEVEL:
		text_append(out, "it is neither behind nor ahead");
		break;
	case HANG_UNHEARD:
		text_append(out, process->connected ? "its node has stopped reporting"
						    : "it stopped reporting long before");
		return;
	case HANG_WAITS:
		text_append_format(out, "%s for others in " COMMUNICATOR_FORMAT,
				   process->behind ? "it is behind only because it waits"
						   : "it waits",
				   process->waits_in->id);
		break;
	case HANG_MAY_WAIT:
		text_append_format(out, "it is behind, but may be waiting in " COMMUNICATOR_FORMAT,
				   process->waits_in->id);
		break;
	case HANG_SUSPECT:
		text_append_format(out, "it is %s behind, and waits for nobody",
				   units_counted(process->behind, "call").text);
		break;
	}
	if (process->role >= HANG_SUSPECT || !process->connected)
		describe_fate(out, run, process);
}
