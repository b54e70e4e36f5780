/*
 * Finds the range of each selected record in a block, in two joins over the source's other blocks:
 *
 *   record --correlation id--> launch call --thread and time--> open range
 *
 * Each record has a `struct search`. The searches are sorted by the key of each join, so that every
 * launch call and every range needs one binary search. Blocks of launch calls are read from the
 * latest back, until all searches have their call.
 */
#include "daemon/query/attribution.h"

#include <assert.h>
#include <errno.h>
#include <sys/param.h>

#include "daemon/store/read/read_running.h"
#include "proto/util/array.h"
#include "proto/util/clock.h"

/* The host's and the GPU's clocks differ, so a launch call can seem to follow its kernel. */
#define CLOCK_SLACK_NS MINUTE_NS
#define ROWS_PER_CHECK 256

struct host_block {
	struct block_row row;
	/* Once a block of launch calls has been read, the range of its correlation ids is known. */
	bool seen;
	uint64_t least_correlation;
	uint64_t most_correlation;
};

struct block_list {
	struct host_block *blocks;
	size_t count;
	size_t capacity;
};

struct host_blocks {
	int64_t source;
	struct block_list launches;
	/* This has only the blocks that run in `ranges_window`. */
	struct block_list ranges;
	struct window ranges_window;
	UT_hash_handle hh;
};

/* The search for one filtered row. */
struct search {
	size_t filtered;
	uint64_t correlation;
	/* These describe the launch call. launch_ns is VALUE_UNKNOWN until it is found. */
	uint64_t thread;
	uint64_t launch_ns;
	/* These describe the range that is chosen so far. `range` is the id of its name, or 0. */
	int64_t range;
	uint64_t range_start_ns;
	uint64_t range_end_ns;
	uint64_t range_depth;
	bool range_is_of_other_thread;
};

struct searches {
	struct search *items;
	size_t count;
	size_t found;
	enum range_choice choice;
	bool imported;
};

static int list_block(void *context, const struct block_row *row)
{
	struct block_list *list = context;
	if (ARRAY_RESERVE(list->blocks, list->capacity, list->count + 1) < 0)
		return -ENOMEM;
	list->blocks[list->count++] = (struct host_block){.row = *row};
	return 0;
}

static int find_host_blocks(struct answer *answer, int64_t source, struct host_blocks **out)
{
	HASH_FIND(hh, answer->host_blocks, &source, sizeof(source), *out);
	if (*out)
		return 0;
	int rc = CATALOG_ADD_ENTRY(&answer->catalog, answer->host_blocks, source, &source,
				   sizeof(source), out);
	if (rc < 0)
		return rc;
	struct host_blocks *host = *out;
	host->ranges_window = WINDOW_NONE;
	rc = snapshot_each_block_of(answer->snapshot, source, FAMILY_LAUNCH, list_block,
				    &host->launches);
	return rc < 0 ? rc
		      : catalog_count_memory(&answer->catalog,
					     host->launches.capacity * sizeof(struct host_block));
}

static int list_running_block(void *context, const struct block_row *row, uint64_t count)
{
	(void)count;
	return list_block(context, row);
}

/* Lists enough for the answer's whole window, so that this is seldom done again. */
static int list_ranges(struct answer *answer, struct host_blocks *host, struct window calls)
{
	if (window_covers(host->ranges_window, calls))
		return 0;
	struct window window = window_hull(calls, answer->selection.window);
	window.from_ns -= MIN(window.from_ns, CLOCK_SLACK_NS);
	window.until_ns = MIN(window.until_ns + CLOCK_SLACK_NS, INT64_MAX);
	host->ranges_window = window_hull(host->ranges_window, window);
	size_t capacity = host->ranges.capacity;
	host->ranges.count = 0;
	int rc =
		snapshot_each_running_block(answer->snapshot, host->source, FAMILY_RANGE,
					    host->ranges_window, list_running_block, &host->ranges);
	return rc < 0 ? rc
		      : catalog_count_memory(&answer->catalog, (host->ranges.capacity - capacity) *
								       sizeof(struct host_block));
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int by_correlation(const void *left, const void *right)
{
	return compare_numbers(((const struct search *)left)->correlation,
			       ((const struct search *)right)->correlation);
}

/* Searches that found no launch call come last. */
static int by_thread_and_time(const void *left, const void *right)
{
	const struct search *a = left;
	const struct search *b = right;
	return a->thread != b->thread ? compare_numbers(a->thread, b->thread)
				      : compare_numbers(a->launch_ns, b->launch_ns);
}

/* Returns the index of the first search that is not before `key`. */
static size_t lower_bound(const struct searches *searches, const struct search *key,
			  int (*compare)(const void *, const void *))
{
	size_t low = 0;
	for (size_t high = searches->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (compare(&searches->items[middle], key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void take_launches(struct searches *searches, const struct records *launches,
			  struct host_block *host)
{
	host->seen = true;
	host->least_correlation = VALUE_UNKNOWN;
	for (size_t row = 0; row < launches->count; row++) {
		struct search key = {.correlation =
					     records_value(launches, COLUMN_CORRELATION, row)};
		if (key.correlation == VALUE_UNKNOWN)
			continue;
		host->least_correlation = MIN(host->least_correlation, key.correlation);
		host->most_correlation = MAX(host->most_correlation, key.correlation);
		for (size_t i = lower_bound(searches, &key, by_correlation);
		     i < searches->count && searches->items[i].correlation == key.correlation &&
		     searches->items[i].launch_ns == VALUE_UNKNOWN;
		     i++) {
			searches->items[i].thread = records_value(launches, COLUMN_THREAD, row);
			searches->items[i].launch_ns = launches->columns[COLUMN_START][row];
			searches->found++;
		}
	}
}

static bool may_hold_some(const struct searches *searches, const struct host_block *host)
{
	size_t first = lower_bound(
		searches, &(struct search){.correlation = host->least_correlation}, by_correlation);
	return !host->seen || (first < searches->count &&
			       searches->items[first].correlation <= host->most_correlation);
}

/*
 * Goes back in time. Correlation ids rise, so the search ends at a block that has only lower ones.
 */
static int find_launches(struct answer *answer, struct block_list *list, uint64_t last_ns,
			 struct searches *searches)
{
	qsort(searches->items, searches->count, sizeof(*searches->items), by_correlation);
	uint64_t horizon_ns = 0;
	int rc = 0;
	for (size_t i = list->count; rc == 0 && i-- > 0 && searches->found < searches->count;) {
		struct host_block *host = &list->blocks[i];
		if (host->row.first_ns > last_ns + CLOCK_SLACK_NS || host->row.last_ns < horizon_ns)
			continue;
		if (may_hold_some(searches, host)) {
			struct block block;
			rc = block_filter_read_parts(answer, &host->row, ATTRIBUTION_PARTS, &block);
			if (rc == 0)
				take_launches(searches, &block.records, host);
			block_release(&block);
		}
		if (!horizon_ns && host->least_correlation <= host->most_correlation &&
		    host->most_correlation < searches->items[0].correlation &&
		    host->row.last_ns < last_ns)
			horizon_ns = host->row.first_ns;
	}
	return rc;
}

static bool is_inside(const struct search *found, uint64_t start_ns, uint64_t end_ns,
		      uint64_t depth)
{
	if (start_ns != found->range_start_ns)
		return start_ns > found->range_start_ns;
	return end_ns != found->range_end_ns ? end_ns < found->range_end_ns
					     : depth + 1 > found->range_depth + 1;
}

/* Returns 1 if the range with that name may be chosen, 0 if not, or an error. */
static int is_eligible(struct answer *answer, const struct searches *searches, int64_t range)
{
	if (searches->choice != RANGE_SELECTED)
		return 1;
	struct known_name *name;
	int rc = catalog_name(&answer->catalog, range, &name);
	if (rc < 0 || !name->kernel.name)
		return rc;
	return selection_has_range(&answer->selection, name->kernel.name);
}

/* A range of another thread counts as outside all ranges of the launching thread. */
static void offer_range(struct search *search, enum range_choice choice, const struct block *block,
			size_t row)
{
	const struct records *ranges = &block->records;
	struct extent range = extent_of_row(ranges, row);
	uint64_t depth = records_value(ranges, COLUMN_DEPTH, row);
	bool other_thread = search->thread != records_value(ranges, COLUMN_THREAD, row);
	bool inside = is_inside(search, range.first_ns, range.end_ns, depth);
	if (other_thread != search->range_is_of_other_thread)
		inside = !other_thread;
	if (search->range && inside == (choice == RANGE_OUTERMOST))
		return;
	search->range = block->names[block->shapes[ranges->columns[COLUMN_SHAPE][row]].name].id;
	search->range_start_ns = range.first_ns;
	search->range_end_ns = range.end_ns;
	search->range_depth = depth;
	search->range_is_of_other_thread = other_thread;
}

static void offer_to_thread(struct searches *searches, uint64_t thread, const struct block *block,
			    size_t row)
{
	struct extent range = extent_of_row(&block->records, row);
	struct search key = {.thread = thread, .launch_ns = range.first_ns};
	for (size_t i = lower_bound(searches, &key, by_thread_and_time);
	     i < searches->count && searches->items[i].thread == thread &&
	     searches->items[i].launch_ns < range.end_ns;
	     i++)
		offer_range(&searches->items[i], searches->choice, block, row);
}

static void offer_to_all_threads(struct searches *searches, const struct block *block, size_t row)
{
	for (size_t i = 0; i < searches->count && searches->items[i].thread != VALUE_UNKNOWN;) {
		uint64_t thread = searches->items[i].thread;
		offer_to_thread(searches, thread, block, row);
		i = lower_bound(searches, &(struct search){.thread = thread + 1},
				by_thread_and_time);
	}
}

static int take_ranges(struct answer *answer, struct searches *searches, const struct block *block)
{
	const struct records *ranges = &block->records;
	int rc = 0;
	for (size_t row = 0; rc == 0 && row < ranges->count; row++) {
		/* Each range may hold every launch, so one block can take long. */
		if (row % ROWS_PER_CHECK == 0)
			rc = snapshot_check(answer->snapshot);
		int64_t name =
			block->names[block->shapes[ranges->columns[COLUMN_SHAPE][row]].name].id;
		int eligible = rc == 0 ? is_eligible(answer, searches, name) : rc;
		if (eligible <= 0) {
			rc = eligible;
			continue;
		}
		uint64_t thread = records_value(ranges, COLUMN_THREAD, row);
		/* An import gives no depth to a range that belongs to the whole process. */
		if (searches->imported && thread != VALUE_UNKNOWN &&
		    records_value(ranges, COLUMN_DEPTH, row) == VALUE_UNKNOWN)
			offer_to_all_threads(searches, block, row);
		else
			offer_to_thread(searches, thread, block, row);
	}
	return rc;
}

static int find_ranges(struct answer *answer, struct host_blocks *host, struct searches *searches)
{
	if (searches->found == 0)
		return 0;
	qsort(searches->items, searches->count, sizeof(*searches->items), by_thread_and_time);
	struct window calls = WINDOW_NONE;
	for (size_t i = 0; i < searches->found; i++)
		calls = window_hull(calls, (struct window){searches->items[i].launch_ns,
							   searches->items[i].launch_ns + 1});
	int rc = list_ranges(answer, host, calls);
	const struct block_list *list = &host->ranges;
	for (size_t i = 0; rc == 0 && i < list->count; i++) {
		if (list->blocks[i].row.end_ns <= calls.from_ns ||
		    list->blocks[i].row.first_ns >= calls.until_ns)
			continue;
		struct block block;
		rc = block_filter_read_parts(answer, &list->blocks[i].row,
					     CODEC_TIMES | COLUMN_BIT(COLUMN_DEPTH), &block);
		if (rc == 0)
			rc = take_ranges(answer, searches, &block);
		block_release(&block);
	}
	return rc;
}

/* A record of the host has its own thread and time, so it needs no launch call. */
static void start_searches(const struct filtered_block *filtered, struct searches *searches)
{
	const struct records *records = &filtered->block.records;
	bool on_host = filtered->family == FAMILY_RANGE || filtered->family == FAMILY_LAUNCH;
	for (size_t i = 0; i < filtered->count; i++) {
		size_t row = filtered->rows[i];
		searches->items[searches->count++] = (struct search){
			.filtered = i,
			.correlation = records_value(records, COLUMN_CORRELATION, row),
			.thread = on_host ? records_value(records, COLUMN_THREAD, row)
					  : VALUE_UNKNOWN,
			.launch_ns = on_host ? records->columns[COLUMN_START][row] : VALUE_UNKNOWN,
		};
	}
	searches->imported = filtered->source->stored.identity->imported;
	searches->found = on_host ? searches->count : 0;
}

int attribution_find(struct answer *answer, const struct filtered_block *filtered,
		     enum range_choice choice, const struct known_name **ranges)
{
	assert(answer->has_snapshot);
	struct host_blocks *host;
	int rc = find_host_blocks(answer, filtered->source->stored.id, &host);
	struct searches searches = {
		.items = rc == 0 ? calloc(filtered->count, sizeof(struct search)) : NULL,
		.choice = choice};
	if (!searches.items)
		return rc < 0 ? rc : -ENOMEM;
	start_searches(filtered, &searches);
	rc = find_launches(answer, &host->launches, block_extent(&filtered->block).last_ns,
			   &searches);
	if (rc == 0)
		rc = find_ranges(answer, host, &searches);
	bool untraced = !host->launches.count && !filtered->source->stored.identity->imported;
	coverage_note(&answer->coverage, untraced ? CAVEAT_NO_LAUNCH : CAVEAT_LAUNCH_MISSING,
		      searches.count - searches.found, WINDOW_ALL);

	for (size_t i = 0; rc == 0 && i < searches.count; i++) {
		struct known_name *name = NULL;
		if (searches.items[i].range)
			rc = catalog_name(&answer->catalog, searches.items[i].range, &name);
		ranges[searches.items[i].filtered] = name;
	}
	free(searches.items);
	return rc;
}

int attribution_filter_rows(struct answer *answer, struct filtered_block *filtered)
{
	if (!filtered->count || !selection_uses(&answer->selection, FILTER_RANGE))
		return 0;
	const struct known_name **ranges = calloc(filtered->count, sizeof(struct known_name *));
	int rc = ranges ? attribution_find(answer, filtered, RANGE_SELECTED, ranges) : -ENOMEM;
	size_t kept = 0;
	for (size_t i = 0; rc == 0 && i < filtered->count; i++)
		if (ranges[i])
			filtered->rows[kept++] = filtered->rows[i];
	filtered->count = kept;
	free(ranges);
	return rc;
}

int attribution_filter_block(struct answer *answer, struct known_source *source,
			     struct block *block)
{
	struct records *records = &block->records;
	if (!records->count || !selection_uses(&answer->selection, FILTER_RANGE))
		return 0;
	struct filtered_block all = {.source = source,
				     .block = *block,
				     .family = FAMILY_GPU,
				     .rows = calloc(records->count, sizeof(uint32_t))};
	if (!all.rows)
		return -ENOMEM;
	for (; all.count < records->count; all.count++)
		all.rows[all.count] = (uint32_t)all.count;
	int rc = attribution_filter_rows(answer, &all);
	for (size_t i = 0; i < all.count; i++) {
		for (int column = 0; column < COLUMN_COUNT; column++)
			if (records->columns[column])
				records->columns[column][i] = records->columns[column][all.rows[i]];
		for (size_t metric = 0; metric < records->metric_count; metric++)
			records->metrics[metric].values[i] =
				records->metrics[metric].values[all.rows[i]];
	}
	records->count = all.count;
	free(all.rows);
	return rc;
}

static void host_blocks_free(struct host_blocks *host)
{
	free(host->launches.blocks);
	free(host->ranges.blocks);
	free(host);
}

void attribution_release(struct answer *answer)
{
	HASH_RELEASE(answer->host_blocks, host_blocks_free);
}
