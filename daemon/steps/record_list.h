/* The GPU records that timelines are taken from, and their names. */
#pragma once

#include "daemon/steps/timeline.h"
#include "proto/model/records.h"

/* It owns its arrays. All zeros is an empty list. */
struct record_list {
	struct timeline_name *names;
	size_t name_count;
	size_t name_capacity;
	struct gpu_records records;
	size_t count;
	size_t capacity;
	/* This much of the capacity has ever been used, and so takes memory. */
	size_t used;
	struct gpu_record *spare;
	size_t spare_capacity;
	/* No record is longer than this. */
	uint64_t longest_ns;
	/* The records are sorted runs. The first begins at 0, and the later ones at these places.
	 */
	size_t runs[64];
	size_t later_runs;
	/* This many runs have ended since the list was sorted. */
	size_t ended_runs;
};

/* Adds a name, and sets *label to the label of its records. Returns 0 or -ENOMEM. */
int record_list_add_name(struct record_list *list, struct timeline_name name, uint32_t *label);
/* Adds records. `labels` has the label of each of their shapes. Returns 0 or -ENOMEM. */
int record_list_add(struct record_list *list, const struct records *records,
		    const uint32_t *labels);
/*
 * Completes the sorting by start. Ties are broken by content, so the order of arrival does not
 * matter. Returns 0 or -ENOMEM.
 */
int record_list_sort(struct record_list *list);
/*
 * Removes the records of a sorted list that ended before time_ns. Of those that were running then,
 * it keeps at most `most_running`, and returns their number.
 */
size_t record_list_drop_before(struct record_list *list, uint64_t time_ns, size_t most_running);
/* Gives the list only the room that its records take. *emptied becomes a list with the old room. */
void record_list_shrink(struct record_list *list, struct record_list *emptied);
/* Empties the list, and keeps its memory. */
void record_list_clear(struct record_list *list);
void record_list_release(struct record_list *list);
