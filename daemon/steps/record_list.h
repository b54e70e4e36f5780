/* The GPU records that timelines are taken from, and their names. */
#pragma once

#include "daemon/steps/timeline.h"

/* It owns its arrays. All zeros is an empty list. */
struct record_list {
	struct timeline_name *names;
	size_t name_count;
	size_t name_capacity;
	struct timeline_record *records;
	size_t count;
	size_t capacity;
	/* This many records at the start are known to be sorted. */
	size_t sorted;
};

/*
 * Sorts the records by start. Ties are broken by content, so the order of arrival does not matter.
 * Returns 0 or -ENOMEM.
 */
int record_list_sort(struct record_list *list);
/*
 * Removes the records of a sorted list that ended before time_ns. Of those that were running then,
 * it keeps at most `most_running`, and returns their number.
 */
size_t record_list_drop_before(struct record_list *list, uint64_t time_ns, size_t most_running);
void record_list_release(struct record_list *list);
