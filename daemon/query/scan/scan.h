/*
 * Sums up the records of many blocks on several threads. The visitor gets the same subtotals in the
 * same order, however many threads there are. The answer's snapshot must be open.
 */
#pragma once

#include "daemon/query/answer/answer.h"
#include "daemon/query/scan/helpers.h"
#include "daemon/query/scan/subtotals.h"

/* Initialise a scan with its first four fields. */
struct block_scan {
	struct answer *answer;
	struct split split;
	/*
	 * This is called on the answer's thread, for selected and other names and devices alike. A
	 * key may have a source even if `split` asks for none, and may come many times.
	 */
	subtotal_visitor *visit;
	void *context;
	/* These blocks wait to be read. */
	struct listed_block *blocks;
	size_t count;
	size_t capacity;
	/* The answer's catalog has counted this much for the scan's working memory. */
	size_t counted_bytes[HELPERS_MAX_SLOTS];
};

/*
 * Has the block's records read that start in `window` and in a window of its source, which must be
 * a selected one. That may happen now or later. A damaged block is noted in the coverage.
 */
int block_scan_add(struct block_scan *scan, const struct block_row *row,
		   struct known_source *source, struct window window);
/* Reads the blocks that are still waiting. */
int block_scan_flush(struct block_scan *scan);
void block_scan_release(struct block_scan *scan);
