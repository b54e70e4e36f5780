/* Sorts a job's rows of busy time by GPU, and merges the rows of each GPU. */
#include "tools/kprofctl/analysis/jobs/gpu_time.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/model/stats.h"
#include "proto/util/array.h"
#include "tools/kprofctl/views/fields.h"

static const char *uuid_of(const Kprof__Busy *row)
{
	return row->gpu ? row->gpu->uuid : NULL;
}

/* Traces often name neither a GPU's UUID nor its host, and then only the rank tells GPUs apart. */
static int compare_gpus(const Kprof__Busy *a, const Kprof__Busy *b)
{
	static const enum field fields[] = {FIELD_GPU_UUID, FIELD_HOST, FIELD_GPU, FIELD_RANK};
	struct row left = {0}, right = {0};
	row_set_source(&left, a->source);
	row_set_device(&left, a->gpu);
	row_set_source(&right, b->source);
	row_set_device(&right, b->gpu);
	size_t count = uuid_of(a) ? 2 : ARRAY_LENGTH(fields);
	int order = 0;
	for (size_t i = 0; order == 0 && i < count; i++)
		order = row_compare(&left, &right, fields[i]);
	return order;
}

static int by_gpu_and_start(const void *left, const void *right)
{
	const Kprof__Busy *a = *(const Kprof__Busy *const *)left;
	const Kprof__Busy *b = *(const Kprof__Busy *const *)right;
	return compare_gpus(a, b) ?: (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns);
}

bool gap_is_partial(const Kprof__Gap *gap)
{
	return strcmp(gap->state, "partial") == 0;
}

static bool is_gap_of(const Kprof__Gap *gap, const Kprof__Source *source)
{
	return gap->pid == source->pid && gap->rank == source->rank &&
	       strcmp(gap->host ?: "", source->host ?: "") == 0 &&
	       strcmp(gap->job ?: "", source->job ?: "") == 0;
}

static uint64_t untraced_ns_of(const Kprof__Busy *row, const Kprof__Coverage *coverage)
{
	uint64_t untraced_ns = 0;
	for (size_t i = 0; i < coverage->n_gaps; i++) {
		const Kprof__Gap *gap = coverage->gaps[i];
		uint64_t from_ns = MAX(gap->from_ns, row->from_ns);
		uint64_t to_ns = gap->has_to_ns ? MIN(gap->to_ns, row->to_ns) : row->to_ns;
		if (from_ns < to_ns && !gap_is_partial(gap) && is_gap_of(gap, row->source))
			untraced_ns = stats_sum(untraced_ns, to_ns - from_ns);
	}
	return untraced_ns;
}

static void add_work(struct gpu_time *gpu, const Kprof__Busy *row)
{
	uint64_t other_ns = row->compute_ns + row->exposed_communication_ns;
	gpu->compute_ns += row->compute_ns;
	gpu->communication_ns += row->exposed_communication_ns;
	gpu->copy_ns += row->busy_ns - MIN(row->busy_ns, other_ns);
}

/* Moves at most `wanted_ns` from *rest_ns to *total_ns. */
static void book(uint64_t *total_ns, uint64_t wanted_ns, uint64_t *rest_ns)
{
	uint64_t booked_ns = MIN(wanted_ns, *rest_ns);
	*total_ns = stats_sum(*total_ns, booked_ns);
	*rest_ns -= booked_ns;
}

/* The rows are those of one GPU, in order of their start. */
static void add_gpu(struct gpu_time *time, const Kprof__Busy *const *rows, size_t count,
		    const Kprof__Coverage *coverage, const struct busy_times *whole_gpus)
{
	struct gpu_time gpu = {0};
	for (size_t i = 0; i < count; i++) {
		const Kprof__Busy *row = rows[i];
		gpu.shared |= row->from_ns < gpu.to_ns;
		gpu.wall_ns += MAX(row->to_ns, gpu.to_ns) - MAX(row->from_ns, gpu.to_ns);
		gpu.to_ns = MAX(gpu.to_ns, row->to_ns);
		gpu.untraced_ns = stats_sum(gpu.untraced_ns, untraced_ns_of(row, coverage));
		add_work(&gpu, row);
	}
	for (size_t i = 0; gpu.shared && whole_gpus && i < whole_gpus->count; i++) {
		if (!uuid_of(rows[0]) || compare_gpus(rows[0], whole_gpus->items[i]) != 0)
			continue;
		gpu.compute_ns = gpu.communication_ns = gpu.copy_ns = 0;
		add_work(&gpu, whole_gpus->items[i]);
	}

	time->from_ns = time->gpus++ ? MIN(time->from_ns, rows[0]->from_ns) : rows[0]->from_ns;
	time->to_ns = MAX(time->to_ns, gpu.to_ns);
	time->wall_ns = stats_sum(time->wall_ns, gpu.wall_ns);
	time->shared |= gpu.shared;
	uint64_t rest_ns = gpu.wall_ns;
	book(&time->compute_ns, gpu.compute_ns, &rest_ns);
	book(&time->copy_ns, gpu.copy_ns, &rest_ns);
	book(&time->communication_ns, gpu.communication_ns, &rest_ns);
	book(&time->untraced_ns, gpu.untraced_ns, &rest_ns);
	book(&time->idle_ns, rest_ns, &rest_ns);
}

struct gpu_time gpu_time_of(const Kprof__Busy **rows, size_t count, const Kprof__Coverage *coverage,
			    const struct busy_times *whole_gpus)
{
	struct gpu_time time = {0};
	if (count)
		qsort(rows, count, sizeof(Kprof__Busy *), by_gpu_and_start);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && compare_gpus(rows[first], rows[end]) == 0)
			end++;
		add_gpu(&time, rows + first, end - first, coverage, whole_gpus);
	}
	return time;
}
