/* Tells a pipeline's sends from all-to-alls, though NCCL runs both as SendRecv kernels. */
#include "tools/kprofctl/analysis/explain/pipeline.h"

#include <string.h>

#include "proto/util/text_buffer.h"
#include "tools/kprofctl/output/report.h"

/* A stage sends or receives at least twice for each of at least two microbatches in a step. */
#define LEAST_SENDS 4
/* The ends of a trace make the ranks' counts differ too, but seldom by this much. */
#define UNEQUAL_RATIO 1.1

static uint64_t count_send_kernels(const struct account *account)
{
	uint64_t count = 0;
	for (size_t i = 0; i < account->work.count; i++) {
		const struct group *group = &account->work.items[i];
		if (group->message->kernel && strstr(group->message->kernel->name, "SendRecv"))
			count = stats_sum(count, group->stats.count);
	}
	return count;
}

/* What the collectives say of the SendRecv kernels. Counts are over all ranks. */
struct sends {
	double all_to_alls;
	/* These are known to be sends and receives, and the others have only a stream. */
	double named_ns;
	double unnamed_ns;
	/* There would be so many unnamed ones if every rank had as many as the busiest. */
	double unnamed_if_equal;
	double all_collectives_ns;
};

static struct sends sum_sends(const struct account *account)
{
	struct sends sends = {0};
	for (size_t i = 0; i < account->collectives.row_count; i++) {
		const struct collective_row *row = &account->collectives.rows[i];
		sends.all_collectives_ns += (double)row->total_ns;
		if (collective_kernel_of(row->operation) != COLLECTIVE_SEND_RECV)
			continue;
		/* SendRecv kernels are matched only if all ranks end them together. */
		if (!collective_is_point_to_point(row->operation) || row->matched) {
			sends.all_to_alls += (double)row->count * row->seen_ranks;
		} else if (communicator_is_stream(row->communicator)) {
			sends.unnamed_ns += (double)row->total_ns;
			sends.unnamed_if_equal += (double)row->count * (double)account->job->ranks;
		} else {
			sends.named_ns += (double)row->total_ns;
		}
	}
	return sends;
}

int find_pipeline(struct account *account)
{
	double kernels = (double)count_send_kernels(account);
	double least = LEAST_SENDS * (double)account->idle.steps;
	if (!account->idle.steps || kernels < least)
		return STATUS_OK;
	int status = account_fetch_collectives(account);
	if (status != STATUS_OK)
		return status;
	struct sends sends = sum_sends(account);
	/* The kernels of a single rank could be either. */
	account->is_pipeline = (sends.named_ns > 0 || account->job->ranks > 1) &&
			       kernels - sends.all_to_alls >= least;
	/* Every rank takes part in an all-to-all, but the first and last stages send less. */
	double sure_ns = sends.named_ns;
	if (sends.unnamed_if_equal > UNEQUAL_RATIO * kernels)
		sure_ns += sends.unnamed_ns;
	account->waits_in_sends = account->is_pipeline && sure_ns > sends.all_collectives_ns / 2;
	return STATUS_OK;
}

enum time_part pipeline_waiting_part(const struct account *account)
{
	bool is_idle = account->whole_ns[PART_UNEXPLAINED] > account->whole_ns[PART_COMMUNICATION];
	return account->waits_in_sends && !is_idle ? PART_COMMUNICATION : PART_UNEXPLAINED;
}

bool pipeline_set_bubble_aside(struct account *account, enum time_part part)
{
	if (account_percent(account, account->straggling_ns) < FINDING_LEAST_PERCENT)
		return false;
	account->bubble_ns += account_take(account, part, UINT64_MAX);
	return true;
}

const char *pipeline_other_cause(const struct account *account)
{
	return account->lacks_ranks ? " A slow rank that is not here would look the same." : "";
}

int note_bubble(struct account *account)
{
	struct buffer *notes = &account->explanation->notes;
	if (account->bubble_ns)
		text_append_format(
			notes,
			"%sBeside the findings, %.0f%% is probably a pipeline's bubble. "
			"Stragglers widen it, so mend them first, and then " ADVICE_ON_BUBBLE ".",
			notes->length ? " " : "", account_percent(account, account->bubble_ns));
	return STATUS_OK;
}
