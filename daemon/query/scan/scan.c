/*
 * Cuts the list of blocks into slices, each of which goes through three stages:
 *
 *     the answer's thread   copies the blocks' bytes out of the store
 *     any thread            checks and decodes them, and adds their records to subtotals
 *     the answer's thread   hands the subtotals to the visitor, slice after slice
 *
 * Where a slice ends depends only on the blocks. So sums of doubles are rounded alike on every run,
 * and an answer that is too large always is.
 */
#include "daemon/query/scan/scan.h"

#include <assert.h>
#include <errno.h>
#include <sys/param.h>

#include "daemon/query/scan/helpers.h"
#include "proto/util/array.h"

#define MAX_LISTED_BLOCKS 8192
/* A slice ends at either limit. Both keep its work to some milliseconds. */
#define SLICE_BLOCKS 128
#define SLICE_BYTES (2U << 20)
/* A helper is not worth starting for fewer blocks. */
#define BLOCKS_PER_HELPER 32

struct listed_block {
	int64_t id;
	struct block_part part;
	/* The block is at this place among its slice's bytes. It has none if it is unreadable. */
	size_t offset;
	size_t bytes;
	bool damaged;
};

struct slice {
	struct listed_block *blocks;
	size_t count;
	/* This many of the blocks have been added whole. */
	size_t added;
	struct buffer encoded;
	struct subtotals subtotals;
	int rc;
};

struct pass {
	struct block_scan *scan;
	/* This many of the scan's blocks have been put into slices. */
	size_t taken;
	struct slice slices[HELPERS_MAX_SLOTS];
};

static int read_slice(void *context, size_t slot)
{
	struct pass *pass = context;
	struct snapshot *snapshot = pass->scan->answer->snapshot;
	struct slice *slice = &pass->slices[slot];
	size_t most = MIN(pass->scan->count - pass->taken, SLICE_BLOCKS);
	buffer_clear(&slice->encoded);
	slice->blocks = pass->scan->blocks + pass->taken;
	slice->count = slice->added = 0;
	while (slice->count < most && slice->encoded.length < SLICE_BYTES) {
		struct listed_block *listed = &slice->blocks[slice->count++];
		listed->offset = slice->encoded.length;
		int rc = snapshot_check(snapshot)
				 ?: snapshot_copy_block(snapshot, listed->id, &slice->encoded);
		if (rc < 0 && rc != -EBADMSG)
			return rc;
		listed->bytes = slice->encoded.length - listed->offset;
	}
	pass->taken += slice->count;
	return slice->count > 0;
}

/* Works from both ends of the slice to its middle, until it is done or its subtotals are full. */
static void sum_slice(void *context, size_t slot)
{
	struct slice *slice = &((struct pass *)context)->slices[slot];
	for (; slice->rc == 0 && slice->added < slice->count; slice->added++) {
		size_t inward = slice->added / 2;
		struct listed_block *listed =
			&slice->blocks[slice->added % 2 ? slice->count - 1 - inward : inward];
		struct cursor encoded = {listed->bytes ? slice->encoded.data + listed->offset
						       : NULL,
					 listed->bytes, false};
		int rc = subtotals_add_block(&slice->subtotals, encoded, &listed->part);
		if (rc == -ENOSPC)
			return;
		listed->damaged = rc == -EBADMSG;
		slice->rc = listed->damaged ? 0 : rc;
	}
}

static int hand_over(struct block_scan *scan, struct slice *slice)
{
	int rc = slice->rc ?: snapshot_check(scan->answer->snapshot);
	/* Only the largest slice counts. The helpers' are bounded over all answers together. */
	size_t bytes = slice->encoded.length + slice->subtotals.bytes;
	if (rc == 0 && bytes > scan->counted_bytes) {
		rc = catalog_count_memory(&scan->answer->catalog, bytes - scan->counted_bytes);
		scan->counted_bytes = bytes;
	}
	return rc < 0 ? rc : subtotals_drain(&slice->subtotals, scan->visit, scan->context);
}

static int finish_slice(void *context, size_t slot)
{
	struct pass *pass = context;
	struct slice *slice = &pass->slices[slot];
	int rc = hand_over(pass->scan, slice);
	while (rc == 0 && slice->added < slice->count) {
		sum_slice(pass, slot);
		rc = hand_over(pass->scan, slice);
	}
	for (size_t i = 0; i < slice->count; i++)
		coverage_note(&pass->scan->answer->coverage, CAVEAT_DAMAGED_BLOCK,
			      slice->blocks[i].damaged, slice->blocks[i].part.starts);
	return rc;
}

static int by_source_and_id(const void *left, const void *right)
{
	const struct listed_block *a = left;
	const struct listed_block *b = right;
	if (a->part.source != b->part.source)
		return a->part.source->stored.id < b->part.source->stored.id ? -1 : 1;
	return (a->id > b->id) - (a->id < b->id);
}

int block_scan_flush(struct block_scan *scan)
{
	assert(scan->answer->has_snapshot);
	if (scan->count == 0)
		return 0;
	struct pass *pass = calloc(1, sizeof(*pass));
	if (!pass)
		return -ENOMEM;
	/* Blocks of one source have the same kernels, so a slice of them has few subtotals. */
	qsort(scan->blocks, scan->count, sizeof(*scan->blocks), by_source_and_id);
	struct split split = scan->split;
	/* The coverage must hear of a source that it has not counted, if that has records. */
	for (size_t i = 0; i < scan->count; i++)
		split.source |= !scan->blocks[i].part.source->counted;
	pass->scan = scan;
	for (size_t i = 0; i < HELPERS_MAX_SLOTS; i++)
		pass->slices[i].subtotals.split = split;

	unsigned wanted = (unsigned)(scan->count / BLOCKS_PER_HELPER);
	int rc = helpers_run(&(struct job_series){read_slice, sum_slice, finish_slice, pass},
			     wanted, wanted ? helpers_limit() : 0);
	for (size_t i = 0; i < HELPERS_MAX_SLOTS; i++) {
		buffer_release(&pass->slices[i].encoded);
		subtotals_release(&pass->slices[i].subtotals);
	}
	free(pass);
	scan->count = 0;
	return rc;
}

int block_scan_add(struct block_scan *scan, const struct block_row *row,
		   struct known_source *source, struct window window)
{
	assert(source->selected);
	if (ARRAY_RESERVE(scan->blocks, scan->capacity, scan->count + 1) < 0)
		return -ENOMEM;
	scan->blocks[scan->count++] = (struct listed_block){
		.id = row->id, .part = {source, window, {row->first_ns, row->last_ns + 1}, 0}};
	return scan->count == MAX_LISTED_BLOCKS ? block_scan_flush(scan) : 0;
}

void block_scan_release(struct block_scan *scan)
{
	free(scan->blocks);
	*scan = (struct block_scan){0};
}
