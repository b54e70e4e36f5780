/*
 * Cuts the list of blocks into up to eight sections, each with subtotals of its own. The sections
 * take turns to have their next few blocks go through three stages:
 *
 *     the answer's thread   copies the blocks' bytes out of the store
 *     any thread            checks and decodes them, and adds their records to the subtotals
 *     the answer's thread   hands the subtotals to the visitor, if they are complete or full
 *
 * The sections and their turns depend only on the blocks. So sums of doubles are rounded alike on
 * every run, and an answer that is too large always is.
 */
#include "daemon/query/scan/scan.h"

#include <assert.h>
#include <errno.h>
#include <sys/param.h>

#include "proto/util/array.h"

#define MAX_LISTED_BLOCKS 8192
/* A section has at least this many blocks, unless it is the only one. */
#define SECTION_BLOCKS 32
/* A turn ends at either limit. Both keep its work to some milliseconds. */
#define TURN_BLOCKS 16
#define TURN_BYTES (1U << 20)
/* This much of a section's subtotals is not counted, so that a small answer is always given. */
#define UNCOUNTED_BYTES (2U << 20)

struct listed_block {
	int64_t id;
	struct block_part part;
	/* The block is at this place among its turn's bytes. It has none if it is unreadable. */
	size_t offset;
	size_t bytes;
	bool damaged;
};

struct section {
	struct listed_block *blocks;
	size_t count;
	/* These count the blocks that have been copied, and those that have been added whole. */
	size_t copied;
	size_t added;
	struct buffer encoded;
	struct subtotals subtotals;
	int rc;
};

struct pass {
	struct block_scan *scan;
	/* This many of the scan's blocks are still to be copied. */
	size_t left;
	struct section sections[HELPERS_MAX_SLOTS];
};

/* A section is read from both ends to its middle, which lets the subtotals skip most starts. */
static struct listed_block *block_at(const struct section *section, size_t place)
{
	return &section->blocks[place % 2 ? section->count - 1 - place / 2 : place / 2];
}

static int copy_blocks(void *context, size_t slot)
{
	struct pass *pass = context;
	struct snapshot *snapshot = pass->scan->answer->snapshot;
	struct section *section = &pass->sections[slot];
	if (pass->left == 0)
		return 0;
	size_t end = MIN(section->count, section->copied + TURN_BLOCKS);
	buffer_clear(&section->encoded);
	for (; section->copied < end && section->encoded.length < TURN_BYTES; pass->left--) {
		struct listed_block *listed = block_at(section, section->copied++);
		listed->offset = section->encoded.length;
		int rc = snapshot_check(snapshot)
				 ?: snapshot_copy_block(snapshot, listed->id, &section->encoded);
		if (rc < 0 && rc != -EBADMSG)
			return rc;
		listed->bytes = section->encoded.length - listed->offset;
	}
	return 1;
}

/* Stops early if the subtotals are full. */
static void add_blocks(void *context, size_t slot)
{
	struct section *section = &((struct pass *)context)->sections[slot];
	for (; section->rc == 0 && section->added < section->copied; section->added++) {
		struct listed_block *listed = block_at(section, section->added);
		struct cursor encoded = {.remaining = listed->bytes};
		if (listed->bytes)
			encoded.data = section->encoded.data + listed->offset;
		int rc = subtotals_add_block(&section->subtotals, encoded, &listed->part);
		if (rc == -ENOSPC)
			return;
		listed->damaged = rc == -EBADMSG;
		section->rc = listed->damaged ? 0 : rc;
	}
}

/* The catalog counts the most memory that the subtotals in each slot have had. */
static int count_memory(struct pass *pass, size_t slot)
{
	const struct section *section = &pass->sections[slot];
	size_t bytes = section->subtotals.bytes - MIN(section->subtotals.bytes, UNCOUNTED_BYTES);
	size_t *counted = &pass->scan->counted_bytes[slot];
	size_t more = bytes - MIN(bytes, *counted);
	*counted += more;
	return more ? catalog_count_memory(&pass->scan->answer->catalog, more) : 0;
}

static int finish_turn(void *context, size_t slot)
{
	struct pass *pass = context;
	struct block_scan *scan = pass->scan;
	struct section *section = &pass->sections[slot];
	for (;;) {
		bool is_full = section->added < section->copied;
		int rc = section->rc ?: snapshot_check(scan->answer->snapshot);
		if (rc == 0)
			rc = count_memory(pass, slot);
		if (rc == 0 && (is_full || section->added == section->count))
			rc = subtotals_drain(&section->subtotals, scan->visit, scan->context);
		if (rc < 0 || !is_full)
			return rc;
		add_blocks(pass, slot);
	}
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
	/* Blocks of one source have the same kernels, so a section of them has few subtotals. */
	qsort(scan->blocks, scan->count, sizeof(*scan->blocks), by_source_and_id);
	struct split split = scan->split;
	/* The coverage must hear of a source that it has not counted, if that has records. */
	for (size_t i = 0; i < scan->count; i++)
		split.source |= !scan->blocks[i].part.source->counted;
	pass->scan = scan;
	pass->left = scan->count;
	size_t count = MAX(1, MIN(scan->count / SECTION_BLOCKS, HELPERS_MAX_SLOTS));
	for (size_t i = 0; i < count; i++) {
		size_t first = scan->count * i / count;
		pass->sections[i] = (struct section){.blocks = scan->blocks + first,
						     .count = scan->count * (i + 1) / count - first,
						     .subtotals.split = split};
	}

	int rc =
		helpers_run(&(struct job_series){count, copy_blocks, add_blocks, finish_turn, pass},
			    count > 1 ? helpers_limit() : 0);
	for (size_t i = 0; i < scan->count; i++)
		coverage_note(&scan->answer->coverage, CAVEAT_DAMAGED_BLOCK,
			      scan->blocks[i].damaged, scan->blocks[i].part.starts);
	for (size_t i = 0; i < count; i++) {
		buffer_release(&pass->sections[i].encoded);
		subtotals_release(&pass->sections[i].subtotals);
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
