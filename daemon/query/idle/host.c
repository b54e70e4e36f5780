/*
 * Joins idle intervals with the host's records, in this order:
 *
 *   next record --correlation id--> launch call --thread and time--> synchronising call, range
 *
 * If the launch call is not known, a range of any thread is named, but decides no cause.
 */
#include "daemon/query/idle/host.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/query/block_filter.h"
#include "daemon/store/read/read_running.h"

/* The host runs ahead of the GPU, and their clocks differ. */
#define LAUNCH_SLACK_NS MINUTE_NS
#define ROWS_PER_CHECK 256

struct host_block {
	struct block_row row;
	/* Once a block of launch calls has been read, the range of its correlation ids is known. */
	bool seen;
	uint64_t least_correlation;
	uint64_t most_correlation;
};

/* The searches of one track, in the order that the current join needs. */
struct search_list {
	struct host_search **items;
	size_t count;
	struct window window;
};

static int list_block(void *context, const struct block_row *row, uint64_t count)
{
	(void)count;
	struct host_block_list *list = context;
	if (ARRAY_RESERVE(list->items, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	list->items[list->count++] = (struct host_block){.row = *row};
	return 0;
}

static struct window with_launch_slack(struct window window)
{
	return (struct window){MAX(window.from_ns, LAUNCH_SLACK_NS) - LAUNCH_SLACK_NS,
			       MIN(window.until_ns + LAUNCH_SLACK_NS, INT64_MAX)};
}

int host_reader_open(struct host_reader *reader, struct answer *answer, const struct track *track,
		     struct window window, struct idle_name **names)
{
	*reader = (struct host_reader){.answer = answer, .track = track, .names = names};
	int64_t source = track->key.source;
	int rc = snapshot_each_running_block(answer->snapshot, source, FAMILY_LAUNCH,
					     with_launch_slack(window), list_block,
					     &reader->launches);
	if (rc == 0)
		rc = snapshot_each_running_block(answer->snapshot, source, FAMILY_RANGE, window,
						 list_block, &reader->ranges);
	if (rc == 0)
		rc = snapshot_each_running_block(answer->snapshot, source, FAMILY_SYNC, window,
						 list_block, &reader->syncs);
	return rc;
}

void host_reader_release(struct host_reader *reader)
{
	free(reader->launches.items);
	free(reader->syncs.items);
	free(reader->ranges.items);
}

static bool block_touches(const struct host_block *block, struct window window)
{
	return block->row.first_ns < window.until_ns && block->row.end_ns >= window.from_ns;
}

static int by_correlation(const void *left, const void *right)
{
	uint64_t a = (*(struct host_search *const *)left)->correlation;
	uint64_t b = (*(struct host_search *const *)right)->correlation;
	return (a > b) - (a < b);
}

/* Returns the index of the first search with at least this id. They are sorted by that. */
static size_t find_correlation(const struct search_list *list, uint64_t correlation)
{
	size_t low = 0;
	for (size_t high = list->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (list->items[middle]->correlation < correlation)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Returns the index of the first interval that ends after this time. They are sorted by time. */
static size_t find_time(const struct search_list *list, uint64_t time_ns)
{
	size_t low = 0;
	for (size_t high = list->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (list->items[middle]->idle.until_ns <= time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static uint64_t distance_ns(uint64_t a, uint64_t b)
{
	return MAX(a, b) - MIN(a, b);
}

static void take_launches(const struct search_list *list, const struct records *launches,
			  struct host_block *block)
{
	block->seen = true;
	block->least_correlation = VALUE_UNKNOWN;
	for (size_t row = 0; row < launches->count; row++) {
		uint64_t correlation = records_value(launches, COLUMN_CORRELATION, row);
		if (correlation == VALUE_UNKNOWN)
			continue;
		block->least_correlation = MIN(block->least_correlation, correlation);
		block->most_correlation = MAX(block->most_correlation, correlation);
		uint64_t end_ns = extent_of_row(launches, row).end_ns;
		for (size_t i = find_correlation(list, correlation);
		     i < list->count && list->items[i]->correlation == correlation; i++) {
			/* Of several calls with one id, the nearest in time is the right one. */
			struct host_search *search = list->items[i];
			if (search->found.launched_ns &&
			    distance_ns(search->found.launched_ns, search->idle.until_ns) <=
				    distance_ns(end_ns, search->idle.until_ns))
				continue;
			search->found.launched_ns = end_ns;
			search->thread = records_value(launches, COLUMN_THREAD, row);
		}
	}
}

static bool may_hold_some(const struct search_list *list, const struct host_block *block)
{
	size_t first = find_correlation(list, block->least_correlation);
	return !block->seen ||
	       (first < list->count && list->items[first]->correlation <= block->most_correlation);
}

static int find_launches(struct host_reader *reader, struct search_list *list)
{
	if (reader->launches.count == 0)
		return 0;
	qsort(list->items, list->count, sizeof(struct host_search *), by_correlation);
	struct window near = with_launch_slack(list->window);
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < reader->launches.count; i++) {
		struct host_block *launches = &reader->launches.items[i];
		if (!block_touches(launches, near) || !may_hold_some(list, launches))
			continue;
		struct block block;
		rc = block_filter_read(reader->answer, &launches->row, &block);
		if (rc == 0)
			take_launches(list, &block.records, launches);
		block_release(&block);
	}
	return rc;
}

static void keep_if_better(struct host_range *best, const struct idle_name *name,
			   struct window range)
{
	bool better = !best->name || window_length_ns(range) < best->duration_ns;
	if (best->name && best->name->is_loader != name->is_loader)
		better = name->is_loader;
	if (better)
		*best = (struct host_range){name, window_length_ns(range)};
}

static void take_range(struct host_search *search, const struct idle_name *name,
		       struct window range)
{
	if (name->is_step)
		return;
	if (search->call && window_covers(range, search->call_window))
		keep_if_better(&search->call_range, name, range);
	if (2 * window_length_ns(window_overlap(range, search->idle)) <
	    window_length_ns(search->idle))
		return;
	keep_if_better(&search->range, name, range);
	search->found.in_loader |= name->is_loader && search->found.launched_ns;
}

static void take_sync(struct host_search *search, const struct idle_name *name, struct window call)
{
	/* A call that begins later finds the GPU idle already, and returns at once. */
	if (call.from_ns > search->idle.from_ns ||
	    (search->call && window_length_ns(call) <= window_length_ns(search->call_window)))
		return;
	search->found.synchronised = true;
	search->call = name;
	search->call_window = call;
}

typedef void host_record_fn(struct host_search *search, const struct idle_name *name,
			    struct window window);

/* Passes each record to `take`, with each interval that it overlaps, if their threads agree. */
static int join_block(struct host_reader *reader, const struct search_list *list,
		      const struct block *block, host_record_fn *take)
{
	struct idle_name **names;
	int rc = idle_names_of_block(reader->names, reader->answer, block, &names);
	for (size_t row = 0; rc == 0 && row < block->records.count; row++) {
		/* Each record may hold every interval, so one block can take long. */
		if (row % ROWS_PER_CHECK == 0)
			rc = snapshot_check(reader->answer->snapshot);
		struct extent extent = extent_of_row(&block->records, row);
		uint64_t thread = records_value(&block->records, COLUMN_THREAD, row);
		for (size_t i = find_time(list, extent.first_ns);
		     i < list->count && list->items[i]->idle.from_ns <= extent.end_ns; i++)
			if (!list->items[i]->found.launched_ns || list->items[i]->thread == thread)
				take(list->items[i], idle_name_of_row(names, block, row),
				     (struct window){extent.first_ns, extent.end_ns});
	}
	free(names);
	return rc;
}

static int join_by_time(struct host_reader *reader, const struct search_list *list,
			const struct host_block_list *blocks, host_record_fn *take)
{
	int rc = 0;
	for (size_t i = 0; rc == 0 && i < blocks->count; i++) {
		if (!block_touches(&blocks->items[i], list->window))
			continue;
		struct block block;
		rc = block_filter_read(reader->answer, &blocks->items[i].row, &block);
		if (rc == 0)
			rc = join_block(reader, list, &block, take);
		block_release(&block);
	}
	return rc;
}

static void list_by_time(struct search_list *list, const struct track *track,
			 struct host_search *searches, size_t count)
{
	list->count = 0;
	list->window = WINDOW_NONE;
	for (size_t i = 0; i < count; i++) {
		if (searches[i].track != track)
			continue;
		list->items[list->count++] = &searches[i];
		list->window = window_hull(list->window, searches[i].idle);
	}
}

int host_reader_search(struct host_reader *reader, struct host_search *searches, size_t count)
{
	if (count == 0 || reader->launches.count + reader->syncs.count + reader->ranges.count == 0)
		return 0;
	struct search_list list = {.items = calloc(count, sizeof(struct host_search *))};
	if (!list.items)
		return -ENOMEM;
	list_by_time(&list, reader->track, searches, count);
	int rc = list.count ? find_launches(reader, &list) : 0;
	list_by_time(&list, reader->track, searches, count);
	if (rc == 0)
		rc = join_by_time(reader, &list, &reader->syncs, take_sync);
	if (rc == 0)
		rc = join_by_time(reader, &list, &reader->ranges, take_range);
	free(list.items);
	return rc;
}
