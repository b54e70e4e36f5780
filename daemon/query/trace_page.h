/* A page of a trace holds the next selected records, by their start or with the longest first. */
#pragma once

#include "daemon/query/block_filter.h"

/* Blocks that reach past a page are read again for the next, so pages are not small. */
#define TRACE_PAGE_RECORDS 65536

/* A place among the records that are sorted with the longest first, and then by their start. */
struct trace_place {
	uint64_t duration_ns;
	uint64_t start_ns;
};

#define TRACE_PLACE_FIRST ((struct trace_place){UINT64_MAX, 0})

struct trace_page_metric {
	const char *name;
	double value;
};

struct trace_page_record {
	uint64_t values[COLUMN_COUNT];
	struct shape shape;
	/* Records are numbered as they are read, which decides between equal starts. */
	uint32_t sequence;
	uint32_t first_metric;
	uint32_t metric_count;
	struct known_source *source;
	const struct known_name *name;
};

/* A struct of zeros is an empty page. Its records borrow from the answer's catalog. */
struct trace_page {
	struct trace_page_record *records;
	size_t count;
	size_t capacity;
	struct trace_page_metric *metrics;
	size_t metric_count;
	size_t metric_capacity;
	/* It has every selected record that starts in here. */
	struct window window;
};

/*
 * Replaces the page's records by about `wanted` from the start of `window`. The answer's snapshot
 * must be open.
 */
int trace_page_fill(struct trace_page *page, struct answer *answer, struct window window,
		    uint64_t wanted);
/*
 * Replaces the page's records by about `wanted` of the longest in `window` that come after *place,
 * and moves *place to the last of them. The answer's snapshot must be open.
 */
int trace_page_fill_longest(struct trace_page *page, struct answer *answer, struct window window,
			    uint64_t wanted, struct trace_place *place);
/* Returns the memory that the page takes, which is counted in the answer's catalog. */
size_t trace_page_bytes(const struct trace_page *page);
void trace_page_release(struct trace_page *page);
