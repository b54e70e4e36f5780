/*
 * Finds why a job's steps changed. The ranks of a job wait for each other, so all their steps
 * change alike. What tells them apart is a rank's own time: its step, less the communication that
 * nothing overlaps. If no rank's own time made the change, communication did. Otherwise the rank
 * whose own time changed most is examined, for the part of its step that changed most.
 */
#include "tools/kprofctl/analysis/changes/causes.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/model/kinds.h"
#include "proto/util/text_buffer.h"
#include "tools/kprofctl/analysis/changes/kernel_change.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/output/units.h"

/* One rank made the change if no other's own time changed by more than this share of its own. */
#define OTHER_RANKS_SHARE 0.33
/* One kernel made it if the other kernels' speed changed by less than this share of its ratio. */
#define OTHER_KERNELS_SHARE 0.33

struct inquiry {
	const struct session *session;
	struct filter_list filters[SIDE_COUNT];
	/* The steps are grouped by process and GPU. */
	struct groups steps[SIDE_COUNT];
	double change_ns;
	/* This many of those groups are on both sides. */
	size_t members;
	/* These are the steps of the member whose own time changed most. */
	const struct group *subject[SIDE_COUNT];
	/* These are the largest and the next changes of own time, as shares of change_ns. */
	double own_share;
	double next_own_share;
};

static int add_number(struct filter_list *filters, enum filter_key key, uint32_t number)
{
	char text[16];
	snprintf(text, sizeof(text), "%u", number);
	return filter_list_add(filters, key, text, 0);
}

int change_select_process(struct filter_list *filters, const Kprof__Group *process)
{
	int status = process->host && *process->host
			     ? filter_list_add(filters, FILTER_HOST, process->host, 0)
			     : STATUS_OK;
	if (status == STATUS_OK && process->has_pid)
		status = add_number(filters, FILTER_PID, process->pid);
	return status;
}

static int select_window(const struct filter_list *job, struct change_window window,
			 struct filter_list *filters)
{
	int status = filter_list_copy(filters, job, 0);
	if (status == STATUS_OK)
		status = filter_list_add(filters, FILTER_SINCE, units_rfc3339(window.since_ns).text,
					 0);
	if (status == STATUS_OK)
		status = filter_list_add(filters, FILTER_UNTIL, units_rfc3339(window.until_ns).text,
					 0);
	return status;
}

static int compare_texts(const char *a, const char *b)
{
	return strcmp(a ? a : "", b ? b : "");
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* A rank stays the same member when the job is restarted in other processes or on other GPUs. */
static int compare_members(const void *a, const void *b)
{
	const Kprof__Group *first = ((const struct group *)a)->message;
	const Kprof__Group *second = ((const struct group *)b)->message;
	if (first->has_rank != second->has_rank)
		return first->has_rank ? -1 : 1;
	int order = first->has_rank ? compare_numbers(first->rank, second->rank)
				    : compare_texts(first->host, second->host);
	if (order || first->has_rank)
		return order;
	if (first->gpu && second->gpu && first->gpu->uuid && second->gpu->uuid)
		return strcmp(first->gpu->uuid, second->gpu->uuid);
	return compare_numbers(first->pid, second->pid);
}

static double part_change_ns(const struct group *const sides[SIDE_COUNT], enum step_metric part)
{
	return (double)steps_mean(&sides[SIDE_NEW]->stats).parts[part] -
	       (double)steps_mean(&sides[SIDE_BASE]->stats).parts[part];
}

static void choose_subject(struct inquiry *inquiry)
{
	const struct groups *before = &inquiry->steps[SIDE_BASE];
	struct groups *after = &inquiry->steps[SIDE_NEW];
	qsort(after->items, after->count, sizeof(*after->items), compare_members);
	inquiry->own_share = inquiry->next_own_share = -INFINITY;
	for (const struct group *old = before->items; old < before->items + before->count; old++) {
		const struct group *sides[SIDE_COUNT] = {
			old,
			bsearch(old, after->items, after->count, sizeof(*old), compare_members)};
		if (!sides[SIDE_NEW])
			continue;
		inquiry->members++;
		double share = ((double)stats_average_ns(&sides[SIDE_NEW]->stats) -
				(double)stats_average_ns(&old->stats) -
				part_change_ns(sides, STEP_EXPOSED_COMMUNICATION)) /
			       inquiry->change_ns;
		inquiry->next_own_share =
			fmax(inquiry->next_own_share, fmin(share, inquiry->own_share));
		if (share > inquiry->own_share) {
			inquiry->own_share = share;
			memcpy(inquiry->subject, sides, sizeof(sides));
		}
	}
}

/* Narrows both sides' filters to the subject's kernels, copies and memsets. */
static int select_subject(struct inquiry *inquiry, enum side side, struct filter_list *filters)
{
	const Kprof__Group *subject = inquiry->subject[side]->message;
	bool has_uuid = subject->gpu && subject->gpu->uuid;
	unsigned replaced = FILTER_BIT(FILTER_HOST) | FILTER_BIT(FILTER_PID) |
			    FILTER_BIT(FILTER_RANK) | (has_uuid ? FILTER_BIT(FILTER_GPU) : 0);
	int status = filter_list_copy(filters, &inquiry->filters[side], replaced);
	if (status == STATUS_OK)
		status = change_select_process(filters, subject);
	if (status == STATUS_OK && subject->has_rank)
		status = add_number(filters, FILTER_RANK, subject->rank);
	if (status == STATUS_OK && has_uuid)
		status = filter_list_add(filters, FILTER_GPU, subject->gpu->uuid, 0);
	for (int kind = 0; status == STATUS_OK && kind < KIND_COUNT; kind++)
		if (kind_is_in(kind, KINDS_BUSY))
			status = filter_list_add(filters, FILTER_KIND, kind_name(kind), 0);
	return status;
}

static int fetch_kernels(struct inquiry *inquiry, const struct grouping *grouping,
			 struct groups kernels[SIDE_COUNT])
{
	static const struct groups_needs needs = {.unused = GROUPS_ONLY_SUMS};
	int status = STATUS_OK;
	for (int side = 0; status == STATUS_OK && side < SIDE_COUNT; side++) {
		struct filter_list filters = {0};
		status = select_subject(inquiry, side, &filters);
		if (status == STATUS_OK)
			status = groups_fetch_some(inquiry->session, &filters, grouping, needs,
						   &kernels[side]);
		filter_list_release(&filters);
	}
	return status;
}

static void describe_kernels(const struct kernel_change *change, bool rose, bool by_shape,
			     struct change_cause *cause)
{
	struct buffer *reason = &cause->reason;
	if (!change->top || (change->work_ns > change->speed_ns) == rose) {
		cause->name = "work";
		cause->is_work = true;
		text_append_format(reason, "A step has %s work: %s from other calls or shapes.",
				   rose ? "more" : "less", units_change(change->work_ns).text);
		return;
	}
	double top_ratio = change->top_speed_ns / change->top_before_ns;
	double rest_ns = change->before_ns - change->top_before_ns;
	double rest_ratio = rest_ns > 0 ? (change->speed_ns - change->top_speed_ns) / rest_ns : 0;
	if (rest_ratio / top_ratio < OTHER_KERNELS_SHARE &&
	    change->top_speed_ns / change->speed_ns > 0.5) {
		cause->name = "kernel";
		text_append_format(reason, "%s takes %s, or %s a step.", change->top->short_name,
				   units_percent_change(100 * top_ratio).text,
				   units_change(change->top_speed_ns).text);
	} else {
		cause->name = "gpu";
		text_append_format(
			reason, "Kernels take %s across the board, or %s a step.",
			units_percent_change(100 * change->speed_ns / change->before_ns).text,
			units_change(change->speed_ns).text);
	}
	if (!by_shape)
		text_append(reason, " Their shapes are not kept, so their inputs may differ.");
}

/* Only single records tell larger inputs from a slower GPU, so they are used while they last. */
static int examine_kernels(struct inquiry *inquiry, struct change_cause *cause)
{
	static const struct grouping by_kernel = {{GROUP_KERNEL}, 1};
	static const struct grouping by_shape = {{GROUP_KERNEL, GROUP_SHAPE}, 2};
	struct groups kernels[SIDE_COUNT] = {0}, shapes[SIDE_COUNT] = {0};
	int status = fetch_kernels(inquiry, &by_kernel, kernels);
	if (status == STATUS_OK && !inquiry->session->fleet)
		status = fetch_kernels(inquiry, &by_shape, shapes);
	if (status == STATUS_OK) {
		bool has_shapes = !inquiry->session->fleet &&
				  shapes[SIDE_BASE].records == kernels[SIDE_BASE].records &&
				  shapes[SIDE_NEW].records == kernels[SIDE_NEW].records;
		const double steps[SIDE_COUNT] = {(double)inquiry->subject[SIDE_BASE]->stats.count,
						  (double)inquiry->subject[SIDE_NEW]->stats.count};
		bool rose = inquiry->change_ns > 0;
		struct kernel_change change =
			kernel_change_of(has_shapes ? shapes : kernels, steps, rose);
		describe_kernels(&change, rose, has_shapes, cause);
	}
	for (int side = 0; side < SIDE_COUNT; side++) {
		groups_release(&kernels[side]);
		groups_release(&shapes[side]);
	}
	return status;
}

static void describe_idle(const struct inquiry *inquiry, struct change_cause *cause)
{
	double largest_share = -INFINITY;
	for (int idle = 0; idle < IDLE_CAUSE_COUNT; idle++) {
		double share = part_change_ns(inquiry->subject, steps_metric_of_cause(idle)) /
			       inquiry->change_ns;
		if (share > largest_share) {
			largest_share = share;
			cause->name = idle_cause_name(idle);
		}
	}
	text_append_format(&cause->reason, "The GPU is idle %s a step, %s of it as %s.",
			   units_change(part_change_ns(inquiry->subject, STEP_IDLE)).text,
			   units_change(largest_share * inquiry->change_ns).text, cause->name);
}

static int examine(struct inquiry *inquiry, struct change_cause *cause)
{
	choose_subject(inquiry);
	if (!inquiry->members) {
		cause->name = "work";
		text_append(&cause->reason, "The job has other ranks or GPUs than before.");
		return STATUS_OK;
	}
	if (inquiry->own_share < 0.5) {
		cause->name = "communication";
		text_append_format(
			&cause->reason,
			"Every rank here waits %s a step or %s: for the network, or for a rank that is not here.",
			units_change((1 - inquiry->own_share) * inquiry->change_ns).text,
			inquiry->change_ns > 0 ? "more" : "less");
		return STATUS_OK;
	}
	const Kprof__Group *subject = inquiry->subject[SIDE_NEW]->message;
	cause->has_rank = subject->has_rank && inquiry->members > 1 &&
			  inquiry->next_own_share < OTHER_RANKS_SHARE * inquiry->own_share;
	cause->rank = subject->rank;
	double idle_share = part_change_ns(inquiry->subject, STEP_IDLE) / inquiry->change_ns;
	if (idle_share < inquiry->own_share / 2)
		return examine_kernels(inquiry, cause);
	describe_idle(inquiry, cause);
	return STATUS_OK;
}

static int fetch_steps(const struct session *session, struct inquiry *inquiry, enum side side)
{
	static const struct grouping by_member = {{GROUP_RANK, GROUP_HOST, GROUP_PID, GROUP_GPU},
						  4};
	return steps_fetch_sums(session, &inquiry->filters[side], &by_member, STEP_METRIC_COUNT,
				GROUPS_ONLY_SUMS, &inquiry->steps[side]);
}

int change_cause_find(const struct session *session, const struct filter_list *filters,
		      const struct change_window windows[SIDE_COUNT], double change_ns,
		      struct change_cause *cause)
{
	struct inquiry inquiry = {.session = session, .change_ns = change_ns};
	int status = STATUS_OK;
	for (int side = 0; status == STATUS_OK && side < SIDE_COUNT; side++)
		status = select_window(filters, windows[side], &inquiry.filters[side]);
	struct session ahead = session_ahead(session);
	if (status == STATUS_OK)
		fetch_steps(&ahead, &inquiry, SIDE_NEW);
	for (int side = 0; status == STATUS_OK && side < SIDE_COUNT; side++)
		status = fetch_steps(session, &inquiry, side);
	if (status == STATUS_OK)
		status = examine(&inquiry, cause);
	text_finish(&cause->reason);
	for (int side = 0; side < SIDE_COUNT; side++) {
		filter_list_release(&inquiry.filters[side]);
		groups_release(&inquiry.steps[side]);
	}
	return status == STATUS_OK && cause->reason.failed ? report_no_memory() : status;
}

void change_cause_release(struct change_cause *cause)
{
	buffer_release(&cause->reason);
}
