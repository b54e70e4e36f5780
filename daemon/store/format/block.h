/* A block: records of one source and one family, with the dictionaries that they refer to. */
#pragma once

#include "proto/model/records.h"
#include "proto/model/shape.h"

#define BLOCK_MAX_RECORDS LIMIT_BATCH_RECORDS

struct block_name {
	int64_t id; /* in the store */
	Kprof__Kind kind;
};

struct block_shape {
	uint32_t name; /* an index into the block's names */
	struct shape shape;
};

/* Every record has a shape, which is an index into `shapes`, and valid times. */
struct block {
	struct records records;
	size_t name_count;
	struct block_name *names;
	size_t shape_count;
	struct block_shape *shapes;
	/* The stored block has this many columns of a later release, which encoding would lose. */
	unsigned skipped_columns;
};

/* An extent says when some records ran. */
struct extent {
	uint64_t first_ns; /* the earliest start */
	uint64_t last_ns;  /* the latest start */
	uint64_t end_ns;
};

#define EXTENT_EMPTY ((struct extent){.first_ns = UINT64_MAX})

static inline void extent_merge(struct extent *into, struct extent from)
{
	if (from.first_ns < into->first_ns)
		into->first_ns = from.first_ns;
	if (from.last_ns > into->last_ns)
		into->last_ns = from.last_ns;
	if (from.end_ns > into->end_ns)
		into->end_ns = from.end_ns;
}

static inline struct extent extent_of_row(const struct records *records, size_t row)
{
	uint64_t start_ns = records->columns[COLUMN_START][row];
	return (struct extent){start_ns, start_ns,
			       start_ns + records->columns[COLUMN_DURATION][row]};
}

/* These two return EXTENT_EMPTY if there are no records. */
struct extent records_extent(const struct records *records);
struct extent block_extent(const struct block *block);
/* Returns the family of the block's records. The block must not be empty. */
enum family block_family(const struct block *block);
/* Returns whether the records can be added without passing the limits on records and metrics. */
bool block_has_room(const struct block *block, const struct records *records);
void block_release(struct block *block);

/* A builder joins blocks into one. All zeros is an empty builder. */
struct block_builder {
	struct block block;
	size_t name_capacity;
	size_t shape_capacity;
	struct dictionary_entry *name_index;
	struct dictionary_entry *shape_index;
};

/*
 * Appends a copy of the block's records, which must fit. Returns 0 or -ENOMEM, after which the
 * builder may only be released.
 */
int block_builder_add(struct block_builder *builder, const struct block *block);
/*
 * Appends a copy of one record, which must fit, with only its own name and shape. Returns 0 or
 * -ENOMEM, after which the builder may only be released.
 */
int block_builder_add_row(struct block_builder *builder, const struct block *block, size_t row);
void block_builder_release(struct block_builder *builder);
