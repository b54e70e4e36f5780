/* Counts a stand-in profiler's records, and tells its own buffers from others. */
#include "tests/standin/profilers/tally.h"

#include "tests/standin/calls.h"

#include <math.h>
#include <stdlib.h>

static bool is_enabled(const struct tally *tally, CUpti_ActivityKind kind)
{
	for (size_t i = 0; i < tally->kind_count; i++)
		if (tally->kinds[i] == kind)
			return true;
	return false;
}

static void count_kernel(struct tally *tally, const CUpti_ActivityKernel9 *kernel)
{
	int64_t ticks = (int64_t)(kernel->end - kernel->start);
	tally->profile.kernels++;
	if (tally->last_tick && (int64_t)(kernel->start - tally->last_tick) > 0)
		return;
	if (kernel->start && kernel->end && ticks > 0)
		tally->profile.kernel_ns += (uint64_t)llroundl(ticks / tally->ticks_per_ns);
}

void tally_buffer(struct tally *tally, uint8_t *buffer, size_t used)
{
	CUpti_Activity *record = NULL;
	while (tally->next_record(buffer, used, &record) == CUPTI_SUCCESS) {
		CUpti_ActivityKind kind = record->kind;
		if (!is_enabled(tally, kind))
			tally->profile.other++;
		else if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			count_kernel(tally, (CUpti_ActivityKernel9 *)record);
		else if (kind == CUPTI_ACTIVITY_KIND_MEMCPY || kind == CUPTI_ACTIVITY_KIND_MEMCPY2)
			tally->profile.copies++;
		/* The real profilers leak this name, which a leak checker would hold against us. */
		if (kind == CUPTI_ACTIVITY_KIND_DEVICE && tally->cupti_version >= 130000)
			free((char *)((CUpti_ActivityDevice5 *)record)->name);
	}
}

void buffer_list_push(struct buffer_list **list, uint8_t *data, size_t used)
{
	struct buffer_list *node = malloc(sizeof(*node));
	if (!node || !data)
		calls_misuse("out of memory");
	node->next = *list;
	node->data = data;
	node->used = used;
	*list = node;
}

uint8_t *buffer_list_pop(struct buffer_list **list)
{
	struct buffer_list *node = *list;
	if (!node)
		return NULL;
	uint8_t *data = node->data;
	*list = node->next;
	free(node);
	return data;
}

bool buffer_list_remove(struct buffer_list **list, const uint8_t *data)
{
	while (*list && (*list)->data != data)
		list = &(*list)->next;
	return buffer_list_pop(list) != NULL;
}

void buffer_list_free(struct buffer_list **list)
{
	while (*list)
		free(buffer_list_pop(list));
}
