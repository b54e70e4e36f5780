/* Walks the kernels before and after a change side by side, and adds up their differences. */
#include "tools/kprofctl/analysis/changes/kernel_change.h"

#include <stdlib.h>
#include <string.h>

#include "proto/model/shape.h"

static int compare_kernels(const void *a, const void *b)
{
	const Kprof__Group *first = ((const struct group *)a)->message;
	const Kprof__Group *second = ((const struct group *)b)->message;
	if (first->kernel->id != second->kernel->id)
		return first->kernel->id < second->kernel->id ? -1 : 1;
	struct shape first_shape = shape_none, second_shape = shape_none;
	shape_from_message(first->shape, &first_shape);
	shape_from_message(second->shape, &second_shape);
	return memcmp(&first_shape, &second_shape, sizeof(first_shape));
}

static bool is_communication(const struct group *group)
{
	return strcmp(group->message->kernel->class_name, "communication") == 0;
}

static double time_per_step_ns(const struct groups *kernels, double steps)
{
	double total_ns = 0;
	for (size_t i = 0; i < kernels->count; i++)
		if (!is_communication(&kernels->items[i]))
			total_ns += (double)kernels->items[i].stats.total_ns;
	return total_ns / steps;
}

struct kernel_change kernel_change_of(struct groups kernels[SIDE_COUNT],
				      const double steps[SIDE_COUNT], bool rose)
{
	const struct groups *before = &kernels[SIDE_BASE], *after = &kernels[SIDE_NEW];
	for (int side = 0; side < SIDE_COUNT; side++)
		qsort(kernels[side].items, kernels[side].count, sizeof(struct group),
		      compare_kernels);

	struct kernel_change change = {.before_ns = time_per_step_ns(before, steps[SIDE_BASE])};
	/* These add up the shapes of the kernel at hand. */
	const Kprof__Kernel *kernel = NULL;
	double kernel_before_ns = 0, kernel_speed_ns = 0;
	for (const struct group *old = before->items; old < before->items + before->count; old++) {
		const struct group *new =
			bsearch(old, after->items, after->count, sizeof(*old), compare_kernels);
		if (!new || is_communication(old))
			continue;
		if (!kernel || kernel->id != old->message->kernel->id)
			kernel_before_ns = kernel_speed_ns = 0;
		kernel = old->message->kernel;
		double before_ns = (double)old->stats.total_ns / steps[SIDE_BASE];
		double calls = (double)old->stats.count / steps[SIDE_BASE];
		double speed_ns =
			calls * (double)new->stats.total_ns / (double)new->stats.count - before_ns;
		change.speed_ns += speed_ns;
		kernel_before_ns += before_ns;
		kernel_speed_ns += speed_ns;
		if (!change.top || change.top->id == kernel->id ||
		    (kernel_speed_ns > change.top_speed_ns) == rose) {
			change.top = kernel;
			change.top_before_ns = kernel_before_ns;
			change.top_speed_ns = kernel_speed_ns;
		}
	}
	change.work_ns =
		time_per_step_ns(after, steps[SIDE_NEW]) - change.before_ns - change.speed_ns;
	return change;
}
