/* The public calls for host ranges, their categories and their metrics. */
#include <stdatomic.h>

#include "client-lib/base/intern.h"
#include "client-lib/base/sized.h"
#include "client-lib/base/wall_offset.h"
#include "client-lib/tracers/host/collectors.h"
#include "client-lib/tracers/host/frame_stack.h"
#include "client-lib/tracers/host/frames.h"
#include "client-lib/tracers/host/wanted.h"

#define MAX_CATEGORIES 256

static const char *_Atomic categories[MAX_CATEGORIES] = {
	[KPROF_CATEGORY_ORDINARY] = "ordinary", [KPROF_CATEGORY_GRAPH] = "graph",
	[KPROF_CATEGORY_PROGRAM] = "program",   [KPROF_CATEGORY_FUSE_PASS] = "fuse_pass",
	[KPROF_CATEGORY_COMPUTE] = "compute",   [KPROF_CATEGORY_SCHEDULE] = "schedule",
	[KPROF_CATEGORY_OPTIMIZE] = "optimize", [KPROF_CATEGORY_CODEGEN] = "codegen",
	[KPROF_CATEGORY_COMPILE] = "compile",   [KPROF_CATEGORY_INSTRUCTION] = "instruction",
};

int kprof_category_add(const char *name)
{
	if (!name || !*name)
		return -EINVAL;
	if (strnlen(name, LIMIT_TEXT_BYTES + 1) > LIMIT_TEXT_BYTES)
		return -E2BIG;
	name = intern_text(name);
	if (!name)
		return -ENOMEM;
	for (int number = 0; number < MAX_CATEGORIES; number++) {
		const char *present = NULL;
		if (atomic_compare_exchange_strong(&categories[number], &present, name) ||
		    strcmp(present, name) == 0)
			return number;
	}
	return -E2BIG;
}

/* Returns the category's name, or NULL if the range's name or the category is not valid. */
static const char *checked_category(const char *name, int category)
{
	bool valid = name && *name && category >= 0 && category < MAX_CATEGORIES;
	return valid ? categories[category] : NULL;
}

/* Even a wrong call, whose category is NULL, opens a frame, since its end will come. */
static __attribute__((noinline)) int begin_range(const char *name, const char *category,
						 uint32_t level)
{
	unsigned audiences = category ? wanted_audiences(KPROF_TRACER_HOST, level) : 0;
	int depth = frames_begin_range(&frame_stack_api_ranges, name, category, audiences);
	if (!category)
		return -EINVAL;
	return depth < 0 ? depth : 0;
}

int kprof_range_begin(const char *name, int category, uint32_t level)
{
	const char *checked = checked_category(name, category);
	if (__builtin_expect(checked && wanted_by_nobody(level) && frame_stack_skip_begin(), true))
		return 0;
	return begin_range(name, checked, level);
}

int kprof_range_end(void)
{
	struct frame_stack *stack = frame_stack_peek();
	if (__builtin_expect(frame_stack_skip_end(stack), true))
		return 0;
	int depth = frames_end(stack, &frame_stack_api_ranges);
	return depth < 0 ? depth : 0;
}

int kprof_range_record(const struct kprof_range *range)
{
	struct kprof_range spare;
	range = sized_read(range, &spare, sizeof(spare));
	const char *category = range ? checked_category(range->name, range->category) : NULL;
	if (!category)
		return -EINVAL;
	unsigned audiences = wanted_audiences(KPROF_TRACER_HOST, range->level);
	if (!audiences)
		return 0;
	struct record record;
	record_begin_range(&record, range->name, category);
	/* Times that wrap around end before they start, and so are invalid. */
	record.values.start_ns =
		range->start_ns ? range->start_ns : wall_offset_now_ns() - range->duration_ns;
	record.values.end_ns = record.values.start_ns + range->duration_ns;
	record.metrics = range->metrics;
	record.metric_count = range->metric_count;
	return frames_add_child(&record, audiences);
}

int kprof_metric_add(const char *name, double value)
{
	if (!name || !*name)
		return -EINVAL;
	int rc = frames_add_metric(&(struct kprof_metric){name, value});
	if (rc < 0 && rc != -ENOENT)
		collectors_note_fault("values of kprof_metric_add were left out: they were over a "
				      "limit, or found no memory");
	return rc;
}
