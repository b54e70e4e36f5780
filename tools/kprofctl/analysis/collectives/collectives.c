/* Chooses between records and statistics, and says what the rows show and what they lack. */
#include <stdlib.h>
#include <sys/param.h>

#include "proto/model/records.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/collectives/communicator.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"
#include "tools/kprofctl/views/sources.h"
#include "tools/kprofctl/views/steps.h"

/* With less of them left, the statistics say more than the records. */
#define KEPT_LEAST_PERCENT 90
/* Less of the time in collectives than this is no finding, be it waiting or slower transfers. */
#define NOTABLE_PERCENT 10
/* A late rank causes this much of the waiting, and not by coming last just a few times. */
#define LATE_LEAST_PERCENT 60
#define LATE_LEAST_COUNT 3

static const struct grouping by_rank = {
	{GROUP_KERNEL, GROUP_JOB, GROUP_USER, GROUP_RANK, GROUP_HOST, GROUP_GPU, GROUP_PID}, 7};
static const struct grouping by_job = {{GROUP_KERNEL, GROUP_JOB}, 2};

static double percent_of(uint64_t part, uint64_t whole)
{
	return whole ? 100 * (double)part / (double)whole : 0;
}

static void add_counted_caveat(Kprof__Caveat *caveat, uint64_t count)
{
	if (!caveat)
		return;
	caveat->has_count = true;
	caveat->count = count;
}

/* NCCL's kernels, beside the collectives that have one. */
struct kernel_counts {
	uint64_t all;
	uint64_t in_collectives;
	/* Only a node counts these, which are of jobs that have no collectives. */
	uint64_t of_other_jobs;
};

static struct kernel_counts count_kernels(const struct session *session,
					  const struct collectives *found)
{
	struct kernel_counts counts = {0};
	for (size_t i = 0; i < found->kernels.count; i++) {
		const struct group *group = &found->kernels.items[i];
		const char *name = group->message->kernel ? group->message->kernel->name : "";
		enum collective_operation operation;
		if (!collective_parse_kernel(name, strlen(name), &operation))
			continue;
		counts.all = stats_sum(counts.all, group->stats.count);
		if (!session->fleet && !reading_has_job(found, job_of_group(group->message)))
			counts.of_other_jobs = stats_sum(counts.of_other_jobs, group->stats.count);
	}
	for (size_t i = 0; i < found->statistics.count; i++) {
		const struct group *group = &found->statistics.items[i];
		if (group->message->gpu || group->stats.total_ns)
			counts.in_collectives =
				stats_sum(counts.in_collectives, group->stats.count);
	}
	return counts;
}

static uint64_t count_calls(const struct collectives *found)
{
	uint64_t count = 0;
	for (const struct communicator *each = found->communicators; each; each = each->hh.next)
		count += each->call_count;
	return count;
}

static int read_statistics(struct collectives *found, const char *why)
{
	reading_release(found);
	found->is_estimated = true;
	if (found->statistics.count)
		caveat_list_add(
			&found->caveats, "collectives_estimated",
			"%s, so sizes are means, and the figures come from each rank's sums: "
			"transfer is at most and waiting at least what is shown.",
			why);
	return reading_add_statistics(found);
}

static void warn_of_kernels(struct collectives *found, uint64_t count)
{
	if (count)
		add_counted_caveat(
			caveat_list_add(
				&found->caveats, "collectives_without_calls",
				"Kernels of NCCL whose calls are not known are left out (%s). Graph "
				"replays make no calls, and others need NVTX_INJECTION64_PATH and "
				"NCCL 2.25.",
				units_count(count).text),
			count);
}

static int read_all(const struct session *session, const struct filter_list *of_collectives,
		    const struct filter_list *of_kernels, struct collectives *found)
{
	struct kernel_counts kernels = count_kernels(session, found);
	uint64_t expected = found->statistics.records;
	const char *why = NULL;
	int status = STATUS_OK;
	if (session->fleet)
		why = "The fleet has no single records";
	else if (MAX(expected, kernels.all) > found->max_records)
		why = "There are too many records to match (try --since 5m)";
	else if (expected)
		status = reading_add_records(session, of_collectives, found);
	if (status != STATUS_OK)
		return status;
	if (!why && expected && percent_of(count_calls(found), expected) < KEPT_LEAST_PERCENT)
		why = "Older records are no longer kept (try --since 5m)";

	if (!why && (kernels.all > kernels.in_collectives || kernels.of_other_jobs))
		status = reading_add_records(session, of_kernels, found);
	uint64_t timed = kernels.in_collectives;
	if (!why)
		timed += count_calls(found) - MIN(count_calls(found), expected);
	/* A running job has a few kernels whose collectives are still on their way. */
	if (percent_of(timed, kernels.all) < KEPT_LEAST_PERCENT)
		warn_of_kernels(found, kernels.all - MIN(timed, kernels.all));
	return status == STATUS_OK && why ? read_statistics(found, why) : status;
}

static int fetch_statistics(const struct session *session, const struct filter_list *filters,
			    struct collectives *found)
{
	struct groups_needs needs = {.unused = GROUPS_NO_PERCENTILES};
	return groups_fetch_some(session, filters, &by_rank, needs, &found->statistics);
}

static int fetch(const struct session *session, const struct filter_list *filters,
		 struct collectives *found)
{
	struct filter_list of_collectives = {0}, of_kernels = {0};
	int status = filter_list_copy(&of_collectives, filters, steps_ignored_filters());
	if (status == STATUS_OK)
		status = filter_list_copy(&of_kernels, &of_collectives, 0);
	if (status == STATUS_OK)
		status = filter_list_add(&of_collectives, FILTER_KIND,
					 kind_name(KPROF__KIND__KIND_COLLECTIVE), 0);
	if (status == STATUS_OK)
		status = filter_list_add(&of_kernels, FILTER_KERNEL, "nccl", 0);
	if (status == STATUS_OK) {
		struct session ahead = session_ahead(session);
		fetch_statistics(&ahead, &of_collectives, found);
		struct groups_needs needs = {.unused = GROUPS_NO_PERCENTILES |
						       GROUPS_ONLY_DURATIONS | GROUPS_NO_EXTREMES};
		status = groups_fetch_some(session, &of_kernels, &by_job, needs, &found->kernels);
	}
	if (status == STATUS_OK) {
		status = fetch_statistics(session, &of_collectives, found);
		/* The daemon has just accepted all the other filters. */
		if (status == STATUS_USAGE)
			report_note("this daemon is too old to record collectives: upgrade kprofd");
	}
	if (status == STATUS_OK) {
		const struct groups *main =
			found->statistics.count ? &found->statistics : &found->kernels;
		found->coverage = *main->answer.coverage;
		caveat_list_merge(&found->caveats, &found->coverage);
		status = read_all(session, &of_collectives, &of_kernels, found);
	}
	filter_list_release(&of_collectives);
	filter_list_release(&of_kernels);
	return status;
}

static int compare_rows(const void *left, const void *right)
{
	const struct collective_row *a = left;
	const struct collective_row *b = right;
	if (a->total_ns != b->total_ns)
		return a->total_ns > b->total_ns ? -1 : 1;
	int order = strcmp(a->owner.job ?: "", b->owner.job ?: "")
			    ?: strcmp(a->communicator, b->communicator);
	if (order || a->operation != b->operation)
		return order ?: (int)a->operation - (int)b->operation;
	return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static int compare_ranks(const struct collective_rank *a, const struct collective_rank *b)
{
	if (a->caused_wait_ns != b->caused_wait_ns)
		return a->caused_wait_ns > b->caused_wait_ns ? -1 : 1;
	return strcmp(a->key.owner.job ?: "", b->key.owner.job ?: "")
		       ?: (a->rank > b->rank) - (a->rank < b->rank);
}

/* What the matched rows lack. */
struct doubts {
	/* These count communicators. */
	uint64_t partial;
	uint64_t unsized;
	uint64_t guessed;
	/* This is the time in rows whose communicators have ranks that are not here. */
	uint64_t partial_ns;
	/* This is the time in rows of unknown size. They are partial too if the job has more ranks.
	 */
	uint64_t unsized_ns;
	bool job_has_more_ranks;
};

/* The rows of one communicator must still be next to each other. */
static struct doubts sum_rows(struct collectives *found)
{
	struct doubts doubts = {0};
	const struct collective_row *previous = NULL;
	for (size_t i = 0; i < found->row_count; i++) {
		const struct collective_row *row = &found->rows[i];
		found->has_several_jobs |=
			memcmp(&row->owner, &found->rows->owner, sizeof(row->owner)) != 0;
		found->count = stats_sum(found->count, row->count);
		if (!row->matched)
			continue;
		uint64_t gpu_ns = (uint64_t)MIN((double)row->transfer_ns * row->seen_ranks, 0x1p63);
		found->matched = stats_sum(found->matched, row->matched);
		found->transfer_ns = stats_sum(found->transfer_ns, row->transfer_ns);
		found->transfer_gpu_ns = stats_sum(found->transfer_gpu_ns, gpu_ns);
		found->wait_ns = stats_sum(found->wait_ns, row->wait_ns);
		if (row->seen_ranks < row->ranks)
			doubts.partial_ns = stats_sum(doubts.partial_ns, row->total_ns);
		if (!row->ranks)
			doubts.unsized_ns = stats_sum(doubts.unsized_ns, row->total_ns);
		if (previous && previous->communicator == row->communicator &&
		    memcmp(&previous->owner, &row->owner, sizeof(row->owner)) == 0)
			continue;
		previous = row;
		bool is_stream = communicator_is_stream(row->communicator);
		doubts.partial += row->seen_ranks < row->ranks;
		doubts.guessed += is_stream;
		doubts.unsized += !row->ranks && !is_stream;
	}
	return doubts;
}

static int check_job_size(const struct session *session, const struct filter_list *filters,
			  const struct collectives *found, struct doubts *doubts)
{
	struct filter_list of_sources = {0};
	struct sources sources = {0};
	int status = filter_list_copy_sources(&of_sources, filters);
	if (status == STATUS_OK)
		status = sources_fetch_recent(session, &of_sources, &sources);
	const struct collective_owner *owner = &found->rows->owner;
	uint64_t seen = HASH_COUNT(found->ranks);
	for (size_t i = 0; status == STATUS_OK && i < sources.count; i++) {
		const Kprof__Source *source = sources.items[i]->source;
		struct job job = job_of_source(source);
		if (strcmp(job.name ?: "", owner->job ?: "") == 0 &&
		    strcmp(job.namespace ?: "", owner->namespace ?: "") == 0)
			doubts->job_has_more_ranks |= job_world_size(source) > seen ||
						      (source->has_rank && source->rank >= seen);
	}
	if (doubts->job_has_more_ranks)
		doubts->partial_ns = stats_sum(doubts->partial_ns, doubts->unsized_ns);
	sources_release(&sources);
	filter_list_release(&of_sources);
	return status;
}

static uint64_t count_unrecorded(const struct collectives *found)
{
	uint64_t count = 0;
	for (const struct communicator *each = found->communicators; each; each = each->hh.next) {
		for (const struct member *member = each->members; member;
		     member = member->hh.next) {
			uint64_t calls = member->last_sequence - member->before_sequence;
			count = stats_sum(count, calls - MIN(calls, member->numbered_calls));
		}
	}
	return count;
}

static void add_caveats(struct collectives *found, const struct filter_list *filters,
			const struct doubts *doubts)
{
	struct caveat_list *caveats = &found->caveats;
	uint64_t unrecorded = count_unrecorded(found);
	if (unrecorded)
		add_counted_caveat(
			caveat_list_add(
				caveats, "collectives_unrecorded",
				"The counts lack calls that have no record (at least %s): tracing was paused, or they came too fast.",
				units_count(unrecorded).text),
			unrecorded);
	if (doubts->partial)
		add_counted_caveat(
			caveat_list_add(
				caveats, "collectives_partial",
				"Only some ranks of %s are here. Waiting for the others shows as transfer.",
				units_counted(doubts->partial, "communicator").text),
			doubts->partial);
	if (doubts->job_has_more_ranks && !doubts->partial)
		caveat_list_add(
			caveats, "collectives_partial",
			"Only some ranks of the job are here. Waiting for the others shows as transfer.");
	if (doubts->unsized)
		add_counted_caveat(
			caveat_list_add(
				caveats, "collectives_unsized",
				"NCCL has not told the size of %s, so the ranks here are taken for all.",
				units_counted(doubts->unsized, "communicator").text),
			doubts->unsized);
	if (doubts->guessed)
		add_counted_caveat(
			caveat_list_add(
				caveats, "collectives_by_stream",
				"Where no communicator is named, a stream stands for one, and the "
				"ranks here are taken for all of its ranks."),
			doubts->guessed);
	filter_keys_note_ignored(filter_list_keys(filters) & steps_ignored_filters(),
				 "Collectives are matched by their order", caveats);
}

static void judge_links(struct collectives *found, const struct doubts *doubts, uint64_t all_ns)
{
	for (const struct collective_row *row = found->rows; row < found->rows + found->row_count;
	     row++)
		if (row->seen_ranks >= row->ranks && (row->ranks || !doubts->job_has_more_ranks) &&
		    percent_of(row->extra_gpu_ns, all_ns) >= NOTABLE_PERCENT &&
		    (!found->slow_link || row->extra_gpu_ns > found->slow_link->extra_gpu_ns))
			found->slow_link = row;
	const struct collective_row *row = found->slow_link;
	if (row)
		text_append_format(
			&found->verdict_text,
			" Since %s, %s of %s in %s takes %.1f times as long even for the "
			"rank that comes last, so look at the links%s.",
			units_local(row->slower_since_ns, "%H:%M:%S", 0).text,
			collective_operation_name(row->operation), units_bytes(row->bytes).text,
			row->communicator, row->ratio,
			row->ranks ? " and not at a rank" : ", or at ranks that are not here");
}

static void judge_ranks(struct collectives *found)
{
	struct buffer *text = &found->verdict_text;
	const struct collective_rank *rank = found->ranks;
	double percent = percent_of(rank->caused_wait_ns, found->wait_ns);
	if (percent < LATE_LEAST_PERCENT) {
		text_append(text, " No one rank causes most of it.");
		return;
	}
	if ((found->is_estimated ? rank->count : rank->last_count) < LATE_LEAST_COUNT)
		return;
	found->late_rank = rank;
	if (rank->rank != VALUE_UNKNOWN)
		text_append_format(text, " Rank %" PRIu64, rank->rank);
	else if (rank->pid != VALUE_UNKNOWN)
		text_append_format(text, " Process %" PRIu64, rank->pid);
	else
		text_append(text, " One process");
	if (!found->is_estimated)
		text_append_format(text, " comes last to %s of %s, and",
				   units_count(rank->last_count).text,
				   units_count(rank->count).text);
	text_append_format(text, " causes %.0f%% of the waiting.", percent);
}

static void judge(struct collectives *found, const struct doubts *doubts)
{
	uint64_t all_ns = stats_sum(found->wait_ns, found->transfer_gpu_ns);
	if (!all_ns || found->has_several_jobs)
		return;
	struct buffer *text = &found->verdict_text;
	double percent = percent_of(found->wait_ns, all_ns);
	bool is_partial = percent_of(doubts->partial_ns, all_ns) >= NOTABLE_PERCENT;
	text_append_format(text, "Ranks wait for %s%.0f%% of their time in %s%s.",
			   found->is_estimated || is_partial ? "at least " : "", percent,
			   units_counted(found->matched, "collective").text,
			   found->matched < found->count ? " that could be matched" : "");
	const Kprof__FleetCoverage *fleet = found->coverage.fleet;
	if (is_partial || (fleet && (doubts->unsized || doubts->partial) &&
			   (fleet->n_late_nodes || fleet->n_missing_nodes)))
		text_append(text, " Who comes last cannot be told without the other ranks.");
	else if (percent >= NOTABLE_PERCENT)
		judge_ranks(found);
	judge_links(found, doubts, all_ns);
	found->verdict = text_finish(text);
}

void collectives_ask_ahead(const struct session *session, const struct filter_list *filters)
{
	struct session ahead = session_ahead(session);
	fetch(&ahead, filters, &(struct collectives){0});
}

int collectives_fetch(const struct session *session, const struct filter_list *filters,
		      uint64_t max_records, struct collectives *found)
{
	*found = (struct collectives){.max_records = max_records};
	int status = fetch(session, filters, found);
	for (struct communicator *each = found->communicators; status == STATUS_OK && each;
	     each = each->hh.next) {
		if (found->is_estimated)
			status = rows_add_of_sums(found, each);
		else if ((status = match_calls(each)) == STATUS_OK)
			status = rows_add_of_calls(found, each);
	}
	if (status != STATUS_OK)
		return status;
	struct doubts doubts = sum_rows(found);
	if (doubts.unsized_ns && !found->has_several_jobs)
		status = check_job_size(session, filters, found, &doubts);
	if (status != STATUS_OK)
		return status;
	if (found->row_count)
		qsort(found->rows, found->row_count, sizeof(*found->rows), compare_rows);
	HASH_SORT(found->ranks, compare_ranks);
	judge(found, &doubts);
	add_caveats(found, filters, &doubts);
	caveat_list_attach(&found->caveats, &found->coverage);
	return found->caveats.failed || found->verdict_text.failed ? report_no_memory() : STATUS_OK;
}

void collectives_release(struct collectives *found)
{
	reading_release(found);
	free(found->rows);
	caveat_list_release(&found->caveats);
	groups_release(&found->statistics);
	groups_release(&found->kernels);
	buffer_release(&found->verdict_text);
	*found = (struct collectives){0};
}
