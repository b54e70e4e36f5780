/* What ingest hands to the store. It has been checked, and its text is valid UTF-8. */
#pragma once

#include "daemon/store/format/definitions.h"
#include "proto/control.pb-c.h"

/* The identity of a source, as one connection presents it. */
struct identity {
	uint8_t source_id[SOURCE_ID_BYTES];
	/*
	 * This random number, never zero, tells the connection from an earlier one of the source.
	 */
	int64_t connection;
	/* The source says that it began at this time. It is 0 if the source does not say. */
	uint64_t began_ns;
	Kprof__Source *source;
};

struct batch {
	/*
	 * The message gives the number, devices, losses, states, spans and flags.
	 */
	const Kprof__Batch *notes;
	/* They are of one family. Each one's shape is the number of a defined shape. */
	struct records records;
	/* If it has records, these say when they ran, and the kind of the first. */
	struct extent extent;
	Kprof__Kind kind;
	/* If it has records, it holds a reference to these, which had so many entries by then. */
	struct definitions *definitions;
	size_t name_count;
	size_t shape_count;
	/* This many invalid records were taken out, near invalid_ns, which is 0 if not known. */
	uint64_t invalid;
	uint64_t invalid_ns;
};

/* For each defined name or shape, this has the block's number plus 1, or 0 if it is not used. */
struct number_map {
	uint32_t *numbers;
	size_t capacity;
};

/* A joiner makes one block of some batches, whose definitions must outlive it. All zeros is an
 * empty one. */
struct batch_joiner {
	/* A new name has its defined number as its id. The caller sets the true id and the kind. */
	struct block block;
	size_t name_capacity;
	size_t shape_capacity;
	const struct definitions *definitions;
	struct number_map names;
	struct number_map shapes;
	bool borrows;
};

/*
 * Appends a copy of the batch's records, which must fit. Returns 0 or -ENOMEM, after which the
 * joiner may only be released.
 */
int batch_joiner_add(struct batch_joiner *joiner, const struct batch *batch);
/* Does what batch_joiner_add does with no copy, for a block of only this batch, whose records it
 * borrows. */
int batch_joiner_borrow(struct batch_joiner *joiner, const struct batch *batch);
void batch_joiner_release(struct batch_joiner *joiner);
