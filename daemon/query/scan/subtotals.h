/*
 * The statistics of the records of some blocks, split by what the groups of a query depend on.
 * Nothing here uses the store or changes an answer, so any thread may fill them.
 */
#pragma once

#include "daemon/query/scan/sums.h"
#include "daemon/query/select/catalog.h"
#include "daemon/store/format/codec.h"
#include "daemon/store/format/rollup.h"

/* Subtotals take no more records once they have this much memory. */
#define SUBTOTALS_MAX_BYTES (8U << 20)

/* Records are always split by name, and by those of these that are set. */
struct split {
	bool shape;
	bool source;
	bool device;
	bool stream;
	bool graph;
	bool minute;
};

/* A field that records are not split by is NULL or VALUE_UNKNOWN. */
struct record_place {
	struct known_source *source;
	uint64_t device;
	uint64_t stream;
	uint64_t graph;
	uint64_t minute_ns;
};

/* What the records of a subtotal share. */
struct subtotal_key {
	int64_t name;
	/* This is shape_none unless records are split by shape. */
	struct shape shape;
	struct record_place place;
};

/* Start one as {.split = ...}. */
struct subtotals {
	struct split split;
	size_t count;
	/* This is about how much memory the `count` subtotals take. */
	size_t bytes;
	/* Both arrays have an item for each subtotal. */
	struct subtotal *items;
	struct sums *sums;
	size_t item_capacity;
	size_t sums_capacity;
	/* This hash table holds each subtotal's index plus 1. Its size is a power of two. */
	uint32_t *table;
	size_t table_size;
	struct codec codec;
	/* These say where the rows and the dictionary's entries of the current block belong. */
	uint32_t *of_row;
	uint32_t *of_shape;
	/* The last block's starts were needed, so those of the next probably are. */
	bool expects_starts;
};

/* Of a block's records, those count that start in `window` and in a window of the source. */
struct block_part {
	struct known_source *source;
	struct window window;
	/* All of the block's records start in this window. */
	struct window starts;
	/* The rows before this one have been added. */
	size_t next_row;
};

/* Returns the columns and parts of a block that its statistics and their split depend on. */
unsigned subtotals_needed_parts(struct split split);
/*
 * Decodes a block and adds its records. Returns 0, -ENOMEM, or -EBADMSG if the block is damaged,
 * and then nothing is added. Returns -ENOSPC if the subtotals are full: drain them and call again.
 * It is fastest if the earliest and the latest blocks come first.
 */
int subtotals_add_block(struct subtotals *subtotals, struct cursor encoded,
			struct block_part *part);

typedef int subtotal_visitor(void *context, const struct subtotal_key *key,
			     const struct rollup *rollup);
/* Visits the subtotals until the visitor fails, and then removes them all. */
int subtotals_drain(struct subtotals *subtotals, subtotal_visitor *visit, void *context);
void subtotals_release(struct subtotals *subtotals);
