/*
 * A node finds the causes from its records. The fleet has none, so its causes are the sums of
 * steps. Either way the total is that of the rows of busy time, and what has no cause is
 * unexplained.
 */
#include "tools/kprofctl/analysis/steps/idle_split.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/steps.h"

/* A range that holds less of a cause than this is one of many, and says nothing. */
#define RANGE_LEAST_PERCENT 10

static const char *const cause_advice[IDLE_CAUSE_COUNT] = {
	[IDLE_INPUT] = "Add loader workers, pin the memory and prefetch batches.",
	[IDLE_SYNC] = "Take reads such as .item(), and other waits, off the step.",
	[IDLE_LAUNCH] = "Launch less often: CUDA graphs, fused kernels or larger batches.",
	[IDLE_STARTUP] = "Warm up first, and keep the caches of compilers and autotuners.",
};

static const char *const detail_advice[IDLE_DETAIL_COUNT] = {
	[IDLE_DETAIL_NONE] = "Trace launch calls too (KPROF_TRACE=launch), which can tell more.",
	[IDLE_DETAIL_BRIEF] = "Each kernel takes microseconds to start: fuse the smallest ones.",
	[IDLE_DETAIL_QUEUED] =
		"The host was not late: look for other users of the GPU, or stream waits.",
	[IDLE_DETAIL_HOST_AWAY] =
		"The host launched nothing for long: mark its work with NVTX ranges.",
	[IDLE_DETAIL_UNTRACED] =
		"The GPU may have been busy: ask about a time that was traced in full.",
};

static const char *const detail_meanings[IDLE_DETAIL_COUNT] = {
	[IDLE_DETAIL_BRIEF] = "in the few microseconds between one kernel and the next",
	[IDLE_DETAIL_QUEUED] = "although the next kernel had been launched already",
	[IDLE_DETAIL_HOST_AWAY] = "while the host launches nothing",
};

const char *idle_cause_meaning(enum idle_cause cause)
{
	static const char *const meanings[IDLE_CAUSE_COUNT] = {
		[IDLE_UNEXPLAINED] = "something that the records do not show",
		[IDLE_INPUT] = "input",
		[IDLE_SYNC] = "the host after it synchronised",
		[IDLE_LAUNCH] = "the host to launch kernels",
		[IDLE_STARTUP] = "first calls of kernels",
	};
	return meanings[cause];
}

struct part_list {
	const Kprof__IdlePart **items;
	size_t count;
	size_t capacity;
};

static int collect(struct idle_split *split, struct part_list *parts)
{
	size_t capacity = 0;
	for (size_t i = 0; i < split->answer.count; i++) {
		const Kprof__Reply *reply = split->answer.replies[i];
		if (ARRAY_RESERVE(split->rows, capacity, split->row_count + reply->n_busy) < 0 ||
		    ARRAY_RESERVE(parts->items, parts->capacity,
				  parts->count + reply->n_idle_parts) < 0)
			return report_no_memory();
		for (size_t j = 0; j < reply->n_busy; j++) {
			const Kprof__Busy *busy = split->rows[split->row_count++] = reply->busy[j];
			uint64_t wall_ns = busy->to_ns - busy->from_ns;
			split->wall_ns = stats_sum(split->wall_ns, wall_ns);
			split->idle_ns = stats_sum(split->idle_ns, wall_ns - busy->busy_ns);
		}
		/* A later daemon's new cause stays unexplained. */
		for (size_t j = 0; j < reply->n_idle_parts; j++)
			if (reply->idle_parts[j]->cause < IDLE_CAUSE_COUNT)
				parts->items[parts->count++] = reply->idle_parts[j];
		if (reply->idle_steps) {
			split->steps = reply->idle_steps->count;
			split->step_ns = reply->idle_steps->total_ns;
		}
	}
	return STATUS_OK;
}

static const char *name_of(const Kprof__IdlePart *part, bool of_call)
{
	return (of_call ? part->call : part->range) ?: "";
}

static int compare_parts(const void *left, const void *right, void *of_call)
{
	const Kprof__IdlePart *a = *(const Kprof__IdlePart *const *)left;
	const Kprof__IdlePart *b = *(const Kprof__IdlePart *const *)right;
	if (a->cause != b->cause)
		return a->cause < b->cause ? -1 : 1;
	return strcmp(name_of(a, *(bool *)of_call), name_of(b, *(bool *)of_call));
}

/* Sets each cause's range, or with `of_call` its call, to the one that has most of its time. */
static void choose_names(struct idle_split *split, const struct part_list *parts, bool of_call)
{
	const Kprof__IdlePart **items = parts->items;
	if (parts->count)
		qsort_r(items, parts->count, sizeof(Kprof__IdlePart *), compare_parts, &of_call);
	uint64_t most_ns[IDLE_CAUSE_COUNT] = {0};
	for (size_t first = 0, end = 0; first < parts->count; first = end) {
		uint64_t sum_ns = 0;
		while (end < parts->count && !compare_parts(&items[first], &items[end], &of_call))
			sum_ns = stats_sum(sum_ns, items[end++]->idle_ns);
		struct cause_time *cause = &split->causes[items[first]->cause];
		const char *name = name_of(items[first], of_call);
		if (!*name || sum_ns <= most_ns[cause->cause] ||
		    sum_ns < cause->idle_ns / 100 * RANGE_LEAST_PERCENT)
			continue;
		most_ns[cause->cause] = sum_ns;
		if (of_call) {
			cause->call = name;
		} else {
			cause->range = name;
			cause->range_ns = MIN(sum_ns, cause->idle_ns);
		}
	}
}

static int add_sums_of_steps(const struct session *session, const struct filter_list *filters,
			     struct idle_split *split)
{
	struct groups groups;
	int status = steps_fetch_sums(session, filters, &(struct grouping){0}, STEP_METRIC_COUNT,
				      GROUPS_ONLY_SUMS, &groups);
	for (size_t i = 0; status == STATUS_OK && i < groups.count; i++) {
		const struct stats *steps = &groups.items[i].stats;
		split->steps += steps->count;
		split->step_ns += steps->total_ns;
		for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++) {
			struct cause_time *time = &split->causes[cause];
			time->in_steps_ns +=
				(uint64_t)steps_sum(steps, steps_metric_of_cause(cause));
			time->idle_ns = time->in_steps_ns;
		}
	}
	groups_release(&groups);
	return status;
}

/* The sums of steps can pass the total, since a step that starts in a window may end after it. */
static void make_causes_add_up(struct idle_split *split)
{
	double explained_ns = 0;
	for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++)
		if (cause != IDLE_UNEXPLAINED)
			explained_ns += (double)split->causes[cause].idle_ns;
	uint64_t rest_ns = split->idle_ns;
	for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++) {
		uint64_t *idle_ns = &split->causes[cause].idle_ns;
		if (cause == IDLE_UNEXPLAINED)
			continue;
		if (explained_ns > (double)split->idle_ns)
			*idle_ns = (uint64_t)((double)*idle_ns / explained_ns *
					      (double)split->idle_ns);
		*idle_ns = MIN(*idle_ns, rest_ns);
		rest_ns -= *idle_ns;
	}
	split->causes[IDLE_UNEXPLAINED].idle_ns = rest_ns;
}

/* Advice on unexplained time needs one detail to hold at least half of it. */
static void describe_unexplained(struct idle_split *split, const uint64_t *detail_ns, bool fleet)
{
	split->unexplained_advice =
		fleet ? "The fleet has causes only within steps: ask on one of the job's nodes."
		      : "No one reason shows: look at a shorter window with --since and --until.";
	for (int detail = 0; detail < IDLE_DETAIL_COUNT; detail++) {
		if (detail != IDLE_DETAIL_UNTRACED)
			split->traced_unexplained_ns += detail_ns[detail];
		if (detail_ns[detail] <= split->causes[IDLE_UNEXPLAINED].idle_ns / 2)
			continue;
		split->unexplained_meaning = detail_meanings[detail];
		split->unexplained_advice = detail_advice[detail];
	}
}

const char *idle_split_advice(const struct idle_split *split, enum idle_cause cause)
{
	return cause_advice[cause] ?: split->unexplained_advice;
}

static int by_idle_time(const void *left, const void *right)
{
	const struct cause_time *a = left;
	const struct cause_time *b = right;
	if (a->idle_ns != b->idle_ns)
		return a->idle_ns > b->idle_ns ? -1 : 1;
	return (int)a->cause - (int)b->cause;
}

static bool is_notable(const struct idle_split *split, uint64_t idle_ns)
{
	return 100 * (double)idle_ns >= IDLE_NOTABLE_PERCENT * (double)split->wall_ns;
}

static void rank_causes(struct idle_split *split)
{
	qsort(split->causes, IDLE_CAUSE_COUNT, sizeof(*split->causes), by_idle_time);
	for (; split->count < IDLE_CAUSE_COUNT && split->causes[split->count].idle_ns;
	     split->count++) {
		struct cause_time *time = &split->causes[split->count];
		if (is_notable(split, split->count == 0 ? split->idle_ns : time->idle_ns))
			time->advice = idle_split_advice(split, time->cause);
	}
}

static int add_caveats(struct idle_split *split, const struct filter_list *filters, bool fleet)
{
	split->coverage = *split->answer.coverage;
	caveat_list_merge(&split->caveats, &split->coverage);
	for (int key = 0; split->row_count && key < FILTER_KEY_COUNT; key++)
		if (steps_ignore_filter(key) && filter_list_value(filters, key))
			caveat_list_add(
				&split->caveats, "filtered_counts_as_idle",
				"Work that --%s leaves out counts as idle, and is unexplained.",
				filter_definitions[key].name);
	if (fleet && split->row_count)
		caveat_list_add(&split->caveats, "idle_from_steps",
				"The fleet has no single records. Causes are the sums of steps, "
				"with no range, and the rest is unexplained.");
	caveat_list_attach(&split->caveats, &split->coverage);
	return split->caveats.failed ? report_no_memory() : STATUS_OK;
}

int idle_split_fetch(const struct session *session, const struct filter_list *filters,
		     struct idle_split *split)
{
	Kprof__IdleRequest idle = KPROF__IDLE_REQUEST__INIT;
	Kprof__BusyRequest busy = KPROF__BUSY_REQUEST__INIT;
	Kprof__Request request = KPROF__REQUEST__INIT;
	if (session->fleet) {
		request.command_case = KPROF__REQUEST__COMMAND_BUSY;
		request.busy = &busy;
	} else {
		request.command_case = KPROF__REQUEST__COMMAND_IDLE;
		request.idle = &idle;
	}
	*split = (struct idle_split){0};
	for (int cause = 0; cause < IDLE_CAUSE_COUNT; cause++)
		split->causes[cause].cause = cause;

	struct session ahead = session_ahead(session);
	if (session->fleet)
		add_sums_of_steps(&ahead, filters, split);
	struct part_list parts = {0};
	int status = answer_fetch(session, &request, filters, &split->answer);
	if (status == STATUS_OK)
		status = collect(split, &parts);
	if (status == STATUS_OK && session->fleet)
		status = add_sums_of_steps(session, filters, split);

	uint64_t detail_ns[IDLE_DETAIL_COUNT] = {[IDLE_DETAIL_NONE] =
							 split->causes[IDLE_UNEXPLAINED].idle_ns};
	for (size_t i = 0; i < parts.count; i++) {
		const Kprof__IdlePart *part = parts.items[i];
		struct cause_time *time = &split->causes[part->cause];
		time->idle_ns = stats_sum(time->idle_ns, part->idle_ns);
		time->in_steps_ns = stats_sum(time->in_steps_ns, part->in_steps_ns);
		if (part->cause == IDLE_UNEXPLAINED && part->detail < IDLE_DETAIL_COUNT)
			detail_ns[part->detail] = stats_sum(detail_ns[part->detail], part->idle_ns);
	}
	make_causes_add_up(split);
	choose_names(split, &parts, false);
	choose_names(split, &parts, true);
	free(parts.items);
	describe_unexplained(split, detail_ns, session->fleet);
	rank_causes(split);
	return status == STATUS_OK ? add_caveats(split, filters, session->fleet) : status;
}

void idle_split_release(struct idle_split *split)
{
	free(split->rows);
	caveat_list_release(&split->caveats);
	answer_release(&split->answer);
	*split = (struct idle_split){0};
}
