/*
 * Fills a page of a trace. Blocks overlap in time, so it gathers their selected records, and now
 * and then sorts them and drops those beyond the wanted number. The page's window shrinks with each
 * drop, and reading stops at the first block that starts after it. With the longest first, every
 * block is read, and each drop raises the duration that a record needs to be gathered.
 */
#include "daemon/query/trace_page.h"

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "proto/util/array.h"

/* This limit keeps a snapshot short when few records are selected. */
#define PAGE_BLOCKS 256

struct page_reader {
	struct trace_page *page;
	struct answer *answer;
	size_t wanted;
	/* The page is trimmed once it has this many records. */
	size_t trim_at_count;
	size_t blocks;
	/* The page ends early once the catalog has this much more than the page itself. */
	size_t most_catalog_bytes;
	uint32_t sequence;
	/* With the longest first, only records after `after` and up to `last` are gathered. */
	struct trace_place after;
	struct trace_place last;
};

static int by_start(const void *left, const void *right)
{
	const struct trace_page_record *a = left;
	const struct trace_page_record *b = right;
	if (a->values[COLUMN_START] != b->values[COLUMN_START])
		return a->values[COLUMN_START] < b->values[COLUMN_START] ? -1 : 1;
	return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

/* Sorts, and ends the window after the last record that is wanted. Equal starts stay together. */
static void trim(struct page_reader *reader)
{
	struct trace_page *page = reader->page;
	if (page->count == 0)
		return;
	qsort(page->records, page->count, sizeof(*page->records), by_start);
	if (page->count >= reader->wanted)
		page->window = window_overlap(
			page->window,
			(struct window){0, page->records[reader->wanted - 1].values[COLUMN_START] +
						   1});
	while (page->count &&
	       page->records[page->count - 1].values[COLUMN_START] >= page->window.until_ns)
		page->count--;
	reader->trim_at_count = 2 * (page->count > reader->wanted ? page->count : reader->wanted);
}

static int add_metrics(struct page_reader *reader, const struct records *records, size_t row)
{
	struct trace_page *page = reader->page;
	int rc = ARRAY_RESERVE(page->metrics, page->metric_capacity,
			       page->metric_count + records->metric_count);
	for (size_t i = 0; rc == 0 && i < records->metric_count; i++) {
		struct trace_page_metric *metric = &page->metrics[page->metric_count];
		memcpy(&metric->value, &records->metrics[i].values[row], sizeof(metric->value));
		rc = catalog_intern_text(&reader->answer->catalog, records->metrics[i].name,
					 &metric->name);
		page->metric_count += isfinite(metric->value) != 0;
	}
	return rc;
}

static int add_record(struct page_reader *reader, const struct filtered_block *filtered, size_t row)
{
	struct trace_page *page = reader->page;
	const struct block_shape *shape = filtered_block_shape(filtered, row);
	struct trace_page_record *record = &page->records[page->count++];
	*record = (struct trace_page_record){.shape = shape->shape,
					     .sequence = reader->sequence++,
					     .first_metric = (uint32_t)page->metric_count,
					     .source = filtered->source,
					     .name = filtered->names[shape->name]};
	for (int column = 0; column < COLUMN_COUNT; column++)
		record->values[column] = records_value(&filtered->block.records, column, row);
	int rc = add_metrics(reader, &filtered->block.records, row);
	record->metric_count = (uint32_t)page->metric_count - record->first_metric;
	return rc;
}

size_t trace_page_bytes(const struct trace_page *page)
{
	return page->capacity * sizeof(*page->records) +
	       page->metric_capacity * sizeof(*page->metrics);
}

static int add_block(void *context, const struct block_row *row)
{
	struct page_reader *reader = context;
	struct trace_page *page = reader->page;
	bool enough = reader->blocks >= PAGE_BLOCKS ||
		      reader->answer->catalog.bytes - trace_page_bytes(page) >=
			      reader->most_catalog_bytes;
	if (enough && row->first_ns > page->window.from_ns)
		page->window = window_overlap(page->window, (struct window){0, row->first_ns});
	if (row->first_ns >= page->window.until_ns)
		return 1;

	size_t before_bytes = trace_page_bytes(page);
	struct filtered_block filtered;
	int rc = block_filter_apply(reader->answer, row, page->window, CODEC_ALL_PARTS, &filtered);
	reader->blocks += filtered.block.records.count > 0;
	if (rc == 0)
		rc = ARRAY_RESERVE(page->records, page->capacity, page->count + filtered.count);
	for (size_t i = 0; rc == 0 && i < filtered.count; i++)
		rc = add_record(reader, &filtered, filtered.rows[i]);
	filtered_block_release(&filtered);
	if (rc == 0 && page->count >= reader->trim_at_count)
		trim(reader);
	return rc < 0 ? rc
		      : catalog_count_memory(&reader->answer->catalog,
					     trace_page_bytes(page) - before_bytes);
}

int trace_page_fill(struct trace_page *page, struct answer *answer, struct window window,
		    uint64_t wanted)
{
	assert(answer->has_snapshot);
	page->count = page->metric_count = 0;
	page->window = window;
	struct page_reader reader = {
		.page = page, .answer = answer, .wanted = MIN(wanted, TRACE_PAGE_RECORDS)};
	reader.trim_at_count = reader.wanted;
	reader.most_catalog_bytes =
		answer->catalog.bytes - trace_page_bytes(page) + CATALOG_KEPT_BYTES;
	int rc = snapshot_each_block(answer->snapshot, SNAPSHOT_ANY, window, add_block, &reader);
	if (rc == 0)
		trim(&reader);
	return rc;
}

static int compare_places(struct trace_place a, struct trace_place b)
{
	if (a.duration_ns != b.duration_ns)
		return a.duration_ns > b.duration_ns ? -1 : 1;
	return (a.start_ns > b.start_ns) - (a.start_ns < b.start_ns);
}

static struct trace_place place_of(const struct trace_page_record *record)
{
	return (struct trace_place){record->values[COLUMN_DURATION], record->values[COLUMN_START]};
}

static int longest_first(const void *left, const void *right)
{
	int order = compare_places(place_of(left), place_of(right));
	return order ? order : by_start(left, right);
}

/* Sorts, and drops the records beyond those that are wanted. Equal places stay together. */
static void trim_longest(struct page_reader *reader)
{
	struct trace_page *page = reader->page;
	if (page->count == 0)
		return;
	qsort(page->records, page->count, sizeof(*page->records), longest_first);
	if (page->count >= reader->wanted)
		reader->last = place_of(&page->records[reader->wanted - 1]);
	while (compare_places(place_of(&page->records[page->count - 1]), reader->last) > 0)
		page->count--;
	reader->trim_at_count = 2 * MAX(page->count, reader->wanted);
}

static int add_longest_of_block(void *context, const struct block_row *row)
{
	struct page_reader *reader = context;
	struct trace_page *page = reader->page;
	size_t before_bytes = trace_page_bytes(page);
	struct filtered_block filtered;
	int rc = block_filter_apply(reader->answer, row, page->window, CODEC_ALL_PARTS, &filtered);
	if (rc == 0)
		rc = ARRAY_RESERVE(page->records, page->capacity, page->count + filtered.count);
	uint64_t *const *columns = filtered.block.records.columns;
	for (size_t i = 0; rc == 0 && i < filtered.count; i++) {
		size_t index = filtered.rows[i];
		struct trace_place place = {columns[COLUMN_DURATION][index],
					    columns[COLUMN_START][index]};
		if (compare_places(place, reader->after) > 0 &&
		    compare_places(place, reader->last) <= 0)
			rc = add_record(reader, &filtered, index);
	}
	filtered_block_release(&filtered);
	if (rc == 0 && page->count >= reader->trim_at_count)
		trim_longest(reader);
	return rc < 0 ? rc
		      : catalog_count_memory(&reader->answer->catalog,
					     trace_page_bytes(page) - before_bytes);
}

int trace_page_fill_longest(struct trace_page *page, struct answer *answer, struct window window,
			    uint64_t wanted, struct trace_place *place)
{
	assert(answer->has_snapshot);
	page->count = page->metric_count = 0;
	page->window = window;
	struct page_reader reader = {.page = page,
				     .answer = answer,
				     .wanted = MIN(wanted, TRACE_PAGE_RECORDS),
				     .after = *place,
				     .last = {0, UINT64_MAX}};
	reader.trim_at_count = reader.wanted;
	int rc = snapshot_each_block(answer->snapshot, SNAPSHOT_ANY, window, add_longest_of_block,
				     &reader);
	if (rc == 0)
		trim_longest(&reader);
	*place = reader.last;
	return rc;
}

void trace_page_release(struct trace_page *page)
{
	free(page->records);
	free(page->metrics);
	*page = (struct trace_page){0};
}
