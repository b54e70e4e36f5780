/* Asks the daemon for each side's kernels, GPUs, copies, steps and, where it can, shapes. */
#include "tools/kprofctl/analysis/diff/sides.h"

#include <string.h>

#include "proto/util/buffer.h"
#include "tools/kprofctl/output/report.h"
#include "tools/kprofctl/views/steps.h"

/* Shapes are not in the rollups. Unless asked for, they are read only from this many records. */
#define MAX_SHAPE_RECORDS 10000000
/* With a smaller share of a side's records still stored, its shapes say too little. */
#define MIN_SHAPE_SHARE 0.9

const char *const side_names[SIDE_COUNT] = {[SIDE_BASE] = "base", [SIDE_NEW] = "new"};

bool diff_side_is_whole(const struct filter_list *filters)
{
	return (filter_list_keys(filters) & steps_ignored_filters()) == 0;
}

static int fetch_both(const struct session *session, const struct filter_list filters[SIDE_COUNT],
		      struct grouping grouping, struct groups groups[SIDE_COUNT])
{
	int status = STATUS_OK;
	for (int side = 0; status == STATUS_OK && side < SIDE_COUNT; side++)
		status = groups_fetch(session, &filters[side], &grouping, false, &groups[side]);
	return status;
}

static int fetch_copies(const struct session *session, const struct filter_list *filters,
			struct stats *copies)
{
	struct filter_list of_copies = {0};
	struct groups groups = {0};
	int status = filter_list_copy(&of_copies, filters, 0);
	if (status == STATUS_OK)
		status = filter_list_add(&of_copies, FILTER_KIND, "memcpy", 0);
	if (status == STATUS_OK)
		status = filter_list_add(&of_copies, FILTER_KIND, "memset", 0);
	if (status == STATUS_OK)
		status = groups_fetch(session, &of_copies, &(struct grouping){0}, false, &groups);
	if (status == STATUS_OK && groups.count && stats_merge(copies, &groups.items[0].stats) < 0)
		status = report_no_memory();
	groups_release(&groups);
	filter_list_release(&of_copies);
	return status;
}

/* The daemon has accepted the other filters, so a refusal means that it has no such kind. */
static int fetch_steps(const struct session *session, const struct filter_list *filters,
		       struct stats *steps, bool *refused)
{
	struct groups groups;
	struct buffer notes = {0};
	report_divert(&notes);
	int status = steps_fetch(session, filters, &(struct grouping){0}, false, &groups);
	report_divert(NULL);
	*refused = status == STATUS_USAGE;
	if (*refused)
		status = STATUS_OK;
	else if (status == STATUS_OK)
		status = steps_merge(&groups, steps);
	else if (notes.length)
		report_note("%.*s", (int)notes.length, (const char *)notes.data);
	buffer_release(&notes);
	groups_release(&groups);
	return status;
}

static int fetch_shapes(const struct session *session, const struct filter_list filters[SIDE_COUNT],
			bool asked, struct diff_sides *sides)
{
	bool affordable = !session->fleet && diff_sides_have_kind(sides, "kernel");
	for (int side = 0; side < SIDE_COUNT; side++)
		affordable &= sides->kernels[side].records <= MAX_SHAPE_RECORDS;
	if (!asked && !affordable)
		return STATUS_OK;
	struct grouping by_shape = {.keys = {GROUP_KERNEL, GROUP_SHAPE}, .count = 2};
	int status = fetch_both(session, filters, by_shape, sides->shapes);
	sides->has_shapes = status == STATUS_OK;
	for (int side = 0; side < SIDE_COUNT; side++)
		sides->has_shapes &= (double)sides->shapes[side].records >=
				     MIN_SHAPE_SHARE * (double)sides->kernels[side].records;
	return status;
}

static int check_namespaces(const struct session *session, const struct filter_list *filters,
			    bool *mixed)
{
	if (!filter_list_value(filters, FILTER_JOB))
		return STATUS_OK;
	struct groups jobs = {0};
	int status =
		groups_fetch(session, filters, &(struct grouping){{GROUP_JOB}, 1}, false, &jobs);
	for (size_t i = 1; status == STATUS_OK && i < jobs.count; i++) {
		const Kprof__Group *job = jobs.items[i].message, *first = jobs.items[0].message;
		*mixed |= strcmp(job->pod_namespace ?: "", first->pod_namespace ?: "") != 0;
	}
	groups_release(&jobs);
	return status;
}

static bool needs_own_groups(enum group_key by)
{
	return by != GROUP_KERNEL && by != GROUP_CLASS && by != GROUP_SHAPE;
}

int diff_sides_fetch(const struct session *session, const struct filter_list filters[SIDE_COUNT],
		     enum group_key by, struct diff_sides *sides)
{
	*sides = (struct diff_sides){.is_whole = diff_side_is_whole(&filters[SIDE_BASE]) &&
						 diff_side_is_whole(&filters[SIDE_NEW])};
	int status =
		fetch_both(session, filters, (struct grouping){{GROUP_KERNEL}, 1}, sides->kernels);
	if (status == STATUS_OK)
		status = fetch_both(session, filters, (struct grouping){{GROUP_GPU}, 1},
				    sides->gpus);
	for (int side = 0; status == STATUS_OK && side < SIDE_COUNT; side++)
		status = check_namespaces(session, &filters[side], &sides->mixes_namespaces[side]);
	if (status == STATUS_OK && needs_own_groups(by))
		status = fetch_both(session, filters, (struct grouping){{GROUP_KERNEL, by}, 2},
				    sides->by_key);
	if (status == STATUS_OK)
		status = fetch_shapes(session, filters, by == GROUP_SHAPE, sides);
	for (int side = 0; status == STATUS_OK && sides->is_whole && side < SIDE_COUNT; side++) {
		status = fetch_copies(session, &filters[side], &sides->copies[side]);
		if (status == STATUS_OK && !sides->steps_refused)
			status = fetch_steps(session, &filters[side], &sides->steps[side],
					     &sides->steps_refused);
	}
	return status;
}

const struct groups *diff_sides_groups(const struct diff_sides *sides, enum group_key by)
{
	if (needs_own_groups(by))
		return sides->by_key;
	return by == GROUP_SHAPE ? sides->shapes : sides->kernels;
}

bool diff_sides_have_kind(const struct diff_sides *sides, const char *kind)
{
	for (int side = 0; side < SIDE_COUNT; side++) {
		for (size_t i = 0; i < sides->kernels[side].count; i++) {
			const Kprof__Kernel *kernel = sides->kernels[side].items[i].message->kernel;
			if (kernel && strcmp(kernel->kind, kind) == 0)
				return true;
		}
	}
	return false;
}

void diff_sides_release(struct diff_sides *sides)
{
	for (int side = 0; side < SIDE_COUNT; side++) {
		groups_release(&sides->kernels[side]);
		groups_release(&sides->gpus[side]);
		groups_release(&sides->shapes[side]);
		groups_release(&sides->by_key[side]);
		stats_release(&sides->copies[side]);
		stats_release(&sides->steps[side]);
	}
	*sides = (struct diff_sides){0};
}
