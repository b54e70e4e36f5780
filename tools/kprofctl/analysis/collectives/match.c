/*
 * Finds the same collective on every rank of a communicator. Every rank makes the same calls in the
 * same order, so the k-th is the same on all. A rank's kernel starts when that rank arrives, and
 * all end together:
 *
 *     rank 0   |------ waits ------|-- transfer --|
 *     rank 1          |--- waits --|-- transfer --|
 *     rank 2                       |-- transfer --|    the least duration: it came last
 *
 * So no clocks are compared. They only check the match: once each rank's median offset is taken
 * out, the ends must agree.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "proto/model/records.h"
#include "proto/util/clock.h"
#include "proto/util/compare.h"
#include "tools/kprofctl/analysis/collectives/communicator.h"
#include "tools/kprofctl/output/report.h"

/* Ends may differ by this long, plus this share of the transfer, since data takes time to go round.
 */
#define END_SLACK_NS (100 * MICROSECOND_NS)
#define END_SLACK_DIVISOR 4
/* Clocks drift, so the offsets are taken anew after this many collectives that wait for all ranks.
 */
#define OFFSET_SAMPLES 64
/* If fewer agree, those that do may do so by chance. */
#define AGREEING_LEAST_PERCENT 75
/* With fewer, nothing shows that a stream's kernels are of one communicator. */
#define STREAM_LEAST_COUNT 3

/* A set is one collective: `width` calls in a row, one of each member, in the members' order. */
struct matching {
	struct communicator *communicator;
	size_t width;
	struct rank_call **sets;
	size_t set_count;
	int64_t *offsets_ns;
	struct collective_rank **ranks;
};

int64_t median_of(int64_t *values, size_t count)
{
	qsort(values, count, sizeof(*values), compare_int64);
	return values[(count - 1) / 2];
}

const char *match_check_members(const struct communicator *communicator)
{
	size_t seen = HASH_COUNT(communicator->members);
	if (seen == 1)
		return communicator->size == 1 ? "it has only one rank"
					       : "only one of its ranks is here";
	if (communicator->size && seen > communicator->size)
		return "more processes than its ranks use its name";
	return NULL;
}

/* On a stream, a SendRecv kernel may be an all-to-all. Its ends will tell. */
static bool is_candidate(const struct communicator *communicator, const struct rank_call *call)
{
	return !collective_is_point_to_point(call->operation) ||
	       (communicator_is_stream(communicator->key.name) &&
		call->operation == COLLECTIVE_SEND_RECV);
}

/*
 * Numbers the calls of a trace, which come in the order of their starts. Returns false if the ranks
 * have different counts, since the first of one rank need not then be the first of another.
 */
static bool number_calls(struct matching *matching)
{
	struct communicator *communicator = matching->communicator;
	int64_t *counts = matching->offsets_ns;
	for (size_t i = 0; i < communicator->call_count; i++) {
		struct rank_call *call = &communicator->calls[i];
		if (!call->sequence && is_candidate(communicator, call))
			call->sequence = (uint64_t)++counts[call->member];
	}
	for (size_t i = 1; i < matching->width; i++)
		if (counts[i] != counts[0])
			return false;
	return true;
}

static int compare_calls(const void *left, const void *right)
{
	const struct rank_call *a = left;
	const struct rank_call *b = right;
	if (a->sequence != b->sequence)
		return a->sequence < b->sequence ? -1 : 1;
	return (a->member > b->member) - (a->member < b->member);
}

static bool is_whole_set(const struct rank_call *calls, size_t width)
{
	for (size_t i = 0; i < width; i++)
		if (!calls[i].sequence || calls[i].sequence != calls[0].sequence ||
		    calls[i].member != i || !calls[i].is_timed)
			return false;
	return true;
}

static void list_sets(struct matching *matching)
{
	struct communicator *communicator = matching->communicator;
	qsort(communicator->calls, communicator->call_count, sizeof(*communicator->calls),
	      compare_calls);
	for (size_t i = 0; i + matching->width <= communicator->call_count; i++)
		if (is_whole_set(&communicator->calls[i], matching->width))
			matching->sets[matching->set_count++] = &communicator->calls[i];
}

/* Times are below 2^63, so their differences fit. */
static int64_t end_after_first_ns(const struct rank_call *set, size_t member)
{
	return (int64_t)(set[member].start_ns + set[member].duration_ns) -
	       (int64_t)(set[0].start_ns + set[0].duration_ns);
}

/* Takes the offsets from the sets from `first` on, and returns the end of those that they hold for.
 */
static size_t take_offsets(struct matching *matching, size_t first, size_t samples_left)
{
	const struct rank_call *samples[2 * OFFSET_SAMPLES];
	size_t wanted = samples_left < 2 * OFFSET_SAMPLES ? samples_left : OFFSET_SAMPLES;
	size_t end = first;
	for (size_t count = 0; count < wanted; end++)
		if (operation_waits_for_all(matching->sets[end]->operation))
			samples[count++] = matching->sets[end];
	for (size_t member = 0; member < matching->width; member++) {
		int64_t differences_ns[2 * OFFSET_SAMPLES];
		for (size_t i = 0; i < wanted; i++)
			differences_ns[i] = end_after_first_ns(samples[i], member);
		matching->offsets_ns[member] = median_of(differences_ns, wanted);
	}
	return wanted == samples_left ? matching->set_count : end;
}

static size_t last_member(const struct rank_call *set, size_t width)
{
	size_t last = 0;
	for (size_t i = 1; i < width; i++)
		if (set[i].duration_ns < set[last].duration_ns)
			last = i;
	return last;
}

static bool agrees(const struct matching *matching, const struct rank_call *set)
{
	double earliest_ns = 0, latest_ns = 0;
	for (size_t i = 1; i < matching->width; i++) {
		/* Only an all-to-all may have another size on each rank. */
		if (set[i].operation != set[0].operation ||
		    (set[i].bytes != set[0].bytes && set[i].operation != COLLECTIVE_ALL_TO_ALL))
			return false;
		double end_ns =
			(double)end_after_first_ns(set, i) - (double)matching->offsets_ns[i];
		earliest_ns = MIN(earliest_ns, end_ns);
		latest_ns = MAX(latest_ns, end_ns);
	}
	uint64_t slack_ns = END_SLACK_NS +
			    set[last_member(set, matching->width)].duration_ns / END_SLACK_DIVISOR;
	return latest_ns - earliest_ns <= (double)slack_ns;
}

/* Removes the sets whose ends disagree. Returns why none may be trusted, or NULL. */
static const char *check_ends(struct matching *matching)
{
	bool is_stream = communicator_is_stream(matching->communicator->key.name);
	size_t samples_left = 0;
	for (size_t i = 0; i < matching->set_count; i++)
		samples_left += operation_waits_for_all(matching->sets[i]->operation);
	if (matching->set_count && !samples_left)
		return "it has no operation that waits for all ranks, as in a pipeline";
	if (is_stream && matching->set_count < STREAM_LEAST_COUNT)
		return "there are too few to check that the ranks' ends agree";

	size_t kept = 0, judged = 0, agreeing = 0;
	for (size_t i = 0, end = 0; i < matching->set_count; i++) {
		if (i == end)
			end = take_offsets(matching, i, samples_left);
		struct rank_call *set = matching->sets[i];
		bool must_agree = operation_waits_for_all(set->operation);
		samples_left -= must_agree;
		must_agree |= set->operation == COLLECTIVE_SEND_RECV;
		judged += must_agree;
		if (!agrees(matching, set))
			continue;
		agreeing += must_agree;
		matching->sets[kept++] = set;
	}
	matching->set_count = kept;
	return 100 * agreeing < AGREEING_LEAST_PERCENT * judged ? "the ranks' ends do not agree"
								: NULL;
}

static void settle(const struct matching *matching, struct rank_call *set)
{
	size_t last = last_member(set, matching->width);
	uint64_t bytes = 0, wait_ns = 0;
	for (size_t i = 0; i < matching->width; i++) {
		struct collective_rank *rank = matching->ranks[i];
		uint64_t own_ns = set[i].duration_ns - set[last].duration_ns;
		rank->count++;
		rank->wait_ns = stats_sum(rank->wait_ns, own_ns);
		wait_ns = stats_sum(wait_ns, own_ns);
		bytes = stats_sum(bytes, set[i].bytes);
	}
	for (size_t i = 0; i < matching->width; i++) {
		set[i].is_matched = true;
		set[i].transfer_ns = set[last].duration_ns;
		set[i].bytes = bytes == VALUE_UNKNOWN ? bytes : bytes / matching->width;
	}
	struct collective_rank *rank = matching->ranks[last];
	rank->last_count += wait_ns > 0;
	rank->caused_wait_ns = stats_sum(rank->caused_wait_ns, wait_ns);
}

static const char *match(struct matching *matching)
{
	if (!number_calls(matching))
		return "its ranks have different numbers of them";
	list_sets(matching);
	const char *refusal = check_ends(matching);
	for (const struct member *member = matching->communicator->members; member;
	     member = member->hh.next)
		matching->ranks[member->index] = member->rank;
	for (size_t i = 0; !refusal && i < matching->set_count; i++)
		settle(matching, matching->sets[i]);
	return refusal;
}

int match_calls(struct communicator *communicator)
{
	communicator->refusal = match_check_members(communicator);
	size_t width = HASH_COUNT(communicator->members);
	if (communicator->refusal || width == 0)
		return STATUS_OK;
	struct matching matching = {
		.communicator = communicator,
		.width = width,
		.sets = calloc(communicator->call_count / width + 1, sizeof(struct rank_call *)),
		.offsets_ns = calloc(width, sizeof(int64_t)),
		.ranks = calloc(width, sizeof(struct collective_rank *)),
	};
	bool allocated = matching.sets && matching.offsets_ns && matching.ranks;
	if (allocated)
		communicator->refusal = match(&matching);
	free(matching.sets);
	free(matching.offsets_ns);
	free(matching.ranks);
	return allocated ? STATUS_OK : report_no_memory();
}
