/* Reads what names say of their records, and sorts and searches a timeline's lists. */
#include "daemon/steps/timeline.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/names/kernel_class.h"
#include "proto/util/array.h"
#include "proto/util/compare.h"

static bool has_any(const char *text, const char *const *words)
{
	while (*words && !strcasestr(text, *words))
		words++;
	return *words;
}

static unsigned traits_of_kernel(const char *text, const char *class_patterns)
{
	static const char *const backward[] = {"backward", "bwd", "dgrad", "wgrad", "_bw_", NULL};
	static const char *const optimizer[] = {
		"multi_tensor_apply", "optimizer", "adam", "adagrad", "sgd", "rmsprop", NULL};
	enum kernel_class class = kernel_class_of(class_patterns, text);
	unsigned traits = TRAIT_KERNEL;
	if (class == CLASS_COMMUNICATION)
		traits |= TRAIT_COMMUNICATION;
	if (class == CLASS_GEMM || class == CLASS_CONV || class == CLASS_ATTENTION)
		traits |= TRAIT_MODEL;
	/* Embedding tables are updated in the backward pass, by kernels that have both words. */
	if (has_any(text, backward))
		return traits | TRAIT_BACKWARD;
	bool is_hadamard = strcasestr(text, "hadamard");
	return !is_hadamard && has_any(text, optimizer) ? traits | TRAIT_OPTIMIZER : traits;
}

struct timeline_name timeline_name_of(Kprof__Kind kind, const char *text, uint64_t hash,
				      const char *class_patterns)
{
	struct timeline_name name = {.hash = hash};
	enum idle_activity activity = idle_activity_of(kind, text);
	if (activity == IDLE_ACTIVITY_KERNEL)
		name.traits = traits_of_kernel(text, class_patterns);
	else if (activity == IDLE_ACTIVITY_COPY_FROM_HOST)
		name.traits = TRAIT_FROM_HOST;
	else if (activity == IDLE_ACTIVITY_COPY_TO_HOST)
		name.traits = TRAIT_TO_HOST;
	return name;
}

static bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

int mark_kind_of_range(const char *name)
{
	if (starts_with(name, "ProfilerStep#"))
		return MARK_PROFILER;
	return starts_with(name, "Optimizer.step") ? MARK_OPTIMIZER : -1;
}

/* Sorts the spans and joins those that overlap, so that their ends are sorted too. */
static void settle_spans(struct time_spans *spans)
{
	if (spans->count == 0)
		return;
	qsort(spans->items, spans->count, sizeof(*spans->items), compare_uint64);
	struct time_span *last = spans->items;
	for (size_t i = 1; i < spans->count; i++) {
		if (spans->items[i].from_ns > last->until_ns)
			*++last = spans->items[i];
		else if (spans->items[i].until_ns > last->until_ns)
			last->until_ns = spans->items[i].until_ns;
	}
	spans->count = (size_t)(last - spans->items) + 1;
}

/* Marks and spans both begin with the time that they are sorted by. */
void timeline_sort_notes(struct timeline *timeline)
{
	if (timeline->mark_count)
		qsort(timeline->marks, timeline->mark_count, sizeof(*timeline->marks),
		      compare_uint64);
	settle_spans(&timeline->gaps);
	settle_spans(&timeline->lossy);
	settle_spans(&timeline->in_loader);
	settle_spans(&timeline->in_sync);
}

size_t times_find(const uint64_t *times_ns, size_t count, uint64_t time_ns)
{
	size_t low = 0;
	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (times_ns[middle] < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void timeline_release(struct timeline *timeline)
{
	free(timeline->launched_ns);
	free(timeline->marks);
	free(timeline->gaps.items);
	free(timeline->lossy.items);
	free(timeline->in_loader.items);
	free(timeline->in_sync.items);
	*timeline = (struct timeline){0};
}

int time_spans_add(struct time_spans *spans, uint64_t from_ns, uint64_t until_ns)
{
	if (ARRAY_RESERVE(spans->items, spans->capacity, spans->count + 1) < 0)
		return -ENOMEM;
	spans->items[spans->count++] = (struct time_span){from_ns, until_ns};
	return 0;
}

uint64_t time_spans_overlap_ns(const struct time_spans *spans, struct time_span span)
{
	size_t low = 0;
	for (size_t high = spans->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (spans->items[middle].until_ns <= span.from_ns)
			low = middle + 1;
		else
			high = middle;
	}
	uint64_t total_ns = 0;
	for (; low < spans->count && spans->items[low].from_ns < span.until_ns; low++)
		total_ns += MIN(spans->items[low].until_ns, span.until_ns) -
			    MAX(spans->items[low].from_ns, span.from_ns);
	return total_ns;
}
