/*
 * Implements an external merge sort. Whenever memory is full, it is sorted and appended to a
 * scratch file as one run. Runs are merged FAN_IN at a time until at most FAN_IN are left, and
 * sorter_next merges those through a heap. Items that fit in memory never touch the disk.
 */
#include "tools/kprofctl/import/spool/sorter.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tools/kprofctl/import/io/scratch.h"

#define FAN_IN 64

/* A sorted run that is being merged: its next items in memory, and the rest on disk. */
struct run {
	uint8_t *window;
	const uint8_t *head;
	size_t held_bytes;
	uint64_t next_offset;
	uint64_t end_offset;
};

struct sorter {
	size_t item_bytes;
	int (*compare)(const void *, const void *);
	/* First the run that is being collected, then the windows of the runs being merged. */
	uint8_t *memory;
	size_t memory_bytes;
	size_t used_bytes;

	struct scratch disk;
	uint64_t run_bytes; /* of each run on disk but the last */
	bool merging;
	size_t heap_count;
	struct run heap[FAN_IN];
};

struct sorter *sorter_new(size_t item_bytes, size_t run_items,
			  int (*compare)(const void *, const void *))
{
	assert(run_items >= FAN_IN);
	struct sorter *sorter = calloc(1, sizeof(*sorter));
	if (!sorter)
		return NULL;
	sorter->item_bytes = item_bytes;
	sorter->compare = compare;
	sorter->run_bytes = sorter->memory_bytes = item_bytes * run_items;
	sorter->memory = malloc(sorter->memory_bytes);
	if (!sorter->memory) {
		sorter_free(sorter);
		return NULL;
	}
	return sorter;
}

static void sort_memory(struct sorter *sorter)
{
	qsort(sorter->memory, sorter->used_bytes / sorter->item_bytes, sorter->item_bytes,
	      sorter->compare);
}

static int spill(struct sorter *sorter)
{
	sort_memory(sorter);
	int rc = scratch_append(&sorter->disk, sorter->memory, sorter->used_bytes);
	sorter->used_bytes = 0;
	return rc;
}

int sorter_add(struct sorter *sorter, const void *item)
{
	assert(!sorter->merging);
	int rc = sorter->used_bytes == sorter->memory_bytes ? spill(sorter) : 0;
	memcpy(sorter->memory + sorter->used_bytes, item, sorter->item_bytes);
	sorter->used_bytes += sorter->item_bytes;
	return rc;
}

static size_t window_bytes(const struct sorter *sorter)
{
	return sorter->memory_bytes / sorter->item_bytes / FAN_IN * sorter->item_bytes;
}

static int fill_window(const struct sorter *sorter, struct run *run)
{
	run->head = run->window;
	run->held_bytes = MIN(window_bytes(sorter), run->end_offset - run->next_offset);
	int rc = scratch_read(&sorter->disk, run->next_offset, run->window, run->held_bytes);
	run->next_offset += run->held_bytes;
	return rc;
}

static void sift_down(struct sorter *sorter, size_t at)
{
	struct run *heap = sorter->heap;
	for (size_t child; (child = 2 * at + 1) < sorter->heap_count; at = child) {
		if (child + 1 < sorter->heap_count &&
		    sorter->compare(heap[child + 1].head, heap[child].head) < 0)
			child++;
		if (sorter->compare(heap[at].head, heap[child].head) <= 0)
			break;
		struct run parent = heap[at];
		heap[at] = heap[child];
		heap[child] = parent;
	}
}

/* Starts to merge up to FAN_IN runs. */
static int open_runs(struct sorter *sorter, uint64_t offset)
{
	uint64_t size = scratch_size(&sorter->disk);
	for (sorter->heap_count = 0; sorter->heap_count < FAN_IN && offset < size;) {
		struct run *run = &sorter->heap[sorter->heap_count];
		run->window = sorter->memory + sorter->heap_count++ * window_bytes(sorter);
		run->next_offset = offset;
		run->end_offset = offset = MIN(offset + sorter->run_bytes, size);
		int rc = fill_window(sorter, run);
		if (rc < 0)
			return rc;
	}
	for (size_t at = sorter->heap_count / 2; at-- > 0;)
		sift_down(sorter, at);
	return 0;
}

static int drop_smallest(struct sorter *sorter)
{
	struct run *run = &sorter->heap[0];
	run->head += sorter->item_bytes;
	run->held_bytes -= sorter->item_bytes;
	int rc = run->held_bytes ? 0 : fill_window(sorter, run);
	if (!run->held_bytes)
		*run = sorter->heap[--sorter->heap_count];
	sift_down(sorter, 0);
	return rc;
}

/* Makes the runs on disk FAN_IN times as long. */
static int merge_pass(struct sorter *sorter)
{
	struct scratch merged = {0};
	int rc = 0;
	while (rc == 0 && scratch_size(&merged) < scratch_size(&sorter->disk)) {
		rc = open_runs(sorter, scratch_size(&merged));
		while (rc == 0 && sorter->heap_count) {
			rc = scratch_append(&merged, sorter->heap[0].head, sorter->item_bytes);
			if (rc == 0)
				rc = drop_smallest(sorter);
		}
	}
	scratch_release(&sorter->disk);
	sorter->disk = merged;
	sorter->run_bytes *= FAN_IN;
	return rc;
}

static int start_merging(struct sorter *sorter)
{
	sorter->merging = true;
	if (scratch_size(&sorter->disk) == 0) {
		sort_memory(sorter);
		sorter->heap[0] = (struct run){.window = sorter->memory,
					       .head = sorter->memory,
					       .held_bytes = sorter->used_bytes};
		sorter->heap_count = sorter->used_bytes > 0;
		return 0;
	}
	int rc = spill(sorter);
	while (rc == 0 && scratch_size(&sorter->disk) > sorter->run_bytes * FAN_IN)
		rc = merge_pass(sorter);
	return rc < 0 ? rc : open_runs(sorter, 0);
}

int sorter_next(struct sorter *sorter, void *item)
{
	int rc = sorter->merging ? 0 : start_merging(sorter);
	if (rc < 0 || sorter->heap_count == 0)
		return rc;
	memcpy(item, sorter->heap[0].head, sorter->item_bytes);
	rc = drop_smallest(sorter);
	return rc < 0 ? rc : 1;
}

void sorter_free(struct sorter *sorter)
{
	if (!sorter)
		return;
	scratch_release(&sorter->disk);
	free(sorter->memory);
	free(sorter);
}
