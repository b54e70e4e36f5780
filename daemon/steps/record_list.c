/*
 * Sorts records that are nearly in order. Streams that run side by side put a record a few places
 * too late, so such a record is moved back at once. Buffers that arrive out of turn leave sorted
 * runs, which are merged as in a binary counter.
 */
#include "daemon/steps/record_list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/util/array.h"

/* A record that belongs further back than this begins a new run. */
#define MAX_MOVED_RECORDS 32

static bool breaks_tie(const struct record_list *list, const struct timeline_record *a,
		       const struct timeline_record *b)
{
	const uint64_t left[] = {a->correlation, a->end_ns, a->stream, list->names[a->name].hash,
				 a->bytes};
	const uint64_t right[] = {b->correlation, b->end_ns, b->stream, list->names[b->name].hash,
				  b->bytes};
	for (size_t i = 0; i < ARRAY_LENGTH(left); i++)
		if (left[i] != right[i])
			return left[i] < right[i];
	return false;
}

static inline bool comes_before(const struct record_list *list, const struct timeline_record *a,
				const struct timeline_record *b)
{
	return a->start_ns != b->start_ns ? a->start_ns < b->start_ns : breaks_tie(list, a, b);
}

/* Lengthens the sorted run from `from` up to `end` as far as it can, and returns its new end. */
static size_t extend_run(const struct record_list *list, size_t from, size_t end)
{
	struct timeline_record *records = list->records;
	for (size_t count = list->count; end < count; end++) {
		if (records[end].start_ns > records[end - 1].start_ns)
			continue;
		const struct timeline_record late = records[end];
		if (end - from > MAX_MOVED_RECORDS &&
		    comes_before(list, &late, &records[end - MAX_MOVED_RECORDS - 1]))
			break;
		size_t place = end;
		for (; place > from && comes_before(list, &late, &records[place - 1]); place--)
			records[place] = records[place - 1];
		records[place] = late;
	}
	return end;
}

struct spare_records {
	struct timeline_record *items;
	size_t capacity;
};

/* Merges two neighbouring runs. Only the records where they overlap are moved. */
static int merge_runs(const struct record_list *list, size_t from, size_t middle, size_t end,
		      struct spare_records *spare)
{
	struct timeline_record *records = list->records;
	size_t out = from +
		     timeline_records_find(&records[from], middle - from, records[middle].start_ns);
	size_t count = middle - out;
	if (count == 0)
		return 0;
	if (ARRAY_RESERVE(spare->items, spare->capacity, count) < 0)
		return -ENOMEM;
	memcpy(spare->items, &records[out], count * sizeof(*records));
	for (size_t left = 0, right = middle; left < count; out++) {
		if (right < end && comes_before(list, &records[right], &spare->items[left]))
			records[out] = records[right++];
		else
			records[out] = spare->items[left++];
	}
	return 0;
}

int record_list_sort(struct record_list *list)
{
	struct spare_records spare = {0};
	size_t starts[64];
	size_t depth = 0;
	int rc = 0;
	for (size_t end = 0, runs = 1; rc == 0 && end < list->count; runs++) {
		starts[depth++] = end;
		end = extend_run(list, end, MAX(end + 1, list->sorted));
		size_t merges = end == list->count ? depth - 1 : (size_t)__builtin_ctzl(runs);
		for (; rc == 0 && merges > 0 && depth > 1; merges--, depth--)
			rc = merge_runs(list, starts[depth - 2], starts[depth - 1], end, &spare);
	}
	free(spare.items);
	list->sorted = rc == 0 ? list->count : 0;
	return rc;
}

size_t record_list_drop_before(struct record_list *list, uint64_t time_ns, size_t most_running)
{
	struct timeline_record *records = list->records;
	size_t first = timeline_records_find(records, list->count, time_ns);
	size_t running = 0;
	for (size_t i = 0; i < first && running < most_running; i++)
		if (records[i].end_ns >= time_ns)
			records[running++] = records[i];
	if (running < first)
		memmove(&records[running], &records[first],
			(list->count - first) * sizeof(*records));
	list->sorted = list->count -= first - running;
	return running;
}

void record_list_release(struct record_list *list)
{
	free(list->names);
	free(list->records);
	*list = (struct record_list){0};
}
