/* Sums a communicator's collectives into rows, from its single calls or else from its statistics.
 */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/model/records.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"
#include "tools/kprofctl/analysis/collectives/communicator.h"
#include "tools/kprofctl/output/report.h"

/* An operation with more sizes gets a row for each power of two instead. */
#define MAX_SIZES 32
/* A slower transfer is one whose last quarter takes this much longer than its first. */
#define SLOWER_RATIO 1.25
#define SLOWER_LEAST_COUNT 16
/* Ranks whose counts differ by more do not have statistics of the same collectives. */
#define SAME_COUNT_PERCENT 98
/* A rank that waits for under this share of the longest wait may as well have come last. */
#define AS_LATE_PERCENT 20

#define REASON_NO_KERNEL "no kernel was found for the calls"
#define REASON_POINT_TO_POINT "sends and receives do not involve all ranks"

uint64_t collective_row_bus_bytes_per_second(const struct collective_row *row)
{
	if (!row->transfer_ns || row->bytes == VALUE_UNKNOWN)
		return VALUE_UNKNOWN;
	double ranks = row->ranks ?: row->seen_ranks;
	/* The other operations count the bytes of one rank's part. */
	double factor = ranks - 1;
	if (row->operation == COLLECTIVE_ALL_REDUCE)
		factor = 2 * (ranks - 1) / ranks;
	else if (row->operation == COLLECTIVE_BROADCAST || row->operation == COLLECTIVE_REDUCE)
		factor = 1;
	double rate = factor * (double)row->bytes * (double)row->matched * SECOND_NS /
		      (double)row->transfer_ns;
	return rate < 0x1p63 ? (uint64_t)llround(rate) : VALUE_UNKNOWN;
}

static struct collective_row empty_row(const struct communicator *communicator,
				       enum collective_operation operation)
{
	return (struct collective_row){.owner = communicator->key.owner,
				       .communicator = communicator->key.name,
				       .operation = operation,
				       .ranks = communicator->size,
				       .seen_ranks = HASH_COUNT(communicator->members),
				       .min_ns = VALUE_UNKNOWN};
}

static int append(struct collectives *found, const struct collective_row *row)
{
	if (ARRAY_RESERVE(found->rows, found->row_capacity, found->row_count + 1) < 0)
		return report_no_memory();
	found->rows[found->row_count++] = *row;
	return STATUS_OK;
}

/* `transfers_ns` has room for one value of each call. The calls are of one size, in order of time.
 */
static void find_slowdown(struct collective_row *row, const struct rank_call *calls, size_t count,
			  int64_t *transfers_ns)
{
	size_t matched = 0;
	for (size_t i = 0; i < count; i++)
		if (calls[i].is_matched && calls[i].member == 0)
			transfers_ns[matched++] = (int64_t)calls[i].transfer_ns;
	if (matched < SLOWER_LEAST_COUNT)
		return;
	size_t quarter = matched / 4;
	double before_ns = (double)median_of(transfers_ns, quarter);
	double after_ns = (double)median_of(transfers_ns + matched - quarter, quarter);
	if (before_ns <= 0 || after_ns < SLOWER_RATIO * before_ns)
		return;

	/* It began where the slow ones from there on outnumber the fast ones by most. */
	int64_t lead = 0, best_lead = 0;
	double extra_ns = 0;
	for (size_t i = count; i-- > 0;) {
		if (!calls[i].is_matched || calls[i].member != 0)
			continue;
		double transfer_ns = (double)calls[i].transfer_ns;
		lead += 2 * transfer_ns > before_ns + after_ns ? 1 : -1;
		extra_ns += transfer_ns - before_ns;
		if (lead <= best_lead)
			continue;
		best_lead = lead;
		row->ratio = after_ns / before_ns;
		row->slower_since_ns = calls[i].start_ns;
		row->extra_gpu_ns = (uint64_t)fmin(fmax(extra_ns, 0) * row->seen_ranks, 0x1p63);
	}
}

static const char *reason_of(const struct communicator *communicator,
			     const struct collective_row *row)
{
	if (row->matched == row->count)
		return NULL;
	if (row->min_ns == VALUE_UNKNOWN)
		return REASON_NO_KERNEL;
	if (collective_is_point_to_point(row->operation) &&
	    !communicator_is_stream(communicator->key.name))
		return REASON_POINT_TO_POINT;
	return communicator->refusal ?: "a rank has no kernel for them, or ends at another time";
}

/* `scratch` has room for a number for each member, and for each call. */
static int add_row_of_calls(struct collectives *found, const struct communicator *communicator,
			    const struct rank_call *calls, size_t count, int64_t *scratch)
{
	struct collective_row row = empty_row(communicator, calls->operation);
	memset(scratch, 0, row.seen_ranks * sizeof(*scratch));
	for (const struct rank_call *call = calls; call < calls + count; call++) {
		uint64_t of_member = (uint64_t)++scratch[call->member];
		row.count = MAX(row.count, of_member);
		row.bytes = stats_sum(row.bytes, call->bytes);
		row.total_ns = stats_sum(row.total_ns, call->duration_ns);
		if (call->is_timed)
			row.min_ns = MIN(row.min_ns, call->duration_ns);
		if (call->is_matched)
			row.wait_ns = stats_sum(row.wait_ns, call->duration_ns - call->transfer_ns);
		if (call->is_matched && call->member == 0) {
			row.matched++;
			row.transfer_ns = stats_sum(row.transfer_ns, call->transfer_ns);
		}
	}
	if (row.bytes != VALUE_UNKNOWN)
		row.bytes /= MAX(count, 1);
	if (calls->bytes != VALUE_UNKNOWN && calls->bytes == calls[count - 1].bytes)
		find_slowdown(&row, calls, count, scratch);
	row.reason = reason_of(communicator, &row);
	return append(found, &row);
}

static int compare_by_size(const void *left, const void *right)
{
	const struct rank_call *a = left;
	const struct rank_call *b = right;
	if (a->operation != b->operation)
		return a->operation < b->operation ? -1 : 1;
	if (a->bytes != b->bytes)
		return a->bytes < b->bytes ? -1 : 1;
	return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static uint64_t size_class(const struct rank_call *call, bool is_exact)
{
	if (is_exact || call->bytes == 0 || call->bytes == VALUE_UNKNOWN)
		return call->bytes;
	return UINT64_C(1) << (63 - __builtin_clzll(call->bytes));
}

int rows_add_of_calls(struct collectives *found, struct communicator *communicator)
{
	struct rank_call *calls = communicator->calls;
	size_t count = communicator->call_count;
	qsort(calls, count, sizeof(*calls), compare_by_size);
	size_t sizes[COLLECTIVE_OPERATION_COUNT] = {0};
	for (size_t i = 0; i < count; i++)
		sizes[calls[i].operation] += i == 0 || calls[i].bytes != calls[i - 1].bytes;

	int64_t *scratch = calloc(count + HASH_COUNT(communicator->members) + 1, sizeof(*scratch));
	int status = scratch ? STATUS_OK : report_no_memory();
	for (size_t first = 0, end = 0; status == STATUS_OK && first < count; first = end) {
		bool is_exact = sizes[calls[first].operation] <= MAX_SIZES;
		while (end < count && calls[end].operation == calls[first].operation &&
		       size_class(&calls[end], is_exact) == size_class(&calls[first], is_exact))
			end++;
		status = add_row_of_calls(found, communicator, &calls[first], end - first, scratch);
	}
	free(scratch);
	return status;
}

static double mean_ns(const struct rank_sums *sums)
{
	return (double)sums->total_ns / (double)sums->timed_count;
}

static uint64_t whole_ns(double time_ns)
{
	return (uint64_t)fmin(round(time_ns), 0x1p63);
}

/*
 * No rank's kernels can take less than the transfers, so the least mean is an upper bound on those.
 * It is exact if the same rank always comes last. Ranks that are about as late share the blame.
 */
static void estimate(struct collective_row *row, const struct communicator *communicator)
{
	double least_ns = INFINITY, most_ns = 0;
	for (const struct member *each = communicator->members; each; each = each->hh.next) {
		least_ns = fmin(least_ns, mean_ns(&each->sums[row->operation]));
		most_ns = fmax(most_ns, mean_ns(&each->sums[row->operation]));
	}
	double late_ns = least_ns + (most_ns - least_ns) * AS_LATE_PERCENT / 100;
	uint64_t late_ranks = 0;
	row->transfer_ns = whole_ns(least_ns * (double)row->matched);
	for (const struct member *each = communicator->members; each; each = each->hh.next) {
		uint64_t wait_ns = whole_ns((mean_ns(&each->sums[row->operation]) - least_ns) *
					    (double)row->matched);
		each->rank->count = stats_sum(each->rank->count, row->matched);
		each->rank->wait_ns = stats_sum(each->rank->wait_ns, wait_ns);
		row->wait_ns = stats_sum(row->wait_ns, wait_ns);
		late_ranks += mean_ns(&each->sums[row->operation]) <= late_ns;
	}
	uint64_t rest_ns = row->wait_ns;
	for (const struct member *each = communicator->members; each && late_ranks;
	     each = each->hh.next) {
		if (mean_ns(&each->sums[row->operation]) > late_ns)
			continue;
		uint64_t share_ns = rest_ns / late_ranks--;
		each->rank->caused_wait_ns = stats_sum(each->rank->caused_wait_ns, share_ns);
		rest_ns -= share_ns;
	}
}

static const char *check_sums(const struct communicator *communicator,
			      const struct collective_row *row, uint64_t fewest, uint64_t most)
{
	if (most == 0)
		return REASON_NO_KERNEL;
	if (communicator_is_stream(communicator->key.name))
		return "its communicator is not known, and only records could show it";
	if (collective_is_point_to_point(row->operation))
		return REASON_POINT_TO_POINT;
	if (match_check_members(communicator))
		return match_check_members(communicator);
	if (!operation_waits_for_all(row->operation))
		return "a rank may leave this operation before the others come";
	if (100 * (double)fewest < SAME_COUNT_PERCENT * (double)most)
		return "its ranks have different numbers of them";
	return NULL;
}

static int add_row_of_sums(struct collectives *found, const struct communicator *communicator,
			   enum collective_operation operation)
{
	struct collective_row row = empty_row(communicator, operation);
	uint64_t fewest = UINT64_MAX, most = 0, bytes_count = 0;
	for (const struct member *each = communicator->members; each; each = each->hh.next) {
		const struct rank_sums *sums = &each->sums[operation];
		row.count = MAX(row.count, sums->count);
		row.total_ns = stats_sum(row.total_ns, sums->total_ns);
		row.bytes = stats_sum(row.bytes, sums->bytes);
		bytes_count = stats_sum(bytes_count, sums->bytes_count);
		if (sums->timed_count)
			row.min_ns = MIN(row.min_ns, sums->min_ns);
		fewest = MIN(fewest, sums->timed_count);
		most = MAX(most, sums->timed_count);
	}
	if (row.count == 0)
		return STATUS_OK;
	row.bytes =
		bytes_count && row.bytes != UINT64_MAX ? row.bytes / bytes_count : VALUE_UNKNOWN;
	row.reason = check_sums(communicator, &row, fewest, most);
	if (!row.reason) {
		row.matched = fewest;
		estimate(&row, communicator);
		row.reason = fewest < row.count ? "a rank has no kernel for them" : NULL;
	}
	return append(found, &row);
}

int rows_add_of_sums(struct collectives *found, const struct communicator *communicator)
{
	int status = STATUS_OK;
	for (int operation = 0; status == STATUS_OK && operation < COLLECTIVE_OPERATION_COUNT;
	     operation++)
		status = add_row_of_sums(found, communicator, operation);
	return status;
}
